"""`densemble.moments`, and its results as plain data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from densemble.errors import InputError, naming
from densemble.kde.harmonics import AzimuthalMoments, Moments
from densemble.kde.kernel import DEFAULT_GAMMA
from densemble.kde.settings import HarmonicsSettings
from densemble.statistics.columns import gathered, is_table, single
from densemble.statistics.terms import DEFAULT_TERMS, DEGREES_SWITCH, in_radians

_SPIN_TERMS = ("sin(phi-phi_S)", "sin(phi+phi_S)")


def moments(
    angles: Any,
    angle: str | None = None,
    *,
    terms: str | Sequence[str | int] | None = None,
    weights: Any = None,
    degrees: bool = False,
    along: Any = None,
    bins: int | Sequence[float] | None = None,
    bandwidth: float | None = None,
    points: int | Sequence[float] = 41,
    gamma: float = DEFAULT_GAMMA,
    spin_angle: Any = None,
    polarization: Any = None,
    luminosity: tuple[float, float] | None = None,
    tree: str | None = None,
) -> AzimuthalMoments:
    """Measure the azimuthal moments a in 1 + Σ a·term, for terms cos or sin(nφ + mφ_S).

    `weights`, `along`, `spin_angle` and `polarization` are arrays, or names of the table's columns.

    Args:
        angles: An array of φ, a data frame, or a table's path.
        angle: The table's column of φ.
        terms: Such as "cos1,sin2" or "sin(phi-phi_S)". By default orders 1 and 2, or sin(φ ∓ φ_S).
        weights: Some may be negative, as after a background subtraction.
        degrees: The angles are in degrees, not radians.
        along: A variable against which to give the moments too: as a smooth curve, or in `bins`.
        bins: A number of equal-count bins, or their edges.
        bandwidth: The kernel's half-width along that variable. For a curve it is otherwise chosen.
        points: The curve's number of points, or their places.
        gamma: The kernel's shape.
        spin_angle: φ_S, the azimuth of a positive spin.
        polarization: The target's signed polarization. The moments are then fitted, and acceptance cancels.
        luminosity: Those of the positive and the negative spin state; needed with `polarization`.
        tree: The tree, extension, dataset or sheet, in a file that has several.

    Returns:
        The fitted estimator: `result[term]` is the whole sample's (value, error). `table()` has a row for
        each bin or point, and `overall_` and `parts_` have the covariances.

    Example:
        >>> import numpy as np, densemble
        >>> phi = np.random.default_rng(0).vonmises(0, 0.3, 4000)
        >>> result = densemble.moments(phi, terms="cos1,sin1")
        >>> value, error = result["cos1"]
        >>> abs(value - 0.297) < 2 * error, round(error, 3)
        (True, 0.022)
    """
    if is_table(angles) != (angle is not None):
        raise InputError("angle: with a table, name its column of φ; with an array, leave it out")
    given = {"weights": weights, "along": along, "spin_angle": spin_angle, "polarization": polarization}
    table, names = gathered(angles if angle else None, tree, phi=angle or angles, **given)
    kept, name = table.unflagged(), {role: single(names, role) for role in names}
    radians = [
        in_radians(table.numbers(each)[kept], degrees, f"{table.path}: column {each!r}", DEGREES_SWITCH)
        for each in (*names["phi"], *names["spin_angle"])
    ]
    weights, along, spins = (
        table.numbers(each) if each else None
        for each in (name["weights"], name["along"], name["polarization"])
    )
    if name["polarization"] and spins is not None:
        cause = "is not a polarization; give a signed fraction from -1 to 1, other than 0"
        table.require(name["polarization"], (np.abs(spins) <= 1) & (spins != 0), cause)
    weights, along, spins = (None if column is None else column[kept] for column in (weights, along, spins))
    terms = terms or (_SPIN_TERMS if name["spin_angle"] else DEFAULT_TERMS)
    words = terms if isinstance(terms, str) else [str(term) for term in terms]
    model = AzimuthalMoments(words, bins, bandwidth, points, luminosity, gamma)
    with naming(table.path):
        model.fit(np.column_stack(radians), sample_weight=weights, along=along, polarization=spins)
    model.along_name_ = name["along"] or ""
    return model


def moments_of(settings: HarmonicsSettings) -> AzimuthalMoments:
    """The moments that a command or a job asks for."""
    options = settings.model_dump(exclude={"table", "weight_column", "name"})
    return moments(settings.table, weights=settings.weight_column, **options)


def moments_result(model: AzimuthalMoments) -> dict[str, Any]:
    names = [str(term) for term in model.terms_]
    method = "asymmetry fit" if model.luminosity else "sample moments"
    result = {"method": method, "terms": names, **_described(model.overall_, names)}
    if model.parts_:
        places = model.places()
        result["bandwidth"] = model.bandwidth_
        result["curve" if model.edges_ is None else "bins"] = [
            {name: float(values[index]) for name, values in places.items()}
            | {"position": part.position if part.effective_events else None, "problem": part.problem}
            | _described(part, names)
            for index, part in enumerate(model.parts_)
        ]
    return result | {"warnings": model.warnings()}


def _described(part: Moments, names: list[str]) -> dict[str, Any]:
    pairs = zip(names, part.values.tolist(), part.errors.tolist(), strict=True)
    return {
        "events": part.events,
        "effective_events": part.effective_events,
        "moments": None if part.problem else {name: {"value": v, "error": e} for name, v, e in pairs},
        "covariance": None if part.problem else part.covariance.tolist(),
    }
