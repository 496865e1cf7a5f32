"""Choose an ensemble's members."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from densemble.ensemble.choice import Choice
from densemble.ensemble.history import read_history
from densemble.statistics.seeds import named_seed


def choose_members(
    wanted: Choice, members: Sequence[Path], seed: int, biases: Callable[[], Mapping[str, float]] = dict
) -> list[str]:
    """The names of those among `members`, which are folders. `biases` scores them for `low-bias`."""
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
    """Of the weights that training kept: those with the lowest validation loss after the start."""
    checks = read_history(member)
    return checks["validation_error"][1:][checks["validation_loss"][1:].argmin()]
