"""A file's events on their way through the cuts. A large file comes as several exposures of one path."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from densemble.polarimetry.calibration.domain import Comparison
from densemble.storage.columns import take
from densemble.storage.parquet import Columns

if TYPE_CHECKING:
    from densemble.polarimetry.observation.response_files import Responses
    from densemble.polarimetry.observation.sky import SkyView

Origin = Literal["simulated", "laboratory", "flight"]
Frame = Literal["detector", "laboratory", "sky"]
FRAMES: dict[Frame, str] = {
    "detector": "detector frame, anticlockwise from +x; not an angle on the sky",
    "laboratory": "laboratory frame (the detector's plus the given rotation); not an angle on the sky",
    "sky": "sky frame, east of north",
}
Correction = Literal["mission", "carried over", "unpolarized files"]
NETWORK_WEIGHT = "W_NN"
# Files are read and calibrated in pieces of at most this many events, which bounds the working memory.
PIECE = 2_000_000


@dataclass(frozen=True)
class Exposure:
    """Once read, `events` has `stokes` (Q + iU), `weight`, `energy` and `factor` (see `Terms`).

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
    level2: Path | None = None
    """The list that lent these tracks its selection."""
    responses: "Responses | None" = None
    """What calibrates a list. Tracks have none."""
    weights: str = NETWORK_WEIGHT
    correction: Correction | None = None
    """How spurious modulation was subtracted, if it was."""
    doubt: float = 0.0
    """The share of the column `subtracted` that may be wrong."""
    bound: float = 0.0
    """The modulation at 2.7 keV that the detector may still fake."""
    positions: Literal["moments", "network"] = "moments"
    sky: "SkyView | None" = None

    def __len__(self) -> int:
        return len(next(iter(self.events.values())))

    def keep(self, chosen: np.ndarray, reason: str) -> "Exposure":
        lost = len(self) - int(np.count_nonzero(chosen))
        if not lost:
            return self
        return replace(self, events=take(self.events, chosen), removed=added([self.removed, {reason: lost}]))

    def in_band(self, band: tuple[float, float]) -> "Exposure":
        return self.keep(within(self.events["energy"], *band), "outside the energy range")

    def with_columns(self, **columns: np.ndarray) -> "Exposure":
        return replace(self, events=self.events | columns)

    @property
    def live_share(self) -> float:
        """The share of the good time in which the detector could take an event."""
        live, on = (self.keywords.get(key) for key in ("LIVETIME", "ONTIME"))
        if isinstance(live, int | float) and isinstance(on, int | float) and 0 < live <= on:
            return live / on
        return float(self.keywords.get("DEADC", 1.0))


def within(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Above `low` and up to `high`, as in ixpeobssim, so that a channel on an edge falls on the same side."""
    return (values > float(low)) & (values <= float(high))


def added(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    total: dict[str, int] = {}
    for some in counts:
        total |= {reason: total.get(reason, 0) + count for reason, count in some.items()}
    return total


def by_file(exposures: Iterable[Exposure]) -> list[list[Exposure]]:
    pieces: dict[Path, list[Exposure]] = {}
    for exposure in exposures:
        pieces.setdefault(exposure.path, []).append(exposure)
    return list(pieces.values())


def equal_pieces(rows: int, count: int | None = None) -> list[range]:
    """So many pieces, or as few as `PIECE` allows; at least one."""
    count = count or max(-(-rows // PIECE), 1)
    return [range(rows * place // count, rows * (place + 1) // count) for place in range(count)]
