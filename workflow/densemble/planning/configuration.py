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
    return parse_study(*merged_settings(files, values))


def merged_settings(files: Sequence[Path], values: Mapping[str, Any] | None) -> tuple[dict[str, Any], str]:
    """Lay `files` and then `values` over config.yaml. Studies other than its own take only `cluster` from it.

    Returns the merged settings, and a name for their origin to use in messages.
    """
    base, layers = read_settings(ROOT / "config.yaml"), [*map(read_settings, files), values or {}]
    source = " + ".join([*(_shown(file) for file in files), *["--config"] * bool(values)]) or "config.yaml"
    study = [layer["study"] for layer in (base, *layers) if "study" in layer][-1]
    if study != base["study"]:
        base = {"name": file_name(files[-1].stem) if files else study, "cluster": base.get("cluster", {})}
    return reduce(_merge, [base, *layers], {}), source


def parse_study(settings: Mapping[str, Any], source: str) -> StudySettings:
    known = {
        module.name: f"densemble.studies.{module.name}{'.settings' * module.ispkg}"
        for module in pkgutil.iter_modules(densemble.studies.__path__)
    }
    if str(study := settings["study"]) not in known:
        raise InputError(f"{source}: study: {study!r} is not one of {', '.join(known)}")
    return importlib.import_module(known[study]).Study.parse(settings, source)


def read_settings(path: Path) -> dict[str, Any]:
    settings = read_yaml(path)
    if "__use_yte__" in settings:
        raise InputError(
            f"{path}: __use_yte__ would have Snakemake run Python from this file; remove that key"
        )
    return settings


def _merge(base: Any, overlay: Any, key: str = "") -> Any:
    """Mappings merge key by key. A list, a `source` and a mapping of another `kind` are replaced whole."""
    if key == "detector" and isinstance(overlay, str):
        return _detector_file(Path(overlay).expanduser())
    if not isinstance(overlay, Mapping):
        return overlay
    other_kind = (
        isinstance(base, Mapping) and "kind" in base and overlay.get("kind", base["kind"]) != base["kind"]
    )
    if key == "source" or other_kind or not isinstance(base, Mapping):
        base = {}
    return {**base, **{inner: _merge(base.get(inner), value, inner) for inner, value in overlay.items()}}


def _detector_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(
            f"detector: there is no file {path} (a relative path starts from the working folder)"
        )
    return read_yaml(path)


def _shown(file: Path) -> str:
    if file.parent == PRESETS:
        return f"preset {file.stem}"
    return str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file)
