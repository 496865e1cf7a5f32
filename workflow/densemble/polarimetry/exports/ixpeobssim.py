"""A folder of event lists and responses, named so that ixpeobssim's `xpbin` finds them where they are."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.exports import responses
from densemble.polarimetry.exports.event_list import write_event_list
from densemble.polarimetry.observation.mission_files import (
    MODEL_KEYWORD,
    NETWORK_WEIGHT,
    for_unit,
    read_area,
)
from densemble.polarimetry.observation.result import Measurement
from densemble.storage.atomic import write_text
from densemble.storage.columns import take

# xpbin weights a cube only under a name that ends in _alpha075. The cube's set has no other area and the
# spectra's has no modulation factor, so that a cube made without --weights fails instead of being wrong.
_CUBE, _SPECTRA = "cube_alpha075", "spectra"
FITS_NAMES = ("du?_events.fits", "du?_background.fits", "densemble_d?_*")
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


def export_folder(folder: Path | str) -> Path:
    """The absolute name, which xpbin takes apart at colons and writes into FITS headers."""
    absolute = Path(os.path.abspath(folder))  # noqa: PTH100 (a link may be the way round an unusable name)
    if not re.fullmatch(r"[ -9;-~]*", str(absolute)):
        raise InputError(
            f"{absolute}: xpbin cannot use responses under a name with a colon or a letter beyond ASCII; "
            "export to another folder, or through a link with a plain absolute name"
        )
    return absolute


def export_events(measurement: Measurement, folder: Path | str, arfs: Sequence[Path | str] = ()) -> Path:
    """Write each detector unit's events and responses, and return a script of the `xpbin` commands for them.

    `arfs` are the mission's unweighted effective areas. Without them the area is 1 cm² at every energy.
    """
    folder = export_folder(folder)
    if measurement.model is None:
        raise InputError(f"{measurement.exposures[0].path}: is a Level-2 list already; leave out --export")
    areas = [read_area(Path(path)) for path in arfs]
    for file in areas:
        if file.weight_column not in (None, "NONE"):
            raise InputError(
                f"{file.path}: is for the weights {file.weight_column}; give the unweighted area"
            )
    units: dict[str, list[int]] = {}
    for place, exposure in enumerate(measurement.exposures):
        if len(exposure):
            units.setdefault(exposure.unit if exposure.unit in _UNITS else _UNITS[0], []).append(place)
    commands: list[str] = []
    for unit, places in units.items():
        exposures = [measurement.exposures[place] for place in places]
        area = np.ones(len(responses.CENTRES))
        if areas:
            area = for_unit(areas, unit, exposures[0].path)(responses.CENTRES)
        events = folder / f"{unit.lower()}_events.fits"
        write_event_list(events, exposures, unit, measurement.model, background=False)
        spectra = _write_responses(measurement, places, area, folder, unit)
        commands += _commands(events, measurement.band, spectra)
        if any((exposure.events["factor"] < 0).any() for exposure in exposures):
            background = folder / f"{unit.lower()}_background.fits"
            write_event_list(background, exposures, unit, measurement.model, background=True)
            commands += _commands(background, measurement.band, spectra)
            stems = (str(path.with_suffix("")) for path in (events, background))
            commands.append(shlex.join(["python", "-c", _SUBTRACT, *stems, *_SPECTRUM_KINDS * spectra]))
    write_text(folder / "xpbin.sh", "\n".join(["set -e", *commands, ""]))
    return folder / "xpbin.sh"


def _write_responses(
    measurement: Measurement, places: list[int], area: np.ndarray, folder: Path, unit: str
) -> bool:
    """Whether there are responses for spectra too, which only the simulation gives."""
    events, stem = measurement.sample.events, f"densemble_d{unit[-1]}"
    events = take(events, np.isin(events["exposure"], places))
    response = measurement.sample.calibrators[0].response
    if response is None:
        factor, weight = responses.observed_curves(events)
    else:
        rows = response.reweight(events["energy"], events["factor"])
        # A trace of every energy defines the responses where this source has no events.
        rows += 1e-6 * rows.max()
        factor, weight = responses.simulated_curves(response, rows)
        spectral, name = responses.SpectralResponse.of(response, rows), folder / f"{stem}_{_SPECTRA}_v001"
        responses.write_curve(
            name.with_suffix(".arf"), area * spectral.intensity, "arf", unit, STOKESWT="NEFF"
        )
        responses.write_curve(
            name.with_suffix(".mrf"), area * spectral.modulated, "mrf", unit, STOKESWT="NEFF"
        )
        responses.write_matrix(name.with_suffix(".rmf"), spectral.matrix, unit)
    responses.write_curve(
        folder / f"{stem}_{_CUBE}_mfact_v001.fits", factor, "modf", unit, **{MODEL_KEYWORD: measurement.model}
    )
    responses.write_curve(
        folder / f"{stem}_{_CUBE}simple_v001.arf", area * weight, "arf", unit, STOKESWT="SIMPLE"
    )
    return response is not None


def _commands(events: Path, band: tuple[float, float], spectra: bool) -> Iterator[str]:
    low, high = band if np.isfinite(band[1]) else (2, 8)
    cube = ["--acceptcorr", "False", "--ebins", "1", "--emin", f"{low:g}", "--emax", f"{high:g}"]
    for algorithm in ("PCUBE", *_SPECTRUM_KINDS * spectra):
        intent, options = (_CUBE, cube) if algorithm == "PCUBE" else (_SPECTRA, [])
        # A name that starts with an absolute path takes xpbin out of its own calibration folder.
        name = f"{events.with_name('densemble')}:{intent}:v1"
        weights = ["--weights", "True", "--weightcol", NETWORK_WEIGHT]
        yield shlex.join(
            ["xpbin", str(events), "--algorithm", algorithm, "--irfname", name, *weights, *options]
        )
