"""Members' stored training curves, and the choice of an ensemble's members, by those curves or by lot."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from densemble.ensemble.settings import Choice
from densemble.statistics.seeds import named_seed
from densemble.storage.formats import Format
from densemble.storage.parquet import Columns, read_columns, write_columns

HISTORY = Format("training histories", 1)
HISTORY_FILE = "history.parquet"


def write_history(folder: Path, checks: Sequence[Mapping[str, float]], provenance: Mapping[str, Any]) -> None:
    columns = {key: [row[key] for row in checks] for key in checks[0]}
    write_columns(folder / HISTORY_FILE, columns, HISTORY, provenance)


def read_history(folder: Path) -> Columns:
    return read_columns(folder / HISTORY_FILE, HISTORY)


def choose_members(
    wanted: Choice, members: Sequence[Path], seed: int, biases: Callable[[], Mapping[str, float]] = dict
) -> list[str]:
    """The names of the chosen among the folders `members`. `biases` scores them for the choice `low-bias`."""
    if wanted.choice == "random":
        return random_members((member.name for member in members), wanted.size, seed)
    if wanted.choice == "top-error":
        return best_members({member.name: _kept_validation_error(member) for member in members}, wanted.size)
    return best_members(biases(), wanted.size)


def random_members(names: Iterable[str], size: int | None, seed: int) -> list[str]:
    """Each name draws its own lot, so one more candidate displaces at most one member."""
    return best_members({name: named_seed(seed, "member choice", name) for name in names}, size)


def best_members(scores: Mapping[str, float], size: int | None) -> list[str]:
    """The `size` names (None: all) with the lowest scores, in alphabetical order."""
    return sorted(sorted(scores, key=lambda name: (scores[name], name))[:size])


def _kept_validation_error(member: Path) -> float:
    """The validation error at the check whose weights were kept: the one with the lowest validation loss."""
    checks = read_history(member)
    return checks["validation_error"][1:][checks["validation_loss"][1:].argmin()]
