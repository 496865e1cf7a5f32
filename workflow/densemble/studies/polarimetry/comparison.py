"""Jobs that compare the methods on each test spectrum, and sum them up in the table and the figures."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from densemble.planning.study import file_name
from densemble.planning.tasks import Task, task
from densemble.studies.polarimetry.costs import prediction_cost, rows_cost, tracks_cost
from densemble.studies.polarimetry.members import member_folder
from densemble.studies.polarimetry.settings import PolarimetrySettings, Spectrum
from densemble.studies.polarimetry.track_sets import TrackSet, imported, simulated

FIGURES = ("tracks", "lambdas", "angles", "modulation", "calibration", "training")
_POOLS = ("tuning", "polarized", "unpolarized")


@dataclass(frozen=True)
class _Column:
    """The jobs and files of one spectrum."""

    study: PolarimetrySettings
    spectrum: Spectrum

    @property
    def name(self) -> str:
        return file_name(self.spectrum.name)

    @property
    def tuned(self) -> Path:
        return self.study.folder / "tuned" / f"{self.name}.parquet"

    def pool(self, pool: str) -> Path:
        return self.study.folder / "pools" / self.name / f"{pool}.parquet"

    def replicates(self) -> list[Path]:
        folder = self.study.folder / "replicates"
        return [folder / f"{self.name}-{index:03d}.parquet" for index in range(self.study.bootstrap.jobs)]

    def fit_inputs(self) -> dict[str, Path]:
        return {
            "tuned": self.tuned,
            "polarized": self.pool("polarized"),
            "unpolarized": self.pool("unpolarized"),
        }

    def summary(self) -> dict[str, object]:
        return {"name": self.spectrum.name, "angle_deg": self.spectrum.angle_deg, **self.fit_inputs()}

    def tracks(self) -> TrackSet:
        study, spectrum, name = self.study, self.spectrum, f"test-{self.name}"
        if spectrum.source is None:
            assert spectrum.files
            return imported(study, name, spectrum.files)
        polarized = spectrum.source.model_copy(update={"degree": 1.0, "angle_deg": spectrum.angle_deg})
        pools = {
            pool: (polarized if pool == "polarized" else spectrum.source, size)
            for pool, size in study.pool_sizes(spectrum).items()
        }
        return simulated(study, name, study.detector, pools)

    def reconstruction(self, tracks: TrackSet, histories: dict[str, Path]) -> Iterator[Task]:
        study, events = self.study, sum(tracks.events.values())
        folder = study.folder / "moments" / self.name
        moments = {pool: folder / f"{pool}.parquet" for pool in _POOLS}
        files = [{"tracks": tracks.files[pool], "output": moments[pool]} for pool in _POOLS]
        yield task(
            "moments",
            self.name,
            {"files": files, "thresholds": study.thresholds},
            [folder],
            tracks_cost(events),
        )

        members = study.named_members()
        predictions: dict[str, dict[str, list[Path]]] = {pool: {} for pool in _POOLS}
        for start in range(0, len(members), study.members_per_prediction):
            group = list(members)[start : start + study.members_per_prediction]
            name, files = f"{self.name}+{group[0]}", []
            folder = study.folder / "predictions" / name
            for member in group:
                for pool in _POOLS:
                    output = folder / f"{member}-{pool}.parquet"
                    predictions[pool][member] = [output]
                    files.append(
                        {
                            "model": member_folder(study, member),
                            "tracks": tracks.files[pool],
                            "output": output,
                        }
                    )
            cost = prediction_cost(study.network, events * len(group), study.gpus)
            yield task("predict", name, {"files": files}, [folder], cost)

        job = {
            "seed": study.seed,
            "ensembles": study.ensembles,
            "members": [
                {"name": name, "loss": members[name].loss, "history": histories[name]} for name in members
            ],
            "pools": [
                {"events": [moments[pool]], "predictions": predictions[pool], "output": self.pool(pool)}
                for pool in _POOLS
            ],
        }
        yield task(
            "gather", self.name, job, [self.pool("tuning").parent], rows_cost(events * len(members) * 3)
        )

    def fits(self, events: dict[str, int]) -> Iterator[Task]:
        study, methods = self.study, len(self.study.methods)
        job = {
            "methods": study.methods,
            "tuning": study.tuning,
            "pool": self.pool("tuning"),
            "output": self.tuned,
        }
        yield task(
            "tune",
            self.name,
            job,
            [self.tuned],
            rows_cost(events["tuning"] * methods * len(study.tuning.lambdas)),
        )
        for index, output in enumerate(self.replicates()):
            job = {
                "seed": study.seed,
                "spectrum": self.spectrum.name,
                "index": index,
                "bootstrap": study.bootstrap,
                **self.fit_inputs(),
                "output": output,
            }
            rows = len(study.bootstrap.replicates_of(index)) * max(
                events["polarized"], study.bootstrap.events
            )
            yield task("bootstrap", output.stem, job, [output], rows_cost(rows * methods / 2))


def comparison_tasks(study: PolarimetrySettings) -> Iterator[Task]:
    """The last two are the table and the figures."""
    histories = {name: member_folder(study, name) / "history.parquet" for name in study.named_members()}
    tabled, drawn, rows = [], [], 0
    for spectrum in study.spectra:
        column = _Column(study, spectrum)
        tracks = column.tracks()
        yield from tracks.tasks
        yield from column.reconstruction(tracks, histories)
        yield from column.fits(tracks.events)
        tabled.append(column.summary() | {"replicates": column.replicates()})
        drawn.append(column.summary() | {"tracks": tracks.files["polarized"][0]})
        rows += sum(tracks.events.values()) * len(study.methods)

    endings = {"parquet": "parquet", "csv": "csv", "markdown": "md"}
    tables = {key: study.folder / f"table.{ending}" for key, ending in endings.items()}
    yield task("table", "", {"spectra": tabled, **tables}, list(tables.values()), rows_cost(rows))
    figures = {name: study.folder / "figures" / f"{name}.png" for name in FIGURES}
    job = {"spectra": drawn, "histories": histories, "figures": study.figures, **figures}
    yield task("figures", "", job, list(figures.values()), rows_cost(rows))
