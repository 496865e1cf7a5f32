"""Data and simulation as the unfolding reads them: checked columns, in chunks."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from densemble.errors import InputError
from densemble.parallel import ordered_map
from densemble.statistics.arrays import unmasked
from densemble.statistics.terms import in_radians
from densemble.storage.tables import Table
from densemble.unfolding.settings import Coordinate, Unfolding

ALL = "all"
_CHUNK = 1 << 15
_PLACEHOLDER_EXCESS = 10
Rows = slice | np.ndarray


class Chunk(NamedTuple):
    """Some events. `collisions` are the rows at which each collision starts, and the end; or None."""

    rows: Rows
    collisions: np.ndarray | None


@dataclass(frozen=True)
class Coordinates:
    variables: Sequence[np.ndarray]
    angles: Sequence[np.ndarray]

    def take(self, rows: Rows, count: int) -> tuple[np.ndarray, np.ndarray]:
        return stack(self.variables, rows, count), stack(self.angles, rows, count)


def stack(columns: Sequence[np.ndarray], rows: Rows, count: int) -> np.ndarray:
    return np.column_stack([np.empty((count, 0)), *(column[rows] for column in columns)])


@dataclass(frozen=True)
class Data:
    measured: Coordinates
    weights: np.ndarray
    groups: np.ndarray | None
    relative_errors: np.ndarray | None  # of the weights, where rows are the bins of a histogram

    def noise(self, rows: Rows) -> np.ndarray | float:
        """Each row's error over its weight, which for one event is 1."""
        return 1.0 if self.relative_errors is None else self.relative_errors[rows]

    def take(self, rows: np.ndarray) -> "Data":
        variables, angles = (
            [x[rows] for x in each] for each in (self.measured.variables, self.measured.angles)
        )
        groups, errors = (None if x is None else x[rows] for x in (self.groups, self.relative_errors))
        return Data(Coordinates(variables, angles), self.weights[rows], groups, errors)

    def chunks(self) -> Iterator[Chunk]:
        """Every row once, with the rows of a collision together."""
        if self.groups is None:
            yield from (Chunk(slice(i, i + _CHUNK), None) for i in range(0, len(self.weights), _CHUNK))
            return
        order, starts = self._collisions
        for first, last in pairwise([*range(0, len(starts) - 1, _CHUNK), len(starts) - 1]):
            yield Chunk(order[starts[first] : starts[last]], starts[first : last + 1] - starts[first])

    @property
    def independent_events(self) -> int:
        return len(self.weights) if self.groups is None else len(self._collisions[1]) - 1

    @cached_property
    def _collisions(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.groups is not None
        order = np.argsort(self.groups, kind="stable")
        return order, np.flatnonzero(np.diff(self.groups[order], prepend=-np.inf, append=np.inf))


@dataclass(frozen=True)
class Simulation(Data):
    """Every generated event. `acceptance` is 0 for a rejected one, and else its extra efficiency."""

    generated: Coordinates
    acceptance: np.ndarray
    averaged: Sequence[np.ndarray]

    @cached_property
    def origins(self) -> np.ndarray:
        """Columns are averaged about these: far from zero, their variance would be lost in rounding."""
        return np.array([np.median(column[:_CHUNK]) for column in self.averaged])


class _Columns:
    """A table, or any mapping of names to arrays, whose faults are named with their place."""

    def __init__(self, source: Table | Mapping[str, Any], what: str, names: Iterable[str | None]) -> None:
        self._source = source
        self.what = str(source.path) if isinstance(source, Table) else what
        wanted = list(dict.fromkeys(filter(None, names)))
        self._read = dict(zip(wanted, ordered_map(self._load, wanted), strict=True))
        shapes = {values.shape for values in self._read.values()}
        self.rows = self._read[wanted[0]].size
        if shapes != {(self.rows,)} or not self.rows:
            raise InputError(
                f"{self.what}: the columns are empty or of unequal lengths; give one value a row"
            )

    def __call__(self, name: str, needed: np.ndarray | bool = True) -> np.ndarray:
        """A column that is finite in the `needed` rows."""
        values = self._read[name]
        self.require(name, np.isfinite(values) | np.logical_not(needed), "the value is missing; fill it in")
        return values

    def _load(self, name: str) -> np.ndarray:
        if isinstance(self._source, Table):
            return self._source.numbers(name, missing=True)
        if name not in self._source:
            raise InputError(f"{self.what}: no column {name!r} among {', '.join(map(str, self._source))}")
        return np.asarray(unmasked(self._source[name]), dtype=float)

    def require(self, name: str, good: np.ndarray, cause: str) -> None:
        if not good.all():
            if isinstance(self._source, Table):
                self._source.refuse(name, int(good.argmin()), cause)
            raise InputError(f"{self.what}, column {name!r}, index {good.argmin()}: {cause}")

    def coordinates(
        self, settings: Unfolding, name_of: Callable[[Coordinate], str], needed: np.ndarray | bool = True
    ) -> Coordinates:
        angles = []
        for name in map(name_of, settings.angles):
            # Rejected events often hold a placeholder such as -999.
            values = self(name) if needed is True else np.where(needed, self(name, needed), 0)
            angles.append(in_radians(values, settings.degrees, f"{self.what}: {name!r}", "'degrees: true'"))
        return Coordinates([self(name_of(variable), needed) for variable in settings.variables], angles)

    def weights_and_groups(self, weight: str | None, group: str | None) -> tuple[np.ndarray, Any]:
        weights = self(weight) if weight else np.broadcast_to(1.0, self.rows)
        if not weights.sum() > 0:
            raise InputError(f"{self.what}: the weights in {weight!r} must have a positive sum")
        return weights, self(group) if group else None


def data_from(source: Table | Mapping[str, Any], settings: Unfolding) -> Data:
    names = [each.in_data for each in settings.coordinates]
    columns = _Columns(source, "the data", [*names, settings.data_weight, settings.data_group])
    measured = columns.coordinates(settings, lambda coordinate: coordinate.in_data)
    return Data(measured, *columns.weights_and_groups(settings.data_weight, settings.data_group), None)


def simulation_from(source: Table | Mapping[str, Any], settings: Unfolding) -> Simulation:
    names = [name for each in settings.coordinates for name in (each.generated, each.measured)]
    has_all = source.has(ALL) if isinstance(source, Table) else ALL in source
    flag = None if settings.accepted == ALL and not has_all else settings.accepted
    others = [flag, settings.efficiency, settings.simulation_weight, settings.simulation_group]
    columns = _Columns(source, "the simulation", [*names, *settings.means, *others])
    generated = columns.coordinates(settings, lambda coordinate: coordinate.generated)
    if flag:
        flags = columns(flag)
        columns.require(flag, (flags == 0) | (flags == 1), "it must be 0 or 1, or true or false")
        accepted = flags == 1
    elif settings.accepted:
        accepted = np.ones(columns.rows, bool)
        _refuse_placeholders(columns, settings)
    else:
        accepted = np.any(
            [np.isfinite(columns(each.measured, False)) for each in settings.coordinates], axis=0
        )
        _refuse_placeholders(columns, settings)
        if accepted.all():
            raise InputError(
                f"{columns.what}: every event has measured values, so nothing tells the acceptance. Keep the "
                "rejected events' rows and name the flag under 'accepted'; or, if no generated event was "
                "rejected, say 'accepted: all'"
            )
    acceptance = accepted
    if settings.efficiency:
        acceptance = np.where(accepted, columns(settings.efficiency, accepted), 0)
        columns.require(settings.efficiency, acceptance >= 0, "an efficiency cannot be negative")
    return Simulation(
        columns.coordinates(settings, lambda coordinate: coordinate.measured, accepted),
        *columns.weights_and_groups(settings.simulation_weight, settings.simulation_group),
        None,
        generated,
        acceptance,
        [columns(name) for name in settings.averaged],
    )


def _refuse_placeholders(columns: _Columns, settings: Unfolding) -> None:
    """A 0 or -999 that marks a rejected event must not be taken for a measurement."""
    for each in settings.coordinates:
        generated, measured = (columns(name, False)[:_CHUNK] for name in (each.generated, each.measured))
        values, counts = np.unique(measured[np.isfinite(measured)], return_counts=True)
        others = np.sort(counts)[:-1]
        if len(others) and counts.max() > _PLACEHOLDER_EXCESS * max(others[-1], 5):
            value = values[counts.argmax()]
            if np.mean(generated == value) < counts.max() / len(measured) / 2:
                raise InputError(
                    f"{columns.what}: column {each.measured!r} is often exactly {value:g}, like a "
                    "placeholder for rejected events; name the column of accepted events under 'accepted', "
                    "or leave their measured values empty"
                )
