import operator

import numpy as np
import pytest

from densemble.polarimetry.merit.diagnostics import angle_densities, modulation_profile
from densemble.polarimetry.merit.tuned import TunedMethod
from tests.merit.toy_study import ANGLE_DEG, KAPPAS, length, toy_columns

METHOD = TunedMethod(name="moments", angles="moments")


@pytest.fixture(scope="module")
def chunks():
    files = [toy_columns(np.random.default_rng(seed), 50_000, 1)["moments"] for seed in range(2)]
    return [
        file | {"moments_flag": file["flag"], "moments_phi": np.nan_to_num(file["phi_moments"])}
        for file in files
    ]


def test_the_modulation_in_each_bin_of_energy(chunks):
    profile = modulation_profile(METHOD, chunks, operator.itemgetter("true_energy"), np.arange(0.5, 9))
    assert profile.at == pytest.approx(2 + KAPPAS)
    assert np.abs((profile.modulation - length(KAPPAS / 2)) / profile.error).max() < 3.5
    assert profile.error[0] == pytest.approx(np.sqrt(0.5 / 30_000), rel=0.05)


def test_angles_are_folded_into_a_density(chunks):
    edges = np.linspace(-np.pi / 2, np.pi / 2, 19)
    wave = np.cos(edges[1:] + edges[:-1] - 2 * np.radians(ANGLE_DEG))
    expected = (1 + length(KAPPAS / 2).mean() * wave) / np.pi
    assert angle_densities([METHOD], chunks, edges)[0] == pytest.approx(expected, abs=0.015)
