"""What the training inputs are like: their limits, and a few numbers by which other examples are compared."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from densemble.general.examples import ExampleFile
from densemble.general.wild_inputs import are_wild, input_limits

_FILE, WILD_ROWS_FILE = "inputs.npz", "wild_rows.npy"
_MOST_VALUES = 50
_PATTERNS, _ROWS_FOR_PATTERNS = 8, 500


@dataclass(frozen=True)
class InputProfile:
    limits: np.ndarray
    patterns: np.ndarray
    """Principal components, in columns. A short vector has none, and is compared value by value."""
    names: np.ndarray
    """The names of the columns that `describe` returns."""

    @classmethod
    def of(cls, training: ExampleFile, columns: Sequence[str]) -> "InputProfile":
        """Learn it from the training set: patterns from held-out examples would favour those."""
        inputs, size = training.fair_inputs(), math.prod(training.shapes["inputs"])
        limits = input_limits(inputs)
        if size <= _MOST_VALUES:
            names = columns if len(columns) == size else [f"input {index + 1}" for index in range(size)]
            return cls(limits, np.empty((size, 0)), np.array(names))
        some = (
            inputs[:: -(-len(inputs) // _ROWS_FOR_PATTERNS)]
            .clip(*limits[:2])
            .reshape(-1, size)
            .astype(np.float64)
        )
        scale = some.std(axis=0)
        scale = np.maximum(scale, 0.1 * np.median(scale[scale > 0]) if scale.any() else 1)
        patterns = np.linalg.svd((some - some.mean(axis=0)) / scale, full_matrices=False)[2][:_PATTERNS]
        components = [f"principal component {index + 1}" for index in range(len(patterns))]
        return cls(
            limits,
            (patterns / scale).T,
            np.array(["their mean", "their spread", "their roughness", *components]),
        )

    @classmethod
    def read(cls, folder: Path) -> "InputProfile":
        with np.load(folder / _FILE) as arrays:
            return cls(**arrays)

    def write(self, folder: Path) -> None:
        np.savez(folder / _FILE, limits=self.limits, patterns=self.patterns, names=self.names)

    def describe(self, files: Iterable[ExampleFile]) -> np.ndarray:
        """The numbers by which examples are compared, with a row for each example."""
        blocks = (block.arrays["inputs"] for file in files for block in file.blocks(["inputs"]))
        return np.vstack([self._described(inputs.reshape(len(inputs), -1)) for inputs in blocks])

    def wild_rows(self, files: Iterable[ExampleFile]) -> np.ndarray:
        """The rows with a wild input, counted from 0 through the user's files in their order."""
        blocks = (block.arrays for file in files for block in file.blocks(["inputs", "rows"]))
        return np.sort(
            np.concatenate([each["rows"][are_wild(each["inputs"], self.limits)] for each in blocks])
        )

    def _described(self, flat: np.ndarray) -> np.ndarray:
        if not self.patterns.size:
            return flat
        flat = flat.astype(np.float64)
        return np.c_[
            flat.mean(axis=1), flat.std(axis=1), np.abs(np.diff(flat)).mean(axis=1), flat @ self.patterns
        ]
