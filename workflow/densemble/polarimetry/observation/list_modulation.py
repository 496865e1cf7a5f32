"""The modulation of a Level-2 list's events at each measured energy, allowing for energy dispersion.

A response gives the modulation factor at a photon's true energy, and a channel holds photons of many. The
spectrum is fitted to the list's own channels, and gives the mean factor in each.
"""

from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from densemble.polarimetry.calibration.curves import Curve, Modulation
from densemble.polarimetry.calibration.stored import NOMINAL, read_calibration
from densemble.polarimetry.model_folder import open_model_folder
from densemble.polarimetry.observation.calibrating import Calibrator
from densemble.polarimetry.observation.exposure import Exposure
from densemble.polarimetry.observation.response_files import CHANNEL_WIDTH, CHANNELS, Responses

CHANNEL_CENTRES = CHANNEL_WIDTH * (np.arange(CHANNELS) + 0.5)
# Channels are fitted in groups, so that few are empty once a background is subtracted.
_GROUP = 3
_FITTED = (1.0, 12.0)
_SPECTRUM_STEPS = 200
# The share of the correction for dispersion that may be wrong where the simulator's stands in for an RMF.
_OWN_DISPERSION_DOUBT = 0.25
_WEIGHT_NODES = np.array([1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 8, 12])
_FEWEST_AT_NODE = 30


@dataclass(frozen=True)
class ListModulation(Modulation):
    """Here `scale` is the modulation factor itself, and each weight is multiplied by `emphasis`."""

    emphasis: Curve = field(kw_only=True)


def list_calibrator(place: int, exposure: Exposure, like_xpbin: bool) -> Calibrator:
    responses = exposure.responses
    assert responses is not None
    mean, mean_square = weight_curves(exposure.events["energy"], exposure.events["weight"])
    return Calibrator((place,), partial(_modulation, responses, mean, mean_square, like_xpbin))


def weight_curves(energy: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean weight and the mean squared weight in each channel, smoothed."""
    node = np.searchsorted(_WEIGHT_NODES, energy)
    count, *sums = (np.bincount(node, v, len(_WEIGHT_NODES) + 1) for v in (None, energy, weight, weight**2))
    known = (count >= _FEWEST_AT_NODE) & (sums[1] > 0)
    if not known.any():
        return np.ones(CHANNELS), np.ones(CHANNELS)
    nodes, mean, mean_square = (values[known] / count[known] for values in sums)
    return np.interp(CHANNEL_CENTRES, nodes, mean), np.interp(CHANNEL_CENTRES, nodes, mean_square)


def _modulation(
    responses: Responses,
    mean: np.ndarray,
    mean_square: np.ndarray,
    like_xpbin: bool,
    energy: np.ndarray,
    factor: np.ndarray,
) -> ListModulation:
    scale = undispersed = responses.factor(CHANNEL_CENTRES)
    alternatives = {}
    # The factors that densemble exports are against measured energy already.
    if not like_xpbin and not responses.modulation.is_ours and len(energy):
        counts = np.bincount((energy / CHANNEL_WIDTH).astype(np.intp), factor, CHANNELS)
        scale = _dispersed(responses, mean * counts, (energy.min(), energy.max()))
        if responses.matrix is None:
            doubted = scale + _OWN_DISPERSION_DOUBT * (undispersed - scale)
            alternatives["energy dispersion"] = Curve(CHANNEL_CENTRES, doubted)
    # A channel's signal goes as the mean weight and its variance as the mean square, so this is the best.
    emphasis = _inverse(scale) if like_xpbin else scale * mean / mean_square
    if responses.acceptance:
        emphasis = emphasis * _inverse(responses.acceptance(CHANNEL_CENTRES))
    curves = (Curve(CHANNEL_CENTRES, values) for values in (scale, emphasis))
    return ListModulation(next(curves), np.zeros(CHANNELS), alternatives, emphasis=next(curves))


def _inverse(values: np.ndarray) -> np.ndarray:
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 0)


def _dispersed(responses: Responses, observed: np.ndarray, span: tuple[float, float]) -> np.ndarray:
    true, matrix = dispersion(responses)
    # A list may have been cut in energy, so channels beyond its events say nothing.
    low, high = max(span[0] - CHANNEL_WIDTH / 2, _FITTED[0]), min(span[1] + CHANNEL_WIDTH / 2, _FITTED[1])
    fitted = (low < CHANNEL_CENTRES) & (high > CHANNEL_CENTRES)
    grouped = (matrix * fitted).reshape(len(true), -1, _GROUP).sum(axis=2)
    counts = np.maximum((observed * fitted).reshape(-1, _GROUP).sum(axis=1), 0)
    # Richardson and Lucy's iteration. Energies that no channel constrains keep the start's steep fall.
    photons, seen = np.exp(-true), grouped.sum(axis=1)
    for _ in range(_SPECTRUM_STEPS if counts.any() else 0):
        photons = np.maximum(
            photons * (grouped @ (counts * _inverse(photons @ grouped))) * _inverse(seen), 1e-30
        )
    own, total = responses.factor(true), photons @ matrix
    mean = (photons * own) @ matrix * _inverse(total)
    return np.where(total > 0, mean, responses.factor(CHANNEL_CENTRES))


def dispersion(responses: Responses) -> tuple[np.ndarray, np.ndarray]:
    """True energies, and the share of each in each channel: the RMF's, or else the simulator's."""
    return responses.matrix.matrix if responses.matrix else _simulated_dispersion()


@cache
def _simulated_dispersion() -> tuple[np.ndarray, np.ndarray]:
    model = open_model_folder()
    response = read_calibration(model.folder, model.hash).responses("charge", gas_only=False)[NOMINAL]
    simulated = response.count.any(axis=1)
    matrix = np.array(
        [np.interp(CHANNEL_CENTRES, response.centres, row) for row in response.count[simulated]]
    )
    return response.centres[simulated], matrix / matrix.sum(axis=1, keepdims=True)
