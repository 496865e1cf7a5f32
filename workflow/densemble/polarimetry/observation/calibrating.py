"""Give each selected event its modulation, from the simulation, the user's files or the mission's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.calibration.curves import Modulation, share_beyond
from densemble.polarimetry.calibration.polarized import Beam, measured_modulation
from densemble.polarimetry.calibration.response import EnergyScale, Response, seems_outside_gas
from densemble.polarimetry.calibration.simulated import SimulatedDetectors, expected_outside_gas
from densemble.polarimetry.calibration.spurious import SpuriousMap
from densemble.polarimetry.calibration.state import DetectorState
from densemble.polarimetry.calibration.stored import NOMINAL, Calibration
from densemble.polarimetry.observation.exposure import Exposure
from densemble.polarimetry.observation.screening import findings_of
from densemble.polarimetry.observation.settings import PolarizedFile
from densemble.storage.columns import join, take

FEWEST_EVENTS = 100
# The share of an exposure's weight that calibration files may leave out before it is refused.
_MOST_UNCALIBRATED = 0.1
_MOST_GAIN_STEPS = 2
_LEVEL2_GAIN_ERROR = 0.03


@dataclass(frozen=True)
class Calibrator:
    """How the events of some exposures (by their place in the list) are calibrated.

    `modulation` takes their energies and factors, before the cut on energy.
    """

    exposures: tuple[int, ...]
    modulation: Callable[[np.ndarray, np.ndarray], Modulation]
    response: Response | None = None


def from_simulation(
    exposures: Sequence[Exposure],
    calibration: Calibration,
    scale: EnergyScale,
    gas_only: bool,
    notes: list[str],
) -> list[Calibrator]:
    """One calibrator for each measured state of the detector. `scale` is "charge" for Level 2's energies."""
    _check_conversions(exposures, calibration, scale, gas_only, notes)
    detectors = SimulatedDetectors(
        calibration.responses(scale, gas_only), calibration.states, scale == "charge"
    )
    strain = max(exposure.comparison.strain for exposure in exposures)
    groups: dict[str, tuple[DetectorState, list[int]]] = {}
    for place, exposure in enumerate(exposures):
        if len(exposure):
            state = findings_of(exposure).state or _unmeasured(calibration, strain)
            if scale == "charge" and state.reference != "level2":
                state = _with_level2_gain(state, exposure, calibration, detectors)
            groups.setdefault(state.model_dump_json(), (state, []))[1].append(place)
    return [
        Calibrator(tuple(places), partial(detectors.modulation, state), detectors.response(state))
        for state, places in groups.values()
    ]


def _unmeasured(calibration: Calibration, strain: float) -> DetectorState:
    """The nominal detector, uncertain by the simulated changes of gain and pressure.

    `strain` is how far the tracks are towards the edge of the domain. Beyond halfway they differ by more than
    the varied detectors do, and the errors grow in proportion.
    """
    states, nominal = calibration.states, calibration.states[NOMINAL]
    changes = [
        states.get(f"{name}+", nominal)[name] - value if name in ("gain", "pressure") else 0.0
        for name, value in nominal.items()
    ]
    return DetectorState(
        values=nominal, covariance=np.diag((max(1.0, 2 * strain) * np.array(changes)) ** 2).tolist()
    )


def _with_level2_gain(
    state: DetectorState, exposure: Exposure, calibration: Calibration, detectors: SimulatedDetectors
) -> DetectorState:
    ratio = float(np.median(calibration.energy_of_charge(exposure.events["pha"]) / exposure.events["energy"]))
    if abs(ratio - 1) > _MOST_GAIN_STEPS * calibration.provenance["settings"]["gain_change"]:
        raise InputError(
            f"{exposure.path}: against Level 2's energies, the charges are {ratio:.2f} times those expected; "
            "give the tracks in place of these events, so that Level 2 sets their scale"
        )
    return state.with_gain(detectors.gain_from_charges(ratio, state), _LEVEL2_GAIN_ERROR)


