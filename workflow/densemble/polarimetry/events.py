"""The stored forms of reconstructed events, and their use as the data of a general density fit."""

from typing import TYPE_CHECKING

import numpy as np

from densemble.storage.formats import Format

if TYPE_CHECKING:
    from densemble.storage.tables import Table

EVENTS = Format("events", 1)
PREDICTIONS = Format("predictions", 1)

UNITS = {
    name: unit
    for unit, names in {
        "s": ["time"],
        "ADC": ["pha"],
        "rad": ["phi_first", "phi_moments", "phi", "true_phi", "true_theta"],
        "mm": ["x_moments", "y_moments", "x", "y", "true_x", "true_y", "true_z"],
        "mm2": ["m2l", "m2t"],
        "keV": ["energy", "true_energy"],
    }.items()
    for name in names
}


def equivalent_noise(table: "Table") -> np.ndarray:
    """The σ for which the polarization density, blurred, is an event's exact likelihood 1 + m·x.

    Networks are trained on uniform angles, so the posterior enters only through |m|, the column `weight`.
    Gaussian noise damps the modulation by exp(−2σ²).
    """
    return np.sqrt(-np.log(table.weights("weight").clip(1e-300, 1 - 1e-16)) / 2)


def check_version(table: "Table") -> None:
    for form in (EVENTS, PREDICTIONS):
        if table.stamp.get("kind") == form.kind:
            form.check(table.stamp, table.path)
