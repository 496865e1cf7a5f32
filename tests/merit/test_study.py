import csv
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from densemble.ensemble.history import random_members
from densemble.errors import InputError
from densemble.polarimetry.events import PREDICTIONS
from densemble.polarimetry.merit.pools import pool_chunks
from densemble.polarimetry.merit.replicates import read_replicates
from densemble.polarimetry.merit.settings import Ensemble, Method, check_methods
from densemble.polarimetry.merit.tuned import TunedMethod, merit_of, read_tuned
from densemble.stages import bootstrap, ensemble_sizes, gather, table, tune
from densemble.storage.parquet import read_columns, read_stamp, write_columns
from tests.merit.toy_study import ENSEMBLES, FLAGGED, KAPPAS, METHODS, ToyStudy, length

EVENTS = 70_000  # more than a chunk


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return ToyStudy(tmp_path_factory.mktemp("study")).write_inputs(EVENTS).run(replicates=200)


@pytest.fixture(scope="module")
def rows(study):
    return study.rows()


@pytest.fixture
def small(tmp_path):
    return ToyStudy(tmp_path).write_inputs(3000)


def expected_fom(weights, kappas=KAPPAS):
    quality = np.mean(weights * length(kappas)) / np.sqrt(np.mean(weights**2))
    return 100 * np.sqrt(np.pi / (360_000 * (1 - FLAGGED))) / quality


def test_analytic_figures_match_the_truth_and_flagged_events_count_in_n(rows):
    expected = {
        "moments": expected_fom(np.ones(3), KAPPAS / 2),
        "weighted moments": expected_fom(length(KAPPAS), KAPPAS / 2),
        "plain": expected_fom(np.ones(3)),
        "weighted": expected_fom(KAPPAS ** (rows["weighted"]["lambda"] / 2)),
        "exact": expected_fom(length(KAPPAS)),
    }
    for name, fom in expected.items():
        row = rows[name]
        assert row["fom_analytic"] == pytest.approx(fom, abs=3.5 * row["fom_analytic_error"])
        for base in ("moments", "weighted moments"):
            column = f"ratio_to_{base.replace(' ', '_')}"
            assert row[column] == pytest.approx(fom / expected[base], abs=3.5 * row[f"{column}_error"] + 1e-9)
        assert row["mdp99"] == pytest.approx(4.29 / row["modulation"] / np.sqrt(row["neff_over_n"] * 360_000))
    assert rows["plain"]["neff_over_n"] == pytest.approx(1 - FLAGGED, abs=0.004)


def test_tuning_finds_the_best_lambda_and_cut(rows):
    lambdas = np.arange(0, 4, 0.01)
    best = lambdas[np.argmin([expected_fom(KAPPAS ** (exponent / 2)) for exponent in lambdas])]
    assert rows["weighted"]["lambda"] == pytest.approx(best, abs=0.11)
    assert rows["classifier"]["cut"] == pytest.approx(1 / 3, abs=0.04)
    assert rows["cut"]["neff_over_n"] == pytest.approx(0.8 * (1 - FLAGGED), abs=0.008)


def test_the_bootstrap_agrees_with_the_analytic_value_although_the_pool_is_small(rows):
    # Left uncentred, a pool of a fifth of the sample would more than double the figure.
    for name in ("moments", "plain", "weighted"):
        row = rows[name]
        assert row["fom"] == pytest.approx(row["fom_analytic"], rel=0.12)
        assert row["fom_68"] / row["fom"] == pytest.approx(1 + np.sqrt(4 / np.pi - 1), rel=0.06)
        assert row["degree_100"] == pytest.approx(row["modulation"], abs=0.02)
        angle_error = np.degrees(row["mdp99"] / 4.29 / np.sqrt(2))
        assert row["angle_rmse_deg"] == pytest.approx(angle_error, rel=0.2)


def test_the_exact_likelihood_is_rescaled_to_the_degree_of_the_source(study, rows):
    assert read_stamp(study.files["tuned"])["methods"][6]["scale"] == pytest.approx(1 / 0.8, rel=0.02)
    assert rows["exact"]["degree_100"] == pytest.approx(1, abs=0.03)
    assert rows["exact"]["fom"] == pytest.approx(rows["exact"]["fom_analytic"], rel=0.12)


def test_only_the_biased_method_shows_a_residual_and_cannot_hide_it(study, rows):
    biased = rows["biased | *x*"]
    assert [name for name, row in rows.items() if row["residual_significant"]] == ["biased | *x*"]
    assert biased["residual_q"] == pytest.approx(0.2, abs=0.02)
    assert biased["fom_with_residual"] > 20 * biased["fom"]
    page = (study.folder / "table.md").read_text(encoding="utf-8")
    assert r"**biased \| \*x\*** has a significant residual" in page
    assert page.count("disagrees with the true angles") == 1


def test_the_csv_holds_the_same_table(study, rows):
    with (study.folder / "table.csv").open() as file:
        lines = {line["method"]: line for line in csv.DictReader(file)}
    assert float(lines["exact"]["fom"]) == rows["exact"]["fom"]
    assert lines["exact"]["lambda"] == ""


