"""Where caches go."""

import os
import tempfile
from contextlib import suppress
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
