"""Choose each list's responses by its unit, date, filter and weights, from the user's files or a CALDB."""

import os
import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.observation.exposure import NETWORK_WEIGHT, Exposure
from densemble.polarimetry.observation.response_files import (
    KINDS,
    LAUNCH,
    MODEL_KEYWORD,
    Kind,
    ResponseFile,
    Responses,
    open_response,
)
from densemble.polarimetry.observation.settings import Analysis
from densemble.tracks.fits_stream import skim_keywords
from densemble.tracks.info import MISSION_START

# ixpeobssim draws events from the responses that it names, whatever date it gives them.
SIMULATED_WITH = "IRFNAME"
# The mission's epochs last half a year, and the first a little longer.
_LONGEST_EPOCH = timedelta(days=210)
_ENDINGS = re.compile(r"\.(arf|mrf|rmf|fits)(\.gz)?$")
_CHOOSING = "TELESCOP|DETNAM|IRFTYPE|FILTER|POLWCOL|STOKESWT|CREATOR|DATE|C(?:CNM|VSD|BD.)\\d+|TTYPE\\d+"


def caldb_folder(given: Path | None) -> Path | None:
    """IXPE's part of the given CALDB, or else of $CALDB, which may also be an address on the web."""
    folder = given or Path(os.environ.get("CALDB") or os.devnull)
    if given and not given.is_dir():
        raise InputError(f"{given}: is no folder; give --caldb a CALDB that is on this machine")
    return next((root for root in (folder / "data" / "ixpe", folder / "ixpe", folder) if root.is_dir()), None)


class Caldb:
    """The response files under a folder, known by their keywords, since CALDBs name them differently."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def files(self) -> list[ResponseFile]:
        walk = os.walk(self.folder, followlinks=True)
        paths = sorted(Path(parent, n) for parent, _, names in walk for n in names if _ENDINGS.search(n))
        files = (ResponseFile(path, skim_keywords(path, _CHOOSING)) for path in paths if path.is_file())
        return [file for file in files if file.header.get("TELESCOP") == "IXPE" and not file.is_ours]

    def newest(self, kind: Kind, unit: str | None, date: datetime, **alike: Any) -> ResponseFile | None:
        """The last version of the latest epoch that has begun, among files whose attributes are `alike`."""
        suitable = [
            file
            for file in self.files
            if file.unit == unit
            and all(getattr(file, name) == value for name, value in alike.items())
            and (file.start or date) <= date
            and file.kind == kind
        ]
        best = max(suitable, key=_age, default=None)
        return best and ResponseFile.open(best.path)


def _age(file: ResponseFile) -> tuple[Any, ...]:
    """VERSION is not always raised with the name's number, so the name decides."""
    numbers = re.findall(r"\d+", file.path.name.partition(".")[0])
    return file.start or datetime.min, int(numbers[-1]) if numbers else 0, str(file.header.get("DATE"))


def observation_date(exposure: Exposure) -> datetime | None:
    """The middle of the observation, or the epoch that ixpeobssim simulated."""
    if name := exposure.keywords.get(SIMULATED_WITH):
        day = re.search(r"20\d{6}", name)
        return datetime.strptime(day[0], "%Y%m%d") if day else MISSION_START
    ends = [exposure.keywords.get(key) for key in ("TSTART", "TSTOP")]
    if not all(isinstance(end, int | float) for end in ends):
        time = exposure.events.get("time", np.empty(0))
        ends = [time.min(), time.max()] if len(time) else []
    seconds = float(sum(ends)) / 2  # type: ignore[arg-type]
    # A simulation's clock may start at 0, years before there was a mission.
    date = MISSION_START + timedelta(seconds=seconds if 0 < seconds < 1e10 else 0)
    return date if date > LAUNCH else None


