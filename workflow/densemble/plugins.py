"""Users' own Python objects, named as `package.module:name` or `path/to/file.py:name`."""

import importlib
import importlib.util
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from densemble.errors import InputError


def load(reference: str) -> Any:
    module, _, name = reference.rpartition(":")
    if not module or not name.isidentifier():
        raise InputError(f"{reference!r}: expected 'file.py:name' or 'package.module:name'")
    try:
        found = (
            _run_file(source_file(reference).resolve())
            if _is_file(module)
            else importlib.import_module(module)
        )
        return getattr(found, name)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{reference}: cannot be loaded ({type(error).__name__}: {error})") from error


def source_file(reference: str) -> Path:
    """The file that defines it, which a workflow watches for changes. The file is not run."""
    module = reference.rpartition(":")[0]
    try:
        spec = None if _is_file(module) else importlib.util.find_spec(module)
    except (ImportError, ValueError):
        spec = None
    path = Path(spec.origin if spec and spec.origin else module)
    if not path.is_file():
        raise InputError(f"{reference}: there is no such file or module; write 'file.py:name'")
    return path


def _is_file(module: str) -> bool:
    return module.endswith(".py")


@cache
def _run_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"densemble_plugin_{len(sys.modules)}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
