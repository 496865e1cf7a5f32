"""Densities of an angle in radians, each normalised over a full turn."""

from typing import Any

import casadi
import numpy as np

from densemble.errors import InputError
from densemble.likelihood.densities.density import Density
from densemble.likelihood.model import Model
from densemble.likelihood.prior import TURN
from densemble.likelihood.sample import FitSample


def von_mises(model: Model, sample: FitSample) -> Density:
    shares, angles = sample.shares, sample.values[:, 0]
    centre = np.arctan2(shares @ np.sin(angles), shares @ np.cos(angles))
    shortfall = shares @ (2 * np.sin((angles - centre) / 2) ** 2)
    if shortfall < 0 and shares.min() < 0:
        raise InputError("the negative weights leave a negative variance; check them")
    if shortfall < 1e-24:
        raise InputError("all the angles with any weight are equal, so they have no concentration to fit")
    # Banerjee and others' (2005) approximation to the estimate.
    length = max(1 - shortfall, 1e-3)
    concentration = length * (2 - length**2) / (shortfall * (1 + length))
    unit = max(concentration, 1.0)
    z, y = casadi.SX.sym("z", 2), casadi.SX.sym("y")
    spread = unit**-0.5
    return Density(
        z,
        y,
        -2 * unit * z[1] * casadi.sin(((y - centre) - spread * z[0]) / 2) ** 2,
        {"location": centre + spread * z[0], "concentration": unit * z[1]},
        np.array([0, concentration / unit]),
        centre,
        2 * spread,
        lower=np.array([-np.inf, 0]),
        periods={"location": TURN},
        angular=True,
        normalised=False,
        convex=True,
    )


def fourier(model: Model, sample: FitSample) -> Density:
    """1 + Σ (cosN cos Nφ + sinN sin Nφ), kept from falling below zero."""
    waves = {
        f"{wave.__name__}{order}": (wave, order)
        for order in model.orders
        for wave in (casadi.cos, casadi.sin)
    }
    z, y = casadi.SX.sym("z", len(waves)), casadi.SX.sym("y")
    height = 1 + sum(z[index] * wave(order * y) for index, (wave, order) in enumerate(waves.values()))
    low, high = model.range or (0, TURN / np.gcd.reduce(model.orders))
    checks = np.linspace(low, high, int(64 * max(model.orders) * (high - low) / TURN) + 8, endpoint=False)
    return Density(
        z,
        y,
        casadi.log(height / TURN),
        dict(zip(waves, casadi.vertsplit(z), strict=True)),
        np.zeros(len(waves)),
        spread=TURN,
        reach=0.3 / len(waves),
        positive=casadi.Function("height", [y, z], [height])(checks[None], z).T,
        angular=True,
        convex=True,
    )


def polarization(model: Model, sample: FitSample) -> Density:
    """1 + degree cos 2(φ − angle), with the degree at most 1."""
    z, y, sigma = casadi.SX.sym("z", 2), casadi.SX.sym("y"), casadi.SX.sym("sigma")
    given = model.parameters.get("angle") or model.parameters.get("angle_deg")
    if given and given.is_fixed:
        # The best degree at that angle may be zero, where q and u would have no angle to hold.
        (degree, angle), start = casadi.vertsplit(z), [0.02, 0]
        q, u = degree * casadi.cos(2 * angle), degree * casadi.sin(2 * angle)
        limits: dict[str, Any] = {"lower": np.array([0, -np.inf]), "upper": np.array([1, np.inf])}
    else:
        # The start is not zero, where the degree and the angle have no derivatives.
        (q, u), start = casadi.vertsplit(z), [0.02, 0.01]
        degree, angle = casadi.norm_2(z), casadi.atan2(u, q) / 2
        limits = {"positive": 1 - casadi.sumsqr(z)}
    wave = q * casadi.cos(2 * y) + u * casadi.sin(2 * y)
    return Density(
        z,
        y,
        casadi.log((1 + wave) / TURN),
        {"degree": degree, "angle": angle, "q": q, "u": u},
        np.array(start),
        spread=TURN,
        reach=0.3,
        smeared=(sigma, casadi.log((1 + casadi.exp(-2 * sigma**2) * wave) / TURN)),
        periods={"angle": np.pi},
        spans={"degree": (0.0, 1.0), "q": (-1.0, 1.0), "u": (-1.0, 1.0)},
        angular=True,
        convex=True,
        **limits,
    )
