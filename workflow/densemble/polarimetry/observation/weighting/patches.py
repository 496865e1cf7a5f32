"""Parts of the light round a source, each with a polarization that is fitted along with the source's."""

from collections.abc import Sequence

import numpy as np

from densemble.polarimetry.observation.weighting.mixture import Band, Piece

# A nebula's polarization is fitted in these ranges of keV, in groups of rings with at least so many events.
_ENERGIES, _FEWEST_EVENTS = (3.0, 4.5), 1000
# χ² for two degrees of freedom, which one unpolarized background in a thousand exceeds.
_CLEARLY_POLARIZED = 13.8
# In standard deviations of the source's q and u.
_LEAST_EFFECT = 0.2


def nebula_patches(piece: Piece, counts: np.ndarray) -> np.ndarray:
    """Each event's patch, given all files' events in each ring.

    A patch goes all round the pulsar, and so do the weights. The nebula's mean polarization in it is then the
    same at every phase, however it varies from side to side.
    """
    groups = np.minimum(np.cumsum(counts) - counts / 2, counts.sum() - _FEWEST_EVENTS) // _FEWEST_EVENTS
    first, events = (len(_ENERGIES) + 1) * np.unique(groups, return_inverse=True)[1], piece.exposure.events
    return (first[events["ring"]] + np.searchsorted(_ENERGIES, events["energy"])).astype(np.int8)


def background_is_polarized(pieces: Sequence[Piece], band: Band) -> bool:
    """Clearly, and enough to matter, in a linear fit of its q and u together with the source's."""
    sums, slopes, variance = np.zeros(2, complex), np.zeros((2, 2)), np.zeros((2, 2))
    for piece in pieces:
        (weight, modulation), events = piece.modulation(band), piece.exposure.events
        shares = np.stack([events["chance"], 1 - events["chance"]])
        weighted = shares * weight.astype(float)
        sums += weighted @ events["stokes"].real + 1j * (weighted @ events["stokes"].imag)
        slopes += weighted * modulation @ shares.T
        variance += 2 * weighted @ weighted.T
    row = np.linalg.pinv(slopes)[1]
    degree = abs(row @ sums)
    matters = degree * slopes[0, 1] > _LEAST_EFFECT * np.sqrt(variance[0, 0])
    return bool(matters and degree**2 > _CLEARLY_POLARIZED * (row @ variance @ row))
