"""What `densemble.fit_ensemble` returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from densemble.errors import InputError
from densemble.general.results import verdicts, warnings_of
from densemble.general.settings import Label
from densemble.statistics.tabular import Tabular


@dataclass(frozen=True)
class EnsembleFit(Tabular):
    """One sample's results. `result[name]` is a parameter's value and total error."""

    fits: pd.DataFrame
    """The rows of the workflow's table: each parameter by each of the three fits."""
    label_density: pd.DataFrame
    """The labels' density in bins with no shape assumed, its error, and the fitted shape."""
    predictions: pd.DataFrame
    """For each of the sample's examples, in order: the predicted label and its σ."""
    label: Label
    stamp: dict[str, Any]

    def __getitem__(self, name: str) -> tuple[float, float]:
        table = self.table()
        if name not in table.index:
            raise InputError(f"there is no parameter {name!r}; the density has {', '.join(table.index)}")
        return float(table["value"][name]), float(table["total_error"][name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.table().index)

    def table(self, method: Literal["integrated", "weighted", "unweighted"] = "integrated") -> pd.DataFrame:
        """A row for each parameter. The integrated fit is the result; the others are the paper's."""
        return self.fits[self.fits["method"] == method].drop(columns="method").set_index("parameter")

    def printed_table(self) -> pd.DataFrame:
        return (
            self.table()[["value", "total_error"]].rename(columns={"total_error": "error"}).rename_axis(None)
        )

    def heading(self) -> str:
        size = f"{self.stamp['events']:,} examples, by an ensemble of {len(self.stamp['members'])}"
        return f"Density of the labels of {size}, with total errors"

    def warnings(self) -> list[str]:
        """What the two tests found, and the rows with wild inputs."""
        return [*warnings_of(self._columns(), self.stamp), *self.stamp["wild"]]

    def remarks(self) -> list[str]:
        notes = (
            note.removeprefix("integrated: ") for note in self.stamp["notes"] if note.startswith("integrated")
        )
        warnings = (f"Warning: {warning}." for warning in self.warnings())
        return [verdicts(self._columns()), *warnings, *(f"Note: {note}." for note in notes)]

    def _columns(self) -> dict[str, np.ndarray]:
        return {name: self.fits[name].to_numpy() for name in self.fits}
