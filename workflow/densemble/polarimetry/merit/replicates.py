"""The stored form of bootstrap fits: a row for each replicate and method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from densemble.errors import InputError
from densemble.storage.formats import Format
from densemble.storage.parquet import read_columns, read_stamp, write_columns

REPLICATES = Format("bootstrap replicates", 1)
_VECTORS = ("polarized", "unpolarized", "polarized_pool", "unpolarized_pool")


@dataclass(frozen=True)
class Replicates:
    """Fits as q + iu, shaped (replicates, methods). Those of the whole pools are the same in every row."""

    events: int
    polarized: np.ndarray
    unpolarized: np.ndarray
    polarized_pool: np.ndarray
    unpolarized_pool: np.ndarray


def write_replicates(
    path: Path,
    fits: Replicates,
    indices: Sequence[int],
    methods: Sequence[str],
    provenance: Mapping[str, Any],
) -> None:
    columns = {"replicate": np.repeat(indices, len(methods)), "method": np.tile(methods, len(indices))}
    for name in _VECTORS:
        vectors = np.broadcast_to(getattr(fits, name), fits.polarized.shape).ravel()
        columns |= {f"{name}_q": vectors.real, f"{name}_u": vectors.imag}
    write_columns(path, columns, REPLICATES, {**provenance, "events": fits.events})


def read_replicates(paths: Sequence[Path], methods: Sequence[str]) -> Replicates:
    files = [read_columns(path, REPLICATES) for path in paths]
    for path, file in zip(paths, files, strict=True):
        if list(dict.fromkeys(file["method"])) != list(methods):
            raise InputError(f"{path}: made for other methods than the tuned ones; run its bootstrap again")
    vectors = (
        np.concatenate([file[f"{name}_q"] + 1j * file[f"{name}_u"] for file in files]) for name in _VECTORS
    )
    return Replicates(
        read_stamp(paths[0])["events"], *(values.reshape(-1, len(methods)) for values in vectors)
    )
