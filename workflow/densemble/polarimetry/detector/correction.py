"""What brings a file's charges to one even scale."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from densemble.polarimetry.networks.views import charge_centres
from densemble.tracks.batch import Tracks

_SEGMENTS, _TRACKS_PER_SEGMENT = 16, 400
# A trend in the gain is taken out if chance would give it this rarely, and if it is this large.
_CHANCE, _LEAST_TREND = 1e-6, 0.015


@dataclass(frozen=True)
class Trend:
    """The logarithm of a gain that goes in steps with time, or as a quadratic across the chip."""

    kind: str
    limits: np.ndarray
    """The times at which it steps, or the corners of the lit area, beyond which it stays level."""
    terms: np.ndarray

    @classmethod
    def find(cls, kind: str, tracks: Tracks, offsets: np.ndarray) -> "Trend | None":
        """Fit a trend to `offsets`, the tracks' noisy logarithms of gain. None if it is too small."""
        segments = min(len(tracks) // _TRACKS_PER_SEGMENT, _SEGMENTS)
        if segments < 2 or (kind == "time" and "time" not in tracks.events):
            return None
        if kind == "time":
            limits = np.quantile(tracks.events["time"], np.arange(1, segments) / segments)
        else:
            limits = np.quantile(charge_centres(tracks)[1], [0.005, 0.995], axis=0) + np.c_[[-0.1, 0.1]]
        design, offsets = cls(kind, limits, np.zeros(0))._design(tracks), offsets - offsets.mean()
        terms, _, rank, _ = np.linalg.lstsq(design, offsets)
        explained = np.sum((design @ terms) ** 2)
        if rank < 2 or explained <= chdtri(rank - 1, _CHANCE) * offsets.var():
            return None
        return cls(kind, limits, terms) if explained > len(tracks) * _LEAST_TREND**2 else None

    def __call__(self, tracks: Tracks) -> np.ndarray:
        return self._design(tracks) @ self.terms

    def _design(self, tracks: Tracks) -> np.ndarray:
        if self.kind == "time":
            return np.eye(len(self.limits) + 1)[np.searchsorted(self.limits, tracks.events["time"])]
        low, high = self.limits
        x, y = np.nan_to_num((charge_centres(tracks)[1] - low) / (high - low)).clip(0, 1).T
        return np.column_stack([np.ones(len(x)), x, y, x * x, x * y, y * y])


@dataclass(frozen=True)
class Correction:
    """Gains that charges are divided by. The default changes nothing."""

    scale: float = 1.0
    pixel_gains: np.ndarray | None = None
    trends: tuple[Trend, ...] = ()
    suppression: int = 0
    """Corrected charges up to this are noise, and are put below any cluster's threshold."""

    def __call__(self, tracks: Tracks) -> Tracks:
        gains: float | np.ndarray = self.scale
        if self.trends:
            each = self.scale * np.exp(sum(trend(tracks) for trend in self.trends))
            gains = np.repeat(each.astype(np.float32), tracks.pixels)
        if self.pixel_gains is not None:
            gains = gains * self.pixel_gains[tracks.row, tracks.column]
        tracks = tracks.scaled(1 / gains)
        if self.suppression:
            tracks = replace(tracks, charge=np.where(tracks.charge > self.suppression, tracks.charge, 1))
        return tracks

    def with_trend(self, trend: Trend) -> "Correction":
        return replace(self, trends=(*self.trends, trend))
