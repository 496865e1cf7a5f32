"""What the commands share: the --json switch, and care that an output never replaces an input."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import click

from densemble.errors import InputError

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


def refuse_overwrite(output: Path | None, inputs: Iterable[Path | None]) -> None:
    if output and output.exists() and any(path and output.samefile(path) for path in inputs):
        raise InputError(f"{output}: the output would replace an input; choose another name")
