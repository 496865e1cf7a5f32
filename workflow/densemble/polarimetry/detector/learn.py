"""Learn all the simulator's settings for an unknown detector: fit an atlas, move it there, and fit again."""

import math
from dataclasses import dataclass

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.detector.atlas import Atlas, Axis, with_settings
from densemble.polarimetry.detector.build_atlas import build_atlas
from densemble.polarimetry.detector.electronics import Noise, measure_noise, measure_trigger
from densemble.polarimetry.detector.fit import PEAK, DetectorFit, fit_detector, peak_of
from densemble.polarimetry.detector.shapes import SHAPES, measure_shapes
from densemble.polarimetry.detector.survey import Unlabelled, check_one_line, even_out
from densemble.polarimetry.networks.interface import ADC_PER_KEV
from densemble.polarimetry.thresholds import Thresholds
from densemble.statistics.seeds import named_seed
from densemble.tracks.batch import Tracks, concatenate
from densemble.tracks.lattice import GAS_BOTTOM, GAS_TOP
from densemble.tracks.simulation.settings import MAX_ENERGY, MIN_ENERGY, Detector, Source
from densemble.tracks.simulation.simulate import simulate

FEWEST_TRACKS = 200
MOST_MISMATCH, _MOST_GAIN_ERROR = 0.3, 0.04
_GUESSED_ENERGY = 4.0  # keV
# For each setting: the factor that an atlas spans either way, and a weak prior's factor about IXPE's value.
# At one energy, pressure and the two diffusions can nearly stand in for each other.
_FREE = {
    "gain": (1.15, None),
    "pressure": (1.2, 1.6),
    "diffusion": (1.2, 1.3),
    "transfer_diffusion": (1.2, 1.3),
    "electrons_per_count": (2.0, 2.5),
}
_MOST_ROUNDS, _SETTLED = 8, 0.6
_ROUGH_EVENTS, _FINAL_EVENTS, _LINE_EVENTS = 40_000, 200_000, 10_000
_LINE_BAND = 1.3


@dataclass(frozen=True)
class LearntDetector:
    detector: Detector
    errors: dict[str, float]
    mismatch: float
    thresholds: Thresholds
    """IXPE's, scaled to this detector's noise."""
    evened: Detector
    """The same detector once the uneven gains that these tracks reveal are taken out."""
    source: Source
    """A spectrum like the tracks'."""


def learn_detector(tracks: Unlabelled, name: str, seed: int, threads: int | None = None) -> LearntDetector:
    """`name` stands for the tracks in messages."""
    noise = measure_noise(tracks.sample, tracks.zero_suppression)
    usual = Detector()
    thresholds = Thresholds.for_noise(noise.own if noise else 0, tracks.zero_suppression)
    cluster = thresholds.cluster
    x = measure_shapes(tracks.sample, cluster)[0]
    if (count := np.isfinite(x).sum()) < FEWEST_TRACKS:
        raise InputError(f"{name}: {count} tracks are too few to learn a detector from; give {FEWEST_TRACKS}")
    energies = _GUESSED_ENERGY if tracks.energies is None else tracks.energies
    gain = float(np.nanmedian(np.exp(x) / np.maximum(energies, 0.1))) / ADC_PER_KEV
    start = {
        "gain": usual.gain * gain,
        "trigger_threshold": measure_trigger(tracks.sample) or usual.trigger_threshold * gain,
        "noise": noise.own if noise else usual.noise * cluster / usual.threshold,
        "coherent_noise": noise.coherent if noise else 0.0,
        "threshold": cluster,
    }
    learner = _Learner(tracks, name, noise, seed, threads)
    raw, atlas, fit = learner.converge(with_settings(usual, start), tracks.sample)
    errors = learner.errors(atlas, fit)

    _, correction, corrected = even_out(tracks, atlas, lambda sample, _: learner.fit(sample, atlas), threads)
    evened = raw
    if corrected:
        evened, atlas, fit = learner.converge(raw, correction(tracks.sample))
        errors = learner.errors(atlas, fit) | {"pixel_gain_spread": errors["pixel_gain_spread"]}
    if fit.mismatch > MOST_MISMATCH:
        raise InputError(
            learner.unlike(
                f"the best misses their {fit.worst_shape} by {fit.mismatch:.2f} standard deviations"
            )
        )
    if tracks.energies is None and errors["gain"] > _MOST_GAIN_ERROR * evened.gain:
        raise InputError(
            f"{name}: the tracks' shapes fix the gain only to {errors['gain'] / evened.gain:.0%}; fix the "
            "energy scale with --line KEV or --level2"
        )
    uneven = {"pixel_gain_spread": raw.pixel_gain_spread, "chip_gain_spread": corrected.get("chip", 0.0)}
    detector = with_settings(evened, uneven | {"threshold": tracks.zero_suppression})
    return LearntDetector(detector, errors, fit.mismatch, thresholds, evened, learner.source(atlas, fit, x))


