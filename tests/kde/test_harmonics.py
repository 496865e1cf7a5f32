import numpy as np
import pytest

from densemble.errors import DensembleError, InputError
from densemble.kde.density import ClaraKDE
from densemble.kde.harmonics import AzimuthalMoments
from densemble.stages.demonstrations.target_example import (
    LUMINOSITY,
    TERM,
    planted_asymmetry,
    simulate_target,
)
from densemble.statistics.terms import Term, parse_terms, term_values


def angles_of(events):
    return np.column_stack([events["phi"], events["phi_S"]])


@pytest.mark.parametrize(
    ("texts", "term"),
    [
        (["cos", "cos1", "cosphi", "COS(phi)", "cos(1)", "cos φ"], Term("cos", 1)),
        (["sin2", "sin2phi", "sin(2*phi)", "sin(2φ)"], Term("sin", 2)),
        (["sin(phi-phi_S)", "sin(φ − φ_S)", "sin(phi - phis)"], Term("sin", 1, -1)),
        (["cos(3phi+2phi_S)"], Term("cos", 3, 2)),
        (["sin(phi_S)", "sinphis"], Term("sin", 0, 1)),
    ],
)
def test_terms_are_read_as_people_write_them(texts, term):
    assert {parse_terms(text) for text in [*texts, str(term)]} == {(term,)}


@pytest.mark.parametrize("text", ["tan1", "cos0", "cos(phi", "cos1,cos(phi)", "cos65", "sin(phi_S-phi)"])
def test_other_terms_are_refused(text):
    with pytest.raises(InputError):
        parse_terms(text)


def test_term_values():
    phi, spin = np.random.default_rng(0).uniform(-7, 7, (2, 50))
    values = term_values(parse_terms("cos9,sin(3phi-2phi_S),sin(phi_S),1"), np.column_stack([phi, spin]))
    expected = [np.cos(9 * phi), np.sin(3 * phi - 2 * spin), np.sin(spin), np.cos(phi), np.sin(phi)]
    np.testing.assert_allclose(values.T, expected, atol=1e-13)


def test_weighted_moments_and_covariance_have_their_closed_form():
    rng = np.random.default_rng(1)
    phi, w = rng.vonmises(1, 0.7, 500), rng.exponential(size=500)
    moments = AzimuthalMoments("cos1,sin2").fit(phi, sample_weight=w).overall_
    terms = 2 * np.array([np.cos(phi), np.sin(2 * phi)])
    mean = terms @ w / w.sum()
    residuals = w * (terms - mean[:, None]) / w.sum()
    np.testing.assert_allclose(moments.values, mean)
    np.testing.assert_allclose(moments.covariance, residuals @ residuals.T)


def test_bins_share_out_every_event_and_an_empty_one_has_no_result():
    x, phi = np.arange(100.0), np.linspace(0, 3, 100)
    model = AzimuthalMoments("cos1", bins=[0, 40, 40.5, 99]).fit(phi, along=x)
    assert [part.events for part in model.parts_] == [40, 1, 59]
    assert model.parts_[0].values == pytest.approx(2 * np.cos(phi[:40]).mean())
    assert model.parts_[1].problem
    assert np.isnan(model.parts_[1].values).all()


def test_smoothed_bins_are_the_corrected_moments_of_the_three_dimensional_density():
    events = simulate_target(np.random.default_rng(2), 500)
    model = AzimuthalMoments(TERM, bins=5, bandwidth=0.02).fit(angles_of(events), along=events["x"])
    turn, walls = 2 * np.pi, (events["x"].min(), events["x"].max())
    density = ClaraKDE([0.02, 2, 0.5], periodic={"phi": turn, "phi_S": turn}, bounds={"x": walls})
    density.fit({name: events[name] for name in ("x", "phi", "phi_S")})
    for index, part in enumerate(model.parts_):
        sums = density.fourier_moments(TERM, ["phi", "phi_S"], {"x": model.edges_[index : index + 2]})
        np.testing.assert_allclose([part.values, part.errors], [sums.mean, sums.error])


def test_the_band_of_a_curve_covers_a_sloped_truth_up_to_the_edges():
    rng, pulls = np.random.default_rng(3), []
    for _ in range(150):
        x, phi = rng.beta(1, 2, 6000), rng.uniform(0, 2 * np.pi, 6000)
        kept = 2 * rng.random(6000) < 1 + (0.9 - 1.5 * x) * np.cos(phi)
        parts = AzimuthalMoments("cos1", points=7).fit(phi[kept], along=x[kept]).parts_
        pulls.append([(p.values[0] - 0.9 + 1.5 * p.position) / p.errors[0] for p in parts])
    assert np.abs(np.mean(pulls, axis=0)).max() < 0.25
    assert np.std(pulls) == pytest.approx(1, abs=0.07)


def test_the_fit_recovers_a_planted_asymmetry_where_the_plain_moment_does_not():
    events = simulate_target(np.random.default_rng(4), 200_000)
    spins, planted = events["polarization"], planted_asymmetry(events["x"]).mean()
    model = AzimuthalMoments([TERM, "sin(phi+phi_S)", "sin(phi_S)"], luminosity=LUMINOSITY)
    fit = model.fit(angles_of(events), polarization=spins).overall_
    assert np.abs((fit.values - [planted, 0, 0]) / fit.errors).max() < 3
    plain = 2 * np.mean(np.sin(events["phi"] - events["phi_S"]) * spins) / np.mean(spins**2)
    wrong = model.set_params(luminosity=(1, 1)).fit(angles_of(events), polarization=spins).overall_
    assert min(abs(plain - planted), abs(wrong.values[0] - planted)) > 10 * fit.errors[0]


def test_weighted_asymmetries_have_unit_pulls_in_small_samples():
    rng, pulls = np.random.default_rng(5), []
    for _ in range(400):
        events = simulate_target(rng, 500)
        model = AzimuthalMoments(TERM, bins=2, bandwidth=0.02, luminosity=LUMINOSITY)
        weights = 7 * rng.uniform(0.3, 1, 500)
        model.fit(angles_of(events), None, weights, along=events["x"], polarization=events["polarization"])
        pulls += [(p.values[0] - planted_asymmetry(p.position)) / p.errors[0] for p in model.parts_]
    assert abs(np.mean(pulls)) < 0.1
    assert np.std(pulls) == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize(
    ("spins", "message"),
    [([0.8] * 4, "only one spin state"), ([80, -80] * 2, "not percent"), ([1, 1, -1, -1], "not determined")],
)
def test_impossible_target_fits_are_named(spins, message):
    with pytest.raises(DensembleError, match=message):
        AzimuthalMoments("sin1", luminosity=(1, 1)).fit([1, 2, -1, -2], polarization=spins)
