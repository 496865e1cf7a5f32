"""A kernel density from a user's table, and its results as a table and as plain data."""

from typing import Any

import numpy as np

from densemble.errors import InputError
from densemble.kde.density import ClaraKDE
from densemble.kde.settings import DensitySettings
from densemble.statistics.sums import effective_events
from densemble.storage.columns import take
from densemble.storage.naming import naming
from densemble.storage.tables import Table, read_table


def fit_table(settings: DensitySettings) -> ClaraKDE:
    table = _read(settings)
    columns = {name: table.numbers(name) for name in settings.columns}
    weights = table.weights(settings.weight_column, signed=True) if settings.weight_column else None
    kept = table.unflagged()
    periodic, bounds = _by_column(settings.periodic, settings), _by_column(settings.bounds, settings)
    for name, (low, high) in bounds.items():
        clipped = np.clip(columns[name], low, high)
        if low is None or high is None or low < high:
            table.require(
                name, (clipped == columns[name]) | ~kept, "is beyond the bounds; widen them or delete the row"
            )
    model = ClaraKDE(settings.bandwidth, settings.gamma, periodic, bounds, settings.local)
    model.set_params(folds=settings.folds, optimizer=settings.optimizer, random_state=settings.seed)
    with naming(settings.table):
        return model.fit(take(columns, kept), sample_weight=None if weights is None else weights[kept])


def _read(settings: DensitySettings) -> Table:
    used = [*settings.columns, *filter(None, [settings.weight_column])]
    return read_table(settings.table, settings.tree).flattened(used)


def _by_column(given: dict[str, Any], settings: DensitySettings) -> dict[str, Any]:
    known = {name.casefold(): name for name in settings.columns}
    for name in given:
        if name.casefold() not in known:
            raise InputError(
                f"{name!r} is not among the columns {', '.join(settings.columns)}; add it to them"
            )
    return {name if name in settings.columns else known[name.casefold()]: v for name, v in given.items()}


def density_table(model: ClaraKDE, settings: DensitySettings) -> dict[str, np.ndarray]:
    """The evaluation points, in their given order, and `density`."""
    if settings.grid:
        points = model.grid(settings.grid)
    elif settings.sample:
        points = model.sample(settings.sample, settings.seed)
    else:
        table = read_table(settings.at) if settings.at else _read(settings)
        points = table.matrix(settings.columns)
    return dict(zip(settings.columns, points.T, strict=True)) | {"density": model.density(points)}


def density_result(model: ClaraKDE) -> dict[str, Any]:
    result = {
        "columns": model.columns_,
        "bandwidth": model.bandwidth_.tolist(),
        "gamma": model.gamma,
        "events": len(model.weights_),
        "effective_events": effective_events(model.weights_),
    }
    if model.bandwidth is None:
        result |= {"held_out_log_density": model.held_out_score_, "ties_left_out": model.ties_left_out_}
    if len(model.cells_) > 1:
        lows, highs = (np.where(np.isfinite(corner), corner, None).tolist() for corner in model.cells_.boxes)  # type: ignore[call-overload]
        result["leaves"] = [
            {"low": low, "high": high, "bandwidth": widths}
            for low, high, widths in zip(lows, highs, model.local_bandwidths_.tolist(), strict=True)
        ]
    return result
