"""Simulate the toy spectrometer's Monte Carlo and data."""

from pathlib import Path

from densemble.settings import Settings
from densemble.statistics.seeds import named_rng
from densemble.storage.tables import write_table
from densemble.unfolding.spectrometer import simulate_data, simulate_monte_carlo


class Job(Settings):
    seed: int
    generated: int
    luminosity_ratio: float
    simulation: Path
    data: Path


def run(job: Job) -> None:
    provenance = {"settings": job.model_dump(mode="json")}
    monte_carlo = simulate_monte_carlo(named_rng(job.seed, "monte carlo"), job.generated)
    write_table(job.simulation, monte_carlo, provenance)
    data = simulate_data(named_rng(job.seed, "data"), job.generated * job.luminosity_ratio)
    write_table(job.data, data, provenance)
