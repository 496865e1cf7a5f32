"""Digests of the content of files and folders, so that a touch or a move changes nothing."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from densemble.digest import source_digest


class Content(NamedTuple):
    digest: str
    # Sizes and times. While they are unchanged, nothing need be read again.
    status: str


def content_of(path: str | Path, *known: Content | None) -> Content:
    top = Path(path)
    files = _files(top)
    # Unlike the modification time, the change time cannot be carried over by `cp -p` or `rsync`.
    status = short_digest(
        [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, files)]
    )
    for content in known:
        if content and content.status == status:
            return content
    return Content(short_digest([(str(file.relative_to(top)), _file_digest(file)) for file in files]), status)


def _files(top: Path) -> list[Path]:
    if not top.is_dir():
        return [top]
    # Hidden files are Snakemake's time stamps and unfinished writes.
    return sorted(file for file in top.rglob("[!.]*") if file.is_file() and file.suffix != ".pyc")


def _file_digest(path: Path) -> str:
    if path.suffix == ".py":
        # The job that loads a faulty file says what is wrong with it.
        with suppress(SyntaxError):
            return source_digest(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def short_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]
