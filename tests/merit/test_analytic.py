import numpy as np
import pytest

from densemble.polarimetry.merit.analytic import analytic_merit
from tests.merit.toy_study import KAPPAS, length


def blurred(rng, events):
    kappa = rng.choice(KAPPAS, events)
    error = rng.vonmises(0, kappa) / 2
    return np.array([error, error]), np.array([np.ones(events), length(kappa)])


def test_the_figure_of_merit_has_its_closed_form():
    merit = analytic_merit([blurred(np.random.default_rng(0), 200_000)])
    quality = np.array([length(KAPPAS).mean(), np.sqrt(np.mean(length(KAPPAS) ** 2))])
    assert np.abs(merit.fom() - 100 * np.sqrt(np.pi / 360_000) / quality).max() < 3 * merit.fom_error().max()
    assert merit.fom_error().max() < 0.005 * merit.fom().min()


def test_errors_are_the_scatter_between_pools():
    rng = np.random.default_rng(1)
    merits = [analytic_merit([blurred(rng, 2000)]) for _ in range(600)]
    for measure in (
        lambda merit: merit.ratio_to(0),
        lambda merit: (merit.fom(), merit.fom_error()),
        lambda merit: (merit.modulation, merit.modulation_error),
    ):
        values, errors = np.array([measure(merit) for merit in merits])[:, :, 1].T
        assert values.std() == pytest.approx(errors.mean(), rel=0.1)


def test_chunks_and_the_scale_of_the_weights_change_nothing():
    errors, weights = blurred(np.random.default_rng(2), 1000)
    whole = analytic_merit([(errors, weights)])
    parts = analytic_merit((errors[:, rows], 1e6 * weights[:, rows]) for rows in np.s_[:300, 300:])
    assert np.array(parts.ratio_to(0)) == pytest.approx(np.array(whole.ratio_to(0)), abs=1e-8)
    assert parts.fom() == pytest.approx(whole.fom())


def test_a_method_that_sees_no_modulation_has_no_figure_of_merit():
    errors = np.array([[0.0, 0.1], [1.5, 1.4], [0.0, 0.1]])
    fom = analytic_merit([(errors, np.array([[1, 1], [1, 1], [0, 0]]))]).fom()
    assert np.isnan(fom).tolist() == [False, True, True]
