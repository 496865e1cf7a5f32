"""Weights in place of an aperture: each event's chance of being a point source's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.observation.caldb import Library
from densemble.polarimetry.observation.exposure import Exposure, by_file, within
from densemble.polarimetry.observation.psf import Psf
from densemble.polarimetry.observation.settings import Analysis
from densemble.polarimetry.observation.weighting.mixture import Band, Piece, in_background, in_nebula
from densemble.polarimetry.observation.weighting.patches import background_is_polarized, nebula_patches
from densemble.polarimetry.observation.weighting.position import locate
from densemble.polarimetry.observation.weighting.rings import Neighbours, Rings

# A source that is fainter than this allows is lost among the peaks of the noise.
_MOST_SCALE_ERROR = 0.2
# An image this many times as wide as the PSF gets a warning, and is refused.
_WIDE, _TOO_WIDE = 1.25, 1.5
_MOST_FROM_NEIGHBOURS = 0.1


class Profile(NamedTuple):
    """The band's events per square second of arc in each ring: all, and their shares by `chance`."""

    radius_arcsec: np.ndarray
    observed: np.ndarray
    source: np.ndarray
    background: np.ndarray


@dataclass(frozen=True)
class PointSource:
    """What the weights were fitted to. Events are counted in the band, and a nebula's are background.

    `position` is RA and Dec in degrees, and `pixels` has X + iY in each file. `width` is the image's over the
    PSF's. `scale_error` is the relative error of the degree that the weights' own errors cause.
    """

    position: tuple[float, float] | None
    pixels: dict[Path, complex]
    source_events: float
    background_events: float
    psf: list[Path]
    width: float
    weights: list[str]
    scale_error: float
    off_pulse: tuple[float, float] | None
    profile: Profile

    def as_dict(self) -> dict[str, Any]:
        ra, dec = self.position or (None, None)
        return {
            "ra_deg": ra,
            "dec_deg": dec,
            "source_events": self.source_events,
            "background_events": self.background_events,
            "psf": [str(path) for path in self.psf],
            "width_over_psf": self.width,
            "weights": self.weights,
            "scale_error": self.scale_error,
            "off_pulse": self.off_pulse and list(self.off_pulse),
        }

    def rows(self) -> list[tuple[str, str]]:
        pixel = next(iter(self.pixels.values()))
        place = f"X {pixel.real:.1f}, Y {pixel.imag:.1f}"
        if self.position:
            place = f"RA {self.position[0]:.4f}°, Dec {self.position[1]:.4f}°"
        psf = self.psf[0].name + " and the others" * (len(self.psf) > 1) if self.psf else "IXPE's usual PSF"
        rest = "steady light" if self.off_pulse else "background"
        rows = [
            (
                "Point source",
                f"{place}; {self.source_events:,.0f} events, in {self.background_events:,.0f} of {rest}",
            ),
            ("Image", f"{self.width:.2f} times as wide as {psf}"),
            (
                "Weights by",
                f"{', '.join(self.weights)}; they add {self.scale_error:.1%} of the degree to its error",
            ),
        ]
        if self.off_pulse:
            rows.append(("Off-pulse", f"phase {self.off_pulse[0]:g} to {self.off_pulse[1]:g}"))
        return rows


def weigh(
    exposures: list[Exposure], analysis: Analysis, library: Library, band: Band, notes: list[str]
) -> tuple[list[Exposure], PointSource]:
    """Keep the events near the source, and add `chance`. The list is changed in place, to save memory.

    Where the other light has a polarization to be fitted, `steady` is the chance of being that light's, and
    events of one `patch` share that polarization.
    """
    _check(exposures, analysis)
    paths, rings, position = _surroundings(exposures, analysis, library, band)
    for place, exposure in enumerate(exposures):
        exposures[place] = _in_rings(exposure, rings[paths.index(exposure.path)])
    pieces = [Piece(exposure, paths.index(exposure.path)) for exposure in exposures]
    if empty := set(paths) - {exposure.path for exposure in exposures if len(exposure)}:
        raise InputError(f"{min(empty)}: has no events near the source; leave it out, or check --position")
    if analysis.nebula:
        mixture = in_nebula(pieces, rings, band, analysis.off_pulse)
    else:
        mixture = in_background(pieces, rings, band)
    names = ", ".join(map(str, paths))
    if not mixture.scale_error < _MOST_SCALE_ERROR:
        raise InputError(f"{names}: {_not_found(analysis)}")
    pieces = [replace(p, exposure=p.exposure.with_columns(chance=mixture.chance(p))) for p in pieces]
    counts, source, squares = _by_ring(pieces, rings, band)
    width = _width(source, rings)
    notes += _check_neighbours(rings, source, squares, names)
    notes += [] if analysis.nebula else _check_width(width, names)

    polarized = not analysis.nebula and background_is_polarized(pieces, band)
    if polarized:
        notes.append(
            "The light round the source is polarized, as in a solar flare. Its q and u are fitted too."
        )
    for place, piece in enumerate(pieces):
        events = {name: values for name, values in piece.exposure.events.items() if name != "ring"}
        if analysis.nebula:
            events |= {"steady": 1 - events["chance"], "patch": nebula_patches(piece, counts.sum(axis=0))}
        elif polarized:
            events |= {"steady": 1 - events["chance"], "patch": np.zeros(len(piece.exposure), np.int8)}
        exposures[place] = replace(piece.exposure, events=events)

    found = PointSource(
        position=position,
        pixels={path: own.centre for path, own in zip(paths, rings, strict=True)},
        source_events=float(source.sum()),
        background_events=float(counts.sum() - source.sum()),
        psf=list(dict.fromkeys(own.psf.path for own in rings if own.psf.path)),
        width=width,
        weights=mixture.follows,
        scale_error=mixture.scale_error,
        off_pulse=mixture.off_pulse,
        profile=_profile(counts, source, rings),
    )
    return exposures, found


