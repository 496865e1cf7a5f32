"""Identities that hold to rounding, and a dense implementation written straight from the equations."""

import numpy as np
import pytest

from benchmarks import _closure as toy
from densemble.kde import kernel
from densemble.unfolding.estimator import BasisUnfolding

VARIABLE = toy.SETTINGS["variables"][0]


@pytest.fixture(scope="module")
def samples():
    rng = np.random.default_rng(0)
    data, simulation = toy.data(rng, 12_000), toy.simulation(rng, 12_000)
    simulation |= {"w": rng.uniform(0.5, 1.5, 12_000), "kappa": rng.uniform(0.7, 1, 12_000)}
    return data | {"v": rng.uniform(0.5, 1.5, len(data["x"]))}, simulation


def unfold(data, simulation, **changes):
    weights = {"simulation_weight": "w", "data_weight": "v", "efficiency": "kappa", "systematic": False}
    return BasisUnfolding(**toy.SETTINGS | weights | changes).fit(data, simulation)


def functions(x, phi, edges=toy.EDGES, smoothing=0):
    x, phi = np.nan_to_num(x, nan=-1)[:, None], np.nan_to_num(phi)
    cells = (x >= edges[:-1]) & (x < edges[1:])
    if smoothing:
        cells = np.diff(kernel.cdf((edges - x) / smoothing)) * cells.any(axis=1, keepdims=True)
    return (cells[:, :, None] * np.cos(phi[:, None] * [0, 1, 2])[:, None]).reshape(len(x), -1)


def dense(data, simulation, **test):
    """The totals Dβ, each data event's χ, each simulated event's ψ, and M·r."""
    w, a = simulation["w"], simulation["kappa"] * np.isfinite(simulation["x"])
    g, e = (
        functions(simulation["x_true"], simulation["phi_true"]),
        functions(simulation["x"], simulation["phi"], **test),
    )
    measured, outside = functions(data["x"], data["phi"], **test), ~g.any(axis=1)
    A, B, r = (e.T * w * a) @ g, (g.T * w) @ g, (w * a * outside) @ e
    W = np.linalg.inv((e.T * w * a) @ e)
    P = np.linalg.solve(A.T @ W @ A, A.T @ W)
    zeta = P @ (data["v"] @ measured - toy.LUMINOSITY * r)
    rho, M = np.where(outside, toy.LUMINOSITY, g @ zeta), B @ P
    psi = (w * rho)[:, None] * (g - a[:, None] * e @ M.T)
    return B @ zeta, data["v"][:, None] * measured @ M.T, psi, M @ r


def totals(model):
    """Without the means."""
    kept = np.arange(16).reshape(4, 4)[:, :3].ravel()
    return model.totals_.values.ravel()[kept], model.totals_.covariance[np.ix_(kept, kept)]


def test_the_reweighted_simulation_as_data_returns_its_weights():
    rng = np.random.default_rng(0)
    simulation = toy.simulation(rng, 100_000) | dict(
        zip(("w", "kappa"), rng.uniform(0.6, 1, (2, 100_000)), strict=True)
    )
    zeta = np.random.default_rng(1).uniform([0.8, -0.2, -0.2], [1.2, 0.2, 0.2], (4, 3))
    g, accepted = functions(simulation["x_true"], simulation["phi_true"]), np.isfinite(simulation["x"])
    v = simulation["w"] * simulation["kappa"] * np.where(g.any(axis=1), g @ zeta.ravel(), toy.LUMINOSITY)
    data = {name: values[accepted] for name, values in (simulation | {"v": v}).items()}
    for background in ("fit", "subtract"):
        model = unfold(data, simulation, background=background, systematic=background == "subtract")
        np.testing.assert_allclose(model.ratio_[:4], zeta, atol=1e-11)
        np.testing.assert_allclose(model.ratio_[4:], [[toy.LUMINOSITY, 0, 0]] * 2, atol=1e-11)
    np.testing.assert_allclose(model.estimates_.shift, 0, atol=1e-8)
    inside = (simulation["x_true"] >= 0) & (simulation["x_true"] < 1)
    mean = np.average(simulation["x_true"][inside], weights=(simulation["w"] * (g @ zeta.ravel()))[inside])
    assert model.overall_.values[0, -1] == pytest.approx(mean)


def test_values_and_covariance_are_the_dense_ones(samples):
    expected, chi, psi, background = dense(*samples)
    values, covariance = totals(unfold(*samples, luminosity_ratio_error=0.03))
    np.testing.assert_allclose(values, expected)
    np.testing.assert_allclose(
        covariance, chi.T @ chi + psi.T @ psi + 0.03**2 * np.outer(background, background)
    )


def test_psi_is_the_derivative_by_an_events_weight(samples):
    data, simulation = samples
    psi, inside = dense(*samples)[2], functions(simulation["x_true"], simulation["phi_true"]).any(axis=1)
    selected = functions(simulation["x"], simulation["phi"]).any(axis=1)
    for kind in (inside & selected, inside & ~selected, ~inside & selected):
        step = 1e-4 * (np.arange(len(kind)) == kind.argmax())
        up, down = (
            totals(unfold(data, simulation | {"w": simulation["w"] * (1 + s)}))[0] for s in (step, -step)
        )
        np.testing.assert_allclose((up - down) / 2e-4, psi[kind.argmax()], atol=1e-6)


