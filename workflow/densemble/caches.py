"""Where caches go, and the locks that keep processes from doing the same work twice."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from densemble.errors import InputError


def cache_folder() -> Path:
    """Where densemble keeps compiled loops, and digests of its code and of the files that it wrote."""
    return Path(os.environ.get("DENSEMBLE_CACHE") or cache_home() / "densemble")


def cache_home() -> Path:
    """The user's cache folder or, where that is read-only, a private one among the temporary files."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    if is_writable(home):
        return home
    private = Path(tempfile.gettempdir(), f"densemble-{os.getuid()}")
    private.mkdir(mode=0o700, exist_ok=True)
    # Cached code is run, so nobody else may have made this folder or be able to write in it.
    if private.lstat().st_uid != os.getuid() or private.lstat().st_mode & 0o022:
        raise InputError(f"{home} is read-only, and {private} is not yours alone; set XDG_CACHE_HOME")
    return private


def is_writable(folder: Path) -> bool:
    """Whether files can be written in the folder, which is created if it is missing."""
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder.is_dir() and os.access(folder, os.W_OK)


@contextmanager
def file_lock(path: Path, wait: bool = True) -> Iterator[bool]:
    """Yield False if another process holds the lock and `wait` is not set.

    Some shared file systems have no locks. There every process goes ahead.
    """
    with path.open("a") as file:
        free = True
        try:
            fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            free = not isinstance(error, BlockingIOError)
        yield free
