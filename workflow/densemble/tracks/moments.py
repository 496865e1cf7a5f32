"""The mission's two-pass moment analysis (Bellazzini et al. 2003), with its weight (Di Marco et al. 2022)."""

import math
from dataclasses import dataclass

import numpy as np

from densemble.compiled import compiled
from densemble.tracks.batch import Tracks
from densemble.tracks.flags import NO_AXIS, NO_CLUSTER
from densemble.tracks.lattice import PITCH, ROW_PITCH, X_ORIGIN, Y_ORIGIN

_MIN_PIXELS = 3
# The impact point is sought between these distances from the centre, in units of the track's length √M2L.
_INNER, _OUTER = 1.5, 3.5
_WEIGHT_SCALE = 0.05  # mm
_WEIGHT_POWER = 0.75


@dataclass(frozen=True)
class Moments:
    """One value per event. Angles are axes, in radians within ±π/2. Where `flag` is set the floats are 0."""

    flag: np.ndarray  # uint8, bits of `tracks.flags`
    pixels: np.ndarray  # int32, in the cluster
    pha: np.ndarray  # int32, the cluster's charge in ADC counts
    phi_first: np.ndarray  # the principal axis
    phi: np.ndarray  # the second pass: the axis near the impact point
    weight: np.ndarray  # ((m2l - m2t) / (m2l + m2t)) ** 0.75
    x: np.ndarray  # the impact point, mm
    y: np.ndarray
    m2l: np.ndarray  # first-pass second moments along and across the axis, mm²
    m2t: np.ndarray
    m3l: np.ndarray  # third moment along `phi_first`, mm³; its sign points to the impact point
    x_centre: np.ndarray  # the charge centre, mm
    y_centre: np.ndarray


def analyse_moments(clusters: Tracks, threshold: float = 36) -> Moments:
    """Analyse the output of `main_clusters`, using its pixels strictly above `threshold`."""
    flag, pha, values = _analyse(
        clusters.offsets, clusters.column, clusters.row, clusters.charge, float(threshold)
    )
    return Moments(flag, clusters.pixels.astype(np.int32), pha, *values)


@compiled()
def _analyse(
    offsets: np.ndarray, column: np.ndarray, row: np.ndarray, charge: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    events = len(offsets) - 1
    flag, pha, values = np.zeros(events, np.uint8), np.zeros(events, np.int32), np.zeros((10, events))
    most = np.diff(offsets).max() if events else 0
    x, y, q = np.empty(most), np.empty(most), np.empty(most)
    for event in range(events):
        count = total = 0
        for pixel in range(offsets[event], offsets[event + 1]):
            x[count] = X_ORIGIN + PITCH * (column[pixel] - 0.5 * (row[pixel] & 1))
            y[count] = Y_ORIGIN - ROW_PITCH * row[pixel]
            q[count] = charge[pixel]
            count += charge[pixel] > threshold
            total += charge[pixel]
        pha[event] = min(total, 2**31 - 1)
        if count < _MIN_PIXELS:
            flag[event] = NO_AXIS if offsets[event + 1] > offsets[event] else NO_CLUSTER
            continue
        for index, value in enumerate(_two_passes(x, y, q, count)):
            values[index, event] = value
    return flag, pha, values


@compiled(fastmath=True)
def _two_passes(x: np.ndarray, y: np.ndarray, q: np.ndarray, count: int) -> tuple[float, ...]:
    """The float fields of `Moments`, in order. `q` is overwritten."""
    x_centre, y_centre, phi_first, m2l, m2t = _principal_axis(x, y, q, count)
    along_x, along_y = math.cos(phi_first), math.sin(phi_first)
    m3l = total = 0.0
    for i in range(count):
        m3l += q[i] * ((x[i] - x_centre) * along_x + (y[i] - y_centre) * along_y) ** 3
        total += q[i]
    m3l /= total

    x_impact = y_impact = found = 0.0
    for i in range(count):
        dx, dy = x[i] - x_centre, y[i] - y_centre
        squared = dx * dx + dy * dy
        in_ring = (squared > _INNER**2 * m2l) & (squared < _OUTER**2 * m2l)
        share = q[i] * (in_ring & ((dx * along_x + dy * along_y) * m3l > 0))
        x_impact += share * x[i]
        y_impact += share * y[i]
        found += share

    if found > 0:
        x_impact, y_impact = x_impact / found, y_impact / found
        for i in range(count):
            q[i] *= math.exp(-math.sqrt((x[i] - x_impact) ** 2 + (y[i] - y_impact) ** 2) / _WEIGHT_SCALE)
        phi = _principal_axis(x, y, q, count)[2]
    else:
        x_impact, y_impact, phi = x_centre, y_centre, phi_first
    weight = ((m2l - m2t) / (m2l + m2t)) ** _WEIGHT_POWER if m2l > 0 else 0.0
    return phi_first, phi, weight, x_impact, y_impact, m2l, m2t, m3l, x_centre, y_centre


@compiled(fastmath=True)
def _principal_axis(
    x: np.ndarray, y: np.ndarray, q: np.ndarray, count: int
) -> tuple[float, float, float, float, float]:
    """The centre, the axis, and the second moments along and across it."""
    total = x_centre = y_centre = 0.0
    for i in range(count):
        total += q[i]
        x_centre += q[i] * x[i]
        y_centre += q[i] * y[i]
    x_centre, y_centre = x_centre / total, y_centre / total
    xx = xy = yy = 0.0
    for i in range(count):
        dx, dy = x[i] - x_centre, y[i] - y_centre
        xx += q[i] * dx * dx
        xy += q[i] * dx * dy
        yy += q[i] * dy * dy
    mean, split = (xx + yy) / (2 * total), math.sqrt((xx - yy) ** 2 + 4 * xy * xy) / (2 * total)
    return x_centre, y_centre, 0.5 * math.atan2(2 * xy, xx - yy), mean + split, max(mean - split, 0.0)
