"""The decorator for compiled loops, with a cache that is never stale and is filled only once."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import entrypoints
from numba.core.caching import UserProvidedCacheLocator
from numba.core.compiler_lock import global_compiler_lock

from densemble.caches import cache_folder, file_lock, is_writable
from densemble.digest import layout_digest
from densemble.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])
_numba_settings: Any = numba.config  # its attributes are made at run time
_locked: set[Path] = set()

# Numba loads other packages' extensions at a first call, outside its lock. A second thread would
# then compile against half-filled tables, and crash.
entrypoints.init_all = global_compiler_lock(entrypoints.init_all)


def compiled(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit`, releasing the GIL so that callers can use ordinary threads.

    Numba's own cache misses an edit to a function that is called from another file, so each module's cache
    folder is named by the digest of all the code that it can reach.
    """

    def decorate(function: Function) -> Function:
        folder = cache_folder() / f"{function.__module__}-{layout_digest(function.__module__)}"
        if not is_writable(folder):
            raise InputError(
                f"{folder.parent}: compiled code cannot be kept here; name a folder in DENSEMBLE_CACHE"
            )
        dispatcher: Any = numba.njit(**{"nogil": True, "error_model": "numpy", **options})(function)
        if _numba_settings.DISABLE_JIT:
            return function
        configured = _numba_settings.CACHE_DIR, _numba_settings.CACHE_LOCATOR_CLASSES
        _numba_settings.CACHE_DIR, _numba_settings.CACHE_LOCATOR_CLASSES = str(folder), f"{__name__}._Locator"
        try:
            dispatcher.enable_caching()
        finally:
            _numba_settings.CACHE_DIR, _numba_settings.CACHE_LOCATOR_CLASSES = configured
        dispatcher.compile = _with_checked_cache(dispatcher.compile, folder, function.__name__)
        return cast(Function, dispatcher)

    return decorate


class _Locator(UserProvidedCacheLocator):
    """Ignores the source's path and time, so that copies of the same code share their compiled loops."""

    @classmethod
    def get_suitable_cache_subpath(cls, py_file: str) -> str:
        return f"numba-{numba.__version__}"

    def get_source_stamp(self) -> str:
        return "the folder's name holds the code's digest"


def _with_checked_cache(
    compile_or_load: Callable[[Any], Any], folder: Path, name: str
) -> Callable[[Any], Any]:
    """Numba would run a damaged file of its cache, or fail on it for ever. So each has a checksum."""

    def files() -> Iterator[Path]:
        """Numba names them MODULE.FUNCTION-LINE.*"""
        return folder.glob(f"*/*.{name}-*.nb[ic]")

    def checked(signature: Any) -> Any:
        with _one_process_at_a_time(folder):
            for file in files():
                with suppress(FileNotFoundError):
                    if not _checksum(file).exists():
                        file.unlink()
            try:
                return compile_or_load(signature)
            finally:
                for file in files():
                    with suppress(FileNotFoundError):
                        if not (checksum := _checksum(file)).exists():
                            checksum.touch()

    return checked


def _checksum(file: Path) -> Path:
    """The empty file whose name records the checksum of `file`."""
    return file.with_name(f"{file.name}.{hashlib.sha256(file.read_bytes()).hexdigest()[:16]}")


@contextmanager
def _one_process_at_a_time(folder: Path) -> Iterator[None]:
    # Numba's lock first. Both are held already when one compiled function calls another of its module.
    with global_compiler_lock:
        if folder in _locked:
            yield
            return
        with file_lock(folder / "lock"):
            _locked.add(folder)
            try:
                yield
            finally:
                _locked.remove(folder)
