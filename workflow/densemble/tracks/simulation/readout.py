"""From ion pairs to pixels: drift, avalanches in the GEM, the trigger window, noise and digitization."""

import math

import numpy as np

from densemble.compiled import compiled
from densemble.tracks.lattice import COLUMNS, GAS_BOTTOM, PITCH, ROW_PITCH, ROWS, X_ORIGIN, Y_ORIGIN

Box = tuple[int, int, int, int]  # first and last column, first and last row

_GAIN_SHAPE = 1.3
PAD_COLUMNS, PAD_ROWS = 8, 10
# An avalanche is spread this many standard deviations, so that its rectangular cut favours no direction.
_REACH = 4.5
# A hexagonal pixel's own variance along any axis. Adding it stands for integrating over the pixel.
_PIXEL_VARIANCE = 5 / 72 * PITCH**2


@compiled(fastmath=True)
def attach(pairs: np.ndarray, count: int, per_mm: float, rng: np.random.Generator) -> int:
    """Remove the electrons that impurities catch on the way to the GEM, and return how many are left."""
    if not per_mm:
        return count
    left = 0
    for pair in range(count):
        if rng.standard_exponential() > per_mm * (pairs[pair, 2] - GAS_BOTTOM):
            pairs[left, 0], pairs[left, 1], pairs[left, 2] = pairs[pair, 0], pairs[pair, 1], pairs[pair, 2]
            left += 1
    return left


@compiled(fastmath=True)
def drift(pairs: np.ndarray, count: int, diffusion: float, rng: np.random.Generator) -> None:
    """Move the electrons sideways as they fall to the GEM; `diffusion` is in mm/√mm."""
    for pair in range(count):
        sigma = diffusion * math.sqrt(pairs[pair, 2] - GAS_BOTTOM)
        pairs[pair, 0] += sigma * rng.standard_normal()
        pairs[pair, 1] += sigma * rng.standard_normal()


@compiled()
def stretch_cloud(pairs: np.ndarray, count: int, x: float, y: float, stretch: float, angle: float) -> None:
    """Stretch the charge about (x, y) by exp(stretch) along `angle`, and shrink it as much across."""
    mean, split = math.cosh(stretch), math.sinh(stretch)
    plus, cross = split * math.cos(2 * angle), split * math.sin(2 * angle)
    for pair in range(count):
        dx, dy = pairs[pair, 0] - x, pairs[pair, 1] - y
        pairs[pair, 0] = x + (mean + plus) * dx + cross * dy
        pairs[pair, 1] = y + cross * dx + (mean - plus) * dy


@compiled(fastmath=True)
def amplify(
    pairs: np.ndarray,
    count: int,
    counts_per_pair: float,
    transfer_sigma: float,
    holes: np.ndarray,
    signal: np.ndarray,
    rng: np.random.Generator,
) -> Box:
    """Add each pixel's expected ADC counts to `signal`, and return the box that they lie in.

    `holes` is chip-sized scratch that is zero before and after.
    """
    # The holes have the pixels' pitch. One fixed offset between them would fake a modulation.
    shift_x, shift_y = (rng.random() - 0.5) * PITCH, (rng.random() - 0.5) * ROW_PITCH
    left, right, top, bottom = COLUMNS, -1, ROWS, -1
    for pair in range(count):
        column, row = _nearest_site(pairs[pair, 0] - shift_x, pairs[pair, 1] - shift_y)
        if 0 <= column < COLUMNS and 0 <= row < ROWS:
            holes[row, column] += 1
            left, right, top, bottom = min(left, column), max(right, column), min(top, row), max(bottom, row)

    kernel = _avalanche_kernel(transfer_sigma, shift_x, shift_y)
    reach_rows, reach_columns = kernel.shape[1] // 2, kernel.shape[2] // 2
    for row in range(top, bottom + 1):
        for column in range(left, right + 1):
            if holes[row, column]:
                size = rng.standard_gamma(_GAIN_SHAPE * holes[row, column]) * counts_per_pair / _GAIN_SHAPE
                holes[row, column] = 0
                first, stop = max(column - reach_columns, 0), min(column + reach_columns + 1, COLUMNS)
                for target in range(max(row - reach_rows, 0), min(row + reach_rows + 1, ROWS)):
                    # Unsigned indices spare the test for counting from the end.
                    to, source = np.uint64(first), np.uint64(first - column + reach_columns)
                    line, kernel_line = np.uint64(target), np.uint64(target - row + reach_rows)
                    for step in range(np.uint64(stop - first)):
                        signal[line, to + step] += size * kernel[row & 1, kernel_line, source + step]
    return _on_chip(left - reach_columns, right + reach_columns, top - reach_rows, bottom + reach_rows)


