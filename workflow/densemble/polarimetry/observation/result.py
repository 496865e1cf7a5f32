"""What `measure_polarization` returns."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from densemble.polarimetry.observation.binning import Axis
from densemble.polarimetry.observation.exposure import Exposure, Frame
from densemble.polarimetry.observation.sample import Bin, Sample
from densemble.polarimetry.observation.stokes import Estimate
from densemble.storage.formats import Format

if TYPE_CHECKING:
    from densemble.polarimetry.observation.unfolded import Unfolded
    from densemble.polarimetry.smooth_curve import SmoothCurve

MEASUREMENTS = Format("measurements", 1)


@dataclass(frozen=True)
class Measurement:
    """`sample` and `exposures` hold the selected events of every energy, for the pictures and the exports."""

    estimate: Estimate
    events: int
    background_events: int
    frame: Frame
    band: tuple[float, float]
    calibration: str
    spurious: str
    model: str | None
    axis: Axis | None
    bins: Sequence[Bin]
    unfolded: "Unfolded | None"
    smooth: "SmoothCurve | None"
    notes: Sequence[str]
    exposures: Sequence[Exposure]
    sample: Sample

    def files(self) -> list[dict[str, Any]]:
        """For each input, where its events went."""
        rows = []
        for exposure in self.exposures:
            kept = exposure.in_band(self.band)
            rows.append(
                {
                    "path": str(kept.path),
                    "unit": kept.unit,
                    "origin": kept.origin,
                    "selected": len(kept),
                    "removed": kept.removed,
                    "domain_effects": kept.comparison.effects,
                }
            )
        return rows

    def as_dict(self) -> dict[str, Any]:
        """Plain values, as `densemble polarization --json` prints them."""
        binned: dict[str, Any] = {}
        if self.axis:
            binned |= {"bin_axis": self.axis, "bins": [part.as_dict() for part in self.bins]}
        if self.unfolded:
            bins = [part.as_dict() for part in self.unfolded.bins]
            binned["true_energy"] = {"bins": bins, "covariance": self.unfolded.covariance.tolist()}
        if self.smooth:
            pairs = zip(self.smooth.energy, self.smooth.estimates, strict=True)
            points = [{"energy": energy, **asdict(estimate)} for energy, estimate in pairs]
            binned["smooth"] = {"half_width": float(self.smooth.half_width), "points": points}
        return {
            **asdict(self.estimate),
            "events": self.events,
            "background_events": self.background_events,
            "frame": self.frame,
            "energy_range": list(self.band) if np.isfinite(self.band[1]) else None,
            "calibration": self.calibration,
            "spurious": self.spurious,
            "model": self.model,
            **binned,
            "files": self.files(),
            "warnings": list(self.notes),
        }
