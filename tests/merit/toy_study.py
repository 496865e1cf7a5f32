"""A study whose answers are known: each event's doubled angle is blurred by a von Mises of known κ."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import special

from densemble.ensemble.history import HISTORY
from densemble.polarimetry.events import EVENTS, PREDICTIONS
from densemble.stages import bootstrap, gather, table, tune
from densemble.statistics.seeds import named_rng
from densemble.storage.parquet import read_columns, table_writer, write_columns

KAPPAS = np.array([0.3, 1.0, 4.0])
FLAGGED = 0.1
ANGLE_DEG = 30.0
POOLS = {"tuning": 0, "polarized": 1, "unpolarized": 0}
# The loss of each member, and the validation error of the weights that it kept.
MEMBERS = {"good": ("von-mises", 0.5), "biased": ("von-mises", 0.7), "sorter": ("classifier", 0.9)}
ENSEMBLES = [
    {"name": "top", "losses": ["von-mises"], "size": 1, "choice": "top-error"},
    {"name": "both", "losses": ["von-mises"]},
    {"name": "classifier", "losses": ["classifier"], "size": 1},
]
METHODS = [
    {"name": "moments", "angles": "moments"},
    {"name": "cut", "angles": "moments", "weighting": "ellipticity-cut"},
    {"name": "weighted moments", "angles": "moments", "weighting": "ellipticity"},
    {"name": "classifier", "angles": "classifier", "weighting": "confidence-cut"},
    {"name": "plain", "angles": "top"},
    {"name": "weighted", "angles": "top", "weighting": "sigma"},
    {"name": "exact", "angles": "top", "weighting": "exact"},
    {"name": "biased | *x*", "angles": "both"},
]


def length(kappa):
    return special.i1e(kappa) / special.i0e(kappa)


def true_angles(rng, events, degree):
    angles = rng.uniform(-np.pi, np.pi, 3 * events + 100)
    kept = 2 * rng.random(len(angles)) < 1 + degree * np.cos(2 * (angles - np.radians(ANGLE_DEG)))
    return angles[kept][:events]


def toy_columns(rng, events, degree):
    """The moment analysis, which sees half of each κ, and each member's predictions."""
    truth, kappa = true_angles(rng, events, degree), rng.choice(KAPPAS, events)
    flag = (rng.random(events) < FLAGGED).astype(np.uint8)
    phi = truth + rng.vonmises(0, kappa) / 2
    quality = length(kappa) * rng.uniform(0.99, 1, events)
    good = {"phi": phi, "sigma": kappa**-0.5, "weight": 0.8 * length(kappa)}
    files = {
        "moments": {"phi_moments": truth + rng.vonmises(0, kappa / 2) / 2, "weight_moments": quality},
        "good": good,
        "biased": good | {"phi": phi - 0.2 * np.sin(2 * phi)},
        "sorter": {"phi": (np.floor(phi * 36 / np.pi) + 0.5) * np.pi / 36, "confidence": quality},
    }
    for name, columns in files.items():
        files[name] = {"flag": flag} | {key: np.where(flag, np.nan, v) for key, v in columns.items()}
    files["moments"] |= {"true_phi": truth, "true_energy": 2 + kappa}
    return files


@dataclass(frozen=True)
class ToyStudy:
    folder: Path

    def write_inputs(self, events):
        for name, (_, error) in MEMBERS.items():
            history = {
                "step": [0, 10, 20],
                "training_loss": [3, 2, 1],
                "validation_loss": [3, 1, 2],
                "validation_error": [2, error, 1 - error],
            }
            write_columns(self.folder / name / "history.parquet", history, HISTORY, {})
        for pool, degree in POOLS.items():
            for name, columns in toy_columns(named_rng(1, pool, 0), events, degree).items():
                form, group = (EVENTS, 50_000) if name == "moments" else (PREDICTIONS, 8192)
                path = (
                    f"moments/{pool}.parquet" if name == "moments" else f"predictions/{name}-{pool}.parquet"
                )
                with table_writer(self.folder / path, form, {}) as append:
                    for start in range(0, max(1, events), group):
                        append({key: values[start : start + group] for key, values in columns.items()})
        return self

    def gather_job(self):
        return gather.Job(
            seed=1,
            ensembles=ENSEMBLES,
            losses={name: loss for name, (loss, _) in MEMBERS.items()},
            members=[self.folder / name for name in MEMBERS],
            moments=self.folder / "moments",
            predictions=[self.folder / "predictions"],
            pools=self.folder,
        )

    @property
    def files(self):
        return {name: self.folder / f"{name}.parquet" for name in ("tuned", "polarized", "unpolarized")}

    def tune_job(self, **tuning):
        return tune.Job(methods=METHODS, tuning=tuning, pools=self.folder, tuned=self.files["tuned"])

    def bootstrap_job(self, replicates, jobs=1, index=0):
        output = self.folder / f"replicates-{replicates}-{jobs}-{index}.parquet"
        sizes = {"replicates": replicates, "jobs": jobs}
        return bootstrap.Job(
            seed=1,
            spectrum="toy",
            index=index,
            bootstrap=sizes,
            replicates=output,
            tuned=self.files["tuned"],
            pools=self.folder,
        )

    def table_job(self, replicates, angle_deg=ANGLE_DEG):
        spectrum = {"angles_deg": {"toy": angle_deg}, "tuned": [self.files["tuned"]], "pools": [self.folder]}
        outputs = {"parquet": "table.parquet", "csv": "table.csv", "markdown": "table.md"}
        return table.Job(
            replicates=replicates, **spectrum, **{key: self.folder / name for key, name in outputs.items()}
        )

    def run(self, replicates):
        gather.run(self.gather_job())
        tune.run(self.tune_job())
        bootstrap.run(job := self.bootstrap_job(replicates))
        table.run(self.table_job([job.replicates]))
        return self

    def rows(self):
        columns = read_columns(self.folder / "table.parquet")
        return {name: {k: v[row] for k, v in columns.items()} for row, name in enumerate(columns["method"])}
