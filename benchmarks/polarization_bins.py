"""Bins and a map of a million Level-2 events, from the file to the result, without start-up."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import _skies
from densemble.polarimetry.observation.binning import bin_sample
from densemble.polarimetry.observation.measure import measure_polarization
from densemble.polarimetry.observation.settings import Analysis

CLOCK = "CPU seconds on one thread"
TIMED = ("case", "CPU s")
CASES = {
    "No bins": {},
    "100 bins of time": {"time_bins": 100},
    "25 of phase by 4 of energy": {"phase_bins": 25, "energy_bins": (2, 3, 4, 6, 8)},
    "A map": {"maps": True},
}


def timings(folder, rng, factor):
    sky = _skies.write_sky(folder / "large.fits", rng, 900_000, 100_000)
    measure_polarization(sky, Analysis(modulation=(factor,), maps=True))
    for case, settings in CASES.items():
        start = time.process_time()
        measure_polarization(sky, Analysis(modulation=(factor,), **settings)).as_dict()
        yield {"case": case, "CPU s": f"{time.process_time() - start:.2f}"}


def false_alarms(folder, rng, factor, repeats=1000):
    """Of the test of constancy, for a constant source of 30% in 12 bins."""
    sky = _skies.write_sky(folder / "small.fits", rng, 3000, 0)
    analysis = Analysis(modulation=(factor,), phase_bins=4, energy_bins=(2, 3, 5, 8))
    measured, tests = measure_polarization(sky, analysis), []
    for _ in range(repeats):
        sample = _skies.with_fresh_angles(measured.sample, rng, 0.3)
        tests.append(bin_sample(sample, analysis, measured.band, measured.exposures).constancy)
    for name in tests[0]:
        passed = _skies.false_alarms([test[name].chance for test in tests])
        yield {"case": f"Constant sources that change at 10% and 1%: {name}", "value": passed}


def run():
    with TemporaryDirectory() as name:
        inputs = Path(name), np.random.default_rng(0), _skies.write_factor(Path(name) / "factor.fits")
        return [*timings(*inputs), *false_alarms(*inputs)]
