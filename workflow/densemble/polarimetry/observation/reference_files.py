"""Which of the user's calibration files, polarized or not, serve which exposures."""

from collections.abc import Sequence

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.observation.exposure import Exposure


def beyond_files(exposure: Exposure, share: float, nodes: np.ndarray, kind: str) -> str:
    known = f"{nodes[0]:.1f}" if len(nodes) == 1 else f"{nodes[0]:.1f} to {nodes[-1]:.1f}"
    return (
        f"{exposure.path}: {share:.0%} of the weight lies far from the {known} keV that the {kind} files "
        "cover; add files at those energies, or cut with --energy"
    )


def by_unit(
    exposures: Sequence[Exposure], references: Sequence[Exposure], kind: str
) -> dict[tuple[int, ...], tuple[int, ...]]:
    """Exposures that share calibration files, and those files. A file that names no unit suits any."""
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
