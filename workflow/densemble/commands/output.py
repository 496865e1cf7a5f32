"""What the commands share: the --json switch, the types of their files, and lists of names."""

import csv
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from densemble.storage.atomic import refuse_overwrite


class _OutputFile(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        refuse_overwrite(path := Path(str(super().convert(value, param, ctx))))
        return path


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
INPUT_FILE = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
OUTPUT_FILE = _OutputFile(dir_okay=False, path_type=Path)


def report(result: Mapping[str, Any], summary: str, as_json: bool) -> None:
    """Print `result` as strict JSON (a value that does not exist is None, never NaN), or the summary."""
    if as_json:
        summary = json.dumps(result, allow_nan=False, default=_plain)
    click.echo(summary)


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value.tolist()


def listed(text: str | None) -> list[str]:
    """The words of A,B. As in a CSV file, double quotes keep a comma within a word."""
    return [word.strip() for word in next(csv.reader([text or ""], skipinitialspace=True), [])]
