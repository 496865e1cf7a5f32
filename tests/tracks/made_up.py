"""Tracks, and Level-1 files written by astropy alone, whose content the tests know."""

import numpy as np
from astropy.io import fits

from densemble.tracks.batch import WINDOW, Tracks

CHIP_COLUMNS = ("MIN_CHIPX", "MAX_CHIPX", "MIN_CHIPY", "MAX_CHIPY")


def from_pixels(*events, **values):
    """Each event is a list of (column, row, charge)."""
    pixels = [pixel for event in events for pixel in sorted(event, key=lambda pixel: (pixel[1], pixel[0]))]
    column, row, charge = np.array(pixels, np.int16).reshape(-1, 3).T.copy()
    return Tracks(np.cumsum([0, *map(len, events)]), column, row, charge, values)


def pixel_lists(tracks):
    pixels = list(zip(tracks.column.tolist(), tracks.row.tolist(), tracks.charge.tolist(), strict=True))
    return [pixels[start:stop] for start, stop in zip(tracks.offsets[:-1], tracks.offsets[1:], strict=True)]


def random_windows(seed, events):
    """Windows, a third of them at an edge of the chip, and their images."""
    rng = np.random.default_rng(seed)
    width, height = rng.integers(1, 14, (2, events))
    left = np.clip(rng.integers(-40, 340, events), 0, 300 - width)
    top = np.clip(rng.integers(-40, 392, events), 0, 352 - height)
    shapes = zip(height, width, strict=True)
    images = [
        (rng.integers(1, 3000, shape) * (rng.random(shape) < 0.45)).astype(np.int16) for shape in shapes
    ]
    return np.stack([left, left + width - 1, top, top + height - 1]), images


def from_windows(windows, images, **values):
    events = [
        [(left + column, top + row, charge) for (row, column), charge in np.ndenumerate(image) if charge > 0]
        for (left, _, top, _), image in zip(windows.T, images, strict=True)
    ]
    return from_pixels(*events, **dict(zip(WINDOW, windows.astype(np.int16), strict=True)), **values)


def array_column(name, images, form="QI()"):
    arrays = np.empty(len(images), object)
    for index, image in enumerate(images):
        arrays[index] = np.ravel(image)
    return fits.Column(name, form, array=arrays)


def write_with_astropy(path, windows, columns, *extensions, lower=False, **keywords):
    columns = [
        *columns,
        *(fits.Column(name, "I", array=side) for name, side in zip(CHIP_COLUMNS, windows, strict=True)),
    ]
    for column in columns if lower else ():
        column.name = column.name.lower()
    events = fits.BinTableHDU.from_columns(columns, name="EVENTS")
    events.header.update(keywords)
    fits.HDUList([fits.PrimaryHDU(), events, *extensions]).writeto(path, overwrite=True)
    return path


def table(name, **columns):
    return fits.BinTableHDU.from_columns(
        [fits.Column(key, "D", array=values) for key, values in columns.items()], name=name
    )
