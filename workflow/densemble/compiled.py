"""The decorator for compiled loops, with a cache that is never stale and is filled only once."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from filelock import FileLock
from numba.core.compiler_lock import global_compiler_lock

from densemble.digest import code_digest
from densemble.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])
_numba_settings: Any = numba.config  # its attributes are made at run time


def compiled(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit`, releasing the GIL so that callers can use ordinary threads.

    Numba's own cache misses an edit to a function that is called from another file, so each module's cache
    folder is named by the digest of all the code that it can reach.
    """

    def decorate(function: Function) -> Function:
        folder = _cache_root() / f"{function.__module__}-{code_digest(function.__module__)}"
        _make_writable(folder)
        dispatcher: Any = numba.njit(**{"nogil": True, "error_model": "numpy", **options})(function)
        if _numba_settings.DISABLE_JIT:
            return function
        configured, _numba_settings.CACHE_DIR = _numba_settings.CACHE_DIR, str(folder)
        try:
            dispatcher.enable_caching()
        finally:
            _numba_settings.CACHE_DIR = configured
        dispatcher.compile = _one_process_at_a_time(dispatcher.compile, folder)
        return cast(Function, dispatcher)

    return decorate


def _cache_root() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("DENSEMBLE_CACHE") or home / "densemble")


def _make_writable(folder: Path) -> None:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise InputError(
            f"{folder.parent}: compiled code cannot be kept here; name a folder in DENSEMBLE_CACHE"
        )


@cache
def _lock(folder: Path, process: int) -> FileLock:
    """One for each process, since a lock does not survive a fork."""
    return FileLock(folder / "lock")


def _one_process_at_a_time(compile_or_load: Callable[[Any], Any], folder: Path) -> Callable[[Any], Any]:
    def locked(signature: Any) -> Any:
        # Numba's lock first: it is held already when one compiled function calls another.
        with global_compiler_lock, _lock(folder, os.getpid()):
            return compile_or_load(signature)

    return locked
