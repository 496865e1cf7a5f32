"""Choose each ensemble's members, and gather their predictions for one spectrum's pools."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from densemble.ensemble.selection import best_members, kept_validation_error, random_members
from densemble.errors import InputError
from densemble.polarimetry.member_settings import Loss
from densemble.polarimetry.merit.ensemble_settings import MOMENTS, Ensemble
from densemble.polarimetry.merit.gather import gather_shard
from densemble.polarimetry.merit.pools import POOL
from densemble.settings import Settings
from densemble.storage.parquet import table_writer


class Member(Settings):
    name: str
    loss: Loss
    history: Path


class Pool(Settings):
    events: list[Path] = Field(min_length=1)
    predictions: dict[str, list[Path]]
    """For each member, a file for each of `events`."""
    output: Path


class Job(Settings):
    seed: int
    ensembles: list[Ensemble]
    members: list[Member]
    pools: list[Pool]

    @model_validator(mode="after")
    def _check(self) -> Self:
        for ensemble in self.ensembles:
            ensemble.check_members([member.loss for member in self.members])
        for pool in self.pools:
            if any(len(pool.predictions.get(member.name, ())) != len(pool.events) for member in self.members):
                raise ValueError("every member needs one file of predictions for each file of events")
        return self


def run(job: Job) -> None:
    chosen = {ensemble.name: _choose(ensemble, job) for ensemble in job.ensembles}
    units = {"true_phi": "rad", "true_energy": "keV"} | {
        f"{source}_{field}": "rad" for source in (MOMENTS, *chosen) for field in ("phi", "phi_posterior")
    }
    for pool in job.pools:
        with table_writer(pool.output, POOL, {"seed": job.seed, "ensembles": chosen}, units) as append:
            rows = 0
            for shard, events in enumerate(pool.events):
                predictions = {member: files[shard] for member, files in pool.predictions.items()}
                for columns in gather_shard(events, predictions, chosen):
                    append(columns)
                    rows += len(columns["true_phi"])
            if not rows:
                raise InputError(f"{pool.events[0]}: the pool has no events; give it some tracks")


def _choose(ensemble: Ensemble, job: Job) -> list[str]:
    eligible = {member.name: member.history for member in job.members if member.loss in ensemble.losses}
    if ensemble.choice == "random":
        return random_members(eligible, ensemble.size, job.seed)
    return best_members({name: kept_validation_error(path) for name, path in eligible.items()}, ensemble.size)
