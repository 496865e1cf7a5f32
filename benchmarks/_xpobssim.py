"""Observations by ixpeobssim's `xpobssim`, which lies beside the `xpbin` that DENSEMBLE_XPBIN names."""

import os
import subprocess
from functools import cache
from pathlib import Path

RA, DEC = 257.2, -40.1
CONFIGURATION = f"""
import numpy as np
from ixpeobssim.srcmodel.bkg import xTemplateInstrumentalBkg
from ixpeobssim.srcmodel.ephemeris import xEphemeris
from ixpeobssim.srcmodel.polarization import constant
from ixpeobssim.srcmodel.roi import xGaussianDisk, xPeriodicPointSource, xPointSource, xROIModel
from ixpeobssim.srcmodel.spectrum import power_law
RA, DEC = {RA}, {DEC}
ROI_MODEL = xROIModel(RA, DEC, %s)
"""
NOT_SET = [{"case": "DENSEMBLE_XPBIN is not set"}]


def is_installed():
    return bool(os.environ.get("DENSEMBLE_XPBIN"))


def caldb():
    return next(Path(os.environ["DENSEMBLE_XPBIN"]).parents[1].glob("lib/*/site-packages/ixpeobssim/caldb"))


def call(program, folder, *words):
    command = [Path(os.environ["DENSEMBLE_XPBIN"]).with_name(program), *map(str, words)]
    subprocess.run(
        command, check=True, capture_output=True, env=os.environ | {"IXPEOBSSIM_DATA": str(folder)}
    )


def point(flux, degree):
    """An E⁻² source, with this flux of photons at 1 keV, polarized at half a radian."""
    return f"xPointSource('source', RA, DEC, power_law({flux}, 2.0), constant({degree}), constant(0.5))"


def simulated(folder, name, sources, seconds, *options, background=True):
    """Each unit's list of these sources, given as ixpeobssim's code, in its instrumental background."""
    (configuration := folder / f"{name}.py").write_text(
        CONFIGURATION % (sources + ", xTemplateInstrumentalBkg()" * background)
    )
    when = ("--startdate", "2024-03-01", "--duration", seconds)
    call("xpobssim", folder, "--configfile", configuration, "--seed", 1, *when, *options)
    return sorted(folder.glob(f"{name}_du?.fits"))


def region(path, shape):
    path.write_text(f"fk5\n{shape}\n")
    return path


@cache
def responses(unit):
    """The settings that name this unit's responses, with which `simulated` draws."""
    endings = {"modulation": "_mfact_v013.fits", "rmf": "_v013.rmf"}
    return {name: tuple(caldb().rglob(f"ixpe_d{unit}_obssim20240101{end}")) for name, end in endings.items()}
