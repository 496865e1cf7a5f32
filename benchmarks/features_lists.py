"""`densemble polarization` and `densemble.measure` on a Level-2 list of a point source, and on its spectra.

Sizes count events, of which a third are background. The source is 40% polarized.
"""

from benchmarks import _features, _inputs
from benchmarks._features import Feature, measure

CLOCK = _features.CLOCK
EVENTS = (10_000, 1_000_000)
LIST = "polarization list.fits --modulation factor.fits"


def of_list(name, options="", keywords=""):
    call = f"densemble.measure('list.fits', modulation=['factor.fits'], {keywords})"
    return Feature(name, EVENTS, _inputs.point_source, f"{LIST} {options}", call)


FEATURES = [
    of_list("One measurement"),
    of_list(
        "3 × 20 bins of energy and time",
        "--energy-bins 2,3,5,8 --time-bins 20",
        "energy_bins=(2, 3, 5, 8), time_bins=20",
    ),
    of_list("`--fit linear`", "--fit linear", "fit='linear'"),
    of_list("`--fit rotating`", "--fit rotating", "fit='rotating'"),
    of_list("`--point-source`", "--point-source", "point_source=True"),
    of_list("`--map`", "--map map.fits", "maps=True"),
    Feature(
        "I, Q and U spectra, `--fit linear`",
        EVENTS,
        _inputs.point_source,
        "polarization spectra --fit linear",
        "densemble.measure('spectra', fit='linear')",
    ),
]


def run():
    return measure(FEATURES)
