"""Tell the source from an even background by its image, or from a steady nebula by its pulse."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from densemble.polarimetry.observation.exposure import Exposure, within
from densemble.polarimetry.observation.weighting.odds import Counts, Odds, Spline, fit_odds
from densemble.polarimetry.observation.weighting.rings import Rings
from densemble.storage.columns import join, take
from densemble.storage.parquet import Columns

Band = tuple[float, float]
# More events than this in a ring teach little: outside the band, and in it.
_MOST_IN_RING = np.array([[400], [2000]])
_PHASE_BINS = 100
_SHORTEST_GAPS = 0.002
_PIVOT_KEV = 3.5
_ENERGY_KNOTS = np.log(np.geomspace(1, 12, 14) / _PIVOT_KEV)
_PARTICLE_KNOTS = np.linspace(-6, 6, 9)
_WEIGHT_KNOTS = np.linspace(-1, 1, 7)
# Beyond the last of these rings, at 67″, the wings keep the PSF's slope, or they would take up a background
# that falls outwards.
_IMAGE_KNOTS = np.arange(0, 16, 3)
_UNITS = ("DU1", "DU2", "DU3")
# The features that weights may follow, and what users call them.
_NAMES = {
    "ring": "radius",
    "energy": "energy",
    "weight": "track weight",
    "particle": "BG_PROB",
    "phase": "phase",
    "time": "time",
}


@dataclass(frozen=True)
class Piece:
    """An exposure whose events have a `ring`, and the number of its file."""

    exposure: Exposure
    file: int

    def features(self, rows: np.ndarray | slice = slice(None)) -> Columns:
        """A feature that this file lacks is NaN."""
        events = take(self.exposure.events, rows)
        count = len(events["ring"])
        missing = np.broadcast_to(np.nan, count)
        return {
            "file": np.broadcast_to(self.file, count),
            "ring": events["ring"],
            "energy": np.log(events["energy"].clip(1, 12) / _PIVOT_KEV),
            "weight": 2 * events["weight"].clip(0, 1) - 1,
            "particle": special.logit(events.get("particle", missing).clip(1e-3, 1 - 1e-3)),
            "phase": events["phase"] % 1 if "phase" in events else missing,
            "time": events.get("time", missing),
            **{unit: np.broadcast_to(float(unit == self.exposure.unit), count) for unit in _UNITS},
        }

    def modulation(self, band: Band, rows: np.ndarray | slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Roughly, each event's weight in the measurement (0 outside the band), and its modulation."""
        energy, weight = (self.exposure.events[name][rows] for name in ("energy", "weight"))
        if self.exposure.responses is None:
            return weight * within(energy, *band), weight
        factor = self.exposure.responses.factor(energy)
        return weight * factor * within(energy, *band), factor


@dataclass(frozen=True)
class Mixture:
    """`log_odds` takes `Piece.features`, and `follows` names those that it depends on."""

    log_odds: Callable[[Columns], np.ndarray]
    scale_error: float
    follows: list[str]
    off_pulse: tuple[float, float] | None = None

    def chance(self, piece: Piece) -> np.ndarray:
        return special.expit(self.log_odds(piece.features())).astype(np.float32)


def in_background(pieces: Sequence[Piece], rings: Sequence[Rings], band: Band) -> Mixture:
    """The cells are the rings, and the shapes let the image differ from the PSF."""
    features, shares = _thinned(pieces, rings, band)
    totals, cells = _by_ring(pieces, rings), np.arange(shares.shape[1])
    exposure = np.array([own.area * own.background for own in rings])
    seen = np.flatnonzero(exposure.sum(axis=0))
    middle, rim = (totals[:, part].sum() / exposure[:, part].sum() for part in (seen[:5], seen[-3:]))
    contrast = max(middle / max(rim, 1e-6 * middle, 1e-30) - 1, 0.5)
    guess = np.log(
        [contrast * own.brightness / own.brightness[seen[:5]].mean() / own.background for own in rings]
    )

    splines = _splines(features, len(rings))
    if _varies(features["phase"]):
        splines += [
            Spline("phase", np.arange(64) / 64, 2, (0.003, 1), cyclic=True),
            Spline("phase", np.arange(16) / 16, 1, (0.01, 1), "energy", cyclic=True),
        ]
    if _varies(features["time"]):
        fine, coarse = (np.unique(np.nanquantile(features["time"], np.linspace(0, 1, n))) for n in (64, 12))
        splines += [Spline("time", fine, 1, (0.003, 2)), Spline("time", coarse, 1, (0.01, 1), "energy")]
    shapes = [Spline("ring", _IMAGE_KNOTS, 1, (0.15, 0.4))] + [
        Spline("ring", _IMAGE_KNOTS, 1, (0.01, 0.3), name)
        for name in ("energy", "weight", *_UNITS)
        if _varies(features[name])
    ]
    file, events = features["file"], features["ring"][:, None] == cells
    fit = fit_odds(
        Odds.flat(splines, shapes, cells), Counts(features, events, exposure[file] * shares, guess[file])
    )
    odds = fit.odds
    return Mixture(
        lambda own: guess[own["file"], own["ring"]] + odds(own, own["ring"]),
        fit.scale_error(features["worth"][:, None] / shares),
        _follows(odds),
    )


