"""The parts of a sample along energy, time or pulse phase."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.observation.ephemeris import Ephemeris, is_barycentred
from densemble.polarimetry.observation.exposure import Exposure
from densemble.polarimetry.observation.sample import Sample
from densemble.polarimetry.observation.settings import Analysis
from densemble.polarimetry.observation.stokes import Estimate

Axis = Literal["energy", "time", "phase"]
# In keV: about the energy resolution.
_NARROWEST_KERNEL = 0.4
_SIGMAS_PER_KERNEL = 4


def kernel_half_width(sample: Sample, whole: Estimate) -> float:
    """Wide enough that each point of a smooth curve is still detected, if the whole signal allows two."""
    span = float(np.ptp(np.quantile(sample.columns("energy")["energy"], [0.01, 0.99])))
    return max(span / max((whole.significance / _SIGMAS_PER_KERNEL) ** 2, 2), _NARROWEST_KERNEL)


def axis_of(analysis: Analysis) -> Axis | None:
    if analysis.energy_bins:
        return "energy"
    return "time" if analysis.time_bins else "phase" if analysis.phase_bins else None


def with_clock(exposure: Exposure, analysis: Analysis, ephemeris: Ephemeris | None) -> Exposure:
    """Check that the times serve for these bins, and add `phase` if an ephemeris gives it."""
    if analysis.phase_bins and ephemeris is None:
        if "phase" not in exposure.events:
            raise InputError(
                f"{exposure.level2 or exposure.path}: has no PHASE or PULSE_PHASE column for these bins; "
                "add one, or give an --ephemeris"
            )
        return exposure.keep(np.isfinite(exposure.events["phase"]), "without a phase")
    if (analysis.time_bins or ephemeris) and "time" not in exposure.events:
        raise InputError(f"{exposure.path}: has no TIME, so it cannot be binned in time or phase")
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
        "these bins; run barycorr, and with Level 1 give its output as --barycentred"
    )


def parts(
    sample: Sample, analysis: Analysis, band: tuple[float, float]
) -> Iterator[tuple[float, float, Sample]]:
    """Each bin's edges and events, given the sample before the cut to `band`."""
    if analysis.energy_bins:
        for low, high in pairwise(analysis.energy_bins):
            yield low, high, sample.band(low, high)
    elif bins := analysis.time_bins or analysis.phase_bins:
        values = [part.events["time" if analysis.time_bins else "phase"] for part in sample.parts]
        ends = (min(map(np.min, values)), max(map(np.max, values))) if analysis.time_bins else (0, 1)
        edges = np.linspace(ends[0], ends[1], bins + 1) if isinstance(bins, int) else np.array(bins)
        places = [_bin_of(v if analysis.time_bins else (v - edges[0]) % 1 + edges[0], edges) for v in values]
        if analysis.time_bins and not any(((p >= 0) & (p < len(edges) - 1)).any() for p in places):
            raise InputError(
                f"--time-bins: no event lies in them; times run from {ends[0]:.1f} to {ends[1]:.1f} s"
            )
        for index, (low, high) in enumerate(pairwise(edges.tolist())):
            yield low, high, sample.subset(place == index for place in places).band(*band)


def _bin_of(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    place = np.where(values == edges[-1], len(edges) - 2, np.searchsorted(edges, values, "right") - 1)
    return place.astype(np.int16)
