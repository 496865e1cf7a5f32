"""Shares of the five cuts of diamond, against QuaPy's methods on the same posteriors and held-out rows."""

import numpy as np
from quapy.method.aggregative import CC, EMQ, PACC, KDEyML
from sklearn.base import BaseEstimator, ClassifierMixin

from benchmarks._real_tables import CUTS, Pool
from benchmarks._timing import one_thread
from densemble.general.analysis import corrected
from densemble.general.calibration import calibrated, fit_calibration, likeness
from densemble.general.held_out import Labelled
from densemble.general.label_density import estimate_density
from densemble.likelihood.model import Model
from densemble.likelihood.sample import FitSample
from densemble.statistics.seeds import named_rng

SAMPLES, SAMPLE_ROWS, HELD_OUT_ROWS = 100, 1000, 5000
MODEL = Model(density="categorical")
PEERS = {
    "Counting predictions (CC)": lambda classifier, held_out: CC(classifier, fit_classifier=False),
    "PACC": lambda classifier, held_out: PACC(classifier, fit_classifier=False, val_split=held_out),
    "EMQ": lambda classifier, held_out: EMQ(classifier, fit_classifier=False),
    "EMQ with BCTS": lambda classifier, held_out: EMQ(
        classifier, fit_classifier=False, val_split=held_out, calib="bcts"
    ),
    "KDEy-ML": lambda classifier, held_out: KDEyML(classifier, fit_classifier=False, val_split=held_out),
}


class Given(ClassifierMixin, BaseEstimator):
    """A classifier whose inputs are already the classes' probabilities."""

    def fit(self, probabilities, labels):
        self.classes_ = np.unique(labels)
        return self

    def predict_proba(self, probabilities):
        return probabilities

    def predict(self, probabilities):
        return probabilities.argmax(axis=1)


def repetition(pool: Pool, posteriors, index: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each method's misses, and densemble's total errors."""
    rng, classes = named_rng(0, "cuts", index), pool.labels[:, 0].astype(int)
    held, rest = np.split(rng.permutation(len(classes)), [HELD_OUT_ROWS])
    shares = rng.dirichlet(np.full(len(CUTS), 2.0))
    counts = rng.multinomial(SAMPLE_ROWS, shares)
    rows = np.concatenate([rest[classes[rest] == each][:count] for each, count in enumerate(counts)])
    known, unknown, tuning = posteriors.take(held), posteriors.take(rows), posteriors.take(held[::2])
    mend = fit_calibration(tuning, pool.labels[held[::2]], likeness(tuning, unknown))
    sample, held_out = FitSample(posteriors=calibrated(unknown, mend)), calibrated(known, mend)
    result = corrected(MODEL, estimate_density(MODEL, sample, Labelled(held_out, pool.labels[held])))
    found, labelled = {"densemble": result.fit.values}, (known.weight, classes[held])
    for name, peer in PEERS.items():
        found[name] = peer(Given().fit(*labelled), labelled).fit(*labelled).predict(unknown.weight)
    return {name: values - shares for name, values in found.items()}, result.total_error


@one_thread()
def run() -> list[dict]:
    pool = Pool.trained("cuts", 12_000)
    posteriors = pool.predict(pool.inputs)
    misses, errors = zip(*(repetition(pool, posteriors, index) for index in range(SAMPLES)), strict=True)
    ours, rows = np.abs([each["densemble"] for each in misses]), []
    for name in misses[0]:
        own = np.abs([each[name] for each in misses])
        excess = (own - ours).mean(axis=1)
        rows.append(
            {
                "method": name,
                "mean absolute miss, points": 100 * own.mean(),
                "less densemble's": 100 * excess.mean(),
                "±": 100 * excess.std() / np.sqrt(SAMPLES),
            }
        )
    rows[0] |= {
        f"in {level}%": 100 * (ours < z * np.array(errors)).mean() for level, z in ((68, 1), (95, 1.96))
    }
    return rows
