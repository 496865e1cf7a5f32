"""Whether `--point-source` is unbiased, with honest errors, on many faint sources drawn by `xpobssim`.

Each trial has about 700 events of a 50% polarized source, and one unit's background of a million seconds: 350
events within 30″. No CALDB is given. "Scale" is the expected degree over the true one, from each event's
known origin, which shows a bias far below what the pulls could.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import _fields
from benchmarks._observations import plus_minus
from benchmarks._xpobssim import NOT_SET, is_installed, responses
from densemble.polarimetry.observation.measure import measure_polarization
from densemble.polarimetry.observation.settings import Analysis

TRIALS_PER_UNIT = 167


def trial(events, unit, path):
    path.unlink(missing_ok=True)
    analysis = Analysis(point_source=True, **responses(unit))
    measurement = measure_polarization(_fields.write_list(path, events, unit), analysis)
    estimate, own = (
        measurement.estimate,
        measurement.sample.band(2, 8).columns("sensitivity", "chance", "trg_id"),
    )
    scale = np.average((events["origin"][own["trg_id"]] == 0) / own["chance"], weights=own["sensitivity"])
    offset = complex(estimate.q, estimate.u) - _fields.STOKES
    pulls = offset.real / estimate.q_error, offset.imag / estimate.u_error
    return *pulls, scale, measurement.point_source.scale_error


def run():
    if not is_installed():
        return NOT_SET
    rng, trials = np.random.default_rng(0), []
    with TemporaryDirectory() as name:
        for unit, path in enumerate(_fields.bright_field(Path(name)), 1):
            events = _fields.events_of(path)
            source = rng.permutation(np.flatnonzero(events["origin"] == 0))
            for rows in np.array_split(source, TRIALS_PER_UNIT):
                trials.append(trial(_fields.fainter(events, rows, 1, rng), unit, Path(name, "trial.fits")))
    pulls, scale, stated = np.split(np.array(trials), [2, 3], axis=1)
    return [
        {
            "pulls of q and u": pulls.size,
            "mean": plus_minus(pulls.mean(), pulls.std() / pulls.size**0.5),
            "width": plus_minus(pulls.std(), pulls.std() / (2 * pulls.size) ** 0.5),
            "scale": plus_minus(scale.mean(), scale.std() / scale.size**0.5, 4),
            "its scatter": scale.std(),
            "stated scale error": stated.mean(),
        }
    ]
