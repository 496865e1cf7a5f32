"""A folder of event lists and responses, named so that ixpeobssim's `xpbin` finds them where they are."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from densemble import __version__
from densemble.errors import InputError
from densemble.polarimetry.exports import responses
from densemble.polarimetry.exports.area import Area, collecting_area
from densemble.polarimetry.exports.event_list import weight_column, write_event_list
from densemble.polarimetry.observation.exposure import Exposure, by_file
from densemble.polarimetry.observation.good_times import live_time
from densemble.polarimetry.observation.response_files import MODEL_KEYWORD, ResponseFile, open_response
from densemble.polarimetry.observation.result import Measurement
from densemble.polarimetry.observation.sample import Sample
from densemble.polarimetry.observation.settings import Analysis
from densemble.storage.atomic import refuse_overwrite, write_text
from densemble.storage.columns import join

# xpbin weights a cube only under a name that ends in _alpha075. The cube's set has no other area and the
# spectra's has no modulation factor, so that a cube made without --weights fails instead of being wrong.
_CUBE, _SPECTRA = "cube_alpha075", "spectra"
_NAMES = ("du?_events.fits", "du?_background.fits", "densemble_d?_*_v001.*", "xpbin.sh")
_UNITS = ("DU1", "DU2", "DU3")
_SPECTRUM_KINDS = ("PHA1", "PHA1Q", "PHA1U")
# Run where ixpeobssim is installed: xpbin itself knows no background.
_SUBTRACT = """
import sys
from astropy.io import fits
from ixpeobssim.binning.polarization import xBinnedPolarizationCube
source, background, *spectra = sys.argv[1:]
cube, other = (xBinnedPolarizationCube(f"{stem}_pcube.fits") for stem in (source, background))
other *= cube.backscal() / other.backscal()
cube -= other
cube.write(f"{source}_pcube.fits")
for kind in map(str.lower, spectra):
    fits.setval(f"{source}_{kind}.fits", "BACKFILE", value=f"{background}_{kind}.fits", extname="SPECTRUM")
