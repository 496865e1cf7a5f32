"""`python -m benchmarks [NAME ...]` runs the named benchmarks, or all, and prints Markdown tables."""

import importlib
import os
import pkgutil
import platform
import sys

from tabulate import tabulate

import benchmarks

NAMES = [
    module.name for module in pkgutil.iter_modules(benchmarks.__path__) if not module.name.startswith("_")
]

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"no benchmark {', '.join(sorted(unknown))}; choose from {', '.join(NAMES)}")
print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
for name in sys.argv[1:] or NAMES:
    rows = importlib.import_module(f"benchmarks.{name}").run()
    print(f"\n## {name}\n\n{tabulate(rows, headers='keys', tablefmt='github', floatfmt='.4g')}", flush=True)
