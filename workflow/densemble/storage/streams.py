"""The bytes of an input: a file, a compressed file, a pipe or standard input."""

import bz2
import io
import lzma
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, TypeAlias

import pyarrow as pa

from densemble.errors import InputError, naming

STANDARD_INPUT = Path("-")
MOST_STREAMED_BYTES = 2 << 30
_GZIP = b"\x1f\x8b"
_PACKED = re.compile(rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ")
# A file on disk, or the bytes of one that was piped in or unpacked.
File: TypeAlias = Path | pa.Buffer


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if it is compressed. `-` is standard input."""
    with naming(path):
        file = unpacked(path)
    return file.read_bytes() if isinstance(file, Path) else bytes(file)


def unpacked(path: Path) -> File:
    file: File = path
    if path == STANDARD_INPUT:
        file = _drained(sys.stdin.buffer)
    elif not path.is_file():
        with path.open("rb") as pipe:
            file = in_memory(pipe)
    with open_stream(file) as stream:
        if not (packed := _PACKED.match(stream.read(8))):
            return file
        from isal import igzip

        stream.seek(0)
        library: Any = igzip if packed[0] == _GZIP else bz2 if packed[0].startswith(b"BZ") else lzma
        with reading("a whole compressed file"), library.open(stream) as unpacking:
            return in_memory(unpacking)


def in_memory(stream: IO[bytes]) -> pa.Buffer:
    content = pa.BufferOutputStream()
    while block := stream.read(1 << 20):
        content.write(block)
        if content.tell() > MOST_STREAMED_BYTES:
            raise InputError("over 2 GiB once unpacked or piped in; save it as a plain file, best as Parquet")
    return content.getvalue()


# Standard input can be read only once, and a command may ask for its table twice.
_drained = lru_cache(1)(in_memory)


def open_stream(file: File) -> IO[bytes]:
    return file.open("rb") if isinstance(file, Path) else io.BufferedReader(pa.BufferReader(file))


def whole(file: File) -> pa.Buffer:
    if not isinstance(file, Path):
        return file
    with file.open("rb") as stream:
        content = pa.allocate_buffer(file.stat().st_size)
        return content[: stream.readinto(content)]


@contextmanager
def reading(format_name: str) -> Iterator[None]:
    """The libraries raise errors of every class on a damaged file."""
    try:
        yield
    except (InputError, MemoryError, ImportError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"truncated, damaged or not {format_name}; copy or make it again ({cause})"
        ) from None
