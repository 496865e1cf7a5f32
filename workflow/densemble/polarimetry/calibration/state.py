"""The state of the detector behind one file, as reconstruction measured it and calibration needs it."""

from typing import Literal

import numpy as np
from pydantic import Field

from densemble.settings import Settings

EnergyReference = Literal["shapes", "line", "level2"]


class DetectorState(Settings):
    """`values` describe the tracks as the network saw them, after their charges were divided by `scale`.

    So their `gain` is what is left of the file's, near 1, and noise and threshold are on the model's scale.
    """

    scale: float = 1.0
    values: dict[str, float]
    covariance: list[list[float]]
    """Of `values`, in their order. The gain comes first."""
    reference: EnergyReference = "shapes"
    """What fixed the energy scale."""
    mismatch: float = 0.0
    """What is left between real and simulated shapes, in single tracks' standard deviations."""
    tracks: int = 0
    corrected: dict[str, float] = Field(default_factory=dict)
    """The spread of each uneven gain that was taken out: between `pixels`, across the `chip`, in `time`."""

    @property
    def errors(self) -> dict[str, float]:
        return dict(zip(self.values, np.sqrt(np.diag(self.covariance)).tolist(), strict=True))

    def alternatives(self) -> dict[str, dict[str, float]]:
        """States one error away, independent of each other. Each moves one value and those tied to it."""
        centre, left, states = np.array([*self.values.values()]), np.array(self.covariance), {}
        for index, name in enumerate(self.values):
            if left[index, index] > 0:
                shift = left[index] / np.sqrt(left[index, index])
                left = left - np.outer(shift, shift)
                for mark, sign in (("+", 1), ("-", -1)):
                    states[name + mark] = dict(
                        zip(self.values, (centre + sign * shift).tolist(), strict=True)
                    )
        return states

    def with_gain(self, gain: float, error: float) -> "DetectorState":
        """With a gain that is known from elsewhere. Values that were tied to the gain follow it."""
        covariance = np.array(self.covariance)
        ties = covariance[0] / covariance[0, 0]
        values = np.array([*self.values.values()]) + ties * (gain - self.values["gain"])
        covariance += (error**2 - covariance[0, 0]) * np.outer(ties, ties)
        changes = {
            "values": dict(zip(self.values, values.tolist(), strict=True)),
            "covariance": covariance.tolist(),
        }
        return self.model_copy(update=changes | {"reference": "level2"})

    def describe(self) -> str:
        values, errors = self.values, self.errors
        reference = {"shapes": "the tracks' shapes", "line": "the line", "level2": "Level 2"}[self.reference]
        places = {"pixels": "between pixels", "chip": "across the chip", "time": "in time"}
        evened = ", ".join(f"{spread:.0%} {places[kind]}" for kind, spread in self.corrected.items())
        return (
            f"gain {self.scale * values['gain']:.3f} ± {self.scale * errors['gain']:.3f} of the model's "
            f"(from {reference}), {values['pressure']:.0f} ± {errors['pressure']:.0f} mbar"
            + (f"; gains evened out: {evened}" if evened else "")
        )


class Findings(Settings):
    """What an event file records of its detector: the state, or how its tracks are unlike the model's."""

    state: DetectorState | None = None
    differences: tuple[str, ...] = ()
