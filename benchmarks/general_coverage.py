"""The general study on real tables: coverage of its errors and band, and the alarms of its two tests.

An ensemble is trained once for each table. Each repetition draws its own held-out examples and sample from
the other rows, with another mean and width. The truth is the Gaussian fit to the labels of an endless sample.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks._real_tables import Pool
from benchmarks._shifted_samples import DESIGNS, draw
from benchmarks._timing import one_thread
from densemble.general.agreement import InputColumns, check_inputs, shape_p_value
from densemble.general.analysis import corrected
from densemble.general.calibration import calibrated, fit_calibration, fit_own_calibration, likeness
from densemble.general.density_table import density_columns
from densemble.general.held_out import Labelled
from densemble.general.label_density import estimate_density
from densemble.likelihood.model import Model
from densemble.likelihood.sample import FitSample
from densemble.statistics.seeds import named_rng

GAUSSIAN = Model(density="gaussian")
# The labels' shape, whether the inputs have changed, the sample's own labelled examples, and repetitions.
_CHANGED = [("Gaussian", True, 100, 50), ("skewed", True, 30, 40)]
CASES = {
    "flights": [("Gaussian", False, 0, 200), ("skewed", False, 0, 50), ("flat", False, 0, 50), *_CHANGED],
    "diamonds": [("Gaussian", False, 0, 120), ("skewed", False, 0, 40), ("flat", False, 0, 40), *_CHANGED],
}


def changed(name: str, inputs: np.ndarray) -> np.ndarray:
    """Departures logged 20% and 5 minutes later; stones measured 3% larger."""
    if name == "flights":
        return inputs * np.float32([1.2, 1, 1, 1]) + np.float32([5, 0, 0, 0])
    return inputs * np.float32([1, 1, 1, 1.03, 1.03, 1.03])


def repetitions(name: str, pool: Pool, seed: int = 0) -> Iterator[dict]:
    usual = pool.predict(pool.inputs)
    for shape, is_changed, own_rows, count in CASES[name]:
        for index in range(count):
            rng = named_rng(seed, name, shape, is_changed, own_rows, index)
            rows = draw(rng, pool.labels[:, 0], DESIGNS[name], shape)
            inputs, labels = pool.inputs[rows.sample], pool.labels[rows.sample]
            inputs = changed(name, inputs) if is_changed else inputs
            raw, tuning = pool.predict(inputs), rows.held_out[::2]
            mend = fit_calibration(usual.take(tuning), pool.labels[tuning], likeness(usual.take(tuning), raw))
            held_out = Labelled(calibrated(usual.take(rows.held_out), mend), pool.labels[rows.held_out])
            if own_rows:
                mend = fit_own_calibration(raw.take(np.s_[:own_rows]), labels[:own_rows])
            posteriors = calibrated(raw, mend)
            own = Labelled(posteriors.take(np.s_[:own_rows]), labels[:own_rows]) if own_rows else None
            density = estimate_density(GAUSSIAN, FitSample(posteriors=posteriors), held_out, own=own)
            result, band = corrected(GAUSSIAN, density), density_columns(density)
            truth = np.array([rows.population.mean(), rows.population.std()])
            naive = np.array([raw.mean.mean(), raw.mean.std()])
            columns = InputColumns(["input"] * inputs.shape[1], inputs, pool.inputs[rows.held_out])
            yield {
                "case": shape + ", changed inputs" * is_changed + f", {own_rows} own labels" * (own_rows > 0),
                "miss": (result.fit.values - truth) / truth[1],
                "pull": (result.fit.values - truth) / result.total_error,
                "naive miss": (naive - truth) / truth[1],
                "naive pull": (naive - truth) / (naive[1] / np.sqrt([len(inputs), 2 * len(inputs)])),
                "band": _band_coverage(band, rows.population, DESIGNS[name].step, rng),
                "shape": shape_p_value(density),
                "inputs": check_inputs(density, columns).p_value,
            }


def _band_coverage(band: dict, population: np.ndarray, step: float, rng: np.random.Generator) -> float:
    """The share of the labels that lie in bins whose 95% band holds the true density."""
    spread = population + (step == 1) * rng.uniform(-0.5, 0.5, len(population))
    edges = np.r_[band["low"], band["high"][-1]]
    shares = np.histogram(spread, edges)[0] / len(spread)
    return np.average(
        np.abs(band["density"] - shares / np.diff(edges)) < 1.96 * band["error"], weights=shares
    )


def summary(name: str, found: pd.DataFrame) -> Iterator[dict]:
    def both(values: np.ndarray, digits: int = 0) -> str:
        return ", ".join(f"{100 * value:.{digits}f}" for value in values)

    unchanged = found[~found["case"].str.contains("changed")]
    for case, rows in [*found.groupby("case", sort=False), ("all unchanged", unchanged)]:
        pull, miss, naive_pull, naive_miss = (
            np.stack(rows[key]) for key in ("pull", "miss", "naive pull", "naive miss")
        )
        yield {
            "table": name,
            "case": case,
            "samples": len(rows),
            "in 68%: location, scale": both((np.abs(pull) < 1).mean(axis=0)),
            "in 95%": both((np.abs(pull) < 1.96).mean(axis=0)),
            "RMS miss, % of width": both(np.sqrt((miss**2).mean(axis=0)), 1),
            "naive: in 95%": both((np.abs(naive_pull) < 1.96).mean(axis=0)),
            "naive: RMS miss": both(np.sqrt((naive_miss**2).mean(axis=0))),
            "in 95% band": both([rows["band"].mean()]),
            "shape p < 1%, 10%": both([(rows["shape"] < level).mean() for level in (0.01, 0.1)], 1),
            "inputs p < 1%, 10%": both([(rows["inputs"] < level).mean() for level in (0.01, 0.1)], 1),
        }


@one_thread()
def run() -> list[dict]:
    rows = []
    for name, design in DESIGNS.items():
        rows += summary(name, pd.DataFrame(repetitions(name, Pool.trained(name, design.training))))
    return rows
