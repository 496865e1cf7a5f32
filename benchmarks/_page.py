"""docs/timings.md, where each benchmark that takes times has a section under its own name.

Such a benchmark says in `CLOCK` what its times are, as in "CPU seconds on one thread". Its docstring is the
section's method. If it also measures other things, `TIMED` names the columns for the page, which then gets
only the rows that have them all.
"""

import inspect
import platform
import re
import subprocess
from pathlib import Path
from types import ModuleType

import psutil
from tabulate import tabulate

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "timings.md"
_BUSY_PERCENT = 25


def markdown(rows: list[dict]) -> str:
    cells = [{key: _cell(value) for key, value in row.items()} for row in rows]
    return tabulate(cells, headers="keys", tablefmt="github", disable_numparse=True)


def _cell(value: object) -> object:
    if not isinstance(value, float):
        return value
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def circumstances() -> str:
    """The code and the machine, just before a benchmark starts."""
    commit = _git("log", "-1", "--format=%h")
    edited = " with uncommitted changes" * bool(_git("status", "--porcelain", "workflow", "benchmarks"))
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    machine = f"{psutil.cpu_count()} cores of {named[1] if named else platform.machine()}"
    busy = ", which were busy with other work" * (psutil.cpu_percent(1) > _BUSY_PERCENT)
    return f"Measured at commit {commit}{edited}, on {machine}{busy}."


def _git(*words: str) -> str:
    return subprocess.check_output(["git", *words], cwd=ROOT, text=True).strip()


def section(benchmark: ModuleType, rows: list[dict], taken: str) -> str:
    if columns := getattr(benchmark, "TIMED", None):
        rows = [{key: row[key] for key in columns} for row in rows if row.keys() >= set(columns)]
    return f"{inspect.getdoc(benchmark)}\n\n{markdown(rows)}\n\nTimes are {benchmark.CLOCK}. {taken}"


def replace_section(page: str, name: str, text: str) -> str:
    """The other sections stay as they are, and a new one comes last."""
    introduction, *parts = re.split(r"^## (.*)\n", page, flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True)) | {name: text}
    written = (f"## {heading}\n\n{body.strip()}" for heading, body in sections.items())
    return "\n\n".join([introduction.strip(), *written]) + "\n"
