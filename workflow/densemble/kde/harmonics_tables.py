"""Azimuthal moments from a user's table, and their results as a table and as plain data."""

from typing import Any

import numpy as np

from densemble.kde.harmonics import FEW_EVENTS, AzimuthalMoments, Moments
from densemble.kde.settings import HarmonicsSettings
from densemble.statistics.terms import DEFAULT_TERMS, in_radians
from densemble.storage.naming import naming
from densemble.storage.tables import read_table

_SPIN_TERMS = ("sin(phi-phi_S)", "sin(phi+phi_S)")


def fit_table(settings: HarmonicsSettings) -> AzimuthalMoments:
    table = read_table(settings.table, settings.tree)
    kept = table.unflagged()
    angles = [
        in_radians(table.numbers(name)[kept], settings.degrees, f"{table.path}: column {name!r}", "--degrees")
        for name in filter(None, (settings.angle, settings.spin_angle))
    ]
    weights, along, spins = (
        table.numbers(name) if name else None
        for name in (settings.weight_column, settings.along, settings.polarization)
    )
    if settings.polarization and spins is not None:
        cause = "is not a polarization; give a signed fraction from -1 to 1, other than 0"
        table.require(settings.polarization, (np.abs(spins) <= 1) & (spins != 0), cause)
    weights, along, spins = (None if column is None else column[kept] for column in (weights, along, spins))
    terms = [str(term) for term in settings.terms or (_SPIN_TERMS if settings.spin_angle else DEFAULT_TERMS)]
    model = AzimuthalMoments(
        terms, settings.bins, settings.bandwidth, settings.points, settings.luminosity, settings.gamma
    )
    with naming(settings.table):
        return model.fit(np.column_stack(angles), sample_weight=weights, along=along, polarization=spins)


def _places(model: AzimuthalMoments) -> dict[str, np.ndarray]:
    if model.edges_ is not None:
        return {"low": model.edges_[:-1], "high": model.edges_[1:]}
    return {} if model.points_ is None else {"at": model.points_}


def moments_table(model: AzimuthalMoments) -> dict[str, np.ndarray]:
    """A row for each bin or point, or one row for the whole sample."""
    parts = model.parts_ or [model.overall_]
    columns = _places(model)
    for name in ("position", "events", "effective_events")[not model.parts_ :]:
        columns[name] = np.array([getattr(part, name) for part in parts])
    for index, term in enumerate(model.terms_):
        columns[str(term)] = np.array([part.values[index] for part in parts])
        columns[f"{term}_error"] = np.array([part.errors[index] for part in parts])
    return columns


def moments_result(model: AzimuthalMoments) -> dict[str, Any]:
    names = [str(term) for term in model.terms_]
    method = "asymmetry fit" if model.luminosity else "sample moments"
    result = {"method": method, "terms": names, **_described(model.overall_, names)}
    if model.parts_:
        places = _places(model)
        result["bandwidth"] = model.bandwidth_
        result["curve" if model.edges_ is None else "bins"] = [
            {name: float(values[index]) for name, values in places.items()}
            | {"position": part.position if part.effective_events else None, "problem": part.problem}
            | _described(part, names)
            for index, part in enumerate(model.parts_)
        ]
    return result | {"warnings": _warnings(model)}


def _described(moments: Moments, names: list[str]) -> dict[str, Any]:
    pairs = zip(names, moments.values.tolist(), moments.errors.tolist(), strict=True)
    return {
        "events": moments.events,
        "effective_events": moments.effective_events,
        "moments": None if moments.problem else {name: {"value": v, "error": e} for name, v, e in pairs},
        "covariance": None if moments.problem else moments.covariance.tolist(),
    }


def _warnings(model: AzimuthalMoments) -> list[str]:
    unreliable = f"fewer than {FEW_EVENTS} effective events, so the errors are rough"
    if model.overall_.effective_events < FEW_EVENTS:
        return [f"the sample has {unreliable}"]
    kind = "points" if model.edges_ is None else "bins"
    failed = [part.problem for part in model.parts_ if part.problem]
    few = sum(part.effective_events < FEW_EVENTS and not part.problem for part in model.parts_)
    warnings = [f"{len(failed)} of the {kind} have no result: {failed[0]}"] if failed else []
    return warnings + ([f"{few} of the {kind} have {unreliable}"] if few else [])
