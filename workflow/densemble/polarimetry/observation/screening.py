"""Keep tracks that are unlike the calibration's from giving a confident wrong number."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.calibration.domain import SHAPE_COLUMNS, Comparison, Domain
from densemble.polarimetry.calibration.state import Findings
from densemble.polarimetry.observation.exposure import Exposure, within
from densemble.polarimetry.observation.stokes import Estimate
from densemble.storage.columns import join
from densemble.storage.parquet import Columns

Band = tuple[float, float]
STRAYS = "stray tracks"
_MANY_STRAYS = 0.1
# Shares of the degree that the gain's error may move it by: for a measured gain, and for an assumed one.
_MOST_GAIN_ERROR, _MOST_GAIN_DOUBT = 0.04, 0.45
_FAINT_ENERGY = 2.0
UNLIKE_SIMULATION = (
    "these tracks are unlike those that the model was trained and calibrated on, so simulation cannot "
    "calibrate them: {}. Make a model for this detector with `densemble adapt` and name it with --model, or "
    "give calibration files from this detector (--polarized, --unpolarized)"
)
UNLIKE_FILES = (
    "these tracks are unlike those of the calibration files: {}. Give calibration files from the same "
    "detector, at the source's energies"
)


def findings_of(exposure: Exposure) -> Findings:
    return Findings.parse(exposure.detector or {}, str(exposure.path))


def screen_by_model(
    exposure: Exposure, band: Band = (0, np.inf), *, domain: Domain, notes: list[str], gain_known: bool
) -> Exposure:
    """Drop stray tracks, and refuse an exposure whose detector is not one that the model was calibrated for.

    Events of format 1 record no measurement of their detector, so the domain judges their shapes.
    """
    findings = findings_of(exposure)
    comparison = Comparison({}, {}, list(findings.differences))
    if findings.state:
        comparison = Comparison({"mismatch": findings.state.mismatch}, {"mismatch": np.inf}, [])
    elif not comparison.differences:
        comparison = domain.compare(_shapes(exposure, _selected(exposure, band)))
        if not gain_known:
            # Before the cut on energy, which keeps tracks whose charge is high by chance.
            comparison += domain.compare_roundness(_shapes(exposure, exposure.events["factor"] > 0))
    return _screened(exposure, band, domain, comparison, UNLIKE_SIMULATION, notes)


def screen_by_files(
    exposure: Exposure, band: Band = (0, np.inf), *, domain: Domain, notes: list[str]
) -> Exposure:
    comparison = domain.compare(_shapes(exposure, _selected(exposure, band)))
    return _screened(exposure, band, domain, comparison, UNLIKE_FILES, notes)


def common_scale(exposures: Sequence[Exposure]) -> float:
    """The gain that the first exposure's charges were divided by. All or none must have been rescaled."""
    states = [findings_of(exposure).state for exposure in exposures]
    rescaled = [e for e, state in zip(exposures, states, strict=True) if state and state.scale != 1]
    if rescaled and None in states:
        raise InputError(
            f"{exposures[states.index(None)].path}: its charges could not be brought to the model's scale, "
            f"as those of {rescaled[0].path} were; make a model for this detector with `densemble adapt`"
        )
    return states[0].scale if states[0] else 1.0


def _selected(exposure: Exposure, band: Band) -> np.ndarray:
    events = exposure.events
    return (within(events["energy"], *band) | ~events["answered"]) & (events["factor"] > 0)


def _shapes(exposure: Exposure, chosen: np.ndarray) -> Columns:
    return {name: exposure.events[name][chosen] for name in SHAPE_COLUMNS}


def _screened(
    exposure: Exposure, band: Band, domain: Domain, comparison: Comparison, refusal: str, notes: list[str]
) -> Exposure:
    if comparison.differences:
        raise InputError(f"{exposure.path}: " + refusal.format("; ".join(comparison.differences)))
    events, selected = exposure.events, _selected(exposure, band)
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
    """Faint tracks are round at any energy, so a low gain looks much like a soft source."""
    doubt = estimate.systematics["gain"] / max(estimate.degree, 1e-12)
    states = [findings_of(exposure).state for exposure in exposures]
    if all(states):
        guessed = [
            e for e, state in zip(exposures, states, strict=True) if state and state.reference == "shapes"
        ]
        # Where counting errors are far larger, the doubt changes no conclusion.
        if guessed and doubt > max(_MOST_GAIN_ERROR, estimate.degree_error / 2):
            raise InputError(
                f"{guessed[0].path}: these tracks' shapes leave the gain so uncertain that the degree could "
                f"be wrong by {doubt:.0%} of itself; fix the energy scale with --line KEV or --level2"
            )
        return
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
