"""One file's events on their way through the cuts."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from densemble.polarimetry.calibration.domain import Comparison
from densemble.storage.columns import take
from densemble.storage.parquet import Columns

Origin = Literal["simulated", "laboratory", "flight"]
Frame = Literal["detector", "laboratory", "sky"]
FRAMES: dict[Frame, str] = {
    "detector": "detector frame, anticlockwise from +x; not an angle on the sky",
    "laboratory": "laboratory frame (the detector's plus the given rotation); not an angle on the sky",
    "sky": "sky frame, that of Level 2's Q and U",
}


@dataclass(frozen=True)
class Exposure:
    """`events` always has `stokes` (Q + iU), `weight`, `energy` and `factor` (see `Terms`).

    `removed` counts the events that each cut took, `sky_axes` holds Level 2's description of X and Y, and
    `comparison` says how the tracks' shapes differ from the calibration's.
    """

    path: Path
    origin: Origin
    frame: Frame
    unit: str | None
    keywords: dict[str, Any]
    good_times: np.ndarray | None
    events: Columns
    removed: dict[str, int] = field(default_factory=dict)
    sky_axes: dict[str, dict[str, Any]] | None = None
    comparison: Comparison = field(default_factory=lambda: Comparison({}, {}, []))
    detector: dict[str, Any] | None = None
    """What reconstruction measured of the detector, as the event file's stamp holds it."""

    def __len__(self) -> int:
        return len(self.events["weight"])

    def keep(self, chosen: np.ndarray, reason: str) -> "Exposure":
        lost = len(self) - int(np.count_nonzero(chosen))
        if not lost:
            return self
        removed = self.removed | {reason: self.removed.get(reason, 0) + lost}
        return replace(self, events=take(self.events, chosen), removed=removed)

    def in_band(self, band: tuple[float, float]) -> "Exposure":
        return self.keep(within(self.events["energy"], *band), "outside the energy range")

    def with_columns(self, **columns: np.ndarray) -> "Exposure":
        return replace(self, events=self.events | columns)


def within(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Above `low` and up to `high`, as in ixpeobssim, so that a channel on an edge falls on the same side."""
    return (values > low) & (values <= high)
