"""Choose an ensemble's members."""

from collections.abc import Iterable, Mapping

from densemble.statistics.seeds import named_seed


def random_members(names: Iterable[str], size: int | None, seed: int) -> list[str]:
    """Each name draws its own lot, so one more candidate displaces at most one member."""
    return best_members({name: named_seed(seed, "member choice", name) for name in names}, size)


def best_members(scores: Mapping[str, float], size: int | None) -> list[str]:
    """The `size` names (None: all) with the lowest scores, in alphabetical order."""
    return sorted(sorted(scores, key=lambda name: (scores[name], name))[:size])