def in_nebula(
    pieces: Sequence[Piece], rings: Sequence[Rings], band: Band, given: Sequence[float] | None
) -> Mixture:
    """The cells are bins of phase, and the shapes are the pulse profile, which is 0 in the off-pulse."""
    features, events = _by_phase(pieces, band)
    file, ring = (np.rint(features[name]).astype(int) for name in ("file", "ring"))
    # If the pulsar gave half the events where it stands out most, it would give this share of each ring's.
    share = np.array([own.brightness * own.area for own in rings]) / (_by_ring(pieces, rings) + 1)
    share /= 2 * share.max(axis=1, keepdims=True).clip(1e-30)
    guess = special.logit(share.clip(1e-9))
    cells = (np.arange(_PHASE_BINS) + 0.5) / _PHASE_BINS
    weights = share[file, ring] * (features["worth"] > 0)
    off_pulse = (given[0], given[1]) if given else _faintest_phases(weights @ events, weights**2 @ events)
    # A bin that reaches into the off-pulse counts as part of it.
    reach = 0.49 / _PHASE_BINS
    pulse = np.where((cells - off_pulse[0] + reach) % 1 < off_pulse[1] - off_pulse[0] + 2 * reach, -np.inf, 0)

    knots = np.arange(0, len(rings[0].area) + 1, 2)
    splines = [
        *_splines(features, len(rings)),
        Spline("ring", knots, 2, (0.02, 0.5)),
        Spline("ring", knots, 1, (0.01, 0.3), "energy"),
    ]
    shapes = [
        Spline("phase", cells - cells[0], 2, (0.01, 1), cyclic=True),
        Spline("phase", cells - cells[0], 1, (0.003, 0.3), "energy", cyclic=True),
    ]
    live = np.array([_live_share([p for p in pieces if p.file == number]) for number in range(len(rings))])
    counts = Counts(features, events, live[file], guess[file, ring][:, None] + pulse)
    fit = fit_odds(Odds.flat(splines, shapes, cells - cells[0]), counts)
    odds = fit.odds

    def log_odds(own: Columns) -> np.ndarray:
        cell = _phase_bin(own["phase"])
        return guess[own["file"], own["ring"]] + pulse[cell] + odds(own, cell)

    return Mixture(log_odds, fit.scale_error(features["worth"][:, None]), _follows(odds), off_pulse)


def _splines(features: Columns, files: int) -> list[Spline]:
    """A level for each file, and the source's spectrum and tracks over the background's."""
    splines = [
        Spline("energy", _ENERGY_KNOTS, 2, (0.02, 1)),
        Spline("weight", _WEIGHT_KNOTS, 2, (0.01, 1)),
        Spline("particle", _PARTICLE_KNOTS, 2, (0.05, 2)),
    ]
    levels = Spline("file", np.arange(files), 1, (0.03, 3))
    return [levels, *(spline for spline in splines if _varies(features[spline.feature]))]


def _varies(values: np.ndarray) -> bool:
    known = values[np.isfinite(values)]
    return bool(len(known)) and bool(np.ptp(known) > 1e-6)


def _follows(odds: Odds) -> list[str]:
    used = {term.feature for term, _ in odds.terms()}
    return [name for feature, name in _NAMES.items() if feature in used]


def _by_ring(pieces: Sequence[Piece], rings: Sequence[Rings]) -> np.ndarray:
    """The events of each file in each ring."""
    totals = np.zeros((len(rings), len(rings[0].area)))
    for piece in pieces:
        totals[piece.file] += np.bincount(piece.exposure.events["ring"], minlength=totals.shape[1])
    return totals


