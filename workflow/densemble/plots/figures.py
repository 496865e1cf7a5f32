"""Every figure that a measurement has, each in a file of its own."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from densemble.plots import bins as binned_plots
from densemble.plots.angles import angle_centre
from densemble.plots.polarization import plot_contours, plot_modulation_curve, plot_smooth
from densemble.plots.sky import has_image, plot_map, plot_radial_profile, plot_sky
from densemble.plots.source_fit import plot_model, plot_scan
from densemble.plots.style import COLOURS, figure
from densemble.polarimetry.observation.binned import Axis, Binned, Span
from densemble.polarimetry.observation.estimate_text import TRUE_ENERGY
from densemble.polarimetry.observation.exposure import Frame
from densemble.polarimetry.observation.result import Measurement
from densemble.polarimetry.observation.sample import Bin

_LIMITS = "Errors are one standard deviation, and triangles are 99% upper limits."
_ORDER = "Bins are in order from dark to light."
_PANELS_IN_A_ROW = 3


@dataclass
class _Folder:
    path: Path
    ending: str
    captions: dict[Path, str] = field(default_factory=dict)

    def figure(self, name: str, caption: str, width: float, height: float) -> AbstractContextManager[Figure]:
        self.captions[path := self.path / f"{name}{self.ending}"] = caption
        return figure(path, width, height)


def write_figures(measurement: Measurement, folder: Path | str, ending: str = ".pdf") -> dict[Path, str]:
    """Draw every figure that the measurement has, and return their paths and captions.

    Args:
        measurement: From `measure_polarization`.
        folder: Made if need be. Only figures that densemble wrote are replaced.
        ending: ".pdf", ".png" or ".svg".
    """
    files, frame = _Folder(Path(folder), ending), measurement.frame
    with files.figure("contours", "Joint confidence regions, from statistical errors.", 5.4, 4.4) as drawing:
        plot_contours(measurement.estimate, frame, drawing.add_subplot(projection="polar"))
    if not measurement.is_spectra:
        with files.figure("modulation", "The modulation curve.", 5.4, 3.4) as drawing:
            plot_modulation_curve(measurement, drawing.subplots())
    if fit := measurement.fit:
        with files.figure("fit", f"The fitted model, over the data in bins. {_LIMITS}", 6.0, 6.4) as drawing:
            plot_model(fit.curve, frame, drawing.subplots(4, sharex=True))
        if fit.scan:
            with files.figure("search", "The search over rates of rotation.", 6.0, 3.4) as drawing:
                plot_scan(fit.scan, drawing.subplots())
    if has_image(measurement):
        caption = "The field at all energies, with north up and east to the left."
        with files.figure("sky", caption, 5.4, 4.6) as drawing:
            plot_sky(measurement, drawing.subplots())
    if measurement.point_source:
        caption = "The image round the point source, and the shares that the weights give it and the rest."
        with files.figure("radial-profile", caption, 5.4, 3.8) as drawing:
            plot_radial_profile(measurement.point_source.profile, drawing.subplots())
    if measurement.map:
        caption = (
            "The map. Bars lie along the electric vector, in pixels that pass a 99% test which allows "
            "for their number, for spurious modulation and for leakage."
        )
        with files.figure("map", caption, 5.4, 4.6) as drawing:
            plot_map(measurement.map, drawing.subplots())
    if measurement.binned:
        _draw_bins(files, measurement.binned, frame)
    if measurement.unfolded:
        caption = f"Degree and angle against true energy; neighbours are anticorrelated. {_LIMITS}"
        with files.figure("true-energy", caption, 6.0, 4.4) as drawing:
            binned_plots.plot_bins(
                measurement.unfolded.bins, TRUE_ENERGY, frame, drawing.subplots(2, sharex=True)
            )
    if curve := measurement.smooth:
        caption = "Degree and angle, smoothed along energy; neighbouring values share their events."
        with files.figure("smooth", caption, 6.0, 4.4) as drawing:
            plot_smooth(curve.energy, curve.estimates, frame, drawing.subplots(2, sharex=True))
    return files.captions


def _draw_bins(files: _Folder, binned: Binned, frame: Frame) -> None:
    """Along the axis that has more bins, with a colour or a panel for each bin of the other."""
    axis = max(binned.axes[::-1], key=lambda name: len(binned.edges[name]))
    runs = {_run_name(binned, axis, span): run for span, run in binned.along(axis).items()}
    colours: Any = COLOURS if len(runs) <= len(COLOURS) else binned_plots.ordered_colours(len(runs))
    curves = {curve.axis: curve for curve in binned.light_curves}
    curve, centre = curves.pop(axis, None), angle_centre(part.estimate for part in binned.bins)  # type: ignore[arg-type]

    caption = f"{'Count rate, degree' if curve else 'Degree'} and angle against {axis}. {_LIMITS}"
    with files.figure(axis, caption, 6.0, 5.4 if curve else 4.4) as drawing:
        panels = drawing.subplots(3 if curve else 2, sharex=True)
        if curve:
            binned_plots.plot_light_curve(curve, panels[0]).set_xlabel("")
        for run, colour in zip(runs.values(), colours, strict=False):
            binned_plots.plot_bins(run, axis, frame, panels[-2:], colour, centre)
        _name_colours(drawing, list(runs), colours)
    with files.figure(f"{axis}-stokes", f"q and u against {axis}, detected or not.", 6.0, 4.4) as drawing:
        panels = drawing.subplots(2, sharex=True)
        for run, colour in zip(runs.values(), colours, strict=False):
            binned_plots.plot_stokes(run, axis, panels, colour)
        _name_colours(drawing, list(runs), colours)
    for other, curve in curves.items():
        with files.figure(f"{other}-rate", f"The count rate against {other}.", 6.0, 3.0) as drawing:
            binned_plots.plot_light_curve(curve, drawing.subplots())
    if len(binned.axes) > 1:
        caption = "q and u in each bin. A dot marks a detection at 99%, and gray too little signal."
        with files.figure("grid", caption, 6.0, 4.4) as drawing:
            binned_plots.plot_bin_grid(binned, drawing.subplots(2, sharex=True))

    caption = f"The path of q and u along {axis}, with 68% contours. {_ORDER}"
    with files.figure("q-u", caption, *_size(len(runs))) as drawing:
        for run, panel in _panels(drawing, runs):
            binned_plots.plot_stokes_plane(run, panel)
    caption = f"Each bin's 68% contour of degree (radius) and angle in the {frame} frame. {_ORDER}"
    with files.figure("bin-contours", caption, *_size(len(runs))) as drawing:
        for run, panel in _panels(drawing, runs, projection="polar"):
            binned_plots.plot_bin_contours(run, frame, panel)


def _run_name(binned: Binned, along: Axis, span: Span | None) -> str:
    if span is None:
        return ""
    [axis] = set(binned.axes) - {along}
    scale = binned_plots.Scale.of(axis, *binned.edges[axis][[0, -1]])
    form = {"energy": "{} keV", "phase": "Phase {}", "time": "{} s" if scale.unit == 1 else "Days {}"}[axis]
    return form.format(" to ".join(f"{round(edge, 2):g}" for edge in scale(span)))


def _name_colours(drawing: Figure, names: Sequence[str], colours: Any) -> None:
    if any(names):
        pairs = zip(names, colours, strict=False)
        handles = [
            Line2D([], [], marker="o", markersize=3, color=colour, label=name) for name, colour in pairs
        ]
        drawing.legend(handles=handles, loc="outside upper center", ncols=3)


def _layout(panels: int) -> tuple[int, int]:
    columns = min(panels, 2 if panels <= 4 else _PANELS_IN_A_ROW)
    return -(-panels // columns), columns


def _size(panels: int) -> tuple[float, float]:
    rows, columns = _layout(panels)
    return (5.4, 4.4) if panels == 1 else (3.2 * columns, 3.0 * rows)


def _panels(drawing: Figure, runs: dict[str, list[Bin]], **keywords: Any) -> Iterator[tuple[list[Bin], Any]]:
    for place, (name, run) in enumerate(runs.items(), 1):
        panel = drawing.add_subplot(*_layout(len(runs)), place, **keywords)
        panel.set_title(name, fontsize="medium")
        yield run, panel
