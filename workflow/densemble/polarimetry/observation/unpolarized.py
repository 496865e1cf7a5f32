"""Subtract the spurious modulation that the user's unpolarized files show."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.calibration.curves import share_beyond
from densemble.polarimetry.calibration.spurious import SpuriousMap, spurious_bound
from densemble.polarimetry.observation.calibrating import beyond_files, by_unit
from densemble.polarimetry.observation.exposure import Exposure, within
from densemble.polarimetry.observation.settings import USUAL_BOUND

# The share of an exposure's weight that the maps may leave out before it is refused.
_MOST_UNMAPPED = 0.2
# An unpolarized file may be modulated by this many times what a detector is allowed to fake.
_MARGIN = 2.5


def check_unpolarized(unpolarized: Sequence[Exposure], bound: float, notes: list[str]) -> None:
    """A polarized source modulates hard tracks the most; a detector fakes little, or most in soft ones."""
    bound = _MARGIN * max(bound, USUAL_BOUND)
    for exposure in unpolarized:
        weight, stokes, energy = (exposure.events[name] for name in ("weight", "stokes", "energy"))
        soft = energy <= np.median(energy)
        (modulation, noise), below, above = (
            _modulation(weight * chosen, stokes) for chosen in (1, soft, ~soft)
        )
        falls = below[0] - above[0] > 3 * np.hypot(below[1], above[1])
        usual = float(np.average(spurious_bound(energy, bound), weights=weight))
        if modulation > max(bound, usual) + 3 * noise and not falls:
            raise InputError(
                f"{exposure.path}: is modulated by {modulation:.0%}, far more than a working detector fakes, "
                "so its source is polarized; give an unpolarized one. If the detector is that faulty, say "
                "so with --spurious-bound"
            )
        if modulation > usual + 3 * noise:
            notes.append(
                f"{exposure.path.name} is modulated by {modulation:.1%}, which is much for its energies, and "
                "all of that is subtracted. If its source is polarized, this result is wrong."
            )


def _modulation(weight: np.ndarray, stokes: np.ndarray) -> tuple[float, float]:
    total = max(float(weight.sum()), 1e-30)
    return abs(weight @ stokes) / total, np.sqrt(2 * weight @ weight) / total


def without_spurious(
    exposures: Sequence[Exposure], unpolarized: Sequence[Exposure], band: tuple[float, float]
) -> tuple[list[Exposure], dict[tuple[int, ...], SpuriousMap]]:
    """The corrected exposures, and each detector unit's map under the places of its exposures in the list."""
    if not unpolarized:
        return list(exposures), {}
    maps = {
        members: SpuriousMap.measure([unpolarized[n].events for n in chosen])
        for members, chosen in by_unit(exposures, unpolarized, "unpolarized").items()
    }
    own = {place: spurious for members, spurious in maps.items() for place in members}
    return [_subtracted(exposure, own[place], band) for place, exposure in enumerate(exposures)], maps


def _subtracted(exposure: Exposure, spurious: SpuriousMap, band: tuple[float, float]) -> Exposure:
    events = exposure.events
    weight, covered = events["weight"] * within(events["energy"], *band), spurious.covers(events)
    if (share := share_beyond(spurious.nodes, events["energy"], weight)) > _MOST_UNMAPPED:
        raise InputError(beyond_files(exposure, share, spurious.nodes, "unpolarized"))
    if weight[~covered].sum() > _MOST_UNMAPPED * weight.sum():
        raise InputError(
            f"{exposure.path}: {weight[~covered].sum() / weight.sum():.0%} of the events lie where the "
            "unpolarized files have too few; give files that light that area, or cut with --detector-region"
        )
    false = spurious(events)
    # Between its energies the map might as well fall as 1/E.
    doubt = abs(weight @ (spurious(events, fall=1) - false)) / max(abs(weight @ false), 1e-30)
    false = false.astype(np.complex64)
    corrected = exposure.with_columns(stokes=events["stokes"] - false, subtracted=false)
    corrected = replace(corrected, correction="unpolarized files", doubt=float(doubt))
    return corrected.keep(covered, "outside the spurious modulation's map")
