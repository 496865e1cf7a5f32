"""Whether densemble wrote a file, and so may replace it."""

import gzip
import hashlib
import os
import re
import zlib
from contextlib import suppress
from pathlib import Path

from densemble.caches import cache_folder

# The mark in a FITS header, a figure's metadata, a page or a script. Each lies near one end of its file.
_MARK = re.compile(
    rb"CREATOR = 'densemble |/ densemble model behind|(Creator\0|/Creator \(|<dc:title>)densemble "
    rb"|<footer>densemble |\A# Written by densemble |\Aset -e\nxpbin .*densemble:cube_alpha075"
)
_END_BYTES = 1 << 18
# These have no room for a mark, so the cache remembers what was written to them.
_UNMARKED = (".csv", ".tsv")


def is_ours(path: Path) -> bool:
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


def remember(path: Path) -> None:
    """Note a file that was just written. Without a cache it only stays protected from the next run."""
    if path.suffix.lower() in _UNMARKED:
        with suppress(OSError):
            _record(path).parent.mkdir(parents=True, exist_ok=True)
            _record(path).write_text(_digest(path))


def _record(path: Path) -> Path:
    return cache_folder() / "written" / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
