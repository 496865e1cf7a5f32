"""Outputs that appear whole or not at all, and never in the place of a user's file."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from glob import escape
from pathlib import Path

from densemble.errors import InputError
from densemble.storage.authorship import is_ours, remember


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a unique name beside `path`, with the same ending; what is written there takes its place."""
    partial = _partial_name(path)
    try:
        yield partial
        _flush(partial)
        partial.replace(path)
        remember(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder beside `path`, which takes its place, and that of all it held, once filled."""
    partial = _partial_name(path)
    partial.mkdir()
    try:
        yield partial
        for file in partial.rglob("*"):
            _flush(file)
        shutil.rmtree(path, ignore_errors=True)
        partial.replace(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8")


def remove_leftovers(path: Path) -> None:
    """A writer of `path` that was killed outright leaves its unfinished work under a hidden name."""
    for partial in path.parent.glob(f".partial-????????-{escape(path.name)}"):
        shutil.rmtree(partial) if partial.is_dir() else partial.unlink()


def refuse_overwrite(output: Path | None, inputs: Iterable[Path | None] = ()) -> None:
    """An output may replace an empty file, or one that densemble wrote and that is not an input."""
    if not output or not output.exists():
        return
    files = [Path("/dev/stdin") if path == Path("-") else path for path in inputs if path]
    if any(file.exists() and output.samefile(file) for file in files):
        raise InputError(f"{output}: the output would replace an input; choose another name")
    if output.is_file() and output.stat().st_size and not is_ours(output):
        raise InputError(
            f"{output}: the output would replace an input or another file that densemble did not write; "
            "choose another name, or delete it"
        )


def _partial_name(path: Path) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise InputError(f"{path}: {error.filename} is a file, not a folder; choose another name") from None
    return path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
