"""Level-2 lists from ixpeobssim's `xpobssim`, which lies beside the `xpbin` that DENSEMBLE_XPBIN names."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from astropy.io import fits

from benchmarks._observations import plus_minus
from benchmarks._xpobssim import NOT_SET, caldb, is_installed, point, region, simulated
from densemble.polarimetry.exports.ixpeobssim import export_events
from densemble.polarimetry.observation.field import Field
from densemble.polarimetry.observation.measure import measure_polarization
from densemble.polarimetry.observation.settings import Analysis

FAINT = 0.01


def _degrees(case, lists, responses, **selection):
    for name, settings in (
        responses | {"xpbin's estimator": responses["RMF"] | {"estimator": "xpbin"}}
    ).items():
        estimate = measure_polarization(lists, Analysis(**selection, **settings)).estimate
        yield {"case": f"{case}, {name}", "value": plus_minus(estimate.degree, estimate.degree_error, 4)}


def _counts_over_predicted(level2, settings, arfs, folder):
    """From 2 to 8 keV, with the true spectrum folded through the exported responses."""
    measurement = measure_polarization(level2, Analysis(**settings))
    export_events(measurement, folder, arfs)
    area, matrix = (
        fits.getdata(folder / f"densemble_d1_spectra_v001.{ending}", 1) for ending in ("arf", "rmf")
    )
    photons = FAINT * (1 / area["ENERG_LO"] - 1 / area["ENERG_HI"]) * measurement.files()[0]["live_time"]
    predicted = (photons * area["SPECRESP"] @ matrix["MATRIX"])[50:200].sum()
    net = measurement.events - measurement.background_events * measurement.files()[0]["background_scale"]
    return plus_minus(net / predicted, measurement.events**0.5 / predicted)


def _exposed_share(level2, inner, outer):
    """Of an annulus, in seconds of arc: as it is estimated, and as the background's own events show it."""
    events, rng = fits.getdata(level2, "EVENTS"), np.random.default_rng(0)
    field = Field.of(events["X"], events["Y"], 2.6)
    radius = (
        2.6
        * np.hypot(events["X"] - 300.5, events["Y"] - 300.5)[
            fits.getdata(level2, "MONTE_CARLO")["SRC_ID"] == 1
        ]
    )
    true = (
        np.sum((radius > inner) & (radius < outer)) / (outer**2 - inner**2) / (np.sum(radius < 230) / 230**2)
    )
    points = np.sqrt(rng.uniform(inner**2, outer**2, 40_000)) * np.exp(2j * np.pi * rng.random(40_000)) / 2.6
    return f"{field.mean_exposure(300.5 + points.real, 300.5 + points.imag):.3f} for a true {true:.3f}"


def run():
    if not is_installed():
        return NOT_SET
    factors = tuple(sorted(caldb().rglob("ixpe_d?_obssim20240101_mfact_v013.fits")))
    arfs = sorted(caldb().rglob("ixpe_d?_obssim20240101_v013.arf"))
    responses = {"RMF": {"caldb": caldb()}, "our dispersion": {"modulation": factors}}
    with TemporaryDirectory() as name:
        folder = Path(name)
        gray = simulated(folder, "gray", point(40, 0.8), 3000, "--grayfilter", "True")
        faint = simulated(folder, "faint", point(FAINT, 0.3), 300_000, "--roll", "20")
        background = {"background_region": region(folder / "sky.reg", 'annulus(257.2,-40.1,150",280")')}
        source = {r: region(folder / f"{r}.reg", f'circle(257.2,-40.1,{r}")') for r in (15, 60)}
        rows = [*_degrees("degree 0.8, gray filter, 2–3 keV", gray, responses, energy=(2, 3))]
        rows += _degrees("degree 0.3, faint", faint, responses, source_region=source[60], **background)
        for radius, circle in source.items():
            for how, settings in responses.items():
                given, settings = arfs * (how != "RMF"), settings | background | {"source_region": circle}
                value = _counts_over_predicted(faint[0], settings, given, folder / "export")
                rows.append({"case": f"counts over the export's, {radius}″, {how}", "value": value})
        return [
            *rows,
            {"case": "exposed share of a 300–520″ annulus", "value": _exposed_share(faint[0], 300, 520)},
        ]
