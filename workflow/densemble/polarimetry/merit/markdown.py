"""The results table as a page for people."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from densemble.polarimetry.merit.table import FALSE_ALARM
from densemble.storage.markdown import NO_VALUE, markdown_table, markdown_text

Row = Mapping[str, Any]


def results_page(rows: Sequence[Row], events: int, replicates: int) -> str:
    """`rows` hold None where a value does not exist."""
    spectra = list(dict.fromkeys(row["spectrum"] for row in rows))
    parts = [
        "# Results",
        f"Figures of merit (FoM; lower is better), MDP99 and angle errors are for {events:,} events. "
        f"The bootstrap has {replicates} replicates. Ratios are of the analytic FoM, with paired errors.",
        "## Ratio to moments",
        _overview(rows, spectra),
    ]
    for spectrum in spectra:
        own = [row for row in rows if row["spectrum"] == spectrum]
        cells = [[cell(row) for cell in _COLUMNS.values()] for row in own]
        parts += [f"## {markdown_text(spectrum)}", markdown_table(list(_COLUMNS), cells), *_notes(own)]
    if not any(row["residual_significant"] for row in rows):
        parts.append(
            f"No residual modulation is significant (at a false-alarm chance of {FALSE_ALARM:.0%} for the "
            f"{len(rows)} cells together)."
        )
    return "\n\n".join(parts) + "\n"


def _overview(rows: Sequence[Row], spectra: Sequence[str]) -> str:
    lines: dict[str, list[str]] = {}
    for row in rows:
        mark = " (biased)" if row["residual_significant"] else ""
        lines.setdefault(row["method"], []).append(_measured(row, "ratio_to_moments") + mark)
    return markdown_table(
        ["Method", *map(markdown_text, spectra)],
        [[markdown_text(name), *cells] for name, cells in lines.items()],
    )


def _notes(rows: Sequence[Row]) -> list[str]:
    notes = []
    for row in rows:
        name = markdown_text(row["method"])
        if row["fom_analytic"] is None:
            notes.append(f"- **{name}** sees no modulation, so its bootstrap FoM means nothing.")
        if row["residual_significant"]:
            notes.append(
                f"- **{name}** has a significant residual modulation. "
                f"Its FoM with the residual is **{row['fom_with_residual']:.3f}**."
            )
        if row["polarized_mismatch"]:
            notes.append(
                f"- **{name}** finds µ = {_measured(row, 'modulation_polarized')} in the polarized "
                f"pool, {row['angle_offset_deg']:+.1f}° from the stated angle, which disagrees with the true "
                "angles. The method is biased, or the pool is not fully polarized at that angle."
            )
        if row["lambda_at_limit"]:
            notes.append(f"- **{name}** has its best λ at an end of `tuning.lambdas`; widen them.")
    return ["\n".join(notes)] if notes else []


def _number(value: float | None, digits: int, factor: float = 1) -> str:
    return NO_VALUE if value is None else f"{factor * value:.{digits}f}"


def _measured(row: Row, name: str, digits: int = 3, factor: float = 1) -> str:
    value, error = (_number(row[key], digits, factor) for key in (name, f"{name}_error"))
    return f"{value} ± {error}" if row[f"{name}_error"] else value


_COLUMNS: dict[str, Callable[[Row], str]] = {
    "Method": lambda row: markdown_text(row["method"]),
    "FoM (68%)": lambda row: f"{row['fom']:.3f} ({row['fom_68']:.3f})",
    "Analytic FoM": lambda row: _measured(row, "fom_analytic"),
    "÷ moments": lambda row: _measured(row, "ratio_to_moments"),
    "÷ weighted moments": lambda row: _measured(row, "ratio_to_weighted_moments"),
    "λ": lambda row: _number(row["lambda"], 2),
    "Cut, %": lambda row: _number(row["cut"], 0, 100),
    "µ": lambda row: _measured(row, "modulation"),
    "Neff/N": lambda row: _number(row["neff_over_n"], 3),
    "MDP99, %": lambda row: _number(row["mdp99"], 2, 100),
    "Residual, %": lambda row: _measured(row, "residual", 2, 100),
    "Angle RMSE, °": lambda row: _number(row["angle_rmse_deg"], 2),
}