@compiled(fastmath=True)
def vary_pixel_gains(signal: np.ndarray, box: Box, spread: float, gain_map: np.ndarray) -> None:
    """Multiply each pixel by its own gain. The gains are log-normal, with a mean of 1."""
    if spread:
        for row in range(box[2], box[3] + 1):
            for column in range(box[0], box[1] + 1):
                if signal[row, column] > 1:
                    signal[row, column] *= math.exp(spread * (gain_map[row, column] - spread / 2))


@compiled()
def trigger_window(signal: np.ndarray, box: Box, threshold: float, offset: float) -> Box:
    """The padded box around the 2×2 cells whose signal exceeds `threshold`; an inverted box if none does.

    Each pixel of those cells gains `offset`.
    """
    left, right, top, bottom = COLUMNS, -1, ROWS, -1
    for row in range(box[2] & ~1, box[3] + 1, 2):
        for column in range(box[0] & ~1, box[1] + 1, 2):
            upper = signal[row, column] + signal[row, column + 1]
            if upper + signal[row + 1, column] + signal[row + 1, column + 1] > threshold:
                left, right = min(left, column), max(right, column + 1)
                top, bottom = min(top, row), max(bottom, row + 1)
                if offset:
                    signal[row : row + 2, column : column + 2] += offset
    if right < 0:
        return left, right, top, bottom
    return _on_chip(left - PAD_COLUMNS, right + PAD_COLUMNS, top - PAD_ROWS, bottom + PAD_ROWS)


@compiled(fastmath=True)
def digitize(
    signal: np.ndarray,
    window: Box,
    pedestal: float,
    noise: float,
    electrons_per_count: float,
    threshold: float,
    pixels: np.ndarray,
    lit: int,
    rng: np.random.Generator,
) -> int:
    """Append the column, row and charge of the pixels that reach `threshold`, and return the new total."""
    for row in range(window[2], window[3] + 1):
        for column in range(window[0], window[1] + 1):
            mean = max(signal[row, column], 0)
            # The amplifier's noise, and the counting noise of the avalanche electrons that land here.
            value = (
                pedestal
                + mean
                + math.sqrt(noise * noise + mean / electrons_per_count) * rng.standard_normal()
            )
            if value >= threshold:
                pixels[0, lit], pixels[1, lit], pixels[2, lit] = column, row, min(int(value + 0.5), 2**15 - 1)
                lit += 1
    return lit


@compiled(inline="always")
def _on_chip(left: int, right: int, top: int, bottom: int) -> Box:
    return max(left, 0), min(right, COLUMNS - 1), max(top, 0), min(bottom, ROWS - 1)


@compiled(inline="always")
def _nearest_site(x: float, y: float) -> tuple[int, int]:
    """Even rows and odd rows each form a rectangular grid; take the nearer of the two candidates."""
    across, down = (x - X_ORIGIN) / PITCH, (Y_ORIGIN - y) / ROW_PITCH
    even_column, even_row = math.floor(across + 0.5), 2 * math.floor(down / 2 + 0.5)
    odd_column, odd_row = math.floor(across + 1), 2 * math.floor(down / 2) + 1
    to_even = (across - even_column) ** 2 + 0.75 * (down - even_row) ** 2
    to_odd = (across - odd_column + 0.5) ** 2 + 0.75 * (down - odd_row) ** 2
    odd = to_odd < to_even
    return even_column + odd * (odd_column - even_column), even_row + odd * (odd_row - even_row)


@compiled(fastmath=True)
def _avalanche_kernel(sigma: float, shift_x: float, shift_y: float) -> np.ndarray:
    """The share of an avalanche in each pixel around its hole, for holes in even and in odd rows."""
    variance = sigma * sigma + _PIXEL_VARIANCE
    reach = _REACH * math.sqrt(variance)
    rows, columns = int(reach / ROW_PITCH + 0.5), int(reach / PITCH + 1)
    half_steps = np.arange(-2 * columns - 1, 2 * columns + 2)
    along_x = np.exp(-((half_steps * (PITCH / 2) - shift_x) ** 2) / (2 * variance))
    kernel = np.empty((2, 2 * rows + 1, 2 * columns + 1), np.float32)
    for line in range(2 * rows + 1):
        along_y = math.exp(-(((rows - line) * ROW_PITCH - shift_y) ** 2) / (2 * variance))
        along_y *= PITCH * ROW_PITCH / (2 * math.pi * variance)
        staggered = (line - rows) & 1
        for place in range(2 * columns + 1):
            kernel[0, line, place] = along_y * along_x[2 * place + 1 - staggered]
            kernel[1, line, place] = along_y * along_x[2 * place + 1 + staggered]
    return kernel
