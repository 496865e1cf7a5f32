"""Give each selected event its modulation, from the simulation, the user's files or the mission's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.calibration.curves import Modulation, share_beyond
from densemble.polarimetry.calibration.polarized import Beam, measured_modulation
from densemble.polarimetry.calibration.response import EnergyScale, Response, seems_outside_gas
from densemble.polarimetry.calibration.simulated import (
    expected_outside_gas,
    modulation_at_gain,
    simulated_modulation,
)
from densemble.polarimetry.calibration.spurious import SpuriousMap
from densemble.polarimetry.calibration.stored import NOMINAL, Calibration
from densemble.polarimetry.observation.exposure import Exposure
from densemble.polarimetry.observation.reference_files import beyond_files, by_unit
from densemble.polarimetry.observation.screening import UNLIKE_SIMULATION
from densemble.polarimetry.observation.settings import PolarizedFile
from densemble.storage.columns import join, take

FEWEST_EVENTS = 100
# The share of an exposure's weight that calibration files may leave out before it is refused.
_MOST_UNCALIBRATED = 0.1
_MOST_GAIN_STEPS = 2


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
    strain: float,
    notes: list[str],
) -> list[Calibrator]:
    """On the charge's scale the energies are Level 2's, and tell each exposure's gain."""
    _check_conversions(exposures, calibration, scale, gas_only, notes)
    responses = calibration.responses(scale, gas_only)
    if scale == "network":
        modulation = partial(simulated_modulation, responses, strain=strain)
        return [Calibrator(tuple(range(len(exposures))), modulation, responses[NOMINAL])]
    return [
        Calibrator(
            (place,),
            partial(modulation_at_gain, responses, gain=_gain(exposure, calibration), strain=strain),
            responses[NOMINAL],
        )
        for place, exposure in enumerate(exposures)
        if len(exposure)
    ]


def _gain(exposure: Exposure, calibration: Calibration) -> float:
    gain = float(np.median(calibration.energy_of_charge(exposure.events["pha"]) / exposure.events["energy"]))
    if abs(gain - 1) > _MOST_GAIN_STEPS * calibration.provenance["settings"]["gain_change"]:
        difference = f"against Level 2's energies, the charges are {gain:.2f} times those expected"
        raise InputError(f"{exposure.path}: " + UNLIKE_SIMULATION.format(difference))
    return gain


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
    """As the network reads the beams' charges."""
    events = join([take(beam.events, beam.events["answered"]) for beam in beams])
    return float(np.median(events["pha"] / events["energy"]))


def from_polarized_files(
    exposures: Sequence[Exposure],
    beams: Sequence[Exposure],
    stated: Sequence[PolarizedFile],
    maps: dict[tuple[int, ...], SpuriousMap],
    band: tuple[float, float],
) -> list[Calibrator]:
    """Give the exposures with their strays: tracks brighter than any of the beams' are among those.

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
