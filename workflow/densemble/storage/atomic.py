"""Outputs that appear whole or not at all, and never in the place of a user's file."""

import gzip
import hashlib
import os
import re
import shutil
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from glob import escape
from pathlib import Path

from densemble.caches import cache_folder
from densemble.errors import InputError

# The mark in a FITS header, a figure's metadata, a page or a script. Each lies near one end of its file.
_MARK = re.compile(
    rb"CREATOR = 'densemble |/ densemble model behind|(Creator\0|/Creator \(|<dc:title>)densemble "
    rb"|<footer>densemble |\A# Written by densemble |\Aset -e\nxpbin .*densemble:cube_alpha075"
)
_END_BYTES = 1 << 18
# These have no room for a mark, so the cache remembers what was written to them.
_UNMARKED = (".csv", ".tsv")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a unique name beside `path`, with the same ending; what is written there takes its place."""
    partial = _partial_name(path)
    try:
        yield partial
        _flush(partial)
        partial.replace(path)
        _remember(path)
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
    if output.is_file() and output.stat().st_size and not _is_ours(output):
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


def _is_ours(path: Path) -> bool:
    """Whether densemble wrote the file, and so may replace it."""
    if path.suffix.lower() in _UNMARKED:
        return _record(path).is_file() and _record(path).read_text() == _digest(path)
    with path.open("rb") as file:
        start = file.read(_END_BYTES)
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - _END_BYTES, 0))
        end = file.read()
        if start.startswith(b"PAR1"):
            file.seek(max(size - 8 - int.from_bytes(end[-8:-4], "little"), 0))
            return b'"densemble": "' in file.read()
    if start.startswith(b"\x1f\x8b"):
        with suppress(OSError, EOFError, zlib.error), gzip.open(path) as unpacked:
            start = unpacked.read(_END_BYTES)
    return bool(_MARK.search(start) or _MARK.search(end))


def _remember(path: Path) -> None:
    """Record that densemble wrote this file. Without the record, a later run refuses to replace it."""
    if path.suffix.lower() in _UNMARKED:
        with suppress(OSError):
            _record(path).parent.mkdir(parents=True, exist_ok=True)
            _record(path).write_text(_digest(path))


def _record(path: Path) -> Path:
    return cache_folder() / "written" / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
