"""Values and profile intervals beside iminuit's MIGRAD and MINOS, on CMS open data.

It needs the dimuon masses under $DENSEMBLE_REFERENCE_DATA, and for the ψ(2S) a table with a column M from 3.5
to 3.9 GeV, named by $DENSEMBLE_PSI2S. iminuit gets SciPy's densities and good starts; densemble gets none.
Differences are in errors, and are the largest over the parameters.
"""

import os

import numpy as np
from iminuit import Minuit
from iminuit.cost import ExtendedUnbinnedNLL
from scipy import integrate, special, stats

from benchmarks._timing import one_thread, reference_data, time_call
from densemble.likelihood.fit import fit_density
from densemble.likelihood.model import Model
from densemble.likelihood.sample import FitSample
from densemble.storage.tables import read_table


def _cut(density):
    return lambda m, span, *shape: density.pdf(m, *shape) / np.diff(density.cdf(span, *shape))[0]


def _voigt(m, span, location, scale, half_width):
    mass = integrate.quad(lambda x: special.voigt_profile(x - location, scale, half_width), *span)[0]
    return special.voigt_profile(m - location, scale, half_width) / mass


def _crystal_ball(m, span, location, scale, alpha, n):
    return _cut(stats.crystalball)(m, span, alpha, n, location, scale)


def _by_minuit(masses, span, peak, start):
    def intensity(m, parameters):
        signal, *shape, background, rate = parameters
        slope = rate * np.exp(-rate * (m - span[0])) / -np.expm1(-rate * (span[1] - span[0]))
        return signal + background, signal * peak(m, span, *shape) + background * slope

    names = [f"p{index}" for index in range(len(start))]
    minuit = Minuit(ExtendedUnbinnedNLL(masses, lambda m, *p: intensity(m, p), name=names), *start)
    minuit.tol = 1e-3
    minuit.migrad().hesse().minos()
    ends = np.array([(error.lower, error.upper) for error in minuit.merrors.values()])
    return np.array(minuit.values), np.array(minuit.errors), np.array(minuit.values)[:, None] + ends


def _by_densemble(masses, span, shape):
    fit = fit_density(Model(density=f"{shape}+exponential", range=span), FitSample(masses))
    return fit.values, fit.errors, np.array([fit.profile(name).interval() for name in fit.names])


def _cases():
    if psi := os.environ.get("DENSEMBLE_PSI2S"):
        yield "ψ(2S)", psi, (3.5, 3.9), "gaussian", _cut(stats.norm), (1000, 3.68, 0.03, 3000, 1)
    if folder := reference_data():
        dimuons = "dimuons", folder / "tables" / "Zmumu_Run2011A_masses.csv", (60, 120)
        yield *dimuons, "cauchy", _cut(stats.cauchy), (9000, 91, 2, 1500, 0.05)
        yield *dimuons, "voigt", _voigt, (9000, 91, 1, 1.5, 1500, 0.05)
        yield *dimuons, "crystal-ball", _crystal_ball, (8500, 91, 2.3, 1.3, 3, 2000, 0.02)


@one_thread()
def run():
    rows = []
    for name, path, span, shape, peak, start in _cases():
        masses = read_table(path).numbers("M")
        ours = time_call(lambda m=masses, s=span, f=shape: _by_densemble(m, s, f), 2)
        peer = time_call(lambda m=masses, s=span, f=peak, p=start: _by_minuit(m, s, f, p), 2)
        (values, errors, ends), (their_values, their_errors, their_ends) = ours.result, peer.result
        rows.append(
            {
                "data": name,
                "signal": shape,
                "yield": f"{values[0]:.1f} ± {errors[0]:.1f}",
                "values": np.abs((values - their_values) / errors).max(),
                "errors": np.abs(their_errors / errors - 1).max(),
                "interval ends": np.abs((ends - their_ends) / errors[:, None]).max(),
                "CPU s": ours.cpu,
                "iminuit's": peer.cpu,
            }
        )
    return rows
