"""Pulse phase from PINT, for orbits, glitches, timing noise and TCB. Nothing is downloaded."""

import io
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units
from astropy.time import Time
from astropy.utils import data, iers
from loguru import logger
from pint import toa
from pint.models import get_model
from scipy.interpolate import CubicSpline

from densemble.errors import InputError
from densemble.polarimetry.observation.ephemeris import BARYCENTRE, SECONDS_A_DAY, reference_day

# PINT takes about a millisecond for a time, so it gives the phase on a grid, in seconds.
_LONGEST_STEP, _STEPS_AN_ORBIT = 600.0, 64


@dataclass(frozen=True)
class TimingModel:
    """`zero` is the model's phase at TZRMJD, in turns."""

    path: Path
    model: Any
    zero: float

    @classmethod
    def of(cls, path: Path, values: Mapping[str, str]) -> "TimingModel":
        at_barycentre = values.get("TZRSITE", "@").upper() in BARYCENTRE
        # PINT wants a place on the sky, which times at the barycentre do not depend on.
        placed = {"RAJ", "RA", "ELONG", "LAMBDA"} & values.keys() or not at_barycentre
        defaults = {} if placed else {"RAJ": "0:0:0", "DECJ": "0:0:0"}
        defaults |= {"TZRSITE": "@", "TZRFRQ": "0"} if "TZRMJD" in values else {}
        lines = "\n".join(f"{key} {value}" for key, value in {**defaults, **values}.items())
        with _offline(path):
            model = get_model(io.StringIO(lines), allow_tcb=True, allow_T2=True)
            if "TZRMJD" not in values:
                return cls(path, model, 0.0)
            moment, frequency = model.TZRMJD.quantity, (model.TZRFRQ.value or np.inf) * units.MHz
            if at_barycentre:
                moment = Time(moment.jd1, moment.jd2, format="jd", scale="tdb")
            first = toa.TOA(moment, obs=model.TZRSITE.value, freq=frequency)
            return cls(path, model, float(_turns(model, [first])[0] % 1))

    def phase(self, time: np.ndarray, keywords: Mapping[str, Any]) -> np.ndarray:
        if not len(time):
            return time
        step = self._step()
        cells = np.unique(time // step)
        grid = step * np.unique(cells[:, None] + np.arange(-2, 4))
        day, rest = divmod(reference_day(keywords), 1)
        days, seconds = np.divmod(grid, SECONDS_A_DAY)
        moments = Time(day + days, float(rest) + seconds / SECONDS_A_DAY, format="mjd", scale="tdb")
        with _offline(self.path):
            turns = _turns(
                self.model, [toa.TOA(moment, obs="@", freq=np.inf * units.MHz) for moment in moments]
            )
        turns -= np.floor(turns[0])
        return (CubicSpline(grid - grid[0], turns.astype(float))(time - grid[0]) - self.zero) % 1

    def _step(self) -> float:
        if not self.model.is_binary:
            return _LONGEST_STEP
        period = self.model.pb()[0].to_value(units.s)
        # An eccentric orbit turns fastest at periastron.
        eccentricity = getattr(self.model, "ECC", None)
        haste = (1 - float(getattr(eccentricity, "value", 0) or 0)) ** 1.5
        return min(_LONGEST_STEP, max(float(np.floor(period * haste / _STEPS_AN_ORBIT)), 1.0))


def _turns(model: Any, arrivals: list[Any]) -> np.ndarray:
    """Astropy's own planets and no clock files put an arrival at a telescope within some microseconds."""
    times = toa.TOAs(toalist=arrivals)
    times.compute_TDBs(ephem="builtin")
    times.compute_posvels(ephem="builtin", planets=False)
    phase = model.phase(times, abs_phase=False)
    return phase.int.value.astype(np.longdouble) + phase.frac.value


@contextmanager
def _offline(path: Path) -> Iterator[None]:
    """Also makes a line that PINT would skip, or any fault of the model, a message."""
    logger.disable("pint")
    with (
        warnings.catch_warnings(),
        data.conf.set_temp("allow_internet", False),
        iers.conf.set_temp("auto_download", False),
    ):
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", "Unrecognized parfile line")
        try:
            yield
        except (ValueError, UserWarning, KeyError, AttributeError, OSError, NotImplementedError) as error:
            raise InputError(
                f"{path}: PINT cannot apply this ephemeris ({' '.join(str(error).split())}); correct it, or "
                "give a list with a PHASE column and no ephemeris"
            ) from None
