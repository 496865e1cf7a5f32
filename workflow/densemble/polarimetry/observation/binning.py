"""The parts of a sample along energy, time or pulse phase."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, cycle, pairwise

import numpy as np
from scipy import linalg

from densemble.errors import InputError
from densemble.polarimetry.observation.binned import Axis, Binned
from densemble.polarimetry.observation.cells import Cells
from densemble.polarimetry.observation.ephemeris import Ephemeris, is_barycentred
from densemble.polarimetry.observation.exposure import Exposure
from densemble.polarimetry.observation.light_curve import Clock, bin_of, light_curve
from densemble.polarimetry.observation.sample import Bin, Sample
from densemble.polarimetry.observation.settings import Analysis
from densemble.polarimetry.observation.stokes import Estimate
from densemble.storage.parquet import Columns

# In keV: about the energy resolution.
_NARROWEST_KERNEL = 0.4
_SIGMAS_PER_KERNEL = 4


def kernel_half_width(sample: Sample, whole: Estimate) -> float:
    """Wide enough that each point of a smooth curve is still detected, if the whole signal allows two."""
    span = float(np.ptp(np.quantile(sample.columns("energy")["energy"], [0.01, 0.99])))
    return max(span / max((whole.significance / _SIGMAS_PER_KERNEL) ** 2, 2), _NARROWEST_KERNEL)


def with_clock(exposure: Exposure, analysis: Analysis, ephemeris: Ephemeris | None) -> Exposure:
    """Check that the times serve for these bins and this model, and add `phase` if an ephemeris gives it."""
    if analysis.uses_phase and ephemeris is None:
        if "phase" not in exposure.events:
            raise InputError(
                f"{exposure.level2 or exposure.path}: has no PHASE or PULSE_PHASE column to give the phases; "
                "add one, or give an --ephemeris"
            )
        return exposure.keep(np.isfinite(exposure.events["phase"]), "without a phase")
    if (analysis.uses_time or ephemeris) and "time" not in exposure.events:
        raise InputError(f"{exposure.path}: has no TIME, which time bins, phases and a turning angle need")
    if ephemeris is None:
        return exposure
    if not is_barycentred(exposure.keywords):
        raise _not_barycentred(exposure)
    if not {"MJDREFI", "MJDREF"} & exposure.keywords.keys():
        raise InputError(f"{exposure.path}: has no MJDREFI, so its times have no date; restore the header")
    phase = ephemeris.phase(exposure.events["time"], exposure.keywords)
    return exposure.with_columns(phase=phase.astype(np.float32))


def check_one_clock(exposures: Sequence[Exposure]) -> None:
    local = [exposure for exposure in exposures if not is_barycentred(exposure.keywords)]
    if 0 < len(local) < len(exposures):
        raise _not_barycentred(local[0])


def _not_barycentred(exposure: Exposure) -> InputError:
    return InputError(
        f"{exposure.path}: its times are not barycentred (TIMEREF is not SOLARSYSTEM), which would smear "
        "phases and times; run barycorr, and with Level 1 give its output as --barycentred"
    )


def bin_sample(
    sample: Sample, analysis: Analysis, band: tuple[float, float], exposures: Sequence[Exposure]
) -> Binned | None:
    """Measure each bin that `analysis` asks for, given the sample before the cut to `band`.

    The `exposures` of the sample's parts give the good times for a light curve.
    """
    clocks: dict[Clock, np.ndarray] = {}
    if analysis.time_bins:
        clocks["time"] = _time_edges(sample, analysis.time_bins)
    if analysis.phase_bins:
        clocks["phase"] = _edges(analysis.phase_bins, 0, 1)
    edges: dict[Axis, np.ndarray] = {"energy": np.array(analysis.energy_bins)} if analysis.energy_bins else {}
    edges |= clocks.items()
    if not edges:
        return None
    count = math.prod(len(own) - 1 for own in clocks.values())
    bands, cell_of = list(pairwise(analysis.energy_bins or band)), partial(_cell_of, clocks)
    # A nebula is steady, so in each band it is fitted to all times and phases, even those outside the bins.
    joint = [sample.band(*ends).cells(cell_of, count + 1) for ends in bands if sample.patches and clocks]
    separated = [cells.separated() for cells in joint]
    measured = [
        [
            Bin.of(*ends, own.band(*ends), separated[n][cell] if joint else None)
            for n, ends in enumerate(bands)
        ]
        for cell, own in enumerate(_subsets(sample, cell_of, count) if clocks else [sample])
    ]
    bins = zip(chain(*zip(*measured, strict=True)), cycle(pairwise(list(edges.values())[-1].tolist())))
    return Binned(
        edges,
        [replace(part, low=low, high=high) for part, (low, high) in bins],
        [light_curve(exposures, axis, own, band) for axis, own in clocks.items()],
        linalg.block_diag(*(_covariance(cells)[:count, :count] for cells in joint)) if joint else None,
    )


def _edges(bins: int | Sequence[float], start: float, stop: float) -> np.ndarray:
    return np.linspace(start, stop, bins + 1) if isinstance(bins, int) else np.array(bins, float)


def _time_edges(sample: Sample, bins: int | Sequence[float]) -> np.ndarray:
    times = [part.events["time"] for part in sample.parts if len(part.events["time"])]
    start, stop = min(map(np.min, times)), max(map(np.max, times))
    edges = _edges(bins, start, stop)
    if not any(((time >= edges[0]) & (time <= edges[-1])).any() for time in times):
        raise InputError(f"--time-bins: no event lies in them; times run from {start:.1f} to {stop:.1f} s")
    return edges


def _cell_of(clocks: dict[Clock, np.ndarray], events: Columns) -> np.ndarray:
    """Each event's bin of time and phase. Those outside the bins are in one more cell, after the last."""
    shape = [len(edges) - 1 for edges in clocks.values()]
    places = [bin_of(events[axis], edges, axis) for axis, edges in clocks.items()]
    cell = np.ravel_multi_index(places, shape, mode="clip")
    return np.where(np.min(places, axis=0) < 0, math.prod(shape), cell).astype(np.int16)


def _subsets(sample: Sample, cell_of: Callable[[Columns], np.ndarray], count: int) -> Iterator[Sample]:
    """The events of each cell, calibrated for their own spectrum."""
    rows = []
    for part in sample.parts:
        order = np.argsort(cell := cell_of(part.events), kind="stable")
        rows.append(np.split(order, np.searchsorted(cell[order], np.arange(count), "right"))[:count])
    return map(sample.subset, zip(*rows, strict=True))


def _covariance(cells: Cells) -> np.ndarray:
    """Of q, or of u, between cells that share a nebula."""
    if not cells.response.any():
        return np.zeros((len(cells.response), len(cells.response)))
    return cells.noise_ratio * np.linalg.pinv(cells.without_nebula()[1], hermitian=True)