def _check_conversions(
    exposures: Sequence[Exposure],
    calibration: Calibration,
    scale: EnergyScale,
    gas_only: bool,
    notes: list[str],
) -> None:
    """Say so if the tracks look like the other choice of `gas_only`."""
    if gas_only and all("true_z" in exposure.events for exposure in exposures):
        return  # the truth has dropped all others
    events = join([{name: e.events[name] for name in ("energy", "factor", "p_gas")} for e in exposures])
    events = take(events, events["factor"] > 0)
    if len(events["p_gas"]) < 100:
        return
    chosen, other = (
        expected_outside_gas(calibration.responses(scale, only)[NOMINAL], events["energy"], events["factor"])
        for only in (gas_only, not gas_only)
    )
    # Roots of counts have equal errors, of a half.
    count = len(events["p_gas"])
    seen, chosen, other = np.sqrt([np.sum(seems_outside_gas(events)), chosen * count, other * count])
    if abs(seen - chosen) > max(2 * abs(seen - other), 2.5):
        notes.append(
            "These tracks seem to include conversions in the window and the GEM; with --gas-only the degree "
            "is then too low."
            if gas_only
            else "These tracks seem to lack conversions in the window and the GEM. If they were simulated in "
            "the gas alone, the degree is too high without --gas-only."
        )


def counts_per_kev(beams: Sequence[Exposure]) -> float:
    """The ADC counts for each keV, by the energies that the network gives the beams' tracks."""
    events = join([take(beam.events, beam.events["answered"]) for beam in beams])
    return float(np.median(events["pha"] / events["energy"]))


def from_polarized_files(
    exposures: Sequence[Exposure],
    beams: Sequence[Exposure],
    stated: Sequence[PolarizedFile],
    maps: dict[tuple[int, ...], SpuriousMap],
    band: tuple[float, float],
) -> list[Calibrator]:
    """Pass exposures that still have their strays, so that a source harder than the beams is noticed.

    `maps` are those subtracted from the beams.
    """
    calibrators = []
    for members, chosen in by_unit(exposures, beams, "polarized").items():
        subtracted = next((spurious for places, spurious in maps.items() if chosen[0] in places), None)
        modulation = measured_modulation([_beam(beams[n], stated[n]) for n in chosen], subtracted)
        nodes = modulation.scale.nodes
        # A line has tails of its own, which its calibration includes.
        tails = max(_share_beyond(nodes, beams[n]) for n in chosen)
        for exposure in (exposures[n].in_band(band) for n in members):
            if (share := _share_beyond(nodes, exposure)) > tails + _MOST_UNCALIBRATED:
                raise InputError(beyond_files(exposure, share, nodes, "polarized"))
        calibrators.append(Calibrator(members, partial(_always, modulation)))
    return calibrators


def _share_beyond(nodes: np.ndarray, exposure: Exposure) -> float:
    return share_beyond(nodes, exposure.events["energy"], exposure.events["weight"] ** 2)


def _always(modulation: Modulation, energy: np.ndarray, factor: np.ndarray) -> Modulation:
    return modulation


def _beam(exposure: Exposure, stated: PolarizedFile) -> Beam:
    polarization = stated.degree * np.exp(2j * np.radians(stated.angle_deg))
    return Beam(str(exposure.path), polarization, exposure.events)


def beyond_files(exposure: Exposure, share: float, nodes: np.ndarray, kind: str) -> str:
    """The message for an exposure whose energies the user's polarized or unpolarized files miss."""
    known = f"{nodes[0]:.1f}" if len(nodes) == 1 else f"{nodes[0]:.1f} to {nodes[-1]:.1f}"
    return (
        f"{exposure.path}: {share:.0%} of the weight lies far from the {known} keV that the {kind} files "
        "cover; add files at those energies, or cut with --energy"
    )


def by_unit(
    exposures: Sequence[Exposure], references: Sequence[Exposure], kind: str
) -> dict[tuple[int, ...], tuple[int, ...]]:
    """Maps the places of exposures to those of their unit's `references`. An unnamed unit suits any."""
    users: dict[tuple[int, ...], list[int]] = {}
    for place, exposure in enumerate(exposures):
        units = {None, exposure.unit}
        chosen = tuple(n for n, other in enumerate(references) if other.unit in units or not exposure.unit)
        if not chosen or len({references[n].unit for n in chosen} - {None}) > 1:
            raise InputError(
                f"{exposure.path}: from {exposure.unit or 'an unnamed detector unit'}, but the {kind} files "
                f"are from {', '.join(sorted({str(other.unit) for other in references}))}; each unit needs "
                "its own"
            )
        users.setdefault(chosen, []).append(place)
    return {tuple(places): chosen for chosen, places in users.items()}