def _check(exposures: Sequence[Exposure], analysis: Analysis) -> None:
    if analysis.background:
        raise InputError(
            f"{analysis.background[0]}: --point-source fits the background round the source; give the whole "
            "list, without --background"
        )
    for exposure in exposures:
        if exposure.sky is None:
            raise InputError(
                f"{exposure.path}: has no sky positions for --point-source; give the observation's folder, "
                "or a Level-2 file with X and Y"
            )


def _surroundings(
    exposures: Sequence[Exposure], analysis: Analysis, library: Library, band: Band
) -> tuple[list[Path], list[Rings], tuple[float, float] | None]:
    """Each file's path and rings, and the source's RA and Dec."""
    files = by_file(exposures)
    positions = locate(files, analysis.position, band, analysis.nebula)
    psfs = [Psf.of(pieces[0], library) for pieces in files]
    # To a pulsar, other sources are steady light like any other.
    neighbours = None if analysis.nebula else Neighbours.find(files, positions.pixels, psfs[0])
    rings = [Rings.of(*own, neighbours) for own in zip(files, positions.pixels, psfs, strict=True)]
    return [pieces[0].path for pieces in files], rings, positions.sky


def _in_rings(exposure: Exposure, rings: Rings) -> Exposure:
    """A background region is only more of the sky to fit, so its events count like the others."""
    ring = rings.ring_of(exposure.events)
    kept = exposure.with_columns(ring=ring).keep(ring >= 0, "far from the source, or near another")
    return replace(
        kept.with_columns(factor=np.ones(len(kept), np.float32)), sky=replace(rings.view, area_ratio=None)
    )


def _not_found(analysis: Analysis) -> str:
    where = "at --position" if analysis.position else "at the image's peak"
    if analysis.nebula:
        return f"no pulse stands out {where}; check the phases, --off-pulse and --position"
    return f"no point source stands out {where}; check --position, and that any region holds some background"


def _by_ring(pieces: Sequence[Piece], rings: Sequence[Rings], band: Band) -> np.ndarray:
    """The sums of 1, the chance and its square, by file and ring."""
    sums = np.zeros((3, len(rings), len(rings[0].area)))
    for piece in pieces:
        events = piece.exposure.events
        chosen = within(events["energy"], *band)
        ring, chance = events["ring"][chosen], events["chance"][chosen]
        sums[:, piece.file] += [
            np.bincount(ring, terms, sums.shape[2]) for terms in (None, chance, chance**2)
        ]
    return sums


def _width(source: np.ndarray, rings: Sequence[Rings]) -> float:
    """The median radius of the source's events, over that which the PSF gives in the same area."""
    shapes = np.array([own.brightness * own.area for own in rings])
    expected = source.sum(axis=1) / shapes.sum(axis=1) @ shapes
    ours, theirs = (
        np.interp(counts.sum() / 2, np.cumsum([0, *counts]), rings[0].edges)
        for counts in (source.sum(axis=0), expected)
    )
    return float(ours / theirs)


def _profile(counts: np.ndarray, source: np.ndarray, rings: Sequence[Rings]) -> Profile:
    area = np.mean([own.area for own in rings], axis=0)
    seen = area > 0
    observed, own = (values.sum(axis=0)[seen] / area[seen] for values in (counts, source))
    return Profile(rings[0].middles[seen], observed, own, observed - own)


def _check_width(width: float, names: str) -> Iterator[str]:
    """Light that falls off round the source cannot be told from the source's own wings."""
    if width > _TOO_WIDE:
        raise InputError(
            f"{names}: the image is {width:.1f} times as wide as a point source's, so extended light would "
            "count as the source. For a pulsar give --nebula; otherwise give a --source-region over which "
            "the other light is even, or regions without --point-source"
        )
    if width > _WIDE:
        yield (
            f"The image is {width:.2f} times as wide as a point source's. Any nebula, halo or second source "
            "in it counts as the source."
        )


def _check_neighbours(
    rings: Sequence[Rings], source: np.ndarray, squares: np.ndarray, names: str
) -> Iterator[str]:
    distances = np.abs(rings[0].neighbours.offsets) if rings[0].neighbours else np.zeros(0)
    near = distances[distances < rings[0].edges[-1]]
    shift = np.sum(source * [own.from_neighbours for own in rings]) / squares.sum()
    if shift > _MOST_FROM_NEIGHBOURS:
        raise InputError(
            f"{names}: another source, {distances.min():.0f}″ away, gives over {_MOST_FROM_NEIGHBOURS:.0%} "
            "of the light that would be measured; check --position, or choose regions without --point-source"
        )
    if len(near):
        yield (
            f"The sky round {len(near)} other source{'s' * (len(near) > 1)}, from {near.min():.0f}″ away, is "
            f"left out. What remains of that light can move q and u by {shift:.1%} of its own."
        )
