"""Pulse phase from a timing solution in the `.par` form of TEMPO and PINT.

A steady spin is computed here, exactly. Any other parameter that may move the phase goes to PINT.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from densemble.errors import InputError

SECONDS_A_DAY = 86400
_SPIN = re.compile(r"PEPOCH|F\d\d?|TZRMJD|TZRSITE|TZRFRQ|UNITS")
# These lead to the barycentre, where the times are already. Only an arrival at TZRMJD may need them.
_PATH = re.compile(
    r"(RA|DEC)J?|E(LONG|LAT)|LAMBDA|BETA|PM(RA|DEC|ELONG|ELAT|LAMBDA|BETA)|PX|POSEPOCH|ECL|DM(\d*|EPOCH)"
)
# These describe the fit, its radio data and their noise, or corrections of some microseconds.
_INERT = re.compile(
    r"PSR[JB]?|EPHEM|EPHVER|CLK|CLOCK|TIMEEPH|T2CMETHOD|CORRECT_TROPOSPHERE|PLANET_SHAPIRO|DILATEFREQ|START|"
    r"FINISH|NTOA|TRES|CHI2R?|NITS|MODE|INFO|TRACK|IBOOT|RM|DM(X|_SERIES|DATA|JUMP|EFAC|EQUAD|RES|MODEL|OFF)\w*|"
    r"FD\d+|NE_SW|SOLARN0|SWM|JUMP|(T2|TN)?E(FAC|QUAD|CORR|F|Q)|TN(RED|DM)\w+|RN(AMP|IDX)"
)
_PAIRS = re.compile(r"WAVE\d+|IFUNC\d+|SIFUNC")
BARYCENTRE = ("@", "SSB", "BAT", "BARYCENTER")
_OTHER_NAMES = {"P": "P0", "PDOT": "P1", "F": "F0"}
# TCB runs faster than TDB by this share.
_TCB_RATE = 1.55e-8


class Ephemeris(Protocol):
    def phase(self, time: np.ndarray, keywords: Mapping[str, Any]) -> np.ndarray:
        """In turns from 0 to 1, of barycentred times in seconds from the header's reference day."""


@dataclass(frozen=True)
class Spin:
    """The frequency (Hz) and its derivatives hold at `epoch`, and phase is 0 at `zero` (both MJD, TDB)."""

    epoch: Fraction
    zero: Fraction
    frequencies: tuple[Fraction, ...]

    def phase(self, time: np.ndarray, keywords: Mapping[str, Any]) -> np.ndarray:
        if not len(time):
            return time
        # Exact fractions carry the billions of turns up to the first event; floats carry the rest.
        local = self._about((reference_day(keywords) - self.epoch) * SECONDS_A_DAY + Fraction(time[0]))
        local[0] = (local[0] - self._about((self.zero - self.epoch) * SECONDS_A_DAY)[0]) % 1
        return np.polynomial.polynomial.polyval(time - time[0], [float(term) for term in local]) % 1

    def _about(self, seconds: Fraction) -> list[Fraction]:
        """The phase's Taylor series, so long after the epoch."""
        derivatives = (Fraction(0), *self.frequencies)
        return [
            sum(
                (value * seconds**n / math.factorial(n) for n, value in enumerate(derivatives[order:])),
                Fraction(0),
            )
            / math.factorial(order)
            for order in range(len(derivatives))
        ]


def reference_day(keywords: Mapping[str, Any]) -> Fraction:
    """The MJD at which TIME is 0."""
    keys = ("MJDREFI", "MJDREFF") if "MJDREFI" in keywords else ("MJDREF",)
    return sum(
        (Fraction(keywords.get(key, 0)) for key in keys),
        Fraction(keywords.get("TIMEZERO", 0)) / SECONDS_A_DAY,
    )


def is_barycentred(keywords: Mapping[str, Any]) -> bool:
    return str(keywords.get("TIMEREF", "")).strip().upper() == "SOLARSYSTEM"


