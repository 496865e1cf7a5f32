"""Reconstructed events as the data of a general density fit."""

import numpy as np

from densemble.polarimetry.events import EVENTS, PREDICTIONS
from densemble.storage.tables import Table


def equivalent_noise(table: Table) -> np.ndarray:
    """The σ for which the polarization density, blurred, is an event's exact likelihood 1 + m·x.

    Networks are trained on uniform angles, so the posterior enters only through |m|, the column `weight`.
    Gaussian noise damps the modulation by exp(−2σ²).
    """
    return np.sqrt(-np.log(table.weights("weight").clip(1e-300, 1 - 1e-16)) / 2)


def check_version(table: Table) -> None:
    for form in (EVENTS, PREDICTIONS):
        if table.stamp.get("kind") == form.kind:
            form.check(table.stamp, table.path)
