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
