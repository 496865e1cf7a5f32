"""Data and simulation as the unfolding reads them: checked columns, in chunks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from densemble.errors import InputError
from densemble.statistics.terms import in_radians
from densemble.storage.tables import Table
from densemble.unfolding.settings import Coordinate, Unfolding

_CHUNK = 1 << 15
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


class _Columns:
    """A table, or any mapping of names to arrays, whose faults are named with their place."""

    def __init__(self, source: Table | Mapping[str, Any], what: str) -> None:
        self._source = source
        self.what = str(source.path) if isinstance(source, Table) else what
        self._read: dict[str, np.ndarray] = {}

    def __call__(self, name: str, needed: np.ndarray | bool = True) -> np.ndarray:
        """A column that is finite in the `needed` rows."""
        if name not in self._read:
            self._read[name] = self._load(name)
        values = self._read[name]
        self.require(name, np.isfinite(values) | np.logical_not(needed), "the value is missing; fill it in")
        return values

    def _load(self, name: str) -> np.ndarray:
        if isinstance(self._source, Table):
            return self._source.numbers(name, missing=True)
        if name not in self._source:
            raise InputError(f"{self.what}: no column {name!r} among {', '.join(map(str, self._source))}")
        values = np.asarray(self._source[name], dtype=float)
        if values.ndim != 1 or not len(values) or any(len(values) != len(v) for v in self._read.values()):
            raise InputError(f"{self.what}: column {name!r} is empty, or not as long as the others")
        return values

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
        rows = len(next(iter(self._read.values())))
        weights = self(weight) if weight else np.broadcast_to(1.0, rows)
        if not weights.sum() > 0:
            raise InputError(f"{self.what}: the weights in {weight!r} must have a positive sum")
        return weights, self(group) if group else None


def data_from(source: Table | Mapping[str, Any], settings: Unfolding) -> Data:
    columns = _Columns(source, "the data")
    measured = columns.coordinates(settings, lambda coordinate: coordinate.in_data)
    return Data(measured, *columns.weights_and_groups(settings.data_weight, settings.data_group))


def simulation_from(source: Table | Mapping[str, Any], settings: Unfolding) -> Simulation:
    columns = _Columns(source, "the simulation")
    generated = columns.coordinates(settings, lambda coordinate: coordinate.generated)
    if settings.accepted:
        flags = columns(settings.accepted)
        columns.require(settings.accepted, (flags == 0) | (flags == 1), "it must be 0 or 1, or true or false")
        accepted = flags == 1
    else:
        coordinates = [*settings.variables, *settings.angles]
        accepted = np.any([np.isfinite(columns(each.measured, False)) for each in coordinates], axis=0)
    acceptance = accepted
    if settings.efficiency:
        acceptance = np.where(accepted, columns(settings.efficiency, accepted), 0)
        columns.require(settings.efficiency, acceptance >= 0, "an efficiency cannot be negative")
    return Simulation(
        columns.coordinates(settings, lambda coordinate: coordinate.measured, accepted),
        *columns.weights_and_groups(settings.simulation_weight, settings.simulation_group),
        generated,
        acceptance,
        [columns(name) for name in settings.averaged],
    )
