"""What `reconstruct` finds of detectors across its range, and the degree and sensitivity that follow."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks._merit import merit_ratios
from benchmarks._observations import measured_over_true, plus_minus
from benchmarks._timing import time_call
from benchmarks._tracks import NOMINAL, PL2, track_file
from densemble.errors import InputError
from densemble.polarimetry.model import load_model
from densemble.polarimetry.observation.measure import measure_polarization
from densemble.polarimetry.reconstruct import reconstruct_file, survey_file
from densemble.storage.parquet import read_columns
from densemble.tracks.simulation.settings import Source

CLOCK = "CPU seconds"
TIMED = ("keV, mbar, gain, pixels", "survey CPU s")
CONTINUUM_EVENTS, LINE_EVENTS = 150_000, 40_000
# Pressure in mbar, gain over the nominal one, and the spread of the raw pixels' gains.
STATES = [
    (645, 1, 0),
    (645, 1, 0.2),
    (550, 1, 0.2),
    (550, 0.5, 0.2),
    (550, 2, 0.2),
    (720, 0.5, 0.2),
    (720, 2, 0.2),
]
LINES = [(2.7, 1), (2.7, 0.7), (2.0, 1), (2.0, 1.4), (1.7, 1.3), (1.5, 2), (6.4, 0.6)]


def measure(folder, model, source, events, pressure, gain, spread):
    """Unpolarized events and their true angles tell what a fully polarized source would give."""
    name = f"{source.energy or 'PL2'} {pressure} {gain} {spread}"
    changes = {"pressure": pressure, "gain": gain * NOMINAL.gain, "pixel_gain_spread": spread, "chip": 1000}
    tracks = track_file(folder / f"{name}.parquet", source, events, NOMINAL.model_copy(update=changes))
    output, row = folder / "events.parquet", {"keV, mbar, gain, pixels": name}
    for line in (None, source.energy):
        state = reconstruct_file(tracks, output, model, line=line).detector
        try:
            measurement = measure_polarization(output)
            break
        except InputError:
            row["blind"] = "refused"
    else:
        return row
    estimate, merit = measurement.estimate, merit_ratios(read_columns(output))
    row |= {
        "gain": plus_minus(state.scale * state.values["gain"], state.scale * state.errors["gain"]),
        "mbar": plus_minus(state.values["pressure"], state.errors["pressure"], 0),
        "measured / true": plus_minus(*measured_over_true(output, measurement)),
        "systematic": estimate.degree_systematic / estimate.degree,
        "FoM / moments'": plus_minus(merit["to moments"], merit["error"]),
        "survey CPU s": time_call(lambda: survey_file(tracks, model)).cpu,
    }
    tracks.unlink()
    return row


def run():
    model = load_model()
    with TemporaryDirectory() as name:
        rows = [measure(Path(name), model, PL2, CONTINUUM_EVENTS, *state) for state in STATES]
        return rows + [
            measure(Path(name), model, Source(energy=e), LINE_EVENTS, 645, gain, 0) for e, gain in LINES
        ]
