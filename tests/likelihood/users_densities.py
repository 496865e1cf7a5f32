"""Functions as a user would write them, right and wrong."""

import math

import casadi
import numpy as np


def peak(y, mass=5.0, share=0.3):
    return share * casadi.exp(-((y - mass) ** 2) / 0.02) / (0.1 * math.sqrt(2 * math.pi)) + (1 - share) / 10


def decay(t, lifetime=1.0):
    return casadi.if_else(t >= 0, casadi.exp(-t / lifetime) / lifetime, 0)


def normal(y, location=0.0, scale=1.0):
    return casadi.exp(-(((y - location) / scale) ** 2) / 2) / (scale * math.sqrt(2 * math.pi))


def line(y, x, slope=1.0, scale=1.0):
    return normal(y, slope * x, scale)


def template(y, share=0.5):
    return share * casadi.interpolant("ramp", "linear", [[0.0, 1.0]], [0.0, 2.0])(y) + 1 - share


def unnormalised(y, location=0.0):
    return casadi.exp(-((y - location) ** 2) / 2)


def logarithm(y, location=0.0):
    return -((y - location) ** 2) / 2


def with_math(y, rate=1.0):
    return rate * math.exp(-rate * y)


def redundant(y, a=0.0, b=0.0):
    return normal(y, a + b)


def falling(sigma):
    return np.exp(-sigma)


def rising(sigma):
    return sigma


def two_peaks(y, share=0.5, first=0.0, second=3.0):
    return share * normal(y, first) + (1 - share) * normal(y, second)


def threshold(y, start=1.0, share=0.5):
    return share * decay(y - start) + (1 - share) / 10


def window(y, slope=0.0):
    return casadi.if_else(casadi.fabs(y) < 1, (1 + slope * y) / 2, 0)


def line_on_slope(y, position=1000.0, width=0.5, share=0.01, rate=0.002):
    return share * normal(y, position, width) + (1 - share) * rate * casadi.exp(-rate * y)


def resonance(m, mass=3.0, width=1e-4, share=0.1):
    peak = 2 / math.pi * mass**2 * width / ((m**2 - mass**2) ** 2 + (mass * width) ** 2)
    return share * peak + (1 - share) / 100


def counted(y, signal=50.0, background=500.0, location=5.0, scale=0.3):
    return signal * normal(y, location, scale) + background / 10


def blob(v, sx=1.0, sy=1.0):
    return casadi.exp(-casadi.sumsqr(v / casadi.vertcat(sx, sy)) / 2) / (2 * math.pi * casadi.sqrt(sx * sy))


def spot(v, share=0.1):
    return share * normal(v[0], 0.3, 1e-3) * normal(v[1], 0.6, 1e-3) + 1 - share


def nearly_normal(y, location=0.0, scale=1.0):
    return normal(y, location, scale) * scale**-0.1


def wide_blob(v, scale=1.0):
    return casadi.exp(-casadi.sumsqr(v / scale) / 2) / (2 * math.pi * scale**2) ** 2