@dataclass(frozen=True)
class _Learner:
    tracks: Unlabelled
    name: str
    noise: Noise | None
    seed: int
    threads: int | None

    @property
    def line(self) -> float | None:
        energies = self.tracks.energies
        return float(energies[0]) if energies is not None and self.tracks.reference == "line" else None

    def converge(self, detector: Detector, sample: Tracks) -> tuple[Detector, Atlas, DetectorFit]:
        band = (
            (self.line / _LINE_BAND, self.line * _LINE_BAND)
            if self.line
            else (detector.faintest_energy, 12.0)
        )
        band = (max(band[0], MIN_ENERGY), min(band[1], MAX_ENERGY))
        settled, index = False, 0
        while True:
            last, seed = settled or index == _MOST_ROUNDS - 1, named_seed(self.seed, "round", index)
            if self.line:
                detector = self._match_charges(detector, sample, seed)
            events = (_FINAL_EVENTS if last else _ROUGH_EVENTS) * (1 if self.line else 2)
            atlas = build_atlas(
                detector, _axes(detector), band, detector.threshold, events, seed, self.threads
            )
            if (fit := self.fit(sample, atlas)) is None:
                raise InputError(self.unlike("most have a charge or shape that no photon gives"))
            detector = _fitted(atlas, fit)
            if last:
                return self._match_charges(detector, sample, seed) if self.line else detector, atlas, fit
            step = np.r_[
                math.log(fit.gain) / atlas.gain_unit,
                (fit.coordinates - atlas.coordinates(atlas.detector))[1:],
            ]
            settled = bool(np.abs(step[: len(_FREE)]).max() < _SETTLED)
            index += 1

    def fit(self, sample: Tracks, atlas: Atlas) -> DetectorFit | None:
        usual, priors = Detector(), {}
        for axis in atlas.axes[1:]:
            if axis.name in _FREE:
                value, factor = getattr(usual, axis.name), _FREE[axis.name][1] or 1
                priors[axis.name] = _prior(axis, value, value * factor)
            elif axis.name == "noise" and self.noise:
                priors[axis.name] = _prior(axis, self.noise.own, 1.02 * self.noise.own + self.noise.error)
            elif axis.name == "trigger_offset":
                priors[axis.name] = _prior(axis, 0, atlas.detector.noise / 2 + 0.5)
        return fit_detector(sample, atlas, (1 / 1.05, 1.05), priors, self.tracks.energies)

    def errors(self, atlas: Atlas, fit: DetectorFit) -> dict[str, float]:
        slopes = atlas.slopes(fit.coordinates, fit.covariance)
        slopes[0] = atlas.detector.gain * fit.gain
        slopes[0] *= (
            atlas.settings(fit.coordinates)["electrons_per_count"] / atlas.detector.electrons_per_count
        )
        errors = slopes * np.sqrt(np.diag(fit.covariance))
        return {axis.name: float(error) for axis, error in zip(atlas.axes, errors, strict=True)}

    def source(self, atlas: Atlas, fit: DetectorFit, x: np.ndarray) -> Source:
        if self.line:
            return Source(energy=self.line)
        grid = np.geomspace(*atlas.energies, 40)
        counts = np.histogram(x[fit.known] - math.log(fit.gain), atlas.usual_charge(grid, fit.coordinates))[0]
        return Source(
            table=tuple(
                zip(np.sqrt(grid[1:] * grid[:-1]).tolist(), (counts / np.diff(grid)).tolist(), strict=True)
            )
        )

    def unlike(self, how: str) -> str:
        advice = (
            "check the energies that you gave"
            if self.tracks.energies is not None
            else "fix the energy scale with --line KEV or --level2"
        )
        return f"{self.name}: no simulated detector gives tracks like these: {how}; {advice}"

    def _match_charges(self, detector: Detector, sample: Tracks, seed: int) -> Detector:
        """Find what only a line's charges show.

        Attachment makes them fall as tracks widen with the drift. The peak's remaining width gives the
        gain's spread between events, and its low tail the conversions in the walls.
        """
        trial = concatenate(
            list(simulate(Source(energy=self.line), detector, _LINE_EVENTS, seed, self.threads))
        )
        real, simulated = (_LinePeak.of(tracks, detector.threshold) for tracks in (sample, trial))
        if difference := check_one_line(real.x):
            raise InputError(f"{self.name}: {difference}; leave out --line, or give the tracks of one line")
        depth = (trial.events["true_z"][simulated.rows] - GAS_BOTTOM) / (GAS_TOP - GAS_BOTTOM)
        attachment = max(
            detector.attachment
            - (real.slope(real.x) - simulated.slope(simulated.x)) / simulated.slope(depth),
            0,
        )
        added = attachment - detector.attachment
        moved = simulated.x - added * depth.clip(0, 1)
        widths = [np.diff(np.quantile(x, [0.25, 0.9]))[0] / 1.956 for x in (real.x, moved)]
        spread = math.sqrt(max(detector.event_gain_spread**2 + widths[0] ** 2 - widths[1] ** 2, 0))
        tails = [np.mean(x < peak_of(x)[0] - 2.5 * widths[0]) for x in (real.x, moved)]
        # Soft lines have almost no such tail, and leave the walls as they are.
        few = 3 / len(real.x)
        changes = {
            "attachment": attachment,
            "gain": detector.gain * math.exp(added / 2),
            "event_gain_spread": spread,
            "wall_conversions": max(detector.wall_conversions * (tails[0] + few) / (tails[1] + few), 0.05),
        }
        return with_settings(detector, changes)


