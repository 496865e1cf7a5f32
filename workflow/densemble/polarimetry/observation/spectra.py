"""I, Q and U spectra as exposures. A channel stands for its events, so the likelihood is theirs."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.observation.caldb import Library
from densemble.polarimetry.observation.calibrated import Calibrated
from densemble.polarimetry.observation.calibrating import Calibrator
from densemble.polarimetry.observation.exposure import Exposure
from densemble.polarimetry.observation.list_modulation import CHANNEL_CENTRES, channel_modulation
from densemble.polarimetry.observation.lists import simultaneous
from densemble.polarimetry.observation.response_files import CHANNEL_WIDTH, CHANNELS
from densemble.polarimetry.observation.settings import Analysis
from densemble.polarimetry.observation.spectrum_files import Spectrum, read_spectra, stokes_sets
from densemble.polarimetry.observation.spectrum_responses import given_responses, responses_of, weights_of
from densemble.storage.columns import join
from densemble.storage.parquet import Columns

StokesSet = tuple[Spectrum, ...]
_SMOOTHING = 5  # channels
_KEYWORDS = (
    "OBJECT",
    "RA_OBJ",
    "DEC_OBJ",
    "OBS_ID",
    "TSTART",
    "TSTOP",
    "TELAPSE",
    "EXPOSURE",
    "BACKSCAL",
    "DATE-OBS",
    "FILTER",
    "FCW_POS",
)


def calibrated_spectra(
    paths: Sequence[Path], responses: Sequence[Path], analysis: Analysis, library: Library, notes: list[str]
) -> Calibrated:
    given = given_responses([*responses, *analysis.modulation, *analysis.rmf, *analysis.acceptance])
    backgrounds, exposures, calibrators = stokes_sets(read_spectra(analysis.background)), [], []
    for place, spectra in enumerate(_sources(paths, analysis.background)):
        exposure = _described(spectra, analysis)
        exposure = replace(exposure, responses=responses_of(spectra, exposure, given, library, notes))
        assert exposure.responses is not None
        background = _background(spectra, exposure, backgrounds, analysis)
        regions = [(spectra, np.ones(CHANNELS))]
        if background:
            regions.append((background, -spectra[0].scale / background[0].scale))
        good = np.all([each.good for stokes, _ in regions for each in stokes], axis=0)
        good &= exposure.responses.factor(CHANNEL_CENTRES) > 0
        exposure = replace(exposure, events=join([_channels(*region, good) for region in regions]))
        exposures.append(exposure)
        calibrators.append(_calibrator(place, exposure, good, analysis.estimator == "xpbin"))
    for first, second in combinations(exposures, 2):
        if simultaneous(first, second):
            raise InputError(
                f"{first.path} and {second.path}: are from one detector unit and time, so they do not add; "
                "give a background as --background"
            )
    return Calibrated(exposures, calibrators, "spectra's responses")


def _sources(paths: Sequence[Path], backgrounds: Sequence[Path]) -> list[StokesSet]:
    """A folder or a pattern may also hold the backgrounds."""
    spectra = read_spectra(paths)
    named = (*backgrounds, *(spectrum.named("BACKFILE") for spectrum in spectra))
    aside = {path.resolve() for path in named if path}
    if not (own := [spectrum for spectrum in spectra if spectrum.path.resolve() not in aside]):
        raise InputError(
            f"{paths[0]}: is given as the source and as its background; give each its own spectra"
        )
    return stokes_sets(own)


def _described(spectra: StokesSet, analysis: Analysis) -> Exposure:
    intensity, header = spectra[0], spectra[0].header
    simulated = header.get("OBS_MODE") == "OBSERVATION SIMULATION"
    corrected = header.get("XPADJMOD", _shows_correction(spectra)) is True
    return Exposure(
        intensity.path,
        "simulated" if simulated else "flight",
        "sky",
        intensity.unit,
        {key: header[key] for key in _KEYWORDS if key in header} | {"XPADJMOD": corrected},
        intensity.good_times,
        {},
        weights=(analysis.weight_column or weights_of(intensity)).upper(),
        bound=0.0 if simulated or corrected else analysis.spurious_bound,
    )


def _shows_correction(spectra: StokesSet) -> bool:
    """xpbin's variances of Q and U add to exactly four times that of I, unless something was subtracted."""
    intensity, *stokes = (spectrum.variance for spectrum in spectra)
    if intensity is None or stokes[0] is None or stokes[1] is None:
        return False
    filled = intensity > 0
    return bool(np.median(np.abs((stokes[0] + stokes[1])[filled] / intensity[filled] - 4)) > 1e-4)


