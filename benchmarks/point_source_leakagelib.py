"""LeakageLib's two simulated lists, from DENSEMBLE_REFERENCE_DATA, with ixpeobssim's CALDB.

Its tutorial finds q = 0.509 ± 0.072 and u = 0.000 ± 0.072 in one, and a degree of 0.462 ± 0.070 in the other.
It takes the three units' mean modulation factor, of version 12, at each event's measured energy.
"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from astropy.io import fits

from benchmarks._observations import plus_minus
from benchmarks._xpobssim import caldb, is_installed
from densemble.polarimetry.observation.measure import measure_polarization
from densemble.polarimetry.observation.settings import Analysis


def turning(phase, degree=0.3, angle_deg=0.0):
    return degree, angle_deg + 360 * phase


def with_phases(path, target):
    with fits.open(path) as hdus:
        phase = fits.Column("PHASE", "E", array=10 * hdus[1].data["TIME"] % 1)
        fits.BinTableHDU.from_columns(hdus[1].columns + phase, hdus[1].header).writeto(target)
    return target


def leakagelibs_factor(target):
    paths = sorted(caldb().rglob("ixpe_d?_obssim_mfact_v012.fits"))
    with fits.open(paths[0]) as hdus:
        hdus[1].data["SPECRESP"] = np.mean([fits.getdata(path, 1)["SPECRESP"] for path in paths], axis=0)
        # A factor of densemble's own is against measured energy.
        hdus[1].header["CREATOR"] = "densemble"
        hdus.writeto(target)
    return target


def run():
    if not (is_installed() and (data := os.environ.get("DENSEMBLE_REFERENCE_DATA"))):
        return [{"case": "DENSEMBLE_XPBIN or DENSEMBLE_REFERENCE_DATA is not set"}]
    steady, pulsed = (Path(data, f"leakagelib/ixpe{name}_det1_evt2_v00.fits") for name in ("ps", "pulse"))
    with TemporaryDirectory() as name:
        pulsed, rows = with_phases(pulsed, Path(name, "pulsed.fits")), []
        for case, responses in {
            "the CALDB's newest, with dispersion": {"caldb": caldb()},
            "LeakageLib's": {"modulation": (leakagelibs_factor(Path(name, "factor.fits")),)},
        }.items():
            estimate = measure_polarization(steady, Analysis(point_source=True, **responses)).estimate
            fit = measure_polarization(
                pulsed, Analysis(point_source=True, fit=turning, **responses)
            ).as_dict()["fit"]
            degree, angle = (fit["parameters"][key] for key in ("degree", "angle_deg"))
            rows.append(
                {
                    "responses": case,
                    "q (0.5)": plus_minus(estimate.q, estimate.q_error, 4),
                    "u (0)": plus_minus(estimate.u, estimate.u_error, 4),
                    "pulsed degree (0.5)": plus_minus(degree["value"], degree["error"], 4),
                    "angle at phase 0 (0°)": plus_minus(angle["value"], angle["error"], 1),
                }
            )
        return rows
