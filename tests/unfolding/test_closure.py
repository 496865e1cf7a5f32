"""Statistical closure, and the checks that the unfolding makes of itself."""

import numpy as np
import pytest

from benchmarks import _closure as toy
from benchmarks.unfolding_pulls import one_variable_pulls
from densemble.errors import InputError
from densemble.unfolding.estimator import BasisUnfolding

VARIABLE = toy.SETTINGS["variables"][0]


@pytest.fixture(scope="module")
def samples():
    rng = np.random.default_rng(0)
    return toy.data(rng, 60_000), toy.simulation(rng, 60_000)


def unfold(data, simulation, **changes):
    return BasisUnfolding(**toy.SETTINGS | changes).fit(data, simulation)


def test_two_thousand_pulls_are_standard_only_with_the_simulations_statistics():
    pulls, data_only, chi_square = one_variable_pulls(170)
    assert pulls.size > 2000
    assert abs(pulls.mean()) < 0.1
    assert pulls.std() == pytest.approx(1, abs=0.07)
    assert chi_square.mean() / 12 == pytest.approx(1, abs=0.1)
    assert data_only.std() == pytest.approx(1.2, abs=0.07)


def test_forgetting_the_background_would_spoil_the_edge_yields():
    rng, truth = np.random.default_rng(3), toy.truth(500_000)[:, 0]
    samples = toy.data(rng, 500_000), toy.simulation(rng, 500_000)
    for change in ({}, {"background": "fit", "luminosity_ratio": None}):
        found = unfold(*samples, **change).estimates_
        assert np.abs((found.values[:, 0] - truth) / found.errors[:, 0]).max() < 3
    forgotten = unfold(*samples, luminosity_ratio=1e-9).estimates_.values[:, 0]
    assert ((forgotten - truth) / found.errors[:, 0])[[0, -1]].min() > 5


@pytest.fixture(scope="module")
def outside_the_basis():
    """The simulation itself as data, reweighted with slopes and a cos 3φ: a bias with no noise."""
    simulation = toy.simulation(np.random.default_rng(1), 100_000)
    x, phi = simulation["x_true"], simulation["phi_true"]
    inside = (x >= 0) & (x < 1)
    weights = np.where(inside, (0.3 + x) * (1 + 0.2 * np.cos(phi)) + 0.25 * np.cos(3 * phi), toy.LUMINOSITY)
    data = {
        name: values[np.isfinite(simulation["x"])] for name, values in (simulation | {"v": weights}).items()
    }
    columns = np.column_stack([x**0, 2 * np.cos(phi), 2 * np.cos(2 * phi), x])
    sums = np.array([weights * (np.floor(4 * x) == cell) @ columns for cell in range(4)])
    return data, simulation, np.column_stack([sums[:, 0], sums[:, 1:] / sums[:, :1]])


def test_the_shift_on_the_richer_basis_is_the_bias(outside_the_basis):
    *samples, truth = outside_the_basis
    estimates = unfold(*samples, data_weight="v").estimates_
    assert np.abs((estimates.values - truth) / estimates.errors).max(axis=0)[1:].min() > 2
    np.testing.assert_allclose(estimates.values + estimates.shift, truth, atol=1e-9)
    assert (estimates.systematic >= np.abs(estimates.values - truth)).all()


def test_slopes_remove_that_bias_and_finer_cells_reduce_it(outside_the_basis):
    *samples, truth = outside_the_basis
    options = {"data_weight": "v", "terms": "cos1,cos2,cos3", "systematic": False}
    misses = [
        np.abs(unfold(*samples, **options, **change).estimates_.values[:, -1] - truth[:, -1]).max()
        for change in ({}, {"variables": [VARIABLE | {"split": 2}]}, {"slopes": True})
    ]
    assert misses[1] < 0.4 * misses[0]
    assert misses[2] < 1e-10


def test_two_angles():
    rng = np.random.default_rng(2)
    phi, spin = rng.uniform(0, 360, (2, 40_000))
    simulation = {"p": phi, "s": spin, "ok": rng.random(40_000) < 0.7 + 0.3 * np.sin(np.radians(phi - spin))}
    weights = 1 + 0.3 * np.sin(np.radians(phi - spin))
    data = {name: values[simulation["ok"]] for name, values in (simulation | {"v": weights}).items()}
    angle, spin_angle = ({"generated": name, "measured": name} for name in "ps")
    model = BasisUnfolding(angle=angle, spin_angle=spin_angle, terms="sin(phi-phi_S)", degrees=True)
    model.set_params(accepted="ok", data_weight="v").fit(data, simulation)
    assert model.estimates_.values[0, 1] == pytest.approx(0.3, abs=0.02)
    assert "sin(2phi-phi_S)" in model.richer_basis_


