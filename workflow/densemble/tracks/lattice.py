"""The chip's hexagonal pixels: where they are, their 12 symmetries, and the gas above them.

Symmetry `s` mirrors y if `s >= 6`, and then turns anticlockwise by `60 * (s % 6)` degrees.
"""

import numpy as np

from densemble.tracks.batch import WINDOW, Tracks

COLUMNS = 300
ROWS = 352
PITCH = 0.05  # mm
ROW_PITCH = PITCH * 3**0.5 / 2
# The centre of the pixel in column 0 and row 0. Odd rows lie half a pitch to the left, and y falls by row.
X_ORIGIN = -7.4625
Y_ORIGIN = 175.5 * ROW_PITCH
FIDUCIAL_X = 6.6
FIDUCIAL_Y = 6.8
# Along the beam, the GEM is below the gas and the window above. Photons travel towards -z.
GAS_BOTTOM = 0.832  # mm
GAS_TOP = 10.830
_PIVOT = (COLUMNS // 2, ROWS // 2)


def positions(column: np.ndarray, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pixel centres in the detector frame, in mm."""
    return X_ORIGIN + PITCH * (column - 0.5 * (row & 1)), Y_ORIGIN - ROW_PITCH * row


def turn_angles(phi: np.ndarray, symmetry: np.ndarray | int) -> np.ndarray:
    """Where a symmetry takes directions, in [-π, π)."""
    turned = np.where(np.asarray(symmetry) >= 6, -phi, phi) + np.pi / 3 * (symmetry % 6)
    return (turned + np.pi) % (2 * np.pi) - np.pi


def turn_tracks(tracks: Tracks, symmetry: np.ndarray | int) -> Tracks:
    """Apply one symmetry, or one for each event, about the chip's central pixel.

    The true direction and position follow. The window is dropped, and a far corner may leave the chip.
    """
    symmetry = np.broadcast_to(symmetry, len(tracks))
    event = np.repeat(np.arange(len(tracks)), tracks.pixels)
    x, y = _turn_points(*positions(tracks.column, tracks.row), symmetry[event])
    row = np.rint((Y_ORIGIN - y) / ROW_PITCH).astype(np.int16)
    column = np.rint((x - X_ORIGIN) / PITCH + 0.5 * (row & 1)).astype(np.int16)
    order = np.lexsort((column, row, event))
    events = {name: values for name, values in tracks.events.items() if name not in WINDOW}
    if "true_phi" in events:
        events["true_phi"] = turn_angles(events["true_phi"], symmetry)
    if "true_x" in events:
        events["true_x"], events["true_y"] = _turn_points(events["true_x"], events["true_y"], symmetry)
    return Tracks(tracks.offsets, column[order], row[order], tracks.charge[order], events)


def _turn_points(x: np.ndarray, y: np.ndarray, symmetry: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pivot_x, pivot_y = positions(*np.array(_PIVOT))
    point = (x - pivot_x) + 1j * (y - pivot_y)
    turned = np.where(symmetry >= 6, point.conj(), point) * np.exp(1j * np.pi / 3 * (symmetry % 6))
    return turned.real + pivot_x, turned.imag + pivot_y


def in_gas(true_z: np.ndarray) -> np.ndarray:
    """Whether photons absorbed at these heights converted in the gas."""
    return (true_z >= GAS_BOTTOM) & (true_z <= GAS_TOP)
