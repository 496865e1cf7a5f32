"""Level-2 lists that are measured by their own Q and U."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.observation.caldb import Library
from densemble.polarimetry.observation.exposure import Exposure, equal_pieces
from densemble.polarimetry.observation.good_times import common_times, live_time
from densemble.polarimetry.observation.mission_correction import with_own_correction
from densemble.polarimetry.observation.mission_files import describe_list, list_pieces
from densemble.polarimetry.observation.selection import observing, without_particles
from densemble.polarimetry.observation.settings import Analysis
from densemble.storage.columns import join
from densemble.tracks.fits_info import events_table

# Regions of one size differ by this much, where their areas are counted in pixels.
_SAME_AREA = 0.02


def read_list(path: Path, analysis: Analysis, library: Library) -> Iterator[Exposure]:
    """In pieces, with their weights and responses, and the events of their background file."""
    table, chosen = events_table(path), None
    count = len(equal_pieces(table.rows))
    background = _background_of(describe_list(path), analysis.background)
    others = list_pieces(background[0], analysis.weight_column, count) if background else None
    for piece in list_pieces(path, analysis.weight_column, count):
        weights, responses = chosen = chosen or library.for_list(piece, list(table.fields))
        piece = piece.with_columns(factor=np.ones(len(piece), np.float32))
        if background and others:
            other = next(others)
            other = other.with_columns(factor=np.full(len(other), -background[1], np.float32))
            piece = replace(piece, events=join([piece.events, other.events]))
            if weights != "NONE" and weights not in piece.events:
                raise InputError(
                    f"{other.path}: has no column {weights}; cut it from the list that {path} is from"
                )
        piece = observing(piece)
        piece = with_own_correction(without_particles(piece) if analysis.particle_cuts else piece)
        weight = np.ones(len(piece), np.float32) if weights == "NONE" else piece.events[weights]
        usable = np.isfinite(weight) & (weight >= 0) & (responses.factor(piece.events["energy"]) > 0)
        piece = replace(piece.with_columns(weight=weight), weights=weights, responses=responses)
        yield piece.keep(usable, "outside the responses' energies, or without a weight")


def _background_of(source: Exposure, paths: Sequence[Path]) -> tuple[Path, float] | None:
    """The file of this unit and time, and what its events count for in the source's region."""
    if not paths:
        return None
    suitable = [other for other in map(describe_list, paths) if simultaneous(source, other)]
    if len(suitable) != 1:
        raise InputError(
            f"{source.path}: {len(suitable)} of the --background files are from its detector unit and time; "
            "give one for each"
        )
    sizes = []
    for exposure in (source, suitable[0]):
        if not _area(exposure):
            raise InputError(
                f"{exposure.path}: has no BACKSCAL to scale the background by; give the whole list, with "
                "--source-region and --background-region"
            )
        sizes.append(_area(exposure))
    times = [live_time([exposure]) for exposure in (source, suitable[0])]
    if times[0] and times[1] and not np.isclose(times[0], times[1], rtol=1e-3):
        raise InputError(
            f"{suitable[0].path}: has other good times than {source.path}; cut both from one list"
        )
    return suitable[0].path, sizes[0] / sizes[1]


def check_areas(paths: Sequence[Path]) -> None:
    """Lists that were cut from one exposure to regions of unlike sizes are a source and its background."""
    for first, second in combinations(map(describe_list, paths), 2):
        areas = _area(first), _area(second)
        if all(areas) and not np.isclose(*areas, rtol=_SAME_AREA) and simultaneous(first, second):
            raise InputError(
                f"{first.path} and {second.path}: cut from one exposure to regions of unlike areas (BACKSCAL "
                f"{areas[0]:.4g} and {areas[1]:.4g}), so they do not add; give a background as --background"
            )


def _area(exposure: Exposure) -> float:
    area = exposure.keywords.get("BACKSCAL")
    return float(area) if isinstance(area, int | float) and area > 0 else 0.0


def simultaneous(first: Exposure, second: Exposure) -> bool:
    if first.unit != second.unit:
        return False
    return (
        first.good_times is None
        or second.good_times is None
        or len(common_times(first.good_times, second.good_times)) > 0
    )
