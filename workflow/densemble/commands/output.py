"""What the commands share: the --json switch, the types of their files, and lists of names."""

import csv
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)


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
