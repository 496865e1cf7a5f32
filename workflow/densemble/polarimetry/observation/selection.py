"""Cuts on the status and on the detector. The cut on energy comes last, after the spectrum is known."""

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.observation.exposure import Exposure
from densemble.polarimetry.observation.good_times import in_own_good_times
from densemble.tracks.lattice import FIDUCIAL_X, FIDUCIAL_Y, in_gas
from densemble.tracks.level1.columns import STATUS

FIDUCIAL = (-FIDUCIAL_X, FIDUCIAL_X, -FIDUCIAL_Y, FIDUCIAL_Y)
# STATUS2's bits for no GPS position, the South Atlantic Anomaly and a grey pixel leave an event usable.
_FAULTS = 0xFFFF & ~(1 << 1 | 1 << 12 | 1 << 15)
# The bit of each unpolarized calibration source on board, and its line in keV.
_ON_BOARD_LINES = {5: 5.89, 6: 5.89, 7: 1.74}
_FEWEST_ON_BOARD = 200
# The polarized source, and edge or anomalous pixels. Pointing does not matter to a source on board.
_FAULTS_ON_BOARD = 1 << 4 | 1 << 13 | 1 << 14
# In mission seconds, 14 April 2025. Since then DU2's tracks have had more charge outside their cluster.
_DU2_ANOMALY = 261_360_000


def observing(exposure: Exposure) -> Exposure:
    """Events within the file's good times, and with a good STATUS2."""
    exposure = in_own_good_times(exposure)
    # LeakageLib's simulated lists have every bit set, which no real status can.
    if STATUS not in exposure.events or (exposure.events[STATUS] == 0xFFFF).all():
        return exposure
    return exposure.keep(exposure.events[STATUS] & _FAULTS == 0, "flagged in STATUS2")


def lines_on_board(exposure: Exposure) -> list[float]:
    """Those of the unpolarized sources on board that have enough events here."""
    lines = sorted(set(_ON_BOARD_LINES.values()))
    return [line for line in lines if len(from_source_on_board(exposure, line)) >= _FEWEST_ON_BOARD]


def from_source_on_board(exposure: Exposure, line: float) -> Exposure:
    """These lie outside the good times, which are the sky's."""
    status = exposure.events.get(STATUS, np.zeros(len(exposure), np.uint16))
    sources = sum(1 << bit for bit, energy in _ON_BOARD_LINES.items() if energy == line)
    return exposure.keep((status & sources > 0) & (status & _FAULTS_ON_BOARD == 0), "of no such source")


def without_particles(exposure: Exposure) -> Exposure:
    """The cuts of Di Marco and others (2023), each where its column exists. Energies must be Level 2's."""
    events = exposure.events
    # The cuts are stated for a channel's lower edge.
    energy = events["energy"] - 0.02
    late = (events["time"] > _DU2_ANOMALY) & (exposure.unit == "DU2")
    kept = np.ones(len(exposure), bool)
    if "mission_border" in events:
        kept &= events["mission_border"] < 2
    if "mission_pixels" in events:
        kept &= events["mission_pixels"] < np.where(late, 75 + 41 * energy, 70 + 30 * energy)
    if "mission_fraction" in events and (events["mission_fraction"] > 0).any():
        least = np.where(
            late,
            0.71 * (1 - np.exp(-(energy + 0.21) / 1.5)) + 0.0012 * energy,
            0.8 * (1 - np.exp(-(energy + 0.25) / 1.1)) + 0.004 * energy,
        )
        kept &= (events["mission_fraction"] > least) & (events["mission_fraction"] < np.where(late, 0.9, 1))
    return exposure.keep(kept, "like particles")


def usable(exposure: Exposure, gas_only: bool, region: tuple[float, ...] | None = None) -> Exposure:
    """Tracks within a box (x, x, y, y) or a circle (x, y, radius), in mm; by default the fiducial area."""
    if gas_only and exposure.origin == "flight":
        raise InputError(
            f"{exposure.path}: flight data include conversions in the window and the GEM; leave out "
            "--gas-only"
        )
    if gas_only and "true_z" in exposure.events:
        exposure = exposure.keep(in_gas(exposure.events["true_z"]), "converted outside the gas")
    x, y = exposure.events["x"], exposure.events["y"]
    shape = region or FIDUCIAL
    if len(shape) == 3:
        inside = np.hypot(x - shape[0], y - shape[1]) <= shape[2]
    else:
        inside = (x >= shape[0]) & (x <= shape[1]) & (y >= shape[2]) & (y <= shape[3])
    return exposure.keep(inside, "outside the detector region" if region else "outside the fiducial area")
