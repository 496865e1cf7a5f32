"""Tabulate and draw the figure of merit against the number of members."""

from itertools import chain
from pathlib import Path

import numpy as np

from densemble.plots.study import panel_per_spectrum, plot_ensemble_sizes
from densemble.polarimetry.merit.ensemble_sizes import merit_by_size, posterior_errors
from densemble.polarimetry.merit.pools import TEST_POOLS, prediction_files
from densemble.settings import Settings
from densemble.statistics.seeds import named_rng
from densemble.storage.columns import join
from densemble.storage.shards import part_file
from densemble.storage.tables import write_table


class Job(Settings):
    seed: int
    spectra: list[str]
    members: list[str]
    events: int
    moments: list[Path]
    predictions: list[Path]
    """Grouped by spectrum, in the spectra's order. The groups are of equal length."""
    table: Path
    figure: Path


def run(job: Job) -> None:
    curves, each = {}, len(job.predictions) // len(job.spectra)
    for index, (name, moments) in enumerate(zip(job.spectra, job.moments, strict=True)):
        pools = []
        for pool in TEST_POOLS:
            files = prediction_files(job.predictions[index * each : (index + 1) * each], pool)
            pools.append(
                posterior_errors(part_file(moments, pool), [files[member] for member in job.members])
            )
        curves[name] = merit_by_size(chain(*pools), job.events, named_rng(job.seed, "ensemble sizes"))
    write_table(
        job.table,
        join([{"spectrum": np.full(len(job.members), name), **rows} for name, rows in curves.items()]),
    )
    with panel_per_spectrum(job.figure, job.spectra) as panels:
        for panel, curve in zip(panels, curves.values(), strict=True):
            plot_ensemble_sizes(panel, curve)
