"""Measure the detector behind a file, and find the correction that brings its charges to a model's scale."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from densemble.parallel import ordered_map
from densemble.polarimetry.calibration.state import DetectorState, EnergyReference, Findings
from densemble.polarimetry.detector.atlas import Atlas
from densemble.polarimetry.detector.correction import Correction, Trend
from densemble.polarimetry.detector.fit import PEAK, DetectorFit, fit_detector, peak_of
from densemble.polarimetry.detector.shapes import measure_shapes
from densemble.polarimetry.networks.views import charge_centres
from densemble.polarimetry.thresholds import Thresholds
from densemble.tracks.batch import Tracks, concatenate
from densemble.tracks.clusters import main_clusters
from densemble.tracks.files import track_chunks, track_info

MOST_MISMATCH = 0.12
"""In single tracks' standard deviations. Geant4's tracks have about 0.03."""
_RUNS, _SAMPLE_TRACKS, _EQUALIZING_TRACKS = 48, 24_000, 600_000
_GAINS = (0.35, 4.0)
# The gas is taken as known: its diffusion may differ from the model's by this much of the atlas's axis.
_PRIORS = {"diffusion": (0.0, 0.3)}
_FEWEST_TO_CORRECT = 50
_LEAST_PIXEL_SPREAD = 0.05
_FURTHEST = 1.15  # on an axis, at which a calibration still holds
_MOST_EXTRA_NOISE = 1.3
_ROUNDS = 5


@dataclass(frozen=True)
class Unlabelled:
    """Tracks from all through a file or a batch. `energies`, in keV, are a line's or Level 2's."""

    sample: Tracks
    chunks: Callable[[], Iterable[Callable[[], Tracks]]]
    """Many more tracks, for equalizing the pixels."""
    energies: np.ndarray | None = None
    reference: EnergyReference = "shapes"

    @classmethod
    def of_file(
        cls,
        path: Path,
        rows: np.ndarray | None = None,
        energies: np.ndarray | None = None,
        line: float | None = None,
    ) -> "Unlabelled":
        """`energies` are those of the selected `rows`."""
        count = track_info(path).events if rows is None else len(rows)

        def chunks(places: np.ndarray) -> Iterable[Callable[[], Tracks]]:
            return track_chunks(path, rows=places if rows is None else rows[places])

        places = _spread_through(count, _SAMPLE_TRACKS)
        sample = concatenate([decode() for decode in chunks(places)])
        whole = cls(sample, lambda: chunks(_spread_through(count, _EQUALIZING_TRACKS)))
        return (
            whole.of_line(line)
            if energies is None
            else replace(whole, energies=energies[places], reference="level2")
        )

    @classmethod
    def of_tracks(cls, tracks: Tracks) -> "Unlabelled":
        return cls(tracks.take(_spread_through(len(tracks), _SAMPLE_TRACKS)), lambda: [lambda: tracks])

    @classmethod
    def joined(cls, parts: Sequence["Unlabelled"]) -> "Unlabelled":
        """Files of one detector, whose energies are known in one way."""
        energies = [part.energies for part in parts if part.energies is not None]
        return cls(
            concatenate([part.sample for part in parts]),
            lambda: (chunk for part in parts for chunk in part.chunks()),
            np.concatenate(energies) if energies else None,
            parts[0].reference,
        )

    def of_line(self, line: float | None) -> "Unlabelled":
        return replace(self, energies=np.full(len(self.sample), line), reference="line") if line else self

    @property
    def zero_suppression(self) -> int:
        """The charge up to which pixels were dropped. Headers often omit it, but noise lies just above."""
        charge = self.sample.charge
        return int(np.quantile(charge, 0.003, method="lower")) - 1 if len(charge) else 0


@dataclass(frozen=True)
class Survey:
    findings: Findings = field(default_factory=Findings)
    correction: Correction = field(default_factory=Correction)


def survey_detector(tracks: Unlabelled, atlas: Atlas, threshold: int, threads: int | None = None) -> Survey:
    """Fit the detector, and derive the correction of its charges. Tracks unlike the atlas's get none.

    `threshold` is the model's threshold for clusters.
    """
    if not main_clusters(tracks.sample, 0).pixels.any():
        return Survey()
    fit, correction, corrected = even_out(
        tracks,
        atlas,
        lambda sample, near: fit_detector(
            sample, atlas, (near / 1.1, near * 1.1) if near else _GAINS, _PRIORS, tracks.energies
        ),
        threads,
    )
    if fit is None:
        charge = np.median(charge_centres(tracks.sample)[0])
        difference = (
            f"at no gain from {_GAINS[0]:g} to {_GAINS[1]:g} times the model's do most tracks have a "
            f"photon's charge and shape (the median charge is {charge:.0f} ADC counts)"
        )
        return Survey(Findings(differences=(difference,)))
    # A gain that may well be the model's is left alone, and the calibration allows for the rest.
    certain = abs(np.log(fit.gain)) > 3 * np.sqrt(fit.covariance[0, 0])
    scale = fit.gain if certain else 1.0
    kept = max((tracks.zero_suppression + 0.5) / scale - 0.5, threshold)
    # Noise that would join the clusters is suppressed, as it is in the calibration's detectors.
    noise = atlas.settings(fit.coordinates)["noise"] * fit.gain / scale
    needed = Thresholds.for_noise(noise / _MOST_EXTRA_NOISE, 0).cluster
    suppression = needed if needed > kept + 1 and noise > _MOST_EXTRA_NOISE * atlas.detector.noise else 0
    state = _state(fit, atlas, scale, suppression or kept)
    differences = _differences(fit, state, atlas, tracks, correction)
    if certain and state.tracks < _FEWEST_TO_CORRECT:
        differences.append(
            f"their gain seems to be {fit.gain:.2f} of the model's, but they are too few to be sure"
        )
    if differences:
        return Survey(Findings(differences=tuple(differences)))
    state = state.model_copy(update={"reference": tracks.reference, "corrected": corrected})
    return Survey(Findings(state=state), replace(correction, scale=scale, suppression=suppression))


def even_out(
    tracks: Unlabelled,
    atlas: Atlas,
    fit_to: Callable[[Tracks, float | None], DetectorFit | None],
    threads: int | None,
) -> tuple[DetectorFit | None, Correction, dict[str, float]]:
    """Take out uneven gains for as long as the fit shows any. Gives the last fit, and the spreads taken out.

    `fit_to` takes a sample, and a gain near which to look if one is known.
    """
    correction, corrected = Correction(), {}
    fit = fit_to(tracks.sample, None)
    if fit and (spread := atlas.settings(fit.coordinates)["pixel_gain_spread"]) > _LEAST_PIXEL_SPREAD:
        # Imported here, since SciPy's solvers take longer to load than most files take to judge.
        from densemble.polarimetry.detector.pixel_gains import curvature_sums, pixel_gains

        lowest = max(atlas.detector.threshold * fit.gain, tracks.zero_suppression)
        sums = ordered_map(
            lambda decode: curvature_sums(main_clusters(decode(), lowest)), tracks.chunks(), threads
        )
        if (gains := pixel_gains(sums, spread)) is not None:
            correction, corrected = Correction(pixel_gains=gains), {"pixels": spread}
            fit = fit_to(correction(tracks.sample), fit.gain)
    for _ in range(_ROUNDS):
        if fit is None:
            break
        known = tracks.sample.take(fit.known)
        trend = Trend.find("time", known, fit.gain_offsets) or Trend.find("chip", known, fit.gain_offsets)
        if trend is None:
            break
        correction = correction.with_trend(trend)
        corrected[trend.kind] = float(
            np.std(sum(t(known) for t in correction.trends if t.kind == trend.kind))
        )
        fit = fit_to(correction(tracks.sample), None)
    return fit, correction, corrected


def _spread_through(count: int, wanted: int) -> np.ndarray:
    """About `wanted` of `count` rows, in spaced runs, which are far cheaper to read than lone rows."""
    if count <= wanted:
        return np.arange(count)
    length = wanted // _RUNS
    return (np.linspace(0, count - length, _RUNS).astype(np.int64)[:, None] + np.arange(length)).ravel()


def _state(fit: DetectorFit, atlas: Atlas, scale: float, threshold: float) -> DetectorState:
    left = fit.gain / scale
    values, slopes = (
        atlas.settings(fit.coordinates) | {"gain": left},
        atlas.slopes(fit.coordinates, fit.covariance),
    )
    values["noise"] *= left
    slopes[0] = left
    return DetectorState(
        scale=scale,
        values=values | {"threshold": threshold},
        covariance=np.pad(fit.covariance * np.outer(slopes, slopes), (0, 1)).tolist(),
        mismatch=fit.mismatch,
        tracks=int(fit.known.sum()),
    )


def _differences(
    fit: DetectorFit, state: DetectorState, atlas: Atlas, tracks: Unlabelled, correction: Correction
) -> list[str]:
    differences = []
    if fit.mismatch > MOST_MISMATCH:
        given = "" if tracks.energies is None else " at the given energies"
        differences.append(
            f"the best-fitting detector{given} misses their shapes, the {fit.worst_shape} most of all, by "
            f"{fit.mismatch:.3f} standard deviations ({MOST_MISMATCH} would pass)"
        )
    for axis, at, error in list(
        zip(atlas.axes, fit.coordinates, np.sqrt(np.diag(fit.covariance)), strict=True)
    )[1:]:
        # Less noise than any in the atlas does no harm, and neither do more even pixels.
        if (abs(at) if axis.name in ("pressure", "diffusion") else at) > _FURTHEST + min(error, 0.2):
            side, end = ("above", axis.high) if at > 0 else ("below", axis.low)
            differences.append(f"their {axis.name.replace('_', ' ')} lies {side} the calibrated {end:.3g}")
    if not _GAINS[0] <= fit.gain <= _GAINS[1]:
        differences.append(f"their gain is {fit.gain:.2f} of the model's, not {_GAINS[0]:g} to {_GAINS[1]:g}")
    if state.values["threshold"] > atlas.threshold * 1.03:
        differences.append(
            f"at {fit.gain:.2f} of the model's gain, their zero suppression of {tracks.zero_suppression} ADC "
            "counts hides too much"
        )
    if tracks.reference == "line":
        x = measure_shapes(correction(tracks.sample), atlas.threshold, fit.gain)[0][fit.known]
        differences += filter(None, [check_one_line(x)])
    return differences


def check_one_line(log_charges: np.ndarray) -> str | None:
    """None if these are the charges of a single line, and otherwise a message that says why not."""
    inside = peak_of(log_charges)[1]
    # A line has a low tail, from the walls, but no high one.
    above = np.mean(log_charges > log_charges[inside].mean() + 2 * PEAK)
    if inside.mean() >= 0.55 and above < 0.05:
        return None
    return f"only {inside.mean():.0%} of their charges lie in one peak, so they are no single line"
