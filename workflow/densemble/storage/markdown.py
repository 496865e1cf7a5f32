"""Markdown in which users' names stay text."""

import re
from collections.abc import Sequence

from tabulate import tabulate

NO_VALUE = "–"


def markdown_text(name: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&#~$])", r"\\\1", " ".join(name.split()))


def markdown_table(headers: Sequence[str], cells: Sequence[Sequence[str]]) -> str:
    return tabulate(cells, headers, tablefmt="github", disable_numparse=True)