def blinded(table, low, high):
    hidden = (table["x_true"] > low) & (table["x_true"] < high) & (np.cos(table["phi_true"]) < 0.5)
    return table | {name: np.where(hidden, np.nan, table[name]) for name in ("x", "phi")}


def test_a_blind_cell_is_named(samples):
    with pytest.raises(InputError, match=r"the cell 0.5 ≤ x < 0.75 makes the system ill-conditioned"):
        unfold(samples[0], blinded(samples[1], 0.5, 0.75))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"variables": [VARIABLE | {"edges": [0, 1, 1.3, 2]}]}, r"the cell 1.3 ≤ x < 2 is empty"),
        (
            {"variables": [VARIABLE | {"edges": [0, 0.4, 0.43, 0.46, 0.49, 1]}], "regularise": False},
            r"0.4\d* ≤ x < 0.4\d* makes",
        ),
        (
            {"variables": [VARIABLE | {"edges": [0, 0.5, 0.502, 1]}], "regularise": False},
            r"0.5 ≤ x < 0.502 has only \d+ effective",
        ),
        ({"luminosity_ratio": None}, "give luminosity_ratio"),
        ({"luminosity_ratio": 50}, "which is noise"),
        ({"variables": [VARIABLE | {"split": 400}]}, "4800 functions are beyond the limit"),
        ({"angle": toy.SETTINGS["angle"] | {"smoothing": 4}}, r"erases the term cos\(2phi\)"),
        ({"terms": ["sin(phi-phi_S)"]}, "under spin_angle"),
        ({"accepted": "x_true"}, "must be 0 or 1"),
        ({"data_weight": "w"}, "no column 'w'"),
        ({"slope": True}, "no parameter slope"),
    ],
)
def test_it_refuses_and_names_the_cause(samples, change, message):
    with pytest.raises(InputError, match=message):
        unfold(*samples, **change)


def test_a_cell_without_data_is_named(samples):
    data = {name: values[samples[0]["x"] < 0.75] for name, values in samples[0].items()}
    with pytest.raises(InputError, match=r"0.75 ≤ x < 1 is empty: no data"):
        unfold(data, samples[1])


def test_background_cannot_be_fitted_to_data_that_were_cut_at_the_range(samples):
    data = {name: values[samples[0]["x"] < 1] for name, values in samples[0].items()}
    with pytest.raises(InputError, match=r"outside cell x ≥ 1 is empty.*background: subtract"):
        unfold(data, samples[1], background="fit")


def test_a_small_simulation_gives_a_systematic_error_or_a_refusal(samples):
    data, simulation = samples
    few = {name: values[:3000] for name, values in simulation.items()}
    estimates = unfold(data, few, luminosity_ratio=10).estimates_
    assert (np.abs(estimates.values[:, :3] - toy.truth(60_000)) < 3 * estimates.total_errors[:, :3]).all()
    assert estimates.systematic.min() > 0
    with pytest.raises(InputError, match="would have no systematic error"):
        unfold(data, few, luminosity_ratio=10, regularise=False)
    unchecked = unfold(data, few, luminosity_ratio=10, systematic=False)
    assert "can be biased by several percent" in unchecked.warnings_[0]


def test_a_simulation_without_rejected_events_must_say_so(samples):
    data, simulation = samples
    accepted = {name: values[np.isfinite(simulation["x"])] for name, values in simulation.items()}
    with pytest.raises(InputError, match="say 'accepted: all'"):
        unfold(data, accepted)
    inside = np.sum((data["x"] >= 0) & (data["x"] < 1))
    assert unfold(data, accepted, accepted="all").overall_.values[0, 0] == pytest.approx(inside, rel=0.03)


def test_moments_in_cells_narrower_than_the_resolution():
    rng, edges = np.random.default_rng(4), np.linspace(0, 1, 11)

    def nature(x, phi):
        return (1.2 - 0.4 * x) * (1 + 0.3 * np.sin(3 * x) * np.cos(phi))

    samples = toy.data(rng, 300_000, 0.12, nature), toy.simulation(rng, 300_000, 0.12)
    model = unfold(*samples, variables=[VARIABLE | {"edges": edges}], terms="cos1")
    misses = model.estimates_.values[:, 1] - 0.3 * np.sin(3 * (edges[1:] - 0.05))
    assert model.effective_parameters_ < 20
    assert (np.abs(misses) < 3 * model.estimates_.total_errors[:, 1]).all()
    assert model.estimates_.total_errors[:, 1].max() < 0.05


def test_angles_folded_into_half_a_turn_still_get_a_systematic(samples):
    fold = {name: np.arccos(np.cos(samples[1][name])) for name in ("phi", "phi_true")}
    model = unfold(samples[0] | {"phi": np.arccos(np.cos(samples[0]["phi"]))}, samples[1] | fold)
    assert model.richer_basis_ == "slopes within cells, cos(3phi)"
    np.testing.assert_allclose(model.estimates_.values, unfold(*samples).estimates_.values)
