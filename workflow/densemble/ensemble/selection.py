"""Choose an ensemble's members."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from densemble.ensemble.history import HISTORY
from densemble.statistics.seeds import named_seed
from densemble.storage.parquet import read_columns


def random_members(names: Iterable[str], size: int | None, seed: int) -> list[str]:
    """Each name draws its own lot, so one more candidate displaces at most one member."""
    return best_members({name: named_seed(seed, "member choice", name) for name in names}, size)


def best_members(scores: Mapping[str, float], size: int | None) -> list[str]:
    """The `size` names (None: all) with the lowest scores, in alphabetical order."""
    return sorted(sorted(scores, key=lambda name: (scores[name], name))[:size])


def kept_validation_error(history: Path) -> float:
    """Of the weights that training kept: those with the lowest validation loss after the start."""
    checks = read_columns(history, HISTORY)
    return checks["validation_error"][1:][checks["validation_loss"][1:].argmin()]