class Library:
    """The responses that an analysis can draw on. Files that the user names come before the CALDB's."""

    def __init__(self, analysis: Analysis, notes: list[str]) -> None:
        self._analysis, self._notes = analysis, notes
        folder = caldb_folder(analysis.caldb)
        self.caldb = Caldb(folder) if folder else None
        given: dict[Kind, Sequence[Path]] = {
            "modf": analysis.modulation,
            "arf": analysis.acceptance,
            "rmf": analysis.rmf,
            "psf": analysis.psf,
        }
        self._given = {kind: [open_response(path, kind) for path in paths] for kind, paths in given.items()}

    def for_list(self, exposure: Exposure, columns: Sequence[str]) -> tuple[str, Responses]:
        """The weights for a list that has these columns, and the responses that hold for them."""
        asked = (self._analysis.weight_column or "").upper()
        over = None
        if modulation := self.given("modf", exposure):
            weights = self._stated_weights(exposure, modulation, asked, columns)
        else:
            weights = asked or self._usual_weights(exposure, columns)
            modulation, over = self.modulation_in_caldb(exposure, weights)
        if weights != "NONE" and weights not in columns:
            raise InputError(
                f"{exposure.path}: has no column {weights}, the weights that {modulation.path} is for; "
                "give the modulation file that belongs to these events"
            )
        matrix, acceptance = self.given("rmf", exposure), self.given("arf", exposure)
        if matrix is None and not modulation.is_ours:
            matrix = self.find("rmf", exposure, weights="NONE" if weights == "NONE" else "W_MOM")
        return weights, Responses(modulation, over, matrix, acceptance)

    def given(self, kind: Kind, exposure: Exposure) -> ResponseFile | None:
        """Among the user's files, if there are any of this kind."""
        return self.among(self._given[kind], exposure) if self._given[kind] else None

    def find(self, kind: Kind, exposure: Exposure, **alike: Any) -> ResponseFile | None:
        """In the CALDB, if there is one."""
        if self.caldb is None:
            return None
        date = observation_date(exposure)
        return self.caldb.newest(kind, exposure.unit, date or datetime.max, **alike)

    def is_gray(self, exposure: Exposure) -> bool:
        if self._analysis.filter:
            return self._analysis.filter == "gray"
        # The wheel is open at position 0, and the gray filter is the only other that lets the sky in.
        return str(exposure.keywords.get("FILTER")).upper() == "GRAY" or bool(
            exposure.keywords.get("FCW_POS")
        )

    def among(self, files: Sequence[ResponseFile], exposure: Exposure) -> ResponseFile:
        """The one of the user's files that is for this unit and this date."""
        own = [file for file in files if file.unit == exposure.unit or None in (file.unit, exposure.unit)]
        if len(own) != len({file.start for file in own}) or not own:
            given = ", ".join(f"{file.path} ({file.unit or 'any unit'})" for file in files)
            raise InputError(
                f"{exposure.path}: from {exposure.unit or 'an unnamed detector unit'}, which {len(own)} of "
                f"{given} suit; give one such file for each unit and epoch"
            )
        date = observation_date(exposure) or datetime.max
        begun = [file for file in own if (file.start or date) <= date]
        file = max(begun, key=_age) if begun else min(own, key=_age)
        if file.start and date != datetime.max:
            # An observation may begin in one epoch and end in the next.
            early = timedelta(seconds=float(exposure.keywords.get("TELAPSE", 0)) / 2)
            if not file.start - early <= date <= file.start + _LONGEST_EPOCH:
                self._wrong_epoch(file, exposure, date)
        return file

    def _wrong_epoch(self, file: ResponseFile, exposure: Exposure, date: datetime) -> None:
        epochs = f"is for the half year from {file.start:%Y-%m-%d}, but {exposure.path} is of {date:%Y-%m-%d}"
        if exposure.origin == "simulated" and SIMULATED_WITH not in exposure.keywords:
            self._notes.append(
                f"{file.path} {epochs}. That is right only if it was simulated with this file."
            )
            return
        raise InputError(f"{file.path}: {epochs}; give that epoch's file, or let --caldb choose")

    def _stated_weights(
        self, exposure: Exposure, modulation: ResponseFile, asked: str, columns: Sequence[str]
    ) -> str:
        """A modulation factor holds for one kind of weight; with another the degree is silently wrong."""
        model = exposure.keywords.get(MODEL_KEYWORD)
        if model and model != modulation.header.get(MODEL_KEYWORD):
            raise InputError(
                f"{modulation.path}: is for another model than the network behind {exposure.path}; give the "
                "modulation factor that --export wrote for it"
            )
        stated = modulation.weights
        if NETWORK_WEIGHT in columns and stated != NETWORK_WEIGHT:
            if not asked:
                raise _unclear_weights(exposure, f"{modulation.path} does not say that it is for them")
            if asked == NETWORK_WEIGHT and stated == "NONE" and "POLWCOL" not in modulation.header:
                self._notes.append(f"{modulation.path} says that it is unweighted, but is used with W_NN.")
                return asked
        if not (asked or stated):
            raise InputError(
                f"{modulation.path}: does not say which weights it is for; give --weight-column W_MOM or NONE"
            )
        if asked and stated not in (None, asked):
            raise InputError(
                f"{modulation.path}: holds for the weights {stated}, not {asked}; "
                "give the modulation file that belongs to them"
            )
        return asked or str(stated)

    def _usual_weights(self, exposure: Exposure, columns: Sequence[str]) -> str:
        if NETWORK_WEIGHT in columns:
            raise _unclear_weights(exposure, "a CALDB's responses are for the moment analysis")
        if SIMULATED_WITH in exposure.keywords:
            weighted = "alpha075" in exposure.keywords[SIMULATED_WITH]
        else:
            # ixpeobssim fills W_MOM with ones, and by default draws from the unweighted responses.
            weighted = "W_MOM" in columns and len(set(exposure.events["W_MOM"][:1000].tolist())) > 1
        return "W_MOM" if weighted and "W_MOM" in columns else "NONE"

    def modulation_in_caldb(
        self, exposure: Exposure, weights: str
    ) -> tuple[ResponseFile, ResponseFile | None]:
        if self.caldb is None:
            raise InputError(
                f"{exposure.path}: Level 2 holds no tracks, so the network cannot be used; give the Level-1 "
                "file, or measure this one's Q and U with the mission's responses (--caldb DIR, $CALDB or "
                "--modulation FILE)"
            )
        factor = self.find("modf", exposure, weights=weights)
        alike = {"weights": weights, "is_gray": False, "is_simple": False}
        modulated, area = (self.find(kind, exposure, **alike) for kind in ("mrf", "arf"))
        chosen: tuple[ResponseFile, ResponseFile | None]
        if (
            modulated
            and area
            and modulated.start == area.start
            and (not factor or _age(modulated)[0] > _age(factor)[0])
        ):
            chosen = modulated, area
        elif factor:
            chosen = factor, None
        else:
            raise InputError(
                f"{self.caldb.folder}: has no {KINDS['modf']}, nor an MRF with its ARF, for the unit "
                f"({exposure.unit or 'unnamed'}), date and weights ({weights}) of {exposure.path}; give "
                "IXPE's whole CALDB, or --modulation FILE"
            )
        start, date = chosen[0].start, observation_date(exposure)
        if date is None:
            self._notes.append(f"{exposure.path.name} has no date, so the newest responses are used.")
        elif date - (start or MISSION_START) > _LONGEST_EPOCH and SIMULATED_WITH not in exposure.keywords:
            self._notes.append(
                f"The CALDB has no responses for the half year of {date:%B %Y}, so "
                "earlier ones are used. The modulation factor at 2 keV rises by 2 to 3% a year."
            )
        return chosen


def _unclear_weights(exposure: Exposure, cause: str) -> InputError:
    return InputError(
        f"{exposure.path}: has a network's weights, W_NN, but {cause}. If Q and U are the network's, give "
        "its modulation factor as --modulation, with --weight-column W_NN; if not, give --weight-column "
        "W_MOM or NONE"
    )
