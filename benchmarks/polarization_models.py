"""Pulls and false alarms of `--fit`, on Level-2 lists from ixpeobssim's `xpobssim`.

Each unit's long list is dealt out, event by event, into observations that share none.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks._xpobssim import NOT_SET, caldb, is_installed, simulated
from densemble.polarimetry.fitting.fit import fit_model
from densemble.polarimetry.observation.measure import measure_polarization
from densemble.polarimetry.observation.sample import Sample

SECONDS, PERIOD, START = 20_000, 7.3, 226_022_400
PULLS, CONSTANT_SOURCES = 1020, 500
# In ixpeobssim's code, of E in keV and t in seconds; angles are in radians.
TURN = f"(2 * np.pi * (t / {PERIOD} - 0.3))"
ALONG = f"np.sin(1.2) * np.cos(0.9) - np.cos(1.2) * np.sin(0.9) * np.cos({TURN})"
DIPOLE = f"0.5 + np.arctan2(-np.sin(0.9) * np.sin({TURN}), {ALONG})"
ANGLE = np.degrees(0.5)


def wobbling(phase, degree=0.5, angle_deg=0, swing_deg=10):
    return degree, angle_deg + swing_deg * np.sin(2 * np.pi * phase)


# For each model: the true degree and angle, the true parameters, and the events of one observation.
SOURCES = {
    "constant": ("0.7 + 0 * E", "0.5 + 0 * E", {"degree": 0.7, "angle_deg": ANGLE}, 3000),
    "linear": (
        "(0.3 + 0.06 * (E - 1)).clip(0, 1)",
        "0.5 + 0 * E",
        {"degree": 0.3, "degree_slope": 0.06, "angle_deg": ANGLE},
        6000,
    ),
    "power": (
        "0.7 * (E / 4) ** 0.3",
        "0.5 + 0 * E",
        {"degree": 0.7, "degree_index": 0.3, "angle_deg": ANGLE},
        6000,
    ),
    "rotating": (
        "0.7 + 0 * E",
        f"0.5 + np.radians(800) * (t - {START}) / 86400",
        {"degree": 0.7, "rate_deg_per_day": 800, "angle_deg": ANGLE},
        3000,
    ),
    "rotating-vector": (
        "0.9 + 0 * E",
        DIPOLE,
        {
            "degree": 0.9,
            "angle_deg": ANGLE,
            "inclination_deg": np.degrees(1.2),
            "obliquity_deg": np.degrees(0.9),
            "phase_zero": 0.3,
        },
        8000,
    ),
    wobbling: (
        "0.7 + 0 * E",
        f"0.5 + 0.4 * np.sin(2 * np.pi * t / {PERIOD})",
        {"degree": 0.7, "angle_deg": ANGLE, "swing_deg": np.degrees(0.4)},
        3000,
    ),
}


def _observations(folder, degree, angle, count, events):
    """`count` functions that each fit one observation, of about so many events from 2 to 8 keV."""
    spectrum = f"power_law({count * events / SECONDS / 12.5}, 2.0)"
    polarization = ", ".join(f"lambda E, t, ra, dec: {each}" for each in (degree, angle))
    source = f"xPointSource('source', RA, DEC, {spectrum}, {polarization})"
    lists = simulated(
        folder,
        "source",
        source,
        SECONDS,
        "--overwrite",
        "True",
        "--deadtime",
        "0",
        "--scdata",
        "False",
        "--timelinedata",
        "False",
        background=False,
    )
    whole = measure_polarization(lists, caldb=caldb())

    def fitted(sample, exposure, model):
        analysis = whole.analysis.model_copy(update={"fit": model})
        return fit_model(sample, [exposure], analysis, sample.estimate())

    for index in range(count):
        unit, shares = index % len(lists), -(-count // len(lists))
        part = whole.sample.parts[unit].of(slice(index // len(lists), None, shares))
        phase = part.events["time"] / PERIOD % 1
        calibrator = replace(whole.sample.calibrators[unit], exposures=(0,))
        sample = Sample.of([part._replace(events=part.events | {"phase": phase})], [calibrator], {})
        yield partial(fitted, sample.band(2, 8), whole.exposures[unit].with_columns(phase=phase))


def _pulls(fit, truths):
    for name, truth in truths.items():
        value, error = fit[name]
        if name == "angle_deg":
            days = (fit.reference_time - START) / 86400 if fit.reference_time else 0
            yield ((value - truth - truths.get("rate_deg_per_day", 0) * days + 90) % 180 - 90) / error
        else:
            yield (value - truth) / error


def _name(model):
    return model if isinstance(model, str) else "a user's function of phase"


def run():
    if not is_installed():
        return NOT_SET
    rows = {}
    with TemporaryDirectory() as name:
        for model, (degree, angle, truths, events) in SOURCES.items():
            fits = (
                fit(model) for fit in _observations(Path(name), degree, angle, PULLS // len(truths), events)
            )
            figures = np.array([[fit.goodness.p_value, *_pulls(fit, truths)] for fit in fits])
            chances, pulls = figures[:, 0], figures[:, 1:]
            rows[model] = {
                "model": _name(model),
                "pulls": pulls.size,
                "mean": round(pulls.mean(), 3),
                "width": round(pulls.std(), 3),
                "worst parameter's mean": round(np.abs(pulls.mean(axis=0)).max(), 2),
                "poor fits at 95%": f"{np.mean(chances < 0.05):.1%}",
            }
        # Where a constant is barely seen, a search has the most room to find something.
        for degree in (0.1, 0.7):
            alarms = dict.fromkeys(list(SOURCES)[1:], 0)
            for fit in _observations(Path(name), f"{degree} + 0 * E", "0.5 + 0 * E", CONSTANT_SOURCES, 1000):
                for model in alarms:
                    alarms[model] += fit(model).significance_over_constant > 2.5758
            for model, count in alarms.items():
                rows[model][f"of {CONSTANT_SOURCES} constants at {degree:.0%}, changing at 99%"] = count
    return list(rows.values())
