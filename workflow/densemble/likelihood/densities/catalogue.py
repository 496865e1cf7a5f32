"""Choose the density that a model names, after checking that the data lie in its support."""

from dataclasses import replace

import numpy as np

from densemble.errors import InputError, require
from densemble.likelihood.densities import angles, classes, peaks
from densemble.likelihood.densities.custom import custom
from densemble.likelihood.densities.density import Density
from densemble.likelihood.densities.sums import sum_of_shapes
from densemble.likelihood.integrals import MOST_DIMENSIONS
from densemble.likelihood.model import ANGULAR, DISCRETE, Model
from densemble.likelihood.prior import TURN
from densemble.likelihood.sample import FitSample

_BUILT_IN = {
    "gaussian": peaks.gaussian,
    "cauchy": peaks.cauchy,
    "von-mises": angles.von_mises,
    "fourier": angles.fourier,
    "polarization": angles.polarization,
    "binomial": classes.binomial,
    "categorical": classes.categorical,
}


def build_density(model: Model, sample: FitSample) -> Density:
    density = (sum_of_shapes if model.shapes else _BUILT_IN.get(model.density, custom))(model, sample)
    if model.is_custom and sample.posteriors and sample.posteriors.prior.kind == "angle":
        return replace(density, angular=True, centre=0.0, spread=TURN)
    return density


def in_range(model: Model, values: np.ndarray) -> np.ndarray:
    """Whether each value lies in the model's range. With several ranges, the last axis runs over them."""
    low, high = np.transpose(model.ranges or model.range or (-np.inf, np.inf))
    if model.range and model.density in ANGULAR:
        return (values - low + 1e-9) % TURN <= high - low + 2e-9
    return (values >= low) & (values <= high)


def check_support(model: Model, sample: FitSample) -> None:
    name, values = model.density, sample.values
    if sample.covariates.shape[1] != len(model.covariates):
        raise InputError(
            f"{len(model.covariates)} covariates are named, but {sample.covariates.shape[1]} given"
        )
    if sample.dimensions > 1 and (model.shapes or not (name == "gaussian" or model.is_custom)):
        raise InputError("only the gaussian density and your own take several columns")
    if model.limits and len(model.limits) != sample.dimensions:
        raise InputError(f"give a range for each of the {sample.dimensions} columns; an end may be inf")
    if len(model.limits) > MOST_DIMENSIONS:
        raise InputError(f"at most {MOST_DIMENSIONS} columns can be normalised over ranges; fit fewer")
    if not sample.is_exact and (
        model.shapes or model.extended or model.ranges or (model.range and model.covariates)
    ):
        raise InputError(
            "yields, the shapes of sums, and a range with several columns or covariates need exact values, "
            "without noise or posteriors"
        )
    if sample.trials is not None and name != "binomial":
        raise InputError("only the binomial density takes trials")
    if sample.noise is not None and name in DISCRETE:
        raise InputError("a class has no measurement noise σ; give λ to use σ for weights")
    if sample.posteriors:
        kind = sample.posteriors.prior.kind
        suited = {"angle": ANGULAR, "class": DISCRETE}.get(kind, ("gaussian", "cauchy"))
        if not (model.is_custom or name in suited):
            raise InputError(
                f"these are predictions of a {kind}, which fit {', '.join(suited)} or your own density"
            )
        if name == "binomial" and sample.posteriors.weight.shape[1] != 2:
            raise InputError(
                "the binomial density needs predictions of two classes; use categorical for more"
            )
        return
    if name in ANGULAR:
        cause = (
            "is over two turns in radians; if the angles are in degrees, say so (--degrees, or degrees=True)"
        )
        require(np.abs(values) <= 2 * TURN, cause, values)
    if name == "categorical":
        require((values >= 0) & (values % 1 == 0), "is not a class: number them 0, 1, 2, ...", values)
    elif sample.trials is not None:
        trials = sample.trials
        require((trials >= 0) & (trials % 1 == 0), "is not a count of trials", trials)
        cause = "is outside the binomial's support: a whole number from 0 to the row's trials"
        require((values >= 0) & (values % 1 == 0) & (values <= trials[:, None]), cause, values)
    elif name == "binomial":
        cause = "is outside the binomial's support, 0 or 1; for counts, give the trials (--trials-column)"
        require((values == 0) | (values == 1), cause, values)
    if model.limits:
        unit = " (the command's --range is in degrees)" if name in ANGULAR else ""
        cause = (
            f"is outside the range{unit}, the density's support; widen it, or leave such rows out "
            "(--drop-outside, or drop_outside=True)"
        )
        require(in_range(model, values), cause, values)
