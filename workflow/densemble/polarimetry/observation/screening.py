"""Keep tracks that are unlike the calibration's from giving a confident wrong number."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.calibration.domain import SHAPE_COLUMNS, Domain
from densemble.polarimetry.observation.exposure import Exposure, within
from densemble.polarimetry.observation.stokes import Estimate
from densemble.storage.columns import join, take

STRAYS = "stray tracks"
_MANY_STRAYS = 0.1
_MOST_GAIN_DOUBT, _FAINT_ENERGY = 0.45, 2.0
UNLIKE_SIMULATION = (
    "these tracks are unlike those that the model was trained and calibrated on, so simulation cannot "
    "calibrate them: {}. Give calibration files from this detector (--polarized, --unpolarized), or a model "
    "trained with this detector's settings (--model)"
)
UNLIKE_FILES = (
    "these tracks are unlike those of the calibration files: {}. Give calibration files from the same "
    "detector, at the source's energies"
)


def screen(
    exposure: Exposure,
    band: tuple[float, float] = (0, np.inf),
    *,
    domain: Domain,
    refusal: str,
    notes: list[str],
    gain_known: bool = False,
) -> Exposure:
    """Drop stray tracks, and refuse an exposure whose selected tracks are outside the domain."""
    events = exposure.events
    source = events["factor"] > 0
    selected = (within(events["energy"], *band) | ~events["answered"]) & source
    shapes = {name: events[name] for name in SHAPE_COLUMNS}
    comparison = domain.compare(take(shapes, selected))
    if not gain_known:
        # Before the cut on energy, which keeps tracks whose charge is high by chance.
        comparison += domain.compare_roundness(take(shapes, source))
    if comparison.differences:
        raise InputError(f"{exposure.path}: " + refusal.format("; ".join(comparison.differences)))
    stray = domain.strays(events) | ~events["answered"]
    if stray[selected].sum() > _MANY_STRAYS * selected.sum():
        notes.append(
            f"{stray[selected].mean():.0%} of the tracks in {exposure.path.name} are unlike the "
            "calibration's, and are left out. Others of their kind may have passed."
        )
    return replace(exposure.keep(~stray, STRAYS), comparison=comparison)


def domain_of_files(references: Sequence[Exposure]) -> Domain:
    events = join([{name: e.events[name] for name in SHAPE_COLUMNS} for e in references])
    return Domain.of(events, {}, events)


def check_faintness(
    exposures: Sequence[Exposure], estimate: Estimate, energy: np.ndarray, notes: list[str]
) -> None:
    """Faint tracks are round at any energy, so a low gain looks just like a soft source."""
    doubt = estimate.systematics["gain"] / max(estimate.degree, 1e-12)
    if doubt > _MOST_GAIN_DOUBT and (middle := np.median(energy)) < _FAINT_ENERGY:
        difference = (
            f"their charges are those of {middle:.1f} keV, where shapes cannot tell a soft source from a low "
            f"gain, and the gain's allowed drift alone changes the degree by {doubt:.0%}"
        )
        raise InputError(f"{exposures[0].path}: " + UNLIKE_SIMULATION.format(difference))
    if doubt > _MOST_GAIN_DOUBT / 2:
        notes.append(
            f"The gain's allowed drift alone changes this degree by {doubt:.0%} of itself, and tracks this "
            "faint cannot show a larger one. Level 2's energies or polarized files remove the doubt."
        )
