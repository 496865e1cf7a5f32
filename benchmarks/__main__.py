"""`python -m benchmarks [NAME ...]` runs the named benchmarks, or all, and prints Markdown tables."""

import importlib
import os
import pkgutil
import platform
import subprocess
import sys
import time

from tabulate import tabulate

import benchmarks

NAMES = [
    module.name for module in pkgutil.iter_modules(benchmarks.__path__) if not module.name.startswith("_")
]


def run_one(name: str) -> None:
    start = time.perf_counter()
    rows = importlib.import_module(f"benchmarks.{name}").run()
    machine = f"{os.cpu_count()} cores, Python {platform.python_version()}"
    print(f"\n## {name} ({time.perf_counter() - start:.0f} s; {machine})\n")
    print(tabulate(rows, headers="keys", tablefmt="github", floatfmt=".4g"), flush=True)


def main(names: list[str]) -> None:
    if unknown := set(names) - set(NAMES):
        sys.exit(f"no benchmark {', '.join(sorted(unknown))}; choose from {', '.join(NAMES)}")
    if len(names) == 1:
        run_one(names[0])
    # A process for each, so that none inherits another's memory or thread settings.
    elif failed := [name for name in names if subprocess.call([sys.executable, "-m", "benchmarks", name])]:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:] or NAMES)
