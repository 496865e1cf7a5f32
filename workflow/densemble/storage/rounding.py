"""A measured value as people read it: rounded to the significant digits of its error."""

import math


def rounded(value: float, error: float, digits: int = 2) -> str:
    if not error > 0:
        return f"{value:.10g}"
    places = digits - 1 - math.floor(math.log10(error))
    return f"{value:.{max(places, 0)}f}" if -3 <= places <= 10 else f"{round(value, places):.15g}"


def with_error(value: float, error: float, digits: int = 2, unit: str = "") -> str:
    if not error:
        return f"{rounded(value, error)}{unit} (fixed)"
    return f"{rounded(value, error, digits)}{unit} ± {rounded(error, error, digits)}{unit}"
