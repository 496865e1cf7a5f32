"""What the telescope and the mission's pipeline make of reconstructed tracks: a point source in Level 2."""

import numpy as np
from astropy.io import fits

from densemble.polarimetry.events import EVENTS
from densemble.storage.parquet import write_columns
from densemble.tracks.info import mission_keywords

PIXEL, CENTRE, PIXELS_PER_MM = 2.6, 300.5 + 300.5j, 51.6 / 2.6
POINTING = {"OBS_ID": "01001099", "RA_OBJ": 83.633, "DEC_OBJ": 22.0145, "OBJECT": "Crab"}
SKY_AXES = {
    name: {"TCTYP": kind, "TCRVL": value, "TCRPX": 300.5, "TCDLT": sign * PIXEL / 3600, "TCUNI": "deg"}
    for name, kind, value, sign in (("X", "RA---TAN", 83.633, -1), ("Y", "DEC--TAN", 22.0145, 1))
}


def dither(time):
    """In pixels, as X + iY."""
    slow, along_x, along_y = (2 * np.pi * time / period for period in (907, 101, 449))
    return 96 / PIXEL * (np.cos(slow) * np.cos(along_x) + 1j * np.sin(slow) * np.sin(along_y))


def point_source(events, roll_deg, rng, mirrored=False):
    """Move the tracks to where a mirror with a half-power diameter of 23″ puts them, and add Level 2's view.

    That is `sky_x`, `sky_y` and `listed` (Q + iU), all from the moment analysis.
    """
    count, turn = len(events["time"]), np.exp(1j * np.radians(roll_deg))
    flip = np.conj if mirrored else np.asarray
    radius = 9 / PIXEL * np.sqrt(rng.uniform(0.01, 1, count) ** (-1 / 0.7) - 1)
    pointing = dither(events["time"])
    on_chip = flip((radius * np.exp(2j * np.pi * rng.random(count)) - pointing) / turn / PIXELS_PER_MM)
    step = on_chip - (events["true_x"] + 1j * events["true_y"])
    moved = {
        name: (events[name] + (step.real if "x" in name else step.imag)).astype(np.float32)
        for name in ("x", "y", "x_moments", "y_moments", "true_x", "true_y")
    }
    sky = CENTRE + pointing + PIXELS_PER_MM * turn * flip(moved["x_moments"] + 1j * moved["y_moments"])
    # A position angle counts from +Y, and a direction in the image from +X.
    listed = -(turn**2) * flip(2 * np.exp(2j * events["phi_moments"].astype(float)))
    return events | moved | {"sky_x": sky.real, "sky_y": sky.imag, "listed": listed}


def write_events(path, events, model, unit="DU1"):
    """As `densemble reconstruct` would, from flight tracks."""
    stamp = {"detector_unit": unit, "keywords": POINTING, "equalized": True, "model": model.hash}
    write_columns(path, events, EVENTS, stamp | {"thresholds": model.thresholds.model_dump()})
    return path


def write_level2(
    path, time, energy, stokes, x=300.0, y=300.0, weight=1.0, unit="DU1", trg_id=None, more=None, **keywords
):
    """A list in the mission's form, written with astropy. `more` has other columns' formats and values."""
    values = {
        "TRG_ID": ("J", np.arange(len(time)) if trg_id is None else trg_id),
        "TIME": ("D", time),
        "PI": ("J", np.floor(energy / 0.04).clip(0, 374)),
        "W_MOM": ("E", weight),
        "X": ("E", x),
        "Y": ("E", y),
        "Q": ("D", stokes.real),
        "U": ("D", stokes.imag),
    }
    columns = [
        fits.Column(name, form, array=np.broadcast_to(v, len(time))) for name, (form, v) in values.items()
    ]
    columns += [fits.Column(name, form, array=v) for name, (form, v) in (more or {}).items()]
    table = fits.BinTableHDU.from_columns(columns, name="EVENTS")
    for number, axis in zip((5, 6), SKY_AXES.values(), strict=True):
        table.header.update({f"{key}{number}": value for key, value in axis.items()})
    start, stop = np.floor(time.min()), np.ceil(time.max())
    ends = [fits.Column("START", "D", array=[start]), fits.Column("STOP", "D", array=[stop])]
    hdus = fits.HDUList([fits.PrimaryHDU(), table, fits.BinTableHDU.from_columns(ends, name="GTI")])
    for hdu in hdus:
        hdu.header.update(mission_keywords(start, stop) | POINTING | {"DETNAM": unit} | keywords)
    path.parent.mkdir(parents=True, exist_ok=True)
    hdus.writeto(path)
    return path
