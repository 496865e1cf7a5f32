"""The parts of a sample along energy, time or pulse phase."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.observation.ephemeris import is_barycentred, read_ephemeris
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
    span = float(np.ptp(np.quantile(sample.events["energy"], [0.01, 0.99])))
    return max(span / max((whole.significance / _SIGMAS_PER_KERNEL) ** 2, 2), _NARROWEST_KERNEL)


def axis_of(analysis: Analysis) -> Axis | None:
    if analysis.energy_bins:
        return "energy"
    return "time" if analysis.time_bins else "phase" if analysis.phase_bins else None


def with_clock(exposures: Sequence[Exposure], analysis: Analysis) -> list[Exposure]:
    """Check that the times serve for these bins, and add `phase` if it is needed."""
    if analysis.time_bins is None and analysis.ephemeris is None:
        return list(exposures)
    for exposure in exposures:
        if "time" not in exposure.events:
            raise InputError(f"{exposure.path}: has no TIME, so it cannot be binned in time or phase")
        if not is_barycentred(exposure.keywords):
            if analysis.ephemeris or any(is_barycentred(other.keywords) for other in exposures):
                raise InputError(
                    f"{exposure.path}: its times are not barycentred (TIMEREF is not SOLARSYSTEM), which "
                    "would smear these bins; run barycorr, and with Level 1 give its output as "
                    "--barycentred"
                )
        elif analysis.ephemeris and not {"MJDREFI", "MJDREF"} & exposure.keywords.keys():
            raise InputError(
                f"{exposure.path}: has no MJDREFI, so its times have no date; restore the header"
            )
    if analysis.ephemeris is None:
        return list(exposures)
    ephemeris = read_ephemeris(analysis.ephemeris)
    return [e.with_columns(phase=ephemeris.phase(e.events["time"], e.keywords)) for e in exposures]


def parts(
    sample: Sample, analysis: Analysis, band: tuple[float, float]
) -> Iterator[tuple[float, float, Sample]]:
    """Each bin's edges and events, given the sample before the cut to `band`."""
    if analysis.energy_bins:
        for low, high in pairwise(analysis.energy_bins):
            yield low, high, sample.band(low, high)
    elif bins := analysis.time_bins or analysis.phase_bins:
        values = sample.events["time" if analysis.time_bins else "phase"]
        ends = (values.min(), values.max()) if analysis.time_bins else (0, 1)
        edges = np.linspace(ends[0], ends[1], bins + 1) if isinstance(bins, int) else np.array(bins)
        if analysis.phase_bins:
            values = (values - edges[0]) % 1 + edges[0]
        place = np.where(values == edges[-1], len(edges) - 2, np.searchsorted(edges, values, "right") - 1)
        if analysis.time_bins and not ((place >= 0) & (place < len(edges) - 1)).any():
            raise InputError(
                f"--time-bins: no event lies in them; times run from {ends[0]:.1f} to {ends[1]:.1f} s"
            )
        for index, (low, high) in enumerate(pairwise(edges.tolist())):
            yield low, high, sample.part(place == index).band(*band)
