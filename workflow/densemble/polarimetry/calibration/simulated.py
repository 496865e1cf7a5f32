"""The modulation that a source's spectrum gives in the simulated detector."""

from collections.abc import Mapping

import numpy as np

from densemble.polarimetry.calibration.curves import Curve, Modulation
from densemble.polarimetry.calibration.response import Response
from densemble.polarimetry.calibration.stored import NOMINAL

# The relative difference allowed between this simulator and the truth; see docs/polarization.md.
SIMULATOR_MISMATCH = 0.03
# A scale measured no better than this, in the far tails of a spectrum, leans on the mean scale.
_VAGUE_SCALE = 0.5
# The share of the simulated change of gain that PI may still be wrong by.
_GAIN_LEFT = 0.2


def simulated_modulation(
    responses: Mapping[str, Response], energy: np.ndarray, factor: np.ndarray, strain: float = 0.0
) -> Modulation:
    """Reweight each simulated detector to these measured energies, taken before any cut on energy.

    `strain` is how far the tracks are towards the edge of the domain. Beyond halfway they differ by more than
    the varied detectors do, and the alternatives move away in proportion.
    """
    scales = {name: _scale(response, energy, factor) for name, response in responses.items()}
    scale, variances = scales.pop(NOMINAL)
    alternatives = {"simulator": Curve(scale.nodes, scale.values * (1 + SIMULATOR_MISMATCH))}
    for name, (varied, _) in scales.items():
        shift = varied(scale.nodes) - scale.values
        alternatives[name] = Curve(scale.nodes, scale.values + max(1.0, 2 * strain) * shift)
    return Modulation(scale, variances, alternatives)


def modulation_at_gain(
    responses: Mapping[str, Response],
    energy: np.ndarray,
    factor: np.ndarray,
    gain: float,
    strain: float = 0.0,
) -> Modulation:
    """The same for energies that are corrected for gain, as PI is, where the pixels' charges were not.

    `responses` are on the charge's scale, and `gain` is relative to the nominal one. It is known, so the
    scale follows a parabola through the three simulated gains.
    """
    nominal = simulated_modulation(responses, energy, factor, strain)
    nodes = nominal.scale.nodes
    gains, values, variances = [1.0], [nominal.scale.values], [nominal.variances]
    for name in ("gain-", "gain+"):
        gains.append(_charge_per_energy(responses[name]) / _charge_per_energy(responses[NOMINAL]))
        varied, variance = _scale(responses[name], energy * gains[-1], factor)
        values.append(varied(nodes * gains[-1]))
        # The varied table's cells are wider, so each of its errors is shared by several nodes.
        shared = responses[name].step / responses[NOMINAL].step / gains[-1]
        variances.append(shared * np.interp(nodes * gains[-1], varied.nodes, variance))
    shares = np.linalg.solve(np.vander(gains).T, np.vander([gain], 3)[0])
    scale, side = shares @ values, 1 + (gain > 1)
    straight = values[0] + (gain - 1) / (gains[side] - 1) * (values[side] - values[0])
    alternatives = {"interpolation": Curve(nodes, (scale + straight) / 2)}
    for cause, curve in nominal.alternatives.items():
        left = _GAIN_LEFT if cause.startswith("gain") else 1
        alternatives[cause] = Curve(nodes, scale + left * (curve.values - values[0]))
    return Modulation(Curve(nodes, scale), shares**2 @ variances, alternatives)


def _charge_per_energy(response: Response) -> float:
    squares = response.weight_squared
    return float(squares.sum(axis=0) @ response.centres / (squares.sum(axis=1) @ response.centres))


def expected_outside_gas(response: Response, energy: np.ndarray, factor: np.ndarray) -> float:
    """The share of this spectrum's tracks that seem to have converted outside the gas."""
    rows = response.reweight(energy, factor)
    return float((rows @ response.outside_gas).sum() / (rows @ response.count).sum())


def _scale(response: Response, energy: np.ndarray, factor: np.ndarray) -> tuple[Curve, np.ndarray]:
    rows = response.reweight(energy, factor)
    if not rows.any():
        rows = np.ones(len(rows))
    modulation, squares = rows @ response.modulation, rows @ response.weight_squared
    known = squares > 1e-9 * squares.max()
    mean = modulation.sum() / squares.sum()
    # One event's scatter can be zero by chance; that of an angle with no information cannot.
    scatter = np.maximum(rows**2 @ response.scatter, 0.05 * rows**2 @ response.weight_squared)
    values, variances = modulation[known] / squares[known], scatter[known] / squares[known] ** 2
    trust = _VAGUE_SCALE**2 / (_VAGUE_SCALE**2 + variances)
    return Curve(response.centres[known], mean + trust * (values - mean)), trust * variances
