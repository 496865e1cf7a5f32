"""A toy observation in the mission's form: Level 1, Level 2 and regions."""

import numpy as np

from densemble.storage.columns import take
from tests.polarization.toy import CLOCK, POINTING, START, events, power_law, write_level2

FLIGHT = {"simulated": False, "keywords": CLOCK | POINTING}
# 60 and 120 to 240 seconds of arc, at 2.6 a pixel.
SOURCE = 'fk5\ncircle(05:34:31.92,+22:00:52.2,60")'
BACKGROUND = 'fk5\nannulus(83.633,22.0145,120",240")'


def region(path, text):
    path.write_text(f"# Region file format: DS9 version 4.1\nglobal color=green\n{text}\n")
    return path


def fly(toy, rng, folder, unit, roll, mirrored=False, gain=1.0, count=60_000):
    """A source 60% polarized at 25° on the sky, on a polarized background. The roll changes halfway."""
    time = START + np.sort(rng.uniform(0, 1000, 3 * count))
    is_source = rng.random(len(time)) < 1 / 3
    rolls = np.where(time < START + 500, roll, roll + 17)
    sign = -1 if mirrored else 1
    angle = sign * (np.where(is_source, 25, -45) - rolls)
    drawn = events(rng, power_law(rng, len(time), 1), np.where(is_source, 0.6, 0.9), angle, gain) | {
        "time": time
    }
    x, y = 300.5 + np.where(
        is_source, rng.normal(0, 4, (2, len(time))), rng.uniform(-100, 100, (2, len(time)))
    )
    sky = 2 * np.exp(2j * (sign * drawn["phi_moments"] + np.radians(rolls)))
    kept = (time < START + 200) | (time > START + 300)
    # What Level 2 leaves out is a calibration source.
    drawn["phi"] = np.where(kept, drawn["phi"], 0)
    columns = {
        "time": time,
        "energy": drawn["energy"] / gain,
        "stokes": sky,
        "x": x,
        "y": y,
        "trg_id": drawn["trg_id"],
    }
    level1 = toy.write(folder / f"{unit}.parquet", drawn, detector_unit=unit, **FLIGHT)
    return (
        level1,
        write_level2(folder / f"{unit}_l2.fits", **take(columns, kept), unit=unit),
        take(columns, kept),
    )