@dataclass(frozen=True)
class _LinePeak:
    """The logarithms of a line's charges, and their tracks' curvatures, which tell how far each drifted."""

    rows: np.ndarray
    x: np.ndarray
    curvature: np.ndarray

    @classmethod
    def of(cls, tracks: Tracks, threshold: int) -> "_LinePeak":
        x, shapes = measure_shapes(tracks, threshold)
        rows = np.flatnonzero(np.isfinite(x))
        return cls(rows, x[rows], shapes[rows, SHAPES.index("curvature")])

    def slope(self, values: np.ndarray) -> float:
        """Against the curvature's rank, within the peak."""
        inside = np.abs(self.x - peak_of(self.x)[0]) < 2 * PEAK
        rank = self.curvature[inside].argsort().argsort() / inside.sum()
        return float(np.polyfit(rank, values[inside], 1)[0])


def _axes(detector: Detector) -> list[Axis]:
    ranges = {
        name: (getattr(detector, name) / span, getattr(detector, name) * span)
        for name, (span, _) in _FREE.items()
    }
    offset, spread = detector.trigger_offset, detector.pixel_gain_spread
    ranges |= {
        "noise": (detector.noise / 1.5, 1.3 * detector.noise + 1),
        "pixel_gain_spread": (max(spread - 0.12, 0), spread + 0.12),
        "trigger_offset": (offset - detector.noise - 1, offset + detector.noise + 1),
    }
    return [Axis(name=name, low=low, high=high) for name, (low, high) in ranges.items()]


def _prior(axis: Axis, value: float, one_error_above: float) -> tuple[float, float]:
    return axis.coordinate(value), axis.coordinate(one_error_above) - axis.coordinate(value)


def _fitted(atlas: Atlas, fit: DetectorFit) -> Detector:
    """The fit saw charges divided by its gain, so all that is measured in ADC counts is multiplied back."""
    settings = atlas.settings(fit.coordinates)
    for name in ("gain", "noise", "trigger_offset"):
        settings[name] *= fit.gain
    return with_settings(atlas.detector, settings)