def _thinned(pieces: Sequence[Piece], rings: Sequence[Rings], band: Band) -> tuple[Columns, np.ndarray]:
    """A random sample's features, and the chance that each would have had of being drawn in each ring."""
    size, rng, parts = len(rings[0].area), np.random.default_rng(0), []

    def kind(piece: Piece) -> np.ndarray:
        events = piece.exposure.events
        return within(events["energy"], *band) * np.int8(size) + events["ring"]

    totals = np.sum([np.bincount(kind(piece), minlength=2 * size) for piece in pieces], axis=0).reshape(
        2, size
    )
    shares = _MOST_IN_RING / np.maximum(totals, _MOST_IN_RING)
    for piece in pieces:
        kinds = kind(piece)
        rows = np.flatnonzero(rng.random(len(kinds)) < shares.ravel()[kinds])
        own = {"worth": np.multiply(*piece.modulation(band, rows)), "in_band": kinds[rows] // size}
        parts.append(piece.features(rows) | own)
    features = join(parts)
    return features, shares[features["in_band"]]


def _phase_bin(phase: np.ndarray) -> np.ndarray:
    return (phase * _PHASE_BINS).astype(np.intp) % _PHASE_BINS


def _by_phase(pieces: Sequence[Piece], band: Band) -> tuple[Columns, np.ndarray]:
    """Groups of like events: their mean features, and their counts in each bin of phase."""
    edges = {"energy": _ENERGY_KNOTS[1:-1], "weight": _WEIGHT_KNOTS[2:-1:2], "particle": np.array([-2, 0, 2])}
    shape = (
        max(int(p.exposure.events["ring"].max(initial=0)) for p in pieces) + 1,
        *(len(e) + 1 for e in edges.values()),
    )
    names, size = ("file", "ring", *edges, "worth"), int(np.prod(shape))
    sums = np.zeros((len(names), max(piece.file for piece in pieces) + 1, size))
    events = np.zeros((sums.shape[1], size * _PHASE_BINS), np.int32)
    for piece in pieces:
        own = piece.features() | {"worth": np.multiply(*piece.modulation(band))}
        group = np.ravel_multi_index(
            [own["ring"], *(np.searchsorted(edges[n], own[n]) for n in edges)], shape
        )
        sums[:, piece.file] += [np.bincount(group, own[name], size) for name in names]
        events[piece.file] += np.bincount(
            group * _PHASE_BINS + _phase_bin(own["phase"]), None, events.shape[1]
        )
    totals = (events := events.reshape(-1, _PHASE_BINS)).sum(axis=1)
    means = sums.reshape(len(names), -1)[:, totals > 0] / totals[totals > 0]
    return dict(zip(names, means, strict=True)), events[totals > 0]


def _live_share(pieces: Sequence[Piece]) -> np.ndarray:
    """In each bin of phase. The detector is blind after every event, so a pulse dims the nebula.

    The shortest gaps between events give the dead time, in seconds and in turns.
    """
    dead, total = np.zeros(_PHASE_BINS), 0
    for events in (piece.exposure.events for piece in pieces if len(piece.exposure) > 1):
        gaps = np.abs(np.diff(events["time"]))
        shortest, usual = np.quantile(gaps, [_SHORTEST_GAPS, 0.5])
        turns = np.median(np.diff(events["phase"])[gaps <= shortest] % 1)
        profile = np.bincount(_phase_bin(events["phase"] % 1), minlength=_PHASE_BINS)
        delays = np.linspace(0, turns * _PHASE_BINS, 20).round().astype(int)
        # Far longer gaps are the Earth's occultations.
        share = shortest / max(gaps[gaps <= 30 * usual].mean(), 1e-9)
        dead += share * _PHASE_BINS * np.mean([np.roll(profile, delay) for delay in delays], axis=0)
        total += profile.sum()
    return np.maximum(1 - dead / max(total, 1), 0.1)


def _faintest_phases(profile: np.ndarray, variance: np.ndarray) -> tuple[float, float]:
    """The stretch of phase whose mean has the lowest upper limit. That favours long ones in noisy data."""
    limits = {}
    for width in range(_PHASE_BINS // 10, _PHASE_BINS * 4 // 5 + 1):
        means = ndimage.uniform_filter1d(profile, width, mode="wrap", origin=-(width // 2))
        start = int(means.argmin())
        limits[start / _PHASE_BINS, (start + width) / _PHASE_BINS] = means[start] + 4 * np.sqrt(
            variance.mean() / width
        )
    return min(limits, key=lambda stretch: limits[stretch])