def read_ephemeris(path: Path, notes: list[str]) -> Ephemeris:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    values: dict[str, str] = {}
    for words in (line.partition("#")[0].split() for line in text.splitlines()):
        if len(words) > 1 and words[0] != "C":
            key = _OTHER_NAMES.get(words[0].upper(), words[0].upper())
            if key in values and not _INERT.fullmatch(key):
                raise InputError(
                    f"{path}: {key} is given twice; keep the one solution that holds for these data"
                )
            values[key] = " ".join(words[1:3]) if _PAIRS.fullmatch(key) else words[1]

    def number(key: str, default: Fraction | None = None) -> Fraction:
        try:
            return (
                Fraction(values[key].upper().replace("D", "E"))
                if key in values or default is None
                else default
            )
        except (KeyError, ValueError, ZeroDivisionError):
            raise InputError(f"{path}: needs a line with {key} and a number, such as '{key} 1.5'") from None

    if number("P0" if "P0" in values and "F0" not in values else "F0") <= 0:
        raise InputError(f"{path}: F0 is a frequency in Hz and P0 a period in seconds; both must be positive")
    if "F0" not in values:
        values |= _frequencies(*(number(key, Fraction(0)) for key in ("P0", "P1", "P2")))
    values = {
        key: value
        for key, value in values.items()
        if key not in ("P0", "P1", "P2") or "F" + key[1] not in values
    }
    epoch = number("PEPOCH")
    if "UNITS" not in values:
        # TEMPO2 marks its own files so, and its default is TCB.
        values["UNITS"] = "TCB" if values.get("EPHVER") == "5" else "TDB"
        if (drift := float(number("F0")) * _TCB_RATE * SECONDS_A_DAY) > 0.005:
            notes.append(
                f"{path.name} has no UNITS, and is taken as {values['UNITS']}. TDB and TCB part by "
                f"{drift:.2g} turns a day."
            )
    beyond = [key for key in values if not any(known.fullmatch(key) for known in (_SPIN, _PATH, _INERT))]
    beyond += ["UNITS"] * (values["UNITS"].upper() != "TDB")
    # Phase 0 may be an arrival at a telescope, or at a radio frequency that the plasma delays.
    delayed = (
        values.get("TZRFRQ", "").lower() != "inf" and number("TZRFRQ", Fraction(0)) > 0 and "DM" in values
    )
    beyond += ["TZRSITE and TZRFRQ"] * (
        "TZRMJD" in values and (values.get("TZRSITE", "@").upper() not in BARYCENTRE or delayed)
    )
    if beyond:
        return _with_pint(path, values, beyond)
    order = max(int(key[1:]) for key in values if re.fullmatch(r"F\d\d?", key))
    return Spin(epoch, number("TZRMJD", epoch), tuple(number(f"F{n}", Fraction(0)) for n in range(order + 1)))


def _frequencies(period: Fraction, rate: Fraction, change: Fraction) -> dict[str, str]:
    """From the period and its first two derivatives."""
    # TEMPO reads a period's derivative that is too large to be one in units of 1e-15.
    rate = rate / 10**15 if abs(rate) > 1e-5 else rate
    frequencies = (1 / period, -rate / period**2, 2 * rate**2 / period**3 - change / period**2)
    return {f"F{n}": f"{Decimal(f.numerator) / f.denominator:e}" for n, f in enumerate(frequencies)}


def _with_pint(path: Path, values: dict[str, str], beyond: list[str]) -> Ephemeris:
    try:
        from densemble.polarimetry.observation.timing_model import TimingModel
    except ModuleNotFoundError:
        raise InputError(
            f"{path}: {', '.join(beyond)} move the phase, and need PINT; install it with "
            "pip install 'densemble[pulsar]', or give a list with a PHASE column and no ephemeris"
        ) from None
    return TimingModel.of(path, {k: v for k, v in values.items() if not _INERT.fullmatch(k)})
