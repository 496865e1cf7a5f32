"""Simulated tracks with their truth, in blocks that do not depend on the number of threads."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from densemble.errors import InputError
from densemble.parallel import ordered_map
from densemble.statistics.seeds import named_rng, named_seed
from densemble.tracks.batch import WINDOW, Tracks
from densemble.tracks.info import TrackInfo, mission_keywords
from densemble.tracks.lattice import GAS_BOTTOM, GAS_TOP
from densemble.tracks.parquet import BLOCK
from densemble.tracks.simulation.detect import MAX_ATTEMPTS, Photons, detect
from densemble.tracks.simulation.draws import (
    draw_azimuths,
    draw_conditions,
    draw_energies,
)
from densemble.tracks.simulation.materials import Tables, interaction_tables
from densemble.tracks.simulation.settings import Detector, Source

_NOMINAL_COUNTS_PER_PAIR = Detector().gain / Detector().electrons_per_count


def simulate(
    source: Source, detector: Detector, events: int, seed: int, threads: int | None = None
) -> Iterator[Tracks]:
    """Yield exactly `events` triggered events, in blocks of 8192. Asking for more extends the same run."""
    block = partial(_block, source, detector, events, _run_seed(source, detector, seed), interaction_tables())
    return ordered_map(block, range(0, max(events, 1), BLOCK), threads)


def simulation_provenance(source: Source, detector: Detector, events: int, seed: int) -> dict[str, Any]:
    """The description of that run, for `write_tracks`."""
    start = _start_time(_run_seed(source, detector, seed))
    settings = {"source": source.model_dump(mode="json"), "detector": detector.model_dump(mode="json")}
    return TrackInfo(
        events,
        threshold=detector.threshold,
        good_times=[[start, start + events / source.rate]],
        detector_unit="DU1",
        keywords=mission_keywords(start, start + events / source.rate),
        simulated=True,
        simulation={**settings, "seed": seed},
    ).provenance()


def _run_seed(source: Source, detector: Detector, seed: int) -> int:
    """Runs that differ in any setting are independent, even under one seed."""
    return named_seed(seed, *(part.model_dump_json(exclude_defaults=True) for part in (source, detector)))


def _start_time(run_seed: int) -> float:
    """Mission time. Each run has its own, so that two runs are never taken for the same events."""
    return 1.6e8 + run_seed % 10**8


def _block(
    source: Source, detector: Detector, events: int, run_seed: int, tables: Tables, first: int
) -> Tracks:
    rng = named_rng(run_seed, first)
    count = min(BLOCK, events - first)
    x, y = rng.uniform(-source.half_width, source.half_width, (2, BLOCK))
    photons = Photons(draw_energies(source, BLOCK, rng), draw_azimuths(source, BLOCK, rng), x, y)
    conditions = draw_conditions(detector, photons, (first + np.arange(BLOCK)) / source.rate, rng)
    index = first + np.arange(count)
    time = _start_time(run_seed) + (index + rng.uniform(0.01, 0.99, BLOCK)[:count]) / source.rate

    offsets, pixels, windows, z, theta = detect(photons, conditions, tables, count, rng)
    if len(offsets) <= count:
        raise InputError(
            f"none of {MAX_ATTEMPTS} photons of {photons.energy[len(offsets) - 1]:.2f} keV triggered the "
            "detector; raise its gain or lower its trigger_threshold"
        )
    truth = {
        "true_energy": photons.energy,
        "true_phi": photons.phi,
        "true_theta": theta,
        "true_x": x,
        "true_y": y,
        "true_z": _off_the_walls(z),
        "true_gain": detector.survival * conditions.counts_per_pair / _NOMINAL_COUNTS_PER_PAIR,
    }
    values = {
        "time": time,
        "trg_id": index,
        **dict(zip(WINDOW, windows, strict=True)),
        **{name: values[:count].astype(np.float32) for name, values in truth.items()},
    }
    column, row, charge = pixels[:, : offsets[-1]].copy()
    return Tracks(offsets, column, row, charge, values)


def _off_the_walls(z: np.ndarray) -> np.ndarray:
    """Heights are stored in single precision, which must not move a conversion in a wall into the gas."""
    margin = 2e-6
    return z + margin * (z > GAS_TOP) - margin * (z < GAS_BOTTOM)
