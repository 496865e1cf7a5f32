"""`python -m benchmarks [NAME ...]` runs the named benchmarks, or all, and prints Markdown tables.

A benchmark is a module whose `run()` returns rows. One that takes times also rewrites its own section of
docs/timings.md; `_page` says how it declares that. `--help` lists the benchmarks.
"""

import ast
import importlib
import subprocess
import sys
from pathlib import Path

from tabulate import tabulate

from benchmarks._page import PAGE, circumstances, markdown, replace_section, section

FILES = {path.stem: path for path in sorted(Path(__file__).parent.glob("[!_]*.py"))}


def run_one(name: str) -> None:
    benchmark = importlib.import_module(f"benchmarks.{name}")
    taken = circumstances()
    rows = benchmark.run()
    print(f"\n## {name}\n\n{markdown(rows)}\n\n{taken}", flush=True)
    if rows and hasattr(benchmark, "CLOCK"):
        page = replace_section(PAGE.read_text("utf-8"), name, section(benchmark, rows, taken))
        PAGE.write_text(page, "utf-8")


def listing() -> str:
    """From the sources, since importing a benchmark needs its peers."""
    docstrings = {name: ast.get_docstring(ast.parse(path.read_bytes())) or "" for name, path in FILES.items()}
    return tabulate([(name, text.split("\n")[0]) for name, text in docstrings.items()], tablefmt="plain")


def main(names: list[str]) -> None:
    if set(names) & {"-h", "--help"}:
        print(f"{__doc__}\n{listing()}")
    elif unknown := set(names) - set(FILES):
        sys.exit(f"no benchmark {', '.join(sorted(unknown))}; choose from {', '.join(FILES)}")
    elif len(names) == 1:
        run_one(names[0])
    # A process for each, so that none inherits another's memory or thread settings.
    elif failed := [name for name in names if subprocess.call([sys.executable, "-m", "benchmarks", name])]:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:] or list(FILES))
