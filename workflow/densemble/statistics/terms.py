"""Azimuthal terms cos or sin(nφ + mφ_S), as people write them."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from densemble.errors import InputError

DEFAULT_TERMS = ("cos1", "sin1", "cos2", "sin2")
DEGREES_SWITCH = "--degrees (in Python, degrees=True)"
MAX_TERMS = 64
MAX_ORDER = 64
_MOST_RADIANS = 40
_SPELLINGS = {"φ": "phi", "ϕ": "phi", "−": "-", "_": "", "*": "", " ": ""}
_TERM = re.compile(r"(cos|sin)(?:(\d*)|(\d*)phi|\((\d*)phi(?:([+-]\d*)phis)?\)|\((\d*)phis\)|(\d*)phis)")


class Term(NamedTuple):
    function: str
    n: int
    m: int = 0

    def __str__(self) -> str:
        first = _multiple(self.n, "phi") if self.n else ""
        sign = "-" if self.m < 0 else "+" if self.n and self.m else ""
        return f"{self.function}({first}{sign}{_multiple(abs(self.m), 'phi_S') if self.m else ''})"


def _multiple(factor: int, angle: str) -> str:
    return angle if factor == 1 else f"{factor}{angle}"


def parse_terms(texts: str | Iterable[str | Term]) -> tuple[Term, ...]:
    """Read `cos2`, `cos(2phi)`, `sin(phi-phi_S)` and so on. A bare number is that order's cosine and sine."""
    texts = [texts] if isinstance(texts, str) else texts
    words = [word for text in texts for word in str(text).split(",") if word.strip()]
    terms = tuple(term for word in words for term in _parse(word))
    if len(terms) > MAX_TERMS:
        raise InputError(f"{len(terms)} terms are more than the limit of {MAX_TERMS}; ask for fewer")
    for index, term in enumerate(terms):
        if not 0 < max(term.n, abs(term.m)) <= MAX_ORDER:
            raise InputError(
                f"a term's order must be from 1 to {MAX_ORDER}; the constant needs no term of its own"
            )
        if term in terms[:index]:
            raise InputError(f"the term {term} is given twice; give it once")
    return terms


def _parse(word: str) -> list[Term]:
    text = word.lower().translate(str.maketrans(_SPELLINGS))
    if text.isdecimal():
        return [Term("cos", int(text)), Term("sin", int(text))]
    match = _TERM.fullmatch(re.sub(r"\((\d+)\)$", r"\1", text))
    if not match:
        raise InputError(f"cannot read the term {word!r}; write it like cos2, cos(2phi) or sin(phi-phi_S)")
    function, order, bare, first, second, only_second, bare_second = match.groups()
    n, m = _factor(order, bare, first), _factor(second, only_second, bare_second)
    return [Term(function, n, m)]


def _factor(*texts: str | None) -> int:
    text = next((text for text in texts if text is not None), "0")
    return int(text if text.strip("+-") else f"{text}1")


def angle_count(terms: Sequence[Term]) -> int:
    """1 if the terms need φ alone, 2 if they need φ_S too."""
    return 2 if any(term.m for term in terms) else 1


def term_values(terms: Sequence[Term], angles: np.ndarray) -> np.ndarray:
    """A column for each term, from a row of (φ) or (φ, φ_S) in radians for each event."""
    if angles.shape[1] < angle_count(terms):
        raise InputError(f"the term {next(t for t in terms if t.m)} needs the spin's angle phi_S; give it")
    # Powers of exp(iφ) cost a tenth of a cosine each.
    turns = [np.cos(angle) + 1j * np.sin(angle) for angle in angles.T[: angle_count(terms)]]
    values = np.empty((len(terms), len(angles)))
    wave, reached = np.ones(len(angles), dtype=complex), 0
    for index, term in sorted(enumerate(terms), key=lambda item: item[1].n):
        for _ in range(reached, term.n):
            wave *= turns[0]
        reached, both = term.n, wave * turns[1] ** term.m if term.m else wave
        values[index] = both.real if term.function == "cos" else both.imag
    return values.T


def in_radians(angles: np.ndarray, degrees: bool, what: str, switch: str) -> np.ndarray:
    """Convert angles. `switch` is how the user says that they are in degrees."""
    mend = f"leave out {switch}" if degrees else f"say so with {switch}, or reduce radians to one turn"
    check_angle_unit(angles, degrees, what, mend)
    return np.radians(angles) if degrees else angles


def check_angle_unit(angles: np.ndarray, degrees: bool, what: str, mend: str) -> None:
    """Refuse angles whose range shows that they are in the other unit."""
    reach = max(-angles.min(initial=0), angles.max(initial=0))
    if not degrees and reach > _MOST_RADIANS:
        raise InputError(f"{what} reaches {reach:g}, which looks like degrees; {mend}")
    if degrees and len(angles) >= 20 and 1.5 < reach < 2 * np.pi + 0.01:
        raise InputError(f"{what} reaches only {reach:g}, which looks like radians; {mend}")
