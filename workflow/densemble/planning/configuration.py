"""From config.yaml, presets, users' files and command-line values to one checked study."""

import importlib
import pkgutil
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import densemble.studies
from densemble.digest import PACKAGE
from densemble.errors import InputError
from densemble.planning.study import StudySettings, file_name
from densemble.storage.yaml_files import read_yaml

# The Snakefile's folder: inside the package in a wheel, and above it in a checkout.
ROOT = PACKAGE / "pipeline" if (PACKAGE / "pipeline").is_dir() else PACKAGE.parent.parent
PRESETS = ROOT / "workflow" / "presets"


def preset_path(name: str) -> Path:
    known = sorted(path.stem for path in PRESETS.glob("*.yaml"))
    if name not in known:
        raise InputError(f"there is no preset {name!r}; choose from {', '.join(known)}")
    return PRESETS / f"{name}.yaml"


def load_study(files: Sequence[Path] = (), values: Mapping[str, Any] | None = None) -> StudySettings:
    """Lay `files` and then `values` over config.yaml, of which another study takes only `cluster`."""
    base = read_yaml(ROOT / "config.yaml")
    overlay: dict[str, Any] = reduce(_merge, [*map(read_yaml, files), values or {}], {})
    source = " + ".join([*(_shown(file) for file in files), *["--config"] * bool(values)]) or "config.yaml"
    study = overlay.get("study", base["study"])
    known = {
        module.name: f"densemble.studies.{module.name}{'.study' * module.ispkg}"
        for module in pkgutil.iter_modules(densemble.studies.__path__)
    }
    if str(study) not in known:
        raise InputError(f"{source}: study: {study!r} is not one of {', '.join(known)}")
    if study != base["study"]:
        base = {"name": file_name(files[-1].stem) if files else study, "cluster": base.get("cluster", {})}
    return importlib.import_module(known[study]).Study.parse(_merge(base, overlay), source)


def _merge(base: Any, overlay: Any, key: str = "") -> Any:
    """Mappings merge key by key. A list, a `source` and a mapping of another `kind` are replaced whole."""
    if not (isinstance(base, Mapping) and isinstance(overlay, Mapping)):
        return overlay
    if key == "source" or ("kind" in base and overlay.get("kind", base["kind"]) != base["kind"]):
        return overlay
    return {**base, **{inner: _merge(base.get(inner), value, inner) for inner, value in overlay.items()}}


def _shown(file: Path) -> str:
    if file.parent == PRESETS:
        return f"preset {file.stem}"
    return str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file)
