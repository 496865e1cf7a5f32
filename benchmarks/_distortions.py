"""Faults of a detector that fake a modulation, applied to simulated tracks afterwards.

The same tracks with and without a fault differ by little else, so a small sample measures its effect.
"""

from functools import cached_property

import numpy as np

from densemble.tracks.batch import WINDOW, Tracks, offsets_of
from densemble.tracks.lattice import PITCH, positions
from densemble.tracks.level1.windows import lit_pixels, window_sizes
from densemble.tracks.simulation.settings import Detector

# Faults also act on charges that the usual threshold would have hidden.
DETECTOR, THRESHOLD = Detector(threshold=8), Detector().threshold
DIRECTIONS = np.exp(1j * np.pi / 3 * np.arange(6))


class Pixels:
    """The lit pixels of tracks of `DETECTOR`; `offset` is each one's x + iy from its track's centre."""

    def __init__(self, tracks):
        self.tracks, self.event = tracks, np.repeat(np.arange(len(tracks)), tracks.pixels)
        self.column, self.row, self.charge = tracks.column, tracks.row, tracks.charge.astype(float)
        self.windows = np.stack([tracks.events[name] for name in WINDOW]).astype(np.int16)
        self.edges = offsets_of(window_sizes(self.windows))
        x, y = positions(self.column, self.row)
        bright = self.charge * (self.charge > THRESHOLD)
        total, *centre = (np.bincount(self.event, bright * v, len(tracks))[self.event] for v in (1, x, y))
        self.offset = x + 1j * y - (centre[0] + 1j * centre[1]) / np.maximum(total, 1)

    def image(self, charge, direction=0, steps=0):
        """The windows, with these charges moved by so many pixels along one of the six directions."""
        column, row = self.column.astype(int), self.row.astype(int)
        for _ in range(steps):
            odd = row & 1
            column = column + (1, 1 - odd, -odd, -1, -odd, 1 - odd)[direction]
            row = row + (0, -1, -1, 0, 1, 1)[direction]
        left, right, top, bottom = self.windows[:, self.event].astype(int)
        place = (row.clip(top, bottom) - top) * (right - left + 1) + column.clip(left, right) - left
        return np.bincount(self.edges[self.event] + place, charge, self.edges[-1])

    def leaked(self, share, direction, steps=1):
        return self.image(share * self.charge, direction, steps) - self.image(share * self.charge)

    @cached_property
    def sound_image(self):
        """With random fractions of a count, so that rounding down keeps a change of less than one."""
        image = self.image(self.charge)
        return (image + np.random.default_rng(0).random(len(image))).astype(np.float32)

    def changed(self, change=0):
        """The tracks with this added to their windows, and then the usual threshold."""
        counts = (self.sound_image + change).astype(np.int16)
        counts[counts <= THRESHOLD] = 0
        return Tracks(*lit_pixels(counts, self.edges, self.windows), self.tracks.events)

    @property
    def row_widths(self):
        left, right, top, bottom = self.windows.astype(int)
        return np.repeat(right - left + 1, bottom - top + 1)

    def displaced(self, shift):
        shares = (shift[None] * DIRECTIONS.conj()[:, None]).real / (3 * PITCH)
        return sum(self.image(share * self.charge, direction, 1) for direction, share in enumerate(shares))


def _offset_in_trigger(pixels):
    """A pedestal in the triggering cells, whose rectangle is wider than it is high."""
    left, right, top, bottom = pixels.windows[:, pixels.event]
    inside = (pixels.column >= left + 8) & (pixels.column <= right - 8)
    return pixels.image(1.0 * inside * (pixels.row >= top + 10) * (pixels.row <= bottom - 10))


def _row_baseline(pixels):
    """Each row of a window is lifted by a share of that row's mean charge."""
    image, widths = pixels.image(pixels.charge), pixels.row_widths
    return np.repeat(np.add.reduceat(image, offsets_of(widths)[:-1]) / widths, widths)


def _shared_noise(pixels):
    """Noise that three neighbours in a row share."""
    return np.convolve(np.random.default_rng(1).normal(size=pixels.edges[-1]), np.ones(3), "same")


def _late_start(pixels):
    """A pixel above the threshold loses a fixed charge unless its neighbour on one side is above it too."""
    lit = 1.0 * (pixels.charge > THRESHOLD)
    return -pixels.image(lit) * (pixels.image(lit, 1, 1) == 0)


def _droop(pixels):
    """Each pixel is lowered by a share of all the charge that was read before it in its row."""
    image, widths = pixels.image(pixels.charge), pixels.row_widths
    before = np.cumsum(image) - image
    return np.repeat(before[offsets_of(widths)[:-1]], widths) - before


# Each gives the change of every window's pixels for an amplitude of 1.
TUNING = {
    "stretch along a row": lambda p: p.displaced(p.offset.conj()),
    "shear": lambda p: p.displaced(p.offset.imag + 0j),
    "leak to the next pixel in its row": lambda p: p.leaked(1, 0),
    "blur across the rows": lambda p: sum(p.leaked(0.25, direction) for direction in (1, 2, 4, 5)),
    "undershoot two pixels on": lambda p: -p.leaked(1, 3, 2),
    "trail along a diagonal": lambda p: sum(p.leaked(0.5**steps, 1, steps) for steps in (1, 2, 3)),
    "cross-talk that adds charge": lambda p: p.image(p.charge, 2, 1) + p.image(p.charge, 5, 1),
    "leak of at most 100 counts": lambda p: p.leaked(np.minimum(100 / p.charge, 1), 4),
    "pedestal in the triggering cells": _offset_in_trigger,
    "leak as the root of the charge": lambda p: p.leaked(np.sqrt(100 / p.charge), 0),
    "leak as the square of the charge": lambda p: p.leaked(p.charge / 500, 1),
    "leak of at most 60 counts, two pixels on": lambda p: p.leaked(np.minimum(60 / p.charge, 1), 3, 2),
    "stretch of the faint rim": lambda p: p.displaced(p.offset.conj() * np.minimum(80 / p.charge, 1)),
    "cross-talk of at most 150 counts": lambda p: p.image(np.minimum(p.charge, 150), 0, 1),
    "trail three to five pixels on": lambda p: sum(p.leaked(1 / 3, 0, steps) for steps in (3, 4, 5)),
    "baseline that follows its row's charge": _row_baseline,
    "noise shared along a row": _shared_noise,
    "fixed loss at one edge of the track": _late_start,
    "spill of the charge above 300 counts": lambda p: sum(
        p.leaked(np.maximum(1 - 300 / p.charge, 0), direction) for direction in (2, 5)
    ),
}
HELD_OUT = {
    "droop by the charge read earlier in the row": _droop,
    "fixed charge beside pixels above 200 counts": lambda p: sum(
        p.image(1.0 * (p.charge > 200), direction, 1) for direction in (1, 4)
    ),
    "gain that depends on the bearing from the centre": lambda p: p.image(
        p.charge * np.sin(2 * np.angle(p.offset))
    ),
}


def fault(pixels, kind):
    """A function that gives the faulty tracks at an amplitude, in proportion to which they are modulated."""
    change = (TUNING | HELD_OUT)[kind](pixels).astype(np.float32)
    power = 0.5 if "noise" in kind else 1
    return lambda amplitude: pixels.changed(np.float32(amplitude**power) * change)
