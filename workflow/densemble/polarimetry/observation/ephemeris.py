"""Pulse phase from a timing solution in the `.par` form of TEMPO and PINT."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from densemble.errors import InputError

_SECONDS_A_DAY = 86400
# Orbits, glitches and whitening terms move the phase, and are not applied here.
_UNSUPPORTED = re.compile(r"BINARY|PB|A1|FB0|GL(EP|PH|F0|F1|F0D)_\d+|WAVE\d+|IFUNC\d+|WX(SIN|COS)_\d+")


@dataclass(frozen=True)
class Ephemeris:
    """Phase is 0 at `epoch` (MJD, TDB), where the frequency (Hz) and its derivatives hold."""

    epoch: Fraction
    frequencies: tuple[Fraction, ...]

    def phase(self, time: np.ndarray, keywords: Mapping[str, Any]) -> np.ndarray:
        """Of barycentred times, in seconds from the header's reference day."""
        if not len(time):
            return time
        # Exact fractions carry the billions of turns up to the first event; floats carry the rest.
        day = sum(Fraction(keywords.get(key, 0)) for key in _reference_keys(keywords))
        start = (
            (day - self.epoch) * _SECONDS_A_DAY + Fraction(keywords.get("TIMEZERO", 0)) + Fraction(time[0])
        )
        derivatives = (Fraction(0), *self.frequencies)
        local = [
            sum(value * start**n / math.factorial(n) for n, value in enumerate(derivatives[order:]))
            / math.factorial(order)
            for order in range(len(derivatives))
        ]
        local[0] %= 1
        return np.polynomial.polynomial.polyval(time - time[0], [float(term) for term in local]) % 1


def _reference_keys(keywords: Mapping[str, Any]) -> tuple[str, ...]:
    return ("MJDREFI", "MJDREFF") if "MJDREFI" in keywords else ("MJDREF",)


def is_barycentred(keywords: Mapping[str, Any]) -> bool:
    return str(keywords.get("TIMEREF", "")).strip().upper() == "SOLARSYSTEM"


def read_ephemeris(path: Path) -> Ephemeris:
    lines = (line.split() for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines())
    values: dict[str, str] = {}
    for key, value in ((words[0].upper(), words[1]) for words in lines if len(words) > 1):
        if key in values and re.fullmatch(r"PEPOCH|F\d+", key):
            raise InputError(f"{path}: {key} is given twice; keep the one solution that holds for these data")
        values[key] = value
    if unsupported := [key for key in values if _UNSUPPORTED.fullmatch(key)]:
        raise InputError(
            f"{path}: orbits, glitches and timing noise ({', '.join(unsupported)}) are not applied; correct "
            "the times for them, and give only PEPOCH, F0 and its derivatives"
        )
    if values.get("UNITS", "TDB").upper() != "TDB":
        raise InputError(f"{path}: UNITS is {values['UNITS']}, but barycentred times are TDB; convert it")

    def number(key: str) -> Fraction:
        try:
            return Fraction(values[key].upper().replace("D", "E"))
        except (KeyError, ValueError):
            raise InputError(f"{path}: needs a line with {key} and a number, such as '{key} 1.5'") from None

    order = max((int(key[1:]) for key in values if re.fullmatch(r"F\d\d?", key)), default=0)
    derivatives = [number(f"F{n}") if f"F{n}" in values else Fraction(0) for n in range(1, order + 1)]
    if number("F0") <= 0:
        raise InputError(f"{path}: F0 is a frequency in Hz, and must be positive")
    return Ephemeris(number("PEPOCH"), (number("F0"), *derivatives))