def test_members_are_chosen_and_combined(study):
    assert read_stamp(study.files["polarized"])["ensembles"]["top"] == ["good"]
    pool = read_columns(study.files["polarized"])
    good = pool["both_flag"] == 0
    assert all(np.isfinite(values).all() for values in pool.values())
    # Two members a doubled angle 2d apart each lie 2 sin(d/2) from their mean.
    spread = 2 * np.abs(np.sin(0.1 * np.sin(2 * pool["top_phi"])))
    assert pool["both_sigma_epistemic"][good] == pytest.approx(spread[good], abs=1e-5)
    assert pool["both_sigma"][good] == pytest.approx(np.hypot(pool["top_sigma"], spread)[good], abs=1e-5)


def test_the_merit_against_the_number_of_members_agrees_with_gathered_ensembles(study, rows):
    files = {"moments": [study.folder / "moments"], "predictions": [study.folder / "predictions"]}
    outputs = {"table": study.folder / "sizes.csv", "figure": study.folder / "sizes.png"}

    def figures(*members):
        job = ensemble_sizes.Job(seed=1, spectra=["toy"], members=members, events=360_000, **files, **outputs)
        ensemble_sizes.run(job)
        return pd.read_csv(job.table)

    [good], [biased] = (figures(name)["fom_analytic"] for name in ("good", "biased"))
    both = figures("good", "biased")
    pools = chain(*(pool_chunks(study.files[pool]) for pool in ("polarized", "unpolarized")))
    [gathered] = merit_of([TunedMethod(name="both", angles="both", weighting="exact")], pools).fom()
    assert good == pytest.approx(expected_fom(length(KAPPAS)), abs=3.5 * rows["exact"]["fom_analytic_error"])
    assert both["fom_analytic"].tolist() == pytest.approx([(good + biased) / 2, gathered], rel=1e-5)
    assert both["fom_spread"].tolist() == pytest.approx([(biased - good) / 2, 0], abs=1e-6)


def test_random_members_depend_on_the_seed_and_not_on_their_order():
    names = [f"member-{index}" for index in range(20)]
    assert random_members(names, 10, 1) == random_members(names[::-1], 10, 1) != random_members(names, 10, 2)


def test_replicates_do_not_depend_on_the_number_of_jobs_and_methods_share_them(study):
    jobs = [study.bootstrap_job(5, jobs=2, index=index) for index in range(2)]
    for job in jobs:
        bootstrap.run(job)
    shared = np.concatenate([read_columns(job.replicates)["unpolarized_q"] for job in jobs])
    alone = read_columns(study.bootstrap_job(200).replicates)["unpolarized_q"]
    assert shared == pytest.approx(alone[: len(shared)], abs=1e-9)
    weighted, exact = alone.reshape(200, -1).T[5:7]
    assert np.corrcoef(weighted, exact)[0, 1] > 0.95


def test_a_wrong_angle_and_a_narrow_grid_are_pointed_out(small):
    gather.run(small.gather_job())
    tune.run(small.tune_job(lambdas=[0, 0.5]))
    bootstrap.run(job := small.bootstrap_job(3))
    table.run(small.table_job([job.replicates], angle_deg=60))
    row = small.rows()["weighted"]
    assert row["polarized_mismatch"] and row["lambda_at_limit"]
    assert row["angle_rmse_deg"] == pytest.approx(30, abs=5)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda columns: {name: values[1:] for name, values in columns.items()}, "2999 rows"),
        (lambda columns: columns | {"flag": 0 * columns["flag"]}, "phi is not finite"),
    ],
)
def test_bad_predictions_are_refused_by_name(small, damage, message):
    path = small.folder / "predictions" / "good-tuning.parquet"
    write_columns(path, damage(read_columns(path)), PREDICTIONS, {})
    with pytest.raises(InputError, match=f"good-tuning.parquet: {message}"):
        gather.run(small.gather_job())
    assert not (small.folder / "tuning.parquet").exists()


def test_an_empty_pool_is_refused(tmp_path):
    with pytest.raises(InputError, match="no events"):
        gather.run(ToyStudy(tmp_path).write_inputs(0).gather_job())


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (METHODS[1:], "the ratios need"),
        ([*METHODS, {"name": "x", "angles": "tops"}], "angles must be one of"),
        ([*METHODS, {"name": "x", "angles": "classifier", "weighting": "sigma"}], "weighting must be"),
    ],
)
def test_impossible_methods_are_refused(methods, message):
    with pytest.raises(ValueError, match=message):
        check_methods([Method(**method) for method in methods], [Ensemble(**entry) for entry in ENSEMBLES])


def test_the_first_formats_still_open():
    folder = Path(__file__).parents[1] / "formats" / "study-1"
    methods = read_tuned(folder / "tuned.parquet")
    assert methods[5].exponent == 0.5
    assert merit_of(methods, pool_chunks(folder / "pool.parquet")).pool == 100
    fits = read_replicates([folder / "replicates.parquet"], [method.name for method in methods])
    fom = 100 * np.abs((fits.unpolarized - fits.unpolarized_pool) / fits.polarized).mean(axis=0)
    assert read_columns(folder / "table.parquet", table.RESULTS)["fom"] == pytest.approx(fom)
