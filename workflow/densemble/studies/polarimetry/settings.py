"""The schema of config.yaml. Each stage's own settings are defined beside that stage."""

from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from densemble.ensemble.settings import TrainingSettings
from densemble.planning.study import ExistingFile, ExistingPath, TrainingStudy, check_unique
from densemble.polarimetry.calibration.settings import CalibrationSettings
from densemble.polarimetry.member_settings import Loss, MemberSettings, NetworkSettings
from densemble.polarimetry.merit.settings import (
    BootstrapSettings,
    Ensemble,
    Figures,
    Method,
    Tuning,
    check_methods,
)
from densemble.polarimetry.model_folder import open_model_folder
from densemble.polarimetry.thresholds import Thresholds
from densemble.settings import Settings
from densemble.tracks.simulation.settings import Detector, Source

MAX_MEMBERS = 2000
MAX_SHARDS = 2000
Events = Annotated[int, Field(ge=100, le=10**10)]
Files = Annotated[tuple[ExistingFile, ...], Field(min_length=1)]


def _unpolarized(source: Source | None) -> Source | None:
    if source and (source.degree or source.angle_deg):
        raise ValueError("the study sets the polarization itself; remove degree and angle_deg")
    return source


class TrainingFiles(Settings):
    training: Files
    validation: Files


class TrainingSet(Settings):
    """Simulated from `source`, unless `files` are given."""

    source: Source
    events: Events
    validation_events: Events
    detector: Detector
    files: TrainingFiles | None = None

    _check_source = field_validator("source")(_unpolarized)


class PoolFiles(Settings):
    tuning: Files
    polarized: Files
    unpolarized: Files


class Spectrum(Settings):
    """A column of the table. `angle_deg` is that of its fully polarized pool."""

    name: str = Field(min_length=1, max_length=60, coerce_numbers_to_str=True)
    source: Source | None = None
    files: PoolFiles | None = None
    angle_deg: float = 30
    test_events: Events | None = None
    tuning_events: Events | None = None

    _check_source = field_validator("source")(_unpolarized)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.source is None) == (self.files is None):
            raise ValueError("give either source or files")
        if self.files and "angle_deg" not in self.model_fields_set:
            raise ValueError("give angle_deg, the angle at which the polarized files were simulated")
        if self.files and (self.test_events or self.tuning_events):
            raise ValueError("files are used whole; remove test_events and tuning_events")
        return self


class Export(Settings):
    """The model that the target `model` makes. Without `members`, all but the classifier."""

    members: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    calibration: CalibrationSettings


class Study(TrainingStudy):
    detector: Detector
    thresholds: Thresholds | None = None
    shard_events: Events
    training_set: TrainingSet
    members: dict[Loss, NonNegativeInt]
    network: NetworkSettings
    training: TrainingSettings
    start_from: ExistingPath | None = None
    imitate: bool = False
    batch_sizes: tuple[PositiveInt, ...] = ()
    members_per_prediction: PositiveInt
    test_events: Events
    tuning_events: Events
    spectra: tuple[Spectrum, ...]
    ensembles: tuple[Ensemble, ...]
    methods: tuple[Method, ...]
    tuning: Tuning
    bootstrap: BootstrapSettings
    figures: Figures
    export: Export

    @model_validator(mode="before")
    @classmethod
    def _training_detector_starts_from_the_common_one(cls, values: dict[str, Any]) -> dict[str, Any]:
        common, training_set = values.get("detector"), values.get("training_set")
        own = training_set.get("detector", {}) if isinstance(training_set, dict) else None
        if isinstance(common, dict) and isinstance(training_set, dict) and isinstance(own, dict):
            return values | {"training_set": training_set | {"detector": common | own}}
        return values

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not 0 < sum(self.members.values()) <= MAX_MEMBERS:
            raise ValueError(f"members: ask for between 1 and {MAX_MEMBERS} in all")
        if self.start_from:
            open_model_folder(self.start_from)
        elif self.imitate:
            raise ValueError("imitate: name the model to imitate in start_from")
        self._check_export()
        self._check_tracks()
        if self.spectra:
            for key in ("spectra", "ensembles", "methods"):
                check_unique((entry.name for entry in getattr(self, key)), key)
            for ensemble in self.ensembles:
                ensemble.check_members([member.loss for member in self.named_members().values()])
            check_methods(self.methods, self.ensembles)
        return self

    def _check_export(self) -> None:
        usable = [name for name, member in self.named_members().items() if member.loss != "classifier"]
        if not usable:
            raise ValueError("members: ask for at least one with the loss gaussian or von-mises")
        check_unique(self.export.members or (), "export.members")
        for name in set(self.export.members or ()) - set(usable):
            raise ValueError(f"export.members: {name} is not among {usable[0]} … {usable[-1]}")

    def _check_tracks(self) -> None:
        sizes = [self.training_set.events, self.training_set.validation_events]
        sizes += [size for spectrum in self.spectra for size in self.pool_sizes(spectrum).values()]
        if max(sizes) > MAX_SHARDS * self.shard_events:
            raise ValueError(f"shard_events: {max(sizes):,} events need over {MAX_SHARDS} shards; raise it")
        roles: dict[tuple[int, int], str] = {}
        owners = {"training_set": self.training_set.files} | {each.name: each.files for each in self.spectra}
        for owner, files in owners.items():
            for pool, paths in files or ():
                for path in paths:
                    identity, role = (path.stat().st_dev, path.stat().st_ino), f"{owner}: files.{pool}"
                    if identity in roles:
                        raise ValueError(f"{role}: {path} is in {roles[identity]} too; use each file once")
                    roles[identity] = role

    def chosen_thresholds(self) -> Thresholds:
        return self.thresholds or Thresholds.for_noise(self.detector.noise, self.detector.threshold)

    def pool_sizes(self, spectrum: Spectrum) -> dict[str, int]:
        test = spectrum.test_events or self.test_events
        return {
            "tuning": spectrum.tuning_events or self.tuning_events,
            "polarized": test,
            "unpolarized": test,
        }

    def named_members(self) -> dict[str, MemberSettings]:
        """A member's name fixes its seed and batch size, so adding members leaves the others as they are."""
        gain = 1 if self.training_set.files else self.training_set.detector.relative_gain
        sizes = self.batch_sizes or (self.training.batch_size,)
        return {
            f"{loss}-{index:02d}": MemberSettings(
                network=self.network,
                loss=loss,
                training=self.training.model_copy(update={"batch_size": sizes[index % len(sizes)]}),
                charge_scale=1 / gain,
                imitate=self.imitate,
            )
            for loss, count in sorted(self.members.items())
            for index in range(count)
        }