def _background(
    spectra: StokesSet, exposure: Exposure, given: Sequence[StokesSet], analysis: Analysis
) -> StokesSet | None:
    if given:
        own = [each for each in given if each[0].unit == exposure.unit]
        own = [each for each in own if len(own) == 1 or simultaneous(exposure, _described(each, analysis))]
        if len(own) != 1:
            raise InputError(
                f"{exposure.path}: {len(own)} sets of the --background spectra are from its detector unit "
                "and time; give one I, Q and U for each"
            )
    elif any(spectrum.name_of("BACKFILE") for spectrum in spectra):
        if lost := [spectrum for spectrum in spectra if not spectrum.named("BACKFILE")]:
            raise InputError(
                f"{lost[0].path}: its BACKFILE ({lost[0].name_of('BACKFILE') or 'none'}) is not here; put "
                "it beside the spectrum, give the background's I, Q and U as --background, or set all "
                "three BACKFILEs to none"
            )
        own = stokes_sets(
            read_spectra([path for spectrum in spectra if (path := spectrum.named("BACKFILE"))])
        )
    else:
        return None
    if not (own[0][0].scale > 0).all() or own[0][0].header.get("STOKESWT") != spectra[0].header.get(
        "STOKESWT"
    ):
        raise InputError(
            f"{own[0][0].path}: has no BACKSCAL, or other weights (STOKESWT) than {exposure.path}; extract "
            "both alike"
        )
    return own[0]


def _channels(spectra: StokesSet, factor: np.ndarray, good: np.ndarray) -> Columns:
    """With the columns of an event. The variances are of `stokes`, and of `weight` relative to itself."""
    intensity, q, u = spectra
    own = np.abs(intensity.counts) if intensity.variance is None else intensity.variance
    variance = 2 * own if q.variance is None or u.variance is None else (q.variance + u.variance) / 2
    if own.any() and not 0.4 < variance.sum() / own.sum() / 2 < 2.5:
        raise InputError(
            f"{q.path}: its errors are {np.sqrt(variance.sum() / own.sum()):.2g} times those of "
            f"{intensity.path}, and not √2, so they are not of the same events; give one extraction's I, Q "
            "and U"
        )
    kept = good & (intensity.counts != 0) & (own > 0)
    weight = intensity.counts[kept]
    return {
        "energy": CHANNEL_CENTRES[kept].astype(np.float32),
        "weight": weight,
        "stokes": (q.counts + 1j * u.counts)[kept] / weight,
        "factor": factor[kept],
        "variance": variance[kept] / weight**2,
        "weight_variance": own[kept] / weight**2,
        "photons": weight**2 / own[kept],
    }


def _calibrator(place: int, exposure: Exposure, good: np.ndarray, like_xpbin: bool) -> Calibrator:
    events, responses = exposure.events, exposure.responses
    assert responses is not None
    channel, net = (events["energy"] / CHANNEL_WIDTH).astype(np.intp), events["factor"] * events["weight"]
    observed, variance = (np.bincount(channel, each, CHANNELS) for each in (net, net**2 * events["variance"]))
    # A channel's weight comes from its neighbours alone, so that its own noise cannot bias it.
    offsets = np.arange(-3 * _SMOOTHING, 3 * _SMOOTHING + 1)
    kernel = np.exp(-((offsets / _SMOOTHING) ** 2) / 2) * (offsets != 0)
    expected, spread = (np.convolve(each, kernel, "same") for each in (observed, variance))
    precision = np.divide(expected.clip(0), spread, out=np.zeros(CHANNELS), where=spread > 0)
    if good.any():  # a bad channel is not an empty one
        observed = np.interp(CHANNEL_CENTRES, CHANNEL_CENTRES[good], observed[good])
    span = (events["energy"].min(), events["energy"].max()) if len(channel) else None
    modulation = channel_modulation(responses, observed, span, precision, like_xpbin)
    return Calibrator((place,), lambda energy, factor: modulation)
