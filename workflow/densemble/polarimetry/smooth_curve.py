"""Polarization as a smooth curve along measured energy, for sources too faint to bin."""

from dataclasses import dataclass, replace

import numpy as np

from densemble.kde.curves import curve_bandwidth, curve_points, kernel_window
from densemble.polarimetry.observation.sample import Part, Sample
from densemble.polarimetry.observation.stokes import Estimate
from densemble.statistics.sums import effective_events

# Below this, an error that comes from the events' own scatter is not reliable.
_FEWEST_EVENTS = 20


@dataclass(frozen=True)
class SmoothCurve:
    """Estimates from kernels of `half_width` keV. Points closer than about that share their events.

    `energy` is the mean of each kernel's events, weighted as they are in the estimate. That is where the
    estimate applies, which on a steep spectrum is not the kernel's centre.
    """

    half_width: float
    energy: list[float]
    estimates: list[Estimate]


def smooth_curve(sample: Sample, half_width: float | None = None, points: int = 41) -> SmoothCurve:
    """Measure `sample` at each point, weighting its events by a Clara kernel. Sparse points are omitted."""
    parts = [part.of(np.argsort(part.events["energy"])) for part in sample.in_band()]
    events = sample.columns("energy", "factor", "sensitivity")
    energy, source = events["energy"], events["factor"] > 0
    # An event informs in proportion to its sensitivity, so a source of few good tracks gets a wide kernel.
    half_width = half_width or curve_bandwidth(energy[source], np.abs(events["sensitivity"][source]))
    energies, estimates = [], []
    for point in curve_points(points, energy[source]):
        near = replace(sample, parts=[_under_kernel(part, point, half_width) for part in parts])
        events = near.columns("energy", "factor", "sensitivity")
        information = events["factor"] * events["sensitivity"]
        if effective_events(information) >= _FEWEST_EVENTS and (estimate := near.estimate()):
            energies.append(float(np.average(events["energy"], weights=information)))
            estimates.append(estimate)
    return SmoothCurve(half_width, energies, estimates)


def _under_kernel(part: Part, point: float, half_width: float) -> Part:
    rows, heights = kernel_window(part.events["energy"], point, half_width)
    near = part.of(rows)
    return near._replace(events=near.events | {"factor": near.events["factor"] * heights})
