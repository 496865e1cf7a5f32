"""What the simulator has to reproduce, and the same quantities measured on any tracks with truth."""

import numpy as np

from densemble.tracks.batch import concatenate
from densemble.tracks.clusters import main_clusters
from densemble.tracks.lattice import GAS_BOTTOM, GAS_TOP
from densemble.tracks.moments import analyse_moments
from densemble.tracks.simulation.settings import Detector, Source
from densemble.tracks.simulation.simulate import simulate


def _by_energy(names, rows):
    return {energy: dict(zip(names, values, strict=True)) for energy, *values in rows}


# IXPE's calibration database (version 12, detector unit 1), with conversions in the window and the GEM.
MISSION = _by_energy(
    ("mu", "mu_weighted", "neff_share", "window_share", "gem_share"),
    [
        (2.0, 0.132, 0.151, 0.844, 0.009, 0.009),
        (2.7, 0.267, 0.325, 0.842, 0.011, 0.019),
        (3.0, 0.308, 0.373, 0.838, 0.014, 0.024),
        (3.7, 0.366, 0.434, 0.843, 0.023, 0.038),
        (4.5, 0.402, 0.473, 0.867, 0.033, 0.056),
        (5.9, 0.463, 0.531, 0.903, 0.041, 0.092),
        (6.4, 0.483, 0.548, 0.912, 0.042, 0.107),
        (8.0, 0.515, 0.569, 0.930, 0.046, 0.157),
    ],
)

# Lines from Geant4 11.4, converting in the gas only; 8,000 to 12,000 tracks each, so mu is good to 0.006.
GEANT4 = _by_energy(
    ("mu_first", "mu", "mu_weighted", "neff_share", "pixels", "fwhm"),
    [
        (2.7, 0.271, 0.265, 0.323, 0.849, 55, 0.237),
        (4.5, 0.387, 0.445, 0.503, 0.882, 80, 0.182),
        (6.4, 0.374, 0.565, 0.610, 0.933, 119, 0.159),
        (8.0, 0.370, 0.650, 0.683, 0.956, 160, 0.145),
    ],
)


def simulate_line(energy, events, seed, **detector):
    return concatenate(list(simulate(Source(energy=energy), Detector(**detector), events, seed)))


def summarise(tracks):
    moments = analyse_moments(main_clusters(tracks))
    good = moments.flag == 0
    true_phi, z, weight = tracks.events["true_phi"][good], tracks.events["true_z"][good], moments.weight[good]
    cosine = np.cos(2 * (moments.phi[good] - true_phi))
    low, charge, high = np.percentile(moments.pha[good], [16, 50, 84])
    return {
        "mu_first": np.cos(2 * (moments.phi_first[good] - true_phi)).mean(),
        "mu": cosine.mean(),
        "mu_weighted": np.average(cosine, weights=weight),
        "neff_share": weight.mean() ** 2 / (weight**2).mean(),
        "window_share": (z > GAS_TOP).mean(),
        "gem_share": (z < GAS_BOTTOM).mean(),
        "pixels": np.median(moments.pixels[good]),
        "fwhm": 2.355 * (high - low) / 2 / charge,
        "charge": charge,
        "length_um": 1000 * np.median(moments.m2l[good]) ** 0.5,
        "width_um": 1000 * np.median(moments.m2t[good]) ** 0.5,
    }
