"""The settings that every study has."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt, StringConstraints

from densemble.settings import Settings


def _safe_name(name: str) -> str:
    if file_name(name) != name or not name:
        raise ValueError(f"{name!r} becomes a file's name; use letters, digits and . _ + - only")
    return name


def _existing(path: Path) -> Path:
    path = path.expanduser()
    if not path.exists():
        raise ValueError(f"{path} does not exist (a relative path starts from the working folder)")
    return path


def _not_a_folder(path: Path) -> Path:
    if path.is_dir():
        raise ValueError(f"{path} is a folder; name the files in it")
    return path


Name = Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_safe_name)]
ExistingPath = Annotated[Path, AfterValidator(_existing)]
ExistingFile = Annotated[ExistingPath, AfterValidator(_not_a_folder)]
_SlurmName = Annotated[str, Field(coerce_numbers_to_str=True), StringConstraints(pattern=r"^[\w.,@+-]+$")]
_Words = Annotated[str, Field(coerce_numbers_to_str=True, min_length=1)]


class Cluster(Settings):
    """The site. Nothing here changes a result, so nothing here makes a job run again."""

    account: _SlurmName | None = None
    partition: _SlurmName | None = None
    gpu_partition: _SlurmName | None = None
    gpu_model: _SlurmName | None = None
    gres: bool = False
    qos: _SlurmName | None = None
    gpu_qos: _SlurmName | None = None
    constraint: _Words | None = None
    gpu_constraint: _Words | None = None
    extra: _Words | None = None
    """Further options of sbatch, as typed in a shell."""
    time_factor: PositiveFloat = 1
    max_minutes: PositiveInt = 1440


class StudySettings(Settings):
    """Subclass this as `densemble.studies.NAME.Study`; its rules are `workflow/rules/NAME.smk`."""

    study: str
    name: Name
    seed: int = Field(0, ge=0)
    gpus: bool = True
    cluster: Cluster = Cluster()

    @property
    def folder(self) -> Path:
        return Path("results", self.name)


class TrainingStudy(StudySettings):
    """A study that trains members."""

    training_threads: PositiveInt = 1
    checkpoint_seconds: NonNegativeFloat = 60

    def training_context(self) -> dict[str, object]:
        """The fields of the training stage that retrain nothing when they change."""
        return {
            "results": self.folder,
            "threads": self.training_threads,
            "checkpoint_seconds": self.checkpoint_seconds,
        }


def file_name(label: str) -> str:
    """A user's label, such as "2.7 keV", as a wildcard and a part of a file's name."""
    return re.sub(r"^[.+-]|[^\w.+-]", "_", unicodedata.normalize("NFC", label))


def check_unique(labels: Iterable[str], key: str) -> None:
    """For a validator: refuse labels that would share a file, even where letter case is ignored."""
    for name, count in Counter(file_name(label).lower() for label in labels).items():
        if count > 1:
            raise ValueError(f"{key}: {count} entries are named like {name!r}; give each its own name")