def test_a_fixed_size_subtracts_the_square_of_the_sum_of_psi(samples):
    _, _, psi, background = dense(*samples)
    np.testing.assert_allclose(psi.sum(axis=0), -toy.LUMINOSITY * background, atol=1e-8)
    removed = totals(unfold(*samples))[1] - totals(unfold(*samples, fixed_simulation_size=True))[1]
    np.testing.assert_allclose(removed, np.outer(psi.sum(axis=0), psi.sum(axis=0)) / len(psi), atol=1e-8)


def test_the_scale_of_the_simulations_weights_changes_nothing(samples):
    data, simulation = samples
    plain = unfold(*samples).estimates_
    scaled = unfold(data, simulation | {"w": simulation["w"] * 1e-9}, luminosity_ratio=0.5e9).estimates_
    np.testing.assert_allclose([scaled.values, scaled.errors], [plain.values, plain.errors])


def test_indicators_give_matrix_inversion(samples):
    data, simulation = samples
    wide = np.linspace(-0.25, 1.25, 7)
    migration = np.histogram2d(np.nan_to_num(simulation["x"], nan=9), simulation["x_true"], [wide, wide])[0]
    response = migration / np.histogram(simulation["x_true"], wide)[0]
    model = BasisUnfolding(variables=[VARIABLE | {"edges": wide}], regularise=False, systematic=False).fit(
        data, simulation
    )
    expected = np.linalg.solve(response, np.histogram(data["x"], wide)[0])
    np.testing.assert_allclose(model.estimates_.values[:, 0], expected)


def test_rows_of_one_collision_are_added_before_squaring(samples):
    rng = np.random.default_rng(2)
    grouped = [table | {"event": rng.integers(3000, size=len(table["x"]))} for table in samples]
    expected = 0
    for table, vectors in zip(grouped, dense(*samples)[1:3], strict=True):
        sums = np.array([np.bincount(table["event"], column) for column in vectors.T])
        expected += sums @ sums.T
    np.testing.assert_allclose(
        totals(unfold(*grouped, data_group="event", simulation_group="event"))[1], expected
    )


def test_more_test_functions_give_weighted_least_squares(samples):
    x = samples[0]["x"]
    medians = [np.median(x[(x >= low) & (x < low + 0.25)]) for low in toy.EDGES[:-1]]
    expected, chi, psi, _ = dense(*samples, edges=np.sort([*toy.EDGES, *medians]))
    values, covariance = totals(unfold(*samples, variables=[VARIABLE | {"measured_split": 2}]))
    np.testing.assert_allclose(values, expected)
    np.testing.assert_allclose(covariance, chi.T @ chi + psi.T @ psi)


def test_smoothing_changes_the_test_functions_and_leaves_no_harmonic_bias(samples):
    expected, chi, psi, _ = dense(*samples, smoothing=0.1)
    angle = toy.SETTINGS["angle"] | {"smoothing": 2}
    values, covariance = totals(unfold(*samples, variables=[VARIABLE | {"smoothing": 0.1}], angle=angle))
    np.testing.assert_allclose(values, expected)
    np.testing.assert_allclose(covariance, chi.T @ chi + psi.T @ psi)


def test_derived_quantities_carry_the_jacobian(samples):
    model = unfold(*samples)

    def derive(flat):
        cells = flat.reshape(4, 4)
        return np.column_stack([cells[:, 0], cells[:, 1:] * [2, 2, 1] / cells[:, :1]]).ravel()

    flat = model.totals_.values.ravel()
    jacobian = np.array([derive(flat + 1e-20j * step).imag / 1e-20 for step in np.eye(16)]).T
    np.testing.assert_allclose(
        (model.estimates_.values - [0, 0, 0, *model.totals_.origins]).ravel(), derive(flat)
    )
    np.testing.assert_allclose(model.estimates_.covariance, jacobian @ model.totals_.covariance @ jacobian.T)


def test_the_density_integrates_to_the_yields_and_moments(samples):
    model, phi = unfold(*samples), np.arange(8) * np.pi / 4
    density = model.predict(np.column_stack([np.full(8, 0.3), phi]))
    found = [density.mean() * 2 * np.pi * 0.25, 2 * np.average(np.cos(phi), weights=density)]
    np.testing.assert_allclose(found, model.estimates_.values[1, :2])
    assert model.predict([[1.1, 0]]) == 0


def test_means_keep_their_errors_far_from_zero(samples):
    data, simulation = samples
    near, far = (
        unfold(data, simulation | {"time": simulation["x_true"] + offset}, means=["time"]).estimates_
        for offset in (0, 1e9)
    )
    np.testing.assert_allclose(far.values[:, -1] - 1e9, near.values[:, -1], atol=1e-6)
    np.testing.assert_allclose(far.errors, near.errors, rtol=1e-4)
