"""Subtract the spurious modulation that the user's unpolarized files show."""

from collections.abc import Sequence

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.calibration.curves import share_beyond
from densemble.polarimetry.calibration.spurious import SpuriousMap
from densemble.polarimetry.observation.exposure import Exposure, within
from densemble.polarimetry.observation.reference_files import beyond_files, by_unit

# The share of an exposure's weight that the maps may leave out before it is refused.
_MOST_UNMAPPED = 0.2
_MOST_SPURIOUS = 0.05


def check_unpolarized(unpolarized: Sequence[Exposure], notes: list[str]) -> None:
    """Only its size tells a source's polarization from a detector's spurious modulation."""
    for exposure in unpolarized:
        weight, stokes = exposure.events["weight"], exposure.events["stokes"]
        modulation, noise = abs(weight @ stokes) / weight.sum(), np.sqrt(2 * weight @ weight) / weight.sum()
        if modulation > _MOST_SPURIOUS + 3 * noise:
            notes.append(
                f"{exposure.path.name} is modulated by {modulation:.0%}, far more than a working detector "
                "fakes, and all of that is subtracted. If its source is polarized, this result is wrong."
            )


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
    corrected = exposure.with_columns(stokes=events["stokes"] - spurious(events))
    return corrected.keep(covered, "outside the spurious modulation's map")
