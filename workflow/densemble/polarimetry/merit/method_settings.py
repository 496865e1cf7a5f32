"""The methods that the table compares."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from densemble.polarimetry.merit.ensemble_settings import MOMENTS, Ensemble
from densemble.settings import Settings

Weighting = Literal["none", "ellipticity-cut", "ellipticity", "confidence-cut", "sigma", "exact"]
BASELINES: dict[str, Weighting] = {"moments": "none", "weighted_moments": "ellipticity"}


class Method(Settings):
    """Angles from the moment analysis or from a named ensemble, and a way to weight them."""

    name: str = Field(min_length=1)
    angles: str
    weighting: Weighting = "none"


def check_methods(methods: Sequence[Method], ensembles: Sequence[Ensemble]) -> None:
    """Raise a ValueError for methods that the study could not evaluate."""
    allowed = {MOMENTS: ("none", "ellipticity-cut", "ellipticity")} | {
        ensemble.name: ("none", "confidence-cut") if ensemble.classifies else ("none", "sigma", "exact")
        for ensemble in ensembles
    }
    for method in methods:
        if method.angles not in allowed:
            raise ValueError(f"method {method.name}: angles must be one of {', '.join(allowed)}")
        if method.weighting not in allowed[method.angles]:
            choices = ", ".join(allowed[method.angles])
            raise ValueError(f"method {method.name}: weighting must be one of {choices} for {method.angles}")
    for weighting in BASELINES.values():
        baseline(methods, weighting)


def baseline(methods: Sequence[Method], weighting: Weighting) -> int:
    """The place in `methods` of the moment analysis with this weighting."""
    for index, method in enumerate(methods):
        if (method.angles, method.weighting) == (MOMENTS, weighting):
            return index
    raise ValueError(f"the ratios need a method with angles {MOMENTS} and weighting {weighting}; add one")