"""


def export_folder(folder: Path | str, inputs: Sequence[Path]) -> Path:
    """The absolute name, if it suits xpbin and holds nothing that an export must not replace."""
    absolute = Path(os.path.abspath(folder))  # noqa: PTH100 (a link may be the way round an unusable name)
    # xpbin takes the name apart at colons, and writes it into FITS headers.
    if not re.fullmatch(r"[ -9;-~]*", str(absolute)):
        raise InputError(
            f"{absolute}: xpbin cannot use responses under a name with a colon or a letter beyond ASCII; "
            "export to another folder, or through a link with a plain absolute name"
        )
    for earlier in (path for pattern in _NAMES for path in absolute.glob(pattern)):
        refuse_overwrite(earlier, inputs)
    return absolute


def check_exportable(analysis: Analysis, spectra: bool) -> None:
    if spectra or analysis.point_source:
        raise InputError(
            "an export is of the events in an aperture, so not of spectra or with --point-source"
        )


def export_events(
    measurement: Measurement, folder: Path | str, arfs: Sequence[Path | str] = (), extended: bool = False
) -> Path:
    """Write each detector unit's events and responses, and return a script of the `xpbin` commands for them.

    `arfs` are the mission's effective areas, by default the CALDB's. With neither, the area is 1 cm² at every
    energy. Unless the source is `extended`, the area is that for a point source in the source region.
    """
    check_exportable(measurement.analysis, measurement.is_spectra)
    given = [open_response(Path(path), "arf") for path in arfs]
    inputs = [*(e.path for e in measurement.exposures), *measurement.analysis.files(), *map(Path, arfs)]
    folder = export_folder(folder, inputs)
    units: dict[str, list[int]] = {}
    for place, exposure in enumerate(measurement.exposures):
        if len(exposure):
            units.setdefault(exposure.unit if exposure.unit in _UNITS else _UNITS[0], []).append(place)
    commands: list[str] = []
    for unit, places in units.items():
        exposures = [measurement.exposures[place] for place in places]
        if len({(exposure.weights, exposure.responses is None) for exposure in exposures}) > 1:
            raise InputError(
                f"{exposures[0].path} and others: have unlike weights; export them one at a time"
            )
        area = _mean_area(exposures, given, measurement, extended)
        model = exposures[0].keywords.get(MODEL_KEYWORD) if exposures[0].responses else measurement.model
        keywords: dict[str, Any] = {"DETNAM": unit} | ({MODEL_KEYWORD: model} if model else {})
        events, column = folder / f"{unit.lower()}_events.fits", weight_column(exposures[0])
        write_event_list(events, exposures, keywords, background=False)
        own = keywords | {
            "POLWCOL": column,
            "APERTURE": (area.aperture, "share of the source that the area has"),
        }
        spectra = _write_responses(measurement, places, area.values, folder / f"densemble_d{unit[-1]}", own)
        commands += _commands(events, column, measurement.band, spectra)
        if any((exposure.events["factor"] < 0).any() for exposure in exposures):
            background = folder / f"{unit.lower()}_background.fits"
            write_event_list(background, exposures, keywords, background=True)
            commands += _commands(background, column, measurement.band, spectra)
            stems = (str(path.with_suffix("")) for path in (events, background))
            commands.append(shlex.join(["python", "-c", _SUBTRACT, *stems, *_SPECTRUM_KINDS * spectra]))
    write_text(
        folder / "xpbin.sh", "\n".join([f"# Written by densemble {__version__}", "set -e", *commands, ""])
    )
    return folder / "xpbin.sh"


def _mean_area(
    exposures: Sequence[Exposure], given: Sequence[ResponseFile], measurement: Measurement, extended: bool
) -> Area:
    """Over the files of one unit, by their live times."""
    files = by_file(exposures)
    areas = [
        area for pieces in files if (area := collecting_area(pieces, given, measurement.library, extended))
    ]
    if len(areas) < len(files):
        return Area(np.ones(len(responses.CENTRES)), 1.0)
    times = [live_time(pieces) or 1.0 for pieces in files]
    values, apertures = zip(*areas, strict=True)
    return Area(np.average(values, axis=0, weights=times), float(np.average(apertures, weights=times)))


def _write_responses(
    measurement: Measurement, places: list[int], area: np.ndarray, stem: Path, keywords: dict[str, Any]
) -> bool:
    """Write the cube's responses and, if the energy dispersion is known, the spectra's. Returns that."""
    sample, listed = measurement.sample, measurement.exposures[places[0]].responses
    own = sample.of_parts(places)
    events = join(
        [{name: own.parts[n].events[name] for name in ("energy", "weight", "factor")} for n in places]
    )
    spectral = None
    if listed:
        factor, weight = _list_factor(own), responses.weights_at_centres(events)[0]
        spectral = None if listed.modulation.is_ours else responses.SpectralResponse.of_list(listed, events)
    elif response := next(c.response for c in sample.calibrators if places[0] in c.exposures):
        rows = response.reweight(events["energy"], events["factor"])
        # A trace of every energy defines the responses where this source has no events.
        rows += 1e-6 * rows.max()
        factor, weight = responses.simulated_curves(response, rows)
        spectral = responses.SpectralResponse.of(response, rows)
    else:
        factor, weight = responses.observed_curves(own.columns("energy", "weight", "factor", "sensitivity"))
    if spectral:
        name, neff = f"{stem}_{_SPECTRA}_v001", keywords | {"STOKESWT": "NEFF"}
        responses.write_curve(Path(f"{name}.arf"), area * spectral.intensity, "arf", neff)
        responses.write_curve(Path(f"{name}.mrf"), area * spectral.modulated, "mrf", neff)
        responses.write_matrix(Path(f"{name}.rmf"), spectral.matrix, keywords)
    responses.write_curve(Path(f"{stem}_{_CUBE}_mfact_v001.fits"), factor, "modf", keywords)
    simple = keywords | {"STOKESWT": "SIMPLE"}
    responses.write_curve(Path(f"{stem}_{_CUBE}simple_v001.arf"), area * weight, "arf", simple)
    return spectral is not None


def _list_factor(sample: Sample) -> np.ndarray:
    """Against measured energy, and so with the dispersion in it; the mean over lists of several epochs."""
    counts = [sum(len(sample.parts[n].events["weight"]) for n in c.exposures) for c in sample.calibrators]
    curves = [modulation.scale(responses.CENTRES) for modulation in sample.modulations]
    return np.average(curves, axis=0, weights=counts).clip(responses.SMALLEST_MODULATION, 1)


def _commands(events: Path, column: str, band: tuple[float, float], spectra: bool) -> Iterator[str]:
    low, high = band if np.isfinite(band[1]) else (2, 8)
    cube = ["--acceptcorr", "False", "--ebins", "1", "--emin", f"{low:g}", "--emax", f"{high:g}"]
    for algorithm in ("PCUBE", *_SPECTRUM_KINDS * spectra):
        intent, options = (_CUBE, cube) if algorithm == "PCUBE" else (_SPECTRA, [])
        # A name that starts with an absolute path takes xpbin out of its own calibration folder.
        name = f"{events.with_name('densemble')}:{intent}:v1"
        weights = ["--weights", "True", "--weightcol", column]
        yield shlex.join(
            ["xpbin", str(events), "--algorithm", algorithm, "--irfname", name, *weights, *options]
        )
