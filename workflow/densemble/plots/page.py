"""One HTML page that holds an observation's results and figures, and loads nothing else."""

import base64
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from jinja2 import Environment, StrictUndefined

from densemble import __version__
from densemble.plots.figures import write_figures as write_figures
from densemble.plugins import source_file
from densemble.polarimetry.observation.estimate_text import percent
from densemble.polarimetry.observation.result import Measurement
from densemble.polarimetry.observation.settings import MODELS
from densemble.polarimetry.observation.summary import overview, tables
from densemble.storage.atomic import refuse_overwrite, write_text

TEMPLATE = Path(__file__).with_name("page.html")
_NO_NAME = ("", "NONE", "N/A", "UNKNOWN", "-1")
_LONGEST_TEXT = 20_000


def write_page(measurement: Measurement, path: Path | str, title: str | None = None) -> None:
    """Write the results, the figures and how to repeat them.

    Args:
        measurement: From `measure_polarization`.
        path: An .html file. Only one that densemble wrote is replaced.
        title: The source's name; by default from the first file.
    """
    refuse_overwrite(Path(path))
    with TemporaryDirectory(prefix="densemble-") as folder:
        drawn = write_figures(measurement, Path(folder), ".svg")
        figures = {caption: base64.b64encode(file.read_bytes()).decode() for file, caption in drawn.items()}
    result = measurement.as_dict()
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.from_string(TEMPLATE.read_text(encoding="utf-8")).render(
        title=title or _title(measurement),
        method=_method(measurement, result),
        texts=_texts(measurement),
        overview=overview(measurement),
        fit=measurement.fit,
        tables=tables(measurement),
        figures=figures,
        systematics={
            cause.capitalize(): percent(size) for cause, size in measurement.estimate.systematics.items()
        },
        result=result,
        version=__version__,
    )
    write_text(Path(path), page)


def _title(measurement: Measurement) -> str:
    keywords = measurement.exposures[0].keywords
    for key, form in (("OBJECT", "{}"), ("OBS_ID", "observation {}")):
        if (name := str(keywords.get(key, "")).strip()).upper() not in _NO_NAME:
            return form.format(name)
    first, *others = measurement.inputs
    return first.resolve().name + f" and {len(others)} more" * bool(others)


def _method(measurement: Measurement, result: dict[str, Any]) -> dict[str, str]:
    """What the command leaves to defaults and to the files."""
    analysis, files = measurement.analysis, result["files"]
    live: dict[str, float] = {}
    for file in (file for file in files if file["live_time"]):
        live[file["unit"] or "unnamed"] = live.get(file["unit"] or "unnamed", 0) + file["live_time"]
    weights = {"NONE": "none", "W_NN": "the network's"}
    method = {
        "Live time": ", ".join(f"{seconds:,.0f} s ({unit})" for unit, seconds in live.items()) or "unknown",
        "Weights": ", ".join(dict.fromkeys(weights.get(file["weights"], file["weights"]) for file in files)),
    }
    if lists := [exposure.responses for exposure in measurement.exposures if exposure.responses]:
        source = "the RMF" if all(responses.matrix for responses in lists) else "densemble's simulator"
        if analysis.estimator == "xpbin":
            method["Estimator"] = "xpbin's: Q and U over the modulation factor, with no energy dispersion"
        elif lists[0].modulation.is_ours:
            method["Estimator"] = "weighted by the modulation factor, which includes the energy dispersion"
        else:
            method["Estimator"] = f"weighted by the modulation factor, with the energy dispersion of {source}"
    if measurement.model:
        method["Responses"] = f"model {measurement.model}, calibrated on the {measurement.calibration}"
    if places := dict.fromkeys(f"the {file['positions']}" for file in files if file["positions"]):
        method["Positions"] = "from " + " and ".join(places)
    if not measurement.is_spectra:
        method["Source region"] = str(analysis.source_region or "none")
    method["Background"] = _background(measurement)
    if analysis.uses_phase:
        method["Ephemeris"] = str(analysis.ephemeris or "the list's own column of phases")
    return method


def _background(measurement: Measurement) -> str:
    analysis = measurement.analysis
    if measurement.point_source:
        return "fitted, and weighted down"
    unnamed = "the spectra's BACKFILE" if measurement.background_events else "not subtracted"
    return ", ".join(map(str, analysis.background)) or str(analysis.background_region or unnamed)


def _texts(measurement: Measurement) -> dict[Path, str]:
    """The small files that a reader needs and the archive does not have."""
    analysis = measurement.analysis
    model = (
        source_file(analysis.fit) if isinstance(analysis.fit, str) and analysis.fit not in MODELS else None
    )
    paths = filter(None, (analysis.source_region, analysis.background_region, analysis.ephemeris, model))
    return {path: path.read_text(encoding="utf-8-sig", errors="replace")[:_LONGEST_TEXT] for path in paths}
