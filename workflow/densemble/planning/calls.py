"""One job, as its rule hands it to a stage: plain data that pass through a shell command."""

import importlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, get_origin

from densemble.digest import code_digest
from densemble.planning.contents import content_of, short_digest


@dataclass(frozen=True)
class Call:
    """`settings`, `context` and the named `files` together are the fields of the stage's `Job`."""

    stage: str
    """A module under densemble.stages."""
    rule: str
    wildcards: list[str]
    folder: str
    """The study's folder of results."""
    settings: dict[str, Any]
    context: dict[str, Any]
    """Fields that cannot change the result, such as where to keep a checkpoint."""
    files: dict[str, list[str]]
    inputs: list[str]
    outputs: list[str]
    uses: list[str]
    """Code that the stage does not import: the package's modules by name, and other files by path."""
    gpu: bool
    partial: bool
    """Whether the stage can make a result without the inputs that failed."""

    @property
    def key(self) -> str:
        return "/".join([self.rule, "+".join(self.wildcards)]) if self.wildcards else self.rule

    def code(self) -> str:
        return stage_code(self.stage, self.uses)

    def recipe(self) -> str:
        """A digest of all that decides the result, but for the content of the inputs."""
        return short_digest([self.code(), self.settings, self.files, self.inputs])

    def module(self) -> ModuleType:
        return importlib.import_module(f"densemble.stages.{self.stage}")

    def job(self, device: str = "cpu") -> Any:
        form = self.module().Job
        fields = self.settings | self.context | ({"device": device} if "device" in form.model_fields else {})
        for name, paths in self.files.items():
            several = name not in form.model_fields or get_origin(form.model_fields[name].annotation)
            fields[name] = paths if several in (list, tuple, True) or len(paths) != 1 else paths[0]
        return form.parse(fields, self.key)


def stage_code(stage: str, uses: Iterable[str]) -> str:
    used = [
        content_of(each).digest if each.endswith(".py") or "/" in each else code_digest(each) for each in uses
    ]
    return short_digest([code_digest(f"densemble.stages.{stage}"), *used])


def plain(value: Any, paths: list[str] | None = None) -> Any:
    """`value` in Python's literals, which Snakemake compares between runs. Notes each path in `paths`."""
    if isinstance(value, Path):
        if paths is not None:
            paths.append(str(value))
        return str(value)
    if hasattr(value, "model_dump"):
        value = value.model_dump(by_alias=True)
    if isinstance(value, Mapping):
        return {str(key): plain(item, paths) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, paths) for item in value]
    return value
