"""The modulation of a Level-2 list's events at each measured energy, allowing for energy dispersion.

A response gives the modulation factor at a photon's true energy, and a channel holds photons of many. The
spectrum is fitted to the list's own channels, and gives the mean factor in each.
"""

from dataclasses import dataclass, field
from functools import cache

import numpy as np

from densemble.polarimetry.calibration.curves import Curve, Modulation
from densemble.polarimetry.calibration.stored import NOMINAL, read_calibration
from densemble.polarimetry.model_folder import open_model_folder
from densemble.polarimetry.observation.calibrating import Calibrator
from densemble.polarimetry.observation.exposure import Exposure
from densemble.polarimetry.observation.response_files import CHANNEL_WIDTH, CHANNELS, Responses
from densemble.statistics.spectra import richardson_lucy

CHANNEL_CENTRES = CHANNEL_WIDTH * (np.arange(CHANNELS) + 0.5)
# Channels are fitted in groups, so that few are empty once a background is subtracted.
_GROUP = 3
_FITTED = (1.0, 12.0)
# The share of the correction for dispersion that may be wrong where the simulator's stands in for an RMF.
_OWN_DISPERSION_DOUBT = 0.25
_WEIGHT_NODES = np.array([1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 8, 12])
_FEWEST_AT_NODE = 30


@dataclass(frozen=True)
class Origins:
    """The modulation that photons of each `true` energy (rows) give at each `measured` one (columns)."""

    true: np.ndarray
    measured: np.ndarray
    modulation: np.ndarray

    def slices(self, energy: np.ndarray, count: int) -> np.ndarray:
        """For each measured energy, the mean true energies of `count` equal shares of its modulation."""
        total, sizes = self.modulation.sum(axis=0), np.abs(self.modulation)
        known = total > 0.5 * sizes.sum(axis=0)
        shares, columns = (sizes[:, known] / sizes[:, known].sum(axis=0)).T, np.arange(known.sum())
        # With the columns end to end, each spans a unit of the running total.
        below, moments = (np.append(0, np.cumsum(each)) for each in (shares, shares * self.true))
        means = count * np.diff(np.interp(columns[:, None] + np.linspace(0, 1, count + 1), below, moments))
        # A simulation's sums have noise of either sign, which cancels only in the signed mean.
        means += (self.true @ self.modulation[:, known] / total[known] - means.mean(axis=1))[:, None]
        return np.column_stack([np.interp(energy, self.measured[known], each) for each in means.T]).clip(0.1)


@dataclass(frozen=True)
class ListModulation(Modulation):
    """Here `scale` is the modulation factor itself, and each weight is multiplied by `emphasis`."""

    emphasis: Curve = field(kw_only=True)
    origins: Origins | None = field(kw_only=True)


def list_calibrator(place: int, exposure: Exposure, like_xpbin: bool) -> Calibrator:
    responses = exposure.responses
    assert responses is not None
    mean, mean_square = weight_curves(exposure.events["energy"], exposure.events["weight"])

    def modulation(energy: np.ndarray, factor: np.ndarray) -> ListModulation:
        counts = np.bincount((energy / CHANNEL_WIDTH).astype(np.intp), factor, CHANNELS)
        span = (energy.min(), energy.max()) if len(energy) else None
        return channel_modulation(responses, mean * counts, span, mean / mean_square, like_xpbin)

    return Calibrator((place,), modulation)


def weight_curves(energy: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean weight and the mean squared weight in each channel, smoothed."""
    node = np.searchsorted(_WEIGHT_NODES, energy)
    count, *sums = (np.bincount(node, v, len(_WEIGHT_NODES) + 1) for v in (None, energy, weight, weight**2))
    known = (count >= _FEWEST_AT_NODE) & (sums[1] > 0)
    if not known.any():
        return np.ones(CHANNELS), np.ones(CHANNELS)
    nodes, mean, mean_square = (values[known] / count[known] for values in sums)
    return np.interp(CHANNEL_CENTRES, nodes, mean), np.interp(CHANNEL_CENTRES, nodes, mean_square)


def channel_modulation(
    responses: Responses,
    observed: np.ndarray,
    span: tuple[float, float] | None,
    precision: np.ndarray,
    like_xpbin: bool,
) -> ListModulation:
    """`observed` is the source's summed weight in each channel, which is known for energies within `span`.

    `precision` is a channel's expected weight over the variance of its Q.
    """
    scale = undispersed = responses.factor(CHANNEL_CENTRES)
    alternatives, origins = {}, None
    # The factors that densemble exports are against measured energy already.
    if not like_xpbin and not responses.modulation.is_ours and span:
        scale, origins = _dispersed(responses, observed, span)
        if responses.matrix is None:
            doubted = scale + _OWN_DISPERSION_DOUBT * (undispersed - scale)
            alternatives["energy dispersion"] = Curve(CHANNEL_CENTRES, doubted)
    emphasis = _inverse(scale) if like_xpbin else scale * precision
    if responses.acceptance:
        emphasis = emphasis * _inverse(responses.acceptance(CHANNEL_CENTRES))
    curves = (Curve(CHANNEL_CENTRES, values) for values in (scale, emphasis))
    return ListModulation(
        next(curves), np.zeros(CHANNELS), alternatives, emphasis=next(curves), origins=origins
    )


def _inverse(values: np.ndarray) -> np.ndarray:
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 0)


def _dispersed(
    responses: Responses, observed: np.ndarray, span: tuple[float, float]
) -> tuple[np.ndarray, Origins]:
    true, matrix = dispersion(responses)
    # A list may have been cut in energy, so channels beyond its events say nothing.
    low, high = max(span[0] - CHANNEL_WIDTH / 2, _FITTED[0]), min(span[1] + CHANNEL_WIDTH / 2, _FITTED[1])
    fitted = (low < CHANNEL_CENTRES) & (high > CHANNEL_CENTRES)
    grouped = (matrix * fitted).reshape(len(true), -1, _GROUP).sum(axis=2)
    counts = np.maximum((observed * fitted).reshape(-1, _GROUP).sum(axis=1), 0)
    # Energies that the channels hardly constrain keep the start's steep fall.
    photons = np.exp(-true)
    if counts.any():
        photons = richardson_lucy(grouped, counts, photons, fewest=1e-30).clip(1e-30)
    modulated, total = (photons * responses.factor(true))[:, None] * matrix, photons @ matrix
    mean = np.where(total > 0, modulated.sum(axis=0) * _inverse(total), responses.factor(CHANNEL_CENTRES))
    return mean, Origins(true, CHANNEL_CENTRES, modulated)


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
