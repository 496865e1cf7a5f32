"""From files to exposures that have passed every cut but that on energy."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.observation import selection
from densemble.polarimetry.observation.binning import with_clock
from densemble.polarimetry.observation.caldb import Library
from densemble.polarimetry.observation.calibrating import FEWEST_EVENTS
from densemble.polarimetry.observation.duplicates import SeenEvents
from densemble.polarimetry.observation.ephemeris import read_ephemeris
from densemble.polarimetry.observation.exposure import Exposure, added
from densemble.polarimetry.observation.frames import with_fixed_rotation
from densemble.polarimetry.observation.good_times import in_given_good_times
from densemble.polarimetry.observation.inputs import Reader, not_in_level2, of_the_sky, scan
from densemble.polarimetry.observation.level2 import NOT_LISTED, Level2Lists, on_the_sky
from densemble.polarimetry.observation.lists import read_list
from densemble.polarimetry.observation.settings import Analysis
from densemble.polarimetry.observation.sky import in_regions
from densemble.polarimetry.observation.sources import Sources
from densemble.storage.columns import join

_MOST_UNMATCHED = 0.05


class Selector:
    """Reads each file once, a piece at a time, and refuses events that it has seen before."""

    def __init__(self, sources: Sources, analysis: Analysis, library: Library, notes: list[str]) -> None:
        self._sources, self._analysis, self._library, self._notes = sources, analysis, library, notes
        self._seen = SeenEvents()
        self._ephemeris = read_ephemeris(analysis.ephemeris, notes) if analysis.ephemeris else None
        self.reader = Reader(analysis.model, not analysis.polarized, notes)

    def lists(self) -> Iterator[Exposure]:
        for path in self._sources.lists:
            for piece in read_list(path, self._analysis, self._library):
                self._seen.add(piece)
                yield self._cut(piece)

    def tracks(self) -> Iterator[Exposure]:
        analysis, paths, level2 = self._analysis, self._sources.tracks, self._sources.level2
        lists = Level2Lists(level2, analysis.barycentred) if level2 else None
        choose = partial(of_the_sky, lists=lists, particle_cuts=analysis.particle_cuts)
        unlisted, listed_units = [], set()
        for place, path in enumerate(paths):
            joined = False
            for piece in self.reader.read(path, choose, analysis.line):
                self._seen.add(piece)
                if lists is None or len(piece):
                    joined = lists is not None
                    yield self._placed(piece, place, lists)
            if joined:
                listed_units.add(piece.unit)
            elif lists and NOT_LISTED in piece.removed:
                unlisted.append(piece)
        for piece in unlisted:
            if piece.unit not in listed_units:
                raise not_in_level2(piece, level2)
            self._notes.append(f"No event of {piece.path.name} is in Level 2, so this part is not used.")
        for path, share in (lists.unmatched() if lists else {}).items():
            if share > _MOST_UNMATCHED:
                self._notes.append(
                    f"{share:.0%} of the events of {path.name} are in no Level-1 file, and are not used."
                )

    def _placed(self, piece: Exposure, place: int, lists: Level2Lists | None) -> Exposure:
        """In the frame that Level 2 or the user gives the file at this place, and cut."""
        analysis = self._analysis
        if lists:
            piece = on_the_sky(piece, lists.is_in_sky_frame(piece.level2), self._notes)
        elif piece.origin == "flight":
            self._notes.append(
                "Level 1 may include Earth occultation and calibration sources, and has the whole field; "
                "give the observation's folder, or the Level-2 file with --level2."
            )
        if analysis.rotation:
            piece = with_fixed_rotation(piece, analysis.rotation[place % len(analysis.rotation)])
        return self._cut(selection.usable(piece, analysis.gas_only, analysis.detector_region))

    def unpolarized(self) -> list[Exposure]:
        """A file with events of the unpolarized sources on board gives those, and any other all its own."""
        exposures = []
        for path in self._sources.unpolarized:
            lines = selection.lines_on_board(rows := scan(path))
            # The workflow leaves an empty event file for each file of a folder that has no such events.
            if not lines and (not len(rows) or path not in self._analysis.unpolarized):
                continue
            exposures += [self.reference(path, line) for line in lines] or [self.reference(path)]
        if self._sources.unpolarized and not exposures:
            raise InputError(
                f"{self._sources.unpolarized[0]}: STATUS2 marks no events of the unpolarized sources on "
                "board; leave out --unpolarized, and the mission's correction is carried over"
            )
        return exposures

    def reference(self, path: Path, line: float | None = None) -> Exposure:
        """A calibration file, whole, or its events of one line on board."""
        choose = partial(selection.from_source_on_board, line=line) if line else selection.observing
        pieces = list(self.reader.read(path, choose, line if line and self.reader.can_use(line) else None))
        whole = replace(
            pieces[0], events=join([p.events for p in pieces]), removed=added(p.removed for p in pieces)
        )
        self._seen.add(whole)
        whole = selection.usable(whole, self._analysis.gas_only)
        if (count := np.count_nonzero(whole.events["answered"])) < FEWEST_EVENTS:
            raise InputError(f"{path}: {count} events pass the cuts, too few to calibrate with")
        return whole

    def _cut(self, exposure: Exposure) -> Exposure:
        analysis = self._analysis
        exposure = in_regions(exposure, analysis.source_region, analysis.background_region, self._notes)
        exposure = in_given_good_times(exposure, analysis.gti) if analysis.gti else exposure
        return with_clock(exposure, analysis, self._ephemeris)
