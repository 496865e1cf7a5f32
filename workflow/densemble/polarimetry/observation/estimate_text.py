"""Estimates as text, and tables of them. A weak signal's degree is shown as a limit only."""

from collections.abc import Sequence

from densemble.polarimetry.observation.sample import Bin
from densemble.polarimetry.observation.stokes import Estimate
from densemble.storage.rounding import with_error

AXIS_NAMES = {"energy": "Energy (keV)", "time": "Time (s)", "phase": "Pulse phase"}
TRUE_ENERGY = "True energy (keV)"
COLUMNS = ("Degree", "Angle", "MDP99", "Significance", "q", "u")


def percent(fraction: float) -> str:
    return f"{100 * fraction:.{2 if fraction < 0.01 else 1}f}%"


def degree_text(estimate: Estimate) -> str:
    if estimate.upper_limit is not None:
        return f"< {percent(estimate.upper_limit)}"
    return with_error(100 * estimate.degree, 100 * estimate.degree_error, unit="%")


def angle_text(estimate: Estimate) -> str:
    return (
        with_error(estimate.angle_deg, estimate.angle_error_deg, unit="°") if estimate.detected else "unknown"
    )


def span_text(low: float, high: float) -> str:
    return " to ".join(f"{round(edge, 3):.13g}" for edge in (low, high))


def estimate_cells(estimate: Estimate | None) -> list[str]:
    """One for each of `COLUMNS`."""
    if estimate is None:
        return ["too little signal", *[""] * (len(COLUMNS) - 1)]
    return [
        degree_text(estimate),
        angle_text(estimate),
        percent(estimate.mdp99),
        f"{estimate.significance:.1f} σ",
        with_error(estimate.q, estimate.q_error),
        with_error(estimate.u, estimate.u_error),
    ]


def bin_table(label: str, bins: Sequence[Bin]) -> list[list[str]]:
    """A header and a row for each bin."""
    rows = (
        [span_text(part.low, part.high), f"{part.events:,}", *estimate_cells(part.estimate)] for part in bins
    )
    return [[label, "Events", *COLUMNS], *rows]
