"""What `measure_polarization` returns."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from densemble.polarimetry.observation.binned import Axis, Binned, edge_columns
from densemble.polarimetry.observation.caldb import Library
from densemble.polarimetry.observation.exposure import FRAMES, Exposure, Frame, added, by_file, within
from densemble.polarimetry.observation.good_times import live_time
from densemble.polarimetry.observation.sample import Bin, Sample
from densemble.polarimetry.observation.screening import findings_of
from densemble.polarimetry.observation.settings import Analysis
from densemble.polarimetry.observation.stokes import Estimate
from densemble.polarimetry.observation.units import Agreement
from densemble.statistics.tabular import Tabular
from densemble.storage.formats import Format

if TYPE_CHECKING:
    import pandas as pd

    from densemble.polarimetry.fitting.result import ModelFit
    from densemble.polarimetry.observation.maps import PolarizationMap
    from densemble.polarimetry.observation.point_source import PointSource
    from densemble.polarimetry.observation.unfolded import Unfolded
    from densemble.polarimetry.smooth_curve import SmoothCurve

MEASUREMENTS = Format("measurements", 1)
_IF_DETECTED = ("degree", "degree_error", "degree_systematic", "angle_deg", "angle_error_deg")
_ALWAYS = ("upper_limit", "frame", "q", "q_error", "u", "u_error", "mdp99", "significance", "events")


@dataclass(frozen=True)
class Measurement(Tabular):
    """`sample` and `exposures` hold the selected events of every energy, for the pictures and the exports."""

    inputs: Sequence[Path]
    analysis: Analysis
    estimate: Estimate
    events: int
    background_events: int
    frame: Frame
    band: tuple[float, float]
    calibration: str
    model: str | None
    units: dict[str, Bin]
    agreement: Agreement | None
    binned: Binned | None
    unfolded: "Unfolded | None"
    smooth: "SmoothCurve | None"
    notes: Sequence[str]
    exposures: Sequence[Exposure]
    sample: Sample
    library: Library
    point_source: "PointSource | None" = None
    map: "PolarizationMap | None" = None
    fit: "ModelFit | None" = None

    @property
    def is_spectra(self) -> bool:
        """Then the exposures' rows are channels, and not events."""
        return "photons" in self.exposures[0].events

    @property
    def axis(self) -> Axis | None:
        """That of the `low` and `high` of the `bins`."""
        return self.binned.axes[-1] if self.binned else None

    @property
    def bins(self) -> Sequence[Bin]:
        return self.binned.bins if self.binned else []

    @property
    def spurious(self) -> Literal["subtracted", "bounded", "stated", "none"]:
        if self.is_spectra:  # they have no events that could show a subtraction
            real = [exposure for exposure in self.exposures if exposure.origin != "simulated"]
            return (
                "none" if not real else "stated" if all(e.keywords["XPADJMOD"] for e in real) else "bounded"
            )
        filled = [exposure for exposure in self.exposures if len(exposure)]
        if any(e.bound or (e.correction is None and e.origin != "simulated") for e in filled):
            return "bounded"
        return "subtracted" if any(exposure.correction for exposure in filled) else "none"

    def command(self) -> str:
        """One that repeats this measurement, from the same working folder."""
        analysis = self.analysis
        if self.library.caldb and any(exposure.responses for exposure in self.exposures):
            analysis = analysis.model_copy(update={"caldb": self.library.caldb.folder})
        return shlex.join(["densemble", "polarization", *map(str, self.inputs), *analysis.options()])

    def files(self) -> list[dict[str, Any]]:
        """For each input, what it was measured with and where its events went."""
        rows = []
        for pieces in by_file(self.exposures):
            first = pieces[0]
            selected = sum(_count(piece, self.band) for piece in pieces)
            outside = sum(_count(piece, (-np.inf, np.inf)) for piece in pieces) - selected
            removed = [piece.removed for piece in pieces] + [{"outside the energy range": outside}] * bool(
                outside
            )
            rows.append(
                {
                    "path": str(first.path),
                    "level2": first.level2 and str(first.level2),
                    "unit": first.unit,
                    "origin": first.origin,
                    "live_time": first.keywords["EXPOSURE"] if self.is_spectra else live_time(pieces),
                    "weights": first.weights,
                    "responses": [str(path) for path in first.responses.paths()] if first.responses else [],
                    "spurious_correction": first.correction,
                    "positions": first.positions if first.sky_axes else None,
                    "background_scale": first.sky and first.sky.area_ratio,
                    "selected": selected,
                    "removed": added(removed),
                    "detector": (state := findings_of(first).state) and state.model_dump(mode="json"),
                    "domain_effects": first.comparison.effects,
                }
            )
        return rows

    def table(self) -> "pd.DataFrame":
        """A row for the whole and for each unit and bin. A row without a detection has only a limit."""
        import pandas as pd

        whole = Bin(*self.band, self.events, self.background_events, self.estimate)
        rows = {"all": whole.values()} | {name: unit.values() for name, unit in self.units.items()}
        edges: dict[str, dict[str, float]] = {}
        for place, spans in enumerate(self.binned.spans() if self.binned else ()):
            rows[f"bin {place}"], edges[f"bin {place}"] = self.bins[place].values(), edge_columns(spans)
        table = [edges.get(name, {}) | table_row(row) for name, row in rows.items()]
        columns = [*edges.get("bin 0", ()), *(name for name in table_row({}) if name != "frame")]
        return pd.DataFrame(table, index=list(rows), columns=columns).apply(pd.to_numeric)

    def heading(self) -> str:
        return f"Polarization ({FRAMES[self.frame]})"

    def remarks(self) -> list[str]:
        fitted = (
            []
            if self.fit is None
            else [f"{self.fit.heading()}, {name} = {value}" for name, value, *_ in self.fit.text_table()[1:]]
        )
        return [*fitted, *(f"Warning: {note}" for note in self.notes)]

    def as_dict(self) -> dict[str, Any]:
        """Plain values, as `densemble polarization --json` prints them."""
        binned: dict[str, Any] = {}
        if self.units:
            binned["units"] = {name: unit.values() for name, unit in self.units.items()}
            binned["unit_agreement"] = self.agreement and asdict(self.agreement)
        if self.binned:
            binned |= self.binned.as_dict()
        if self.unfolded:
            bins = [part.as_dict() for part in self.unfolded.bins]
            binned["true_energy"] = {"bins": bins, "covariance": self.unfolded.covariance.tolist()}
        if self.smooth:
            pairs = zip(self.smooth.energy, self.smooth.estimates, strict=True)
            points = [{"energy": energy, **asdict(estimate)} for energy, estimate in pairs]
            binned["smooth"] = {"half_width": float(self.smooth.half_width), "points": points}
        for name in ("point_source", "map", "fit"):
            if part := getattr(self, name):
                binned[name] = part.as_dict()
        return {
            **asdict(self.estimate),
            "events": self.events,
            "background_events": self.background_events,
            "frame": self.frame,
            "energy_range": list(self.band) if np.isfinite(self.band[1]) else None,
            "calibration": self.calibration,
            "spurious": self.spurious,
            "model": self.model,
            **binned,
            "files": self.files(),
            "command": self.command(),
            "warnings": list(self.notes),
        }


def table_row(values: Mapping[str, Any]) -> dict[str, Any]:
    """The main figures of a measurement or a bin. Without a detection there is a limit, and no degree."""
    shown = _ALWAYS + _IF_DETECTED * bool(values.get("detected"))
    return {key: values.get(key) if key in shown else None for key in _IF_DETECTED + _ALWAYS}


def _count(exposure: Exposure, band: tuple[float, float]) -> int:
    return round(np.sum(within(exposure.events["energy"], *band) * exposure.events.get("photons", 1)))
