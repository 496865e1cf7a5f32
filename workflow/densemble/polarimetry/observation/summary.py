"""A measurement in words, for the terminal and the page. A weak signal is shown as a limit only."""

import math

from tabulate import tabulate

from densemble.polarimetry.observation.estimate_text import (
    COLUMNS,
    TRUE_ENERGY,
    angle_text,
    bin_table,
    degree_text,
    estimate_cells,
    percent,
)
from densemble.polarimetry.observation.exposure import FRAMES, by_file
from densemble.polarimetry.observation.result import Measurement
from densemble.polarimetry.observation.sample import Bin
from densemble.polarimetry.observation.screening import STRAYS, findings_of
from densemble.storage.rounding import with_error

_CORRECTIONS = {
    "mission": "in Level 2",
    "carried over": "by carrying over Level 2's correction",
    "unpolarized files": "as the unpolarized files show it",
}
_SPURIOUS = {
    "bounded": "not subtracted; allowed for in the significance",
    "stated": "corrected in Level 2, as far as spectra can show",
    "none": "not subtracted (simulated data)",
}


def overview(measurement: Measurement) -> list[tuple[str, str]]:
    """Labels and values."""
    estimate, (low, high) = measurement.estimate, measurement.band
    degree = degree_text(estimate)
    if not estimate.detected:
        degree += " (99% upper limit; no detection)"
    elif estimate.degree_systematic is not None:
        degree += f" (statistical) ± {percent(estimate.degree_systematic)} (systematic)"
    events = f"{measurement.events:,} " + (
        f"from {low:g} to {high:g} keV" if high < math.inf else "of all energies"
    )
    events += " (effective counts)" * measurement.is_spectra
    if measurement.background_events:
        events += f"; {measurement.background_events:,} in the background region"
    stokes = (with_error(estimate.q, estimate.q_error), with_error(estimate.u, estimate.u_error))
    rows = [
        ("Degree", degree),
        ("Angle", f"{angle_text(estimate)} ({FRAMES[measurement.frame]})"),
        ("Stokes q, u", ", ".join(stokes)),
        ("Significance", f"{estimate.significance:.1f} σ"),
        ("MDP99", percent(estimate.mdp99)),
        ("Events", events),
        ("Modulation factor", f"{estimate.modulation_factor:.3f}, from the {measurement.calibration}"),
        ("Spurious modulation", _spurious_text(measurement)),
    ]
    if measurement.point_source:
        rows += measurement.point_source.rows()
    if measurement.map:
        rows += measurement.map.rows()
    if test := measurement.agreement:
        rows.append(
            (
                "Units' agreement",
                f"χ² = {test.chi2:.1f} for {test.degrees_of_freedom}, a chance of {test.chance:.2g}",
            )
        )
    files = by_file(measurement.exposures)
    for first, *_ in files:
        if state := findings_of(first).state:
            rows.append(("Detector", state.describe() + f" ({first.path.name})" * (len(files) > 1)))
    return rows


def _spurious_text(measurement: Measurement) -> str:
    if measurement.spurious != "subtracted":
        return _SPURIOUS[measurement.spurious]
    ways = dict.fromkeys(_CORRECTIONS[e.correction] for e in measurement.exposures if e.correction)
    estimate = measurement.estimate
    text = (
        f"subtracted {' and '.join(ways)}: a degree of {percent(math.hypot(*estimate.spurious_correction))}"
    )
    return text + f", and {percent(estimate.spurious_floor)} may be left" * bool(estimate.spurious_floor)


def _unit_table(units: dict[str, Bin]) -> list[list[str]]:
    rows = ([name, f"{unit.events:,}", *estimate_cells(unit.estimate)] for name, unit in units.items())
    return [["Unit", "Events", *COLUMNS], *rows]


def tables(measurement: Measurement) -> list[list[list[str]]]:
    found = [_unit_table(measurement.units)] if measurement.units else []
    if measurement.binned:
        found += measurement.binned.tables()
    if measurement.unfolded:
        found.append(bin_table(TRUE_ENERGY, measurement.unfolded.bins))
    if curve := measurement.smooth:
        header = [f"Smoothed over ±{curve.half_width:.2g} keV at", *COLUMNS]
        points = zip(curve.energy[::4], curve.estimates[::4], strict=True)
        found.append(
            [header, *([f"{energy:.2f} keV", *estimate_cells(estimate)] for energy, estimate in points)]
        )
    return found


def summary(measurement: Measurement) -> str:
    blocks = [[list(row) for row in overview(measurement)], *tables(measurement)]
    if fit := measurement.fit:
        blocks += [[["Fit", fit.model.name], *map(list, fit.rows())], fit.text_table()]
    strays = sum(file["removed"].get(STRAYS, 0) for file in measurement.files())
    if strays:
        blocks[0].append(["Stray tracks", f"{strays:,} left out"])
    notes = "\n".join(f"Warning: {note}" for note in measurement.notes)
    aligned = (tabulate(rows, tablefmt="plain", disable_numparse=True) for rows in blocks)
    return "\n\n".join(filter(None, [*aligned, notes]))
