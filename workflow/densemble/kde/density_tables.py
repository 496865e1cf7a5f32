"""`densemble.kernel_density`, and its results as a table and as plain data."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from densemble.errors import InputError, naming
from densemble.kde.density import ClaraKDE
from densemble.kde.kernel import DEFAULT_GAMMA
from densemble.kde.settings import DensitySettings
from densemble.statistics.columns import gathered, is_table, single
from densemble.statistics.sums import effective_events
from densemble.storage.columns import matching, take
from densemble.storage.tables import Table, read_table


def kernel_density(
    points: Any,
    columns: str | Sequence[str] | None = None,
    *,
    weights: Any = None,
    bandwidth: Any = None,
    periodic: Mapping[Any, float] | None = None,
    bounds: Mapping[Any, tuple[float | None, float | None]] | None = None,
    gamma: float = DEFAULT_GAMMA,
    local: int | Sequence[int] = 1,
    folds: int | None = None,
    optimizer: Literal["gradient", "annealing"] | None = None,
    seed: int = 0,
    tree: str | None = None,
) -> ClaraKDE:
    """Estimate a density with the Clara kernel, exactly and with no assumed shape.

    Args:
        points: A data frame, a table's path, or an array with a row for each point and numbered columns.
        columns: The table's columns that are the density's axes. By default, all but the weights.
        weights: An array, or a column's name. Some may be negative.
        bandwidth: Half-widths of the kernel's support: one, or one for each column. By default they are
            chosen by leave-one-out likelihood.
        periodic: A period by column, in the column's own unit.
        bounds: (low, high) by column: walls at which kernels are mirrored. Either may be None.
        gamma: The kernel's shape, (1 − u²)^γ.
        local: Choose separate bandwidths in so many equal-count parts of each axis.
        folds: Choose them by k-fold instead of leave-one-out likelihood.
        optimizer: What chooses them. By default, "gradient".
        seed: For the folds and for annealing.
        tree: The tree, extension, dataset or sheet, in a file that has several.

    Returns:
        The fitted estimator, with `density(points)`, `integrate(box)`, `marginal(columns)`, `sample(n)`,
        `fourier_moments(...)` and `bandwidth_`.

    Example:
        >>> import numpy as np, densemble
        >>> rng = np.random.default_rng(0)
        >>> events = {"x": rng.random(2000), "phi": rng.vonmises(0, 2, 2000)}
        >>> kde = densemble.kernel_density(events, bounds={"x": (0, 1)}, periodic={"phi": 2 * np.pi})
        >>> round(kde.integrate({"x": (0, 0.5)}), 1)
        0.5
        >>> kde.marginal(["phi"]).density([0, np.pi]).round(1)
        array([0.5, 0. ])
    """
    model = ClaraKDE(bandwidth, gamma, periodic, bounds, local, folds, optimizer, random_state=seed)
    if not is_table(points):
        if columns is not None or isinstance(weights, str):
            raise InputError("the points are an array, which has no named columns; give a table instead")
        return model.fit(points, sample_weight=weights)
    table, names = gathered(points, tree, columns=columns, weights=weights)
    weight = single(names, "weights")
    axes = names["columns"] or [name for name in table.names if name != weight]
    table = table.flattened([*axes, *names["weights"]])
    values, kept = {name: table.numbers(name) for name in axes}, table.unflagged()
    model.periodic, model.bounds = _by_column(periodic, axes), _by_column(bounds, axes)
    for name, (low, high) in model.bounds.items():
        if low is None or high is None or low < high:
            inside = np.clip(values[name], low, high) == values[name]
            table.require(name, inside | ~kept, "is beyond the bounds; widen them or delete the row")
    weights = table.weights(weight, signed=True)[kept] if weight else None
    with naming(table.path):
        return model.fit(take(values, kept), sample_weight=weights)


def _by_column(given: Mapping[Any, Any] | None, columns: Sequence[str]) -> dict[str, Any]:
    found = {}
    for name, value in (given or {}).items():
        if not (places := matching(columns, str(name))):
            raise InputError(f"{name!r} is not among the columns {', '.join(columns)}; add it to them")
        found[columns[places[0]]] = value
    return found


def density_of(settings: DensitySettings) -> tuple[ClaraKDE, Table]:
    """The density that a command or a job asks for, and the table that it was fitted to."""
    table = read_table(settings.table, settings.tree)
    options = settings.model_dump(exclude={"table", "tree", "at", "grid", "sample", "weight_column", "name"})
    return kernel_density(table, weights=settings.weight_column, **options), table


def density_table(model: ClaraKDE, settings: DensitySettings, table: Table) -> dict[str, np.ndarray]:
    """The evaluation points, in their given order, and `density`. By default they are the rows of `table`."""
    if settings.grid:
        points = model.grid(settings.grid)
    elif settings.sample:
        points = model.sample(settings.sample, settings.seed)
    else:
        table = read_table(settings.at) if settings.at else table
        points = table.flattened(settings.columns).matrix(settings.columns)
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
