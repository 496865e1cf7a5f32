"""An observation's figures, and one HTML page that holds them and its results and loads nothing else."""

import base64
from pathlib import Path
from tempfile import TemporaryDirectory

from jinja2 import Environment, StrictUndefined

from densemble import __version__
from densemble.plots.polarization import plot_bins, plot_contours, plot_modulation_curve, plot_smooth
from densemble.polarimetry.observation.result import Measurement
from densemble.polarimetry.observation.summary import AXIS_NAMES, TRUE_ENERGY, overview, percent, tables
from densemble.storage.atomic import write_text

TEMPLATE = Path(__file__).with_name("page.html")


def write_figures(measurement: Measurement, folder: Path, ending: str = ".pdf") -> dict[Path, str]:
    """Draw every figure that the measurement has; return their paths and captions."""
    estimate, frame = measurement.estimate, measurement.frame
    captions = {}

    def named(name: str, caption: str) -> Path:
        captions[folder / f"{name}{ending}"] = caption
        return folder / f"{name}{ending}"

    plot_contours(named("contours", "Joint confidence regions, from statistical errors."), estimate, frame)
    plot_modulation_curve(named("modulation", "The modulation curve."), measurement)
    if axis := measurement.axis:
        path = named(axis, f"Degree and angle against {axis}, with errors of one standard deviation.")
        plot_bins(path, measurement.bins, AXIS_NAMES[axis], estimate, frame)
    if measurement.unfolded:
        path = named("true-energy", "Degree and angle against true energy; neighbours are anticorrelated.")
        plot_bins(path, measurement.unfolded.bins, TRUE_ENERGY, estimate, frame)
    if curve := measurement.smooth:
        path = named(
            "smooth", "Degree and angle, smoothed along energy; neighbouring values share their events."
        )
        plot_smooth(path, curve.energy, curve.estimates, estimate, frame)
    return captions


def write_page(measurement: Measurement, path: Path | str, title: str | None = None) -> None:
    with TemporaryDirectory(prefix="densemble-") as folder:
        drawn = write_figures(measurement, Path(folder), ".svg")
        figures = {caption: base64.b64encode(file.read_bytes()).decode() for file, caption in drawn.items()}
    first, others = measurement.exposures[0], len(measurement.exposures) - 1
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.from_string(TEMPLATE.read_text(encoding="utf-8")).render(
        title=title or first.keywords.get("OBJECT") or first.path.name + f" and {others} more" * bool(others),
        overview=overview(measurement),
        tables=tables(measurement),
        figures=figures,
        systematics={cause: percent(size) for cause, size in measurement.estimate.systematics.items()},
        result=measurement.as_dict(),
        version=__version__,
    )
    write_text(Path(path), page)
