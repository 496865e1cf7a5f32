"""Choose each method's λ, cut or scale on the tuning pool, by the analytic figure of merit."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.merit.settings import Method, Tuning
from densemble.polarimetry.merit.tuned import TunedMethod, merit_of
from densemble.storage.parquet import Columns

Chunks = Callable[[], Iterable[Columns]]
_QUALITY_BINS = 1 << 16


@dataclass(frozen=True)
class Scan:
    """The candidates that were tried for one method, and the figure of merit of each."""

    candidates: list[TunedMethod]
    fom: np.ndarray

    @property
    def best(self) -> TunedMethod:
        return self.candidates[np.nan_to_num(self.fom, nan=np.inf).argmin()]


def tune_method(method: Method, tuning: Tuning, chunks: Chunks) -> Scan:
    """`chunks` reads the tuning pool afresh at each call."""
    plain = TunedMethod(**method.model_dump())
    if not any(plain.usable(pool).any() for pool in chunks()):
        raise InputError(
            f"{method.name} can use no event of the tuning pool; check its tracks and thresholds"
        )
    candidates = [plain.model_copy(update=values) for values in _choices(plain, tuning, chunks)]
    return Scan(candidates, merit_of(candidates, chunks()).fom())


def _choices(method: TunedMethod, tuning: Tuning, chunks: Chunks) -> list[dict[str, float]]:
    match method.weighting:
        case "sigma":
            return [{"exponent": exponent} for exponent in sorted(tuning.lambdas)]
        case "confidence-cut":
            return _cuts(method, sorted(tuning.confidence_cuts), chunks)
        case "ellipticity-cut":
            return _cuts(method, [tuning.ellipticity_cut], chunks)
        case "exact":
            return [{"scale": _length_scale(method, chunks)}]
    return [{}]


def _cuts(method: TunedMethod, shares: Sequence[float], chunks: Chunks) -> list[dict[str, float]]:
    """The highest thresholds that remove no more than these shares."""
    qualities = (method.quality(pool)[method.usable(pool)].clip(0, 1) for pool in chunks())
    below = np.cumsum(sum(np.histogram(values, _QUALITY_BINS, (0, 1))[0] for values in qualities))
    bins = np.searchsorted(below, np.multiply(shares, below[-1]), side="right")
    return [
        {"cut": share, "threshold": float(at / _QUALITY_BINS)} for share, at in zip(shares, bins, strict=True)
    ]


def _length_scale(method: TunedMethod, chunks: Chunks) -> float:
    """Σ|m| cos 2(error) / Σ|m|², which makes the fitted degree that of the source."""
    signal = square = 0.0
    for pool in chunks():
        length = method.weights(pool)
        signal += length @ np.cos(2 * (method.phi(pool) - pool["true_phi"]))
        square += length @ length
    # An ensemble that sees no modulation cannot be calibrated, and gets no figure of merit anyway.
    return float(signal / square) if signal > 0 else 1.0
