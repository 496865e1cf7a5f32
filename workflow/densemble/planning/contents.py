"""Digests of the content of files and folders, so that a touch or a move changes nothing."""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

from densemble.digest import source_digest


class Content(NamedTuple):
    digest: str
    # Sizes and times. While they are unchanged, nothing need be read again.
    status: str


def content_of(path: str, known: Content | None = None) -> Content:
    status = _status(path)
    return known if known and known.status == status else Content(_digest(path), status)


def forget_contents() -> None:
    """Look at the files afresh, in a process that has lived through their being written."""
    _status.cache_clear()
    _digest.cache_clear()


@cache
def _status(path: str) -> str:
    # Unlike the modification time, the change time cannot be carried over by `cp -p` or `rsync`.
    found = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, _files(path))]
    return short_digest(found)


@cache
def _digest(path: str) -> str:
    return short_digest([(str(file.relative_to(path)), _file_digest(file)) for file in _files(path)])


def _files(path: str) -> list[Path]:
    top = Path(path)
    if not top.is_dir():
        return [top]
    # Hidden files are Snakemake's time stamps and unfinished writes.
    return sorted(file for file in top.rglob("[!.]*") if file.is_file() and file.suffix != ".pyc")


def _file_digest(path: Path) -> str:
    if path.suffix == ".py":
        return source_digest(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def short_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]
