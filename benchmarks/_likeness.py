"""How well a classifier tells real tracks from simulated ones, on the moment analysis's measures."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score

from densemble.tracks.clusters import main_clusters
from densemble.tracks.moments import analyse_moments


def _measures(tracks, threshold):
    clusters = main_clusters(tracks, threshold)
    clusters = clusters.take(clusters.pixels > 0)
    found, peak = (
        analyse_moments(clusters, threshold),
        np.maximum.reduceat(clusters.charge, clusters.offsets[:-1]),
    )
    length, width = found.m2l + 1e-9, found.m2t + 1e-9
    shapes = [length, width, length / width, np.abs(found.m3l) / length**1.5]
    return np.column_stack([found.pha, found.pixels, found.pha / found.pixels, peak / found.pha, *shapes])


def separation(real, simulated, threshold):
    """The cross-validated area under the ROC curve: 0.5 for tracks that are alike."""
    samples = [_measures(tracks, threshold) for tracks in (real, simulated)]
    is_real = np.repeat([True, False], [len(sample) for sample in samples])
    classifier = HistGradientBoostingClassifier(max_depth=3, learning_rate=0.05, random_state=0)
    return float(cross_val_score(classifier, np.vstack(samples), is_real, cv=5, scoring="roc_auc").mean())
