"""Choose each ensemble's members, and gather their predictions for one spectrum's pools."""

from pathlib import Path

from densemble.ensemble.history import choose_members
from densemble.errors import InputError
from densemble.polarimetry.member_settings import Loss
from densemble.polarimetry.merit.gather import gather_pool
from densemble.polarimetry.merit.pools import POOL, POOLS, prediction_files
from densemble.polarimetry.merit.settings import MOMENTS, Ensemble
from densemble.settings import Settings
from densemble.storage.parquet import table_writer
from densemble.storage.shards import part_file


class Job(Settings):
    seed: int
    ensembles: list[Ensemble]
    losses: dict[str, Loss]
    """Each member's loss, by the member's name."""
    members: list[Path]
    moments: Path
    predictions: list[Path]
    pools: Path


def run(job: Job) -> None:
    chosen = {}
    for ensemble in job.ensembles:
        eligible = [member for member in job.members if job.losses[member.name] in ensemble.losses]
        chosen[ensemble.name] = choose_members(ensemble, eligible, job.seed)
    units = {"true_phi": "rad", "true_energy": "keV"} | {
        f"{source}_{field}": "rad" for source in (MOMENTS, *chosen) for field in ("phi", "phi_posterior")
    }
    provenance = {"seed": job.seed, "ensembles": chosen}
    for pool in POOLS:
        events, rows = part_file(job.moments, pool), 0
        with table_writer(part_file(job.pools, pool), POOL, provenance, units) as append:
            for columns in gather_pool(events, prediction_files(job.predictions, pool), chosen):
                append(columns)
                rows += len(columns["true_phi"])
            if not rows:
                raise InputError(f"{events}: the pool has no events; give it some tracks")
