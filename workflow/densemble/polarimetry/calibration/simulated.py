"""The modulation that a source's spectrum gives in the simulated detector."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from densemble.polarimetry.calibration.curves import Curve, Modulation
from densemble.polarimetry.calibration.response import Response
from densemble.polarimetry.calibration.state import DetectorState
from densemble.polarimetry.calibration.stored import NOMINAL

# The relative difference allowed between this simulator and the truth; see docs/polarization.md.
SIMULATOR_MISMATCH = 0.03
# A scale measured no better than this, in the far tails of a spectrum, leans on the mean scale.
_VAGUE_SCALE = 0.5
_ROW_DEGREE = 3  # of a smooth ratio between two detectors, in the logarithm of true energy

Values = Mapping[str, float]


@dataclass(frozen=True)
class SimulatedDetectors:
    """The response and the values of each detector that was simulated, and what lies between them.

    `follow_charge` is for energies that are corrected for gain, as PI is, where the responses' are not.
    """

    responses: Mapping[str, Response]
    states: Mapping[str, Values] = field(default_factory=lambda: {NOMINAL: {}})
    follow_charge: bool = False

    def modulation(self, state: DetectorState | None, energy: np.ndarray, factor: np.ndarray) -> Modulation:
        """Reweight each detector to these measured energies, taken before any cut on energy."""
        nominal, variance = _scale(self.responses[NOMINAL], energy, factor)
        nodes, scales, variances = nominal.nodes, [nominal.values], [variance]
        for name in self._varied:
            response, stretch = self.responses[name], self.charge_ratios[name] if self.follow_charge else 1
            varied, variance = _scale(response, energy * stretch, factor)
            scales.append(varied(nodes * stretch))
            # The varied table's cells are wider, so each of its errors is shared by several nodes.
            shared = response.step / self.responses[NOMINAL].step / stretch
            variances.append(shared * np.interp(nodes * stretch, varied.nodes, variance))
        shares = self._shares(state.values if state else self.states[NOMINAL])
        scale = shares @ scales
        alternatives = {"simulator": Curve(nodes, scale * (1 + SIMULATOR_MISMATCH))}
        for name, values in (state.alternatives() if state else {}).items():
            alternatives[name.replace("_", " ")] = Curve(nodes, self._shares(values) @ scales)
        return Modulation(Curve(nodes, scale), shares**2 @ variances, alternatives)

    def response(self, state: DetectorState) -> Response:
        """The nominal response, with the weights and the modulation of each true energy at this state."""
        nominal, shares, changed = self.responses[NOMINAL], self._shares(state.values), {}
        for name in ("weight", "weight_squared", "modulation"):
            ratios = [_row_ratio(self.responses[varied], nominal, name) for varied in self._varied]
            ratio = shares @ [np.ones(len(nominal.generated)), *ratios]
            changed[name] = getattr(nominal, name) * ratio.clip(0.2, 5)[:, None]
        return replace(nominal, **changed)

    def gain_from_charges(self, ratio: float, state: DetectorState) -> float:
        """The gain at which charges are `ratio` times the nominal ones, given the state's other values."""
        ratios = [self.charge_ratios[name] for name in (NOMINAL, *self._varied)]
        gains = np.linspace(0.3, 3, 55)
        return float(
            np.interp(ratio, [self._shares(state.values | {"gain": at}) @ ratios for at in gains], gains)
        )

    @cached_property
    def charge_ratios(self) -> dict[str, float]:
        nominal = _charge_per_energy(self.responses[NOMINAL])
        return {name: _charge_per_energy(response) / nominal for name, response in self.responses.items()}

    @property
    def _varied(self) -> list[str]:
        return [name for name in self.states if name != NOMINAL]

    def _shares(self, values: Values) -> np.ndarray:
        """The share of each simulated detector in a state, from a parabola or a line along each setting."""
        shares = dict.fromkeys(self._varied, 0.0)
        for cause in {name[:-1] for name in self._varied}:
            names = [name for name in self._varied if name[:-1] == cause]
            origin = _coordinate(self.states[NOMINAL], cause)
            places = np.array([_coordinate(self.states[name], cause) for name in names]) - origin
            # Noise matters little, and a parabola would only magnify the simulations' counting errors.
            powers = np.arange(1, 2 if cause == "noise" else len(names) + 1)
            found = np.linalg.lstsq(
                places ** powers[:, None], (_coordinate(values, cause) - origin) ** powers
            )[0]
            shares |= dict(zip(names, found, strict=True))
        return np.array([1 - sum(shares.values()), *shares.values()])


def _coordinate(values: Values, cause: str) -> float:
    if cause == "noise":  # what a low gain explains belongs to the threshold
        return (values["noise"] / (values["threshold"] + 0.5)) ** 2
    return values[cause] ** 2 if cause == "pixel_gain_spread" else values[cause]


def _row_ratio(varied: Response, nominal: Response, name: str) -> np.ndarray:
    """The ratio of two detectors' sums for each photon, as a smooth curve in true energy."""
    used, usual = varied.generated > 0, nominal.generated > 0
    means = getattr(nominal, name).sum(axis=1)[usual] / nominal.generated[usual]
    expected = np.interp(varied.centres[used], nominal.centres[usual], means) * varied.generated[used]
    logarithms = np.log(varied.centres[used])
    design = np.vander(logarithms, _ROW_DEGREE + 1) * expected[:, None]
    errors = np.sqrt(varied.weight_squared.sum(axis=1)[used] + 1)
    terms = np.linalg.lstsq(design / errors[:, None], getattr(varied, name).sum(axis=1)[used] / errors)[0]
    return np.polyval(terms, np.log(nominal.centres).clip(logarithms[0], logarithms[-1]))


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
