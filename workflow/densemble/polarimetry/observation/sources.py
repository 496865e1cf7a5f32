"""What the user's paths hold, and whether the options suit it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from densemble.errors import InputError
from densemble.parallel import ordered_map
from densemble.polarimetry.observation.folder import expand, level1_files
from densemble.polarimetry.observation.inputs import is_events
from densemble.polarimetry.observation.lists import check_areas
from densemble.polarimetry.observation.mission_files import has_pixels, is_list
from densemble.polarimetry.observation.settings import FOR_LISTS, Analysis
from densemble.polarimetry.observation.spectrum_files import find_spectra

_FOR_SPECTRA = (
    *("energy", "energy_bins", "smooth", "smooth_width", "fit", "parameters", "spurious_bound", "caldb"),
    *("tracks", "particle_cuts", "filter", *FOR_LISTS),
)
_FOR_TRACKS = (
    *("detector_region", "gas_only", "level2", "barycentred", "rotation"),
    *("true_energy_bins", "model", "line", "polarized", "unpolarized"),
)


@dataclass(frozen=True)
class Sources:
    """`tracks` are files of tracks or of their events, among which `level2` selects.

    `lists` stand alone, and so do `spectra`, with any `responses` that were given among them.
    """

    tracks: tuple[Path, ...] = ()
    lists: tuple[Path, ...] = ()
    level2: tuple[Path, ...] = ()
    unpolarized: tuple[Path, ...] = ()
    spectra: tuple[Path, ...] = ()
    responses: tuple[Path, ...] = ()


def find_sources(paths: Sequence[Path], analysis: Analysis) -> Sources:
    if not paths:
        raise InputError("no file to measure; give an observation's folder, tracks, events or a Level-2 file")
    for path in (*paths, *analysis.files()):
        path.stat()
    if spectra := find_spectra(paths):
        for name in analysis.changed(name for name in Analysis.model_fields if name not in _FOR_SPECTRA):
            option = "map" if name == "maps" else name.replace("_", "-")
            raise InputError(f"{spectra[0]}: is a spectrum, but --{option} is for events; leave it out")
        return Sources(spectra=spectra, responses=tuple(p for p in paths if p.is_file() and p not in spectra))
    wants_tracks = analysis.uses_tracks
    files, level2 = expand(tuple(paths), wants_tracks)
    # This checks each FITS file, which for a gzipped one is slow.
    listed = dict(zip(files, ordered_map(is_list, files), strict=True))
    # HEASoft's chain leaves the pixels in its lists, which then select among their own tracks.
    own = tuple(p for p in files if listed[p] and wants_tracks and has_pixels(p))
    lists = tuple(path for path in files if listed[path] and path not in own)
    tracks = tuple(path for path in files if path not in lists)
    if tracks and (named := [path for path in lists if path in paths]):
        raise InputError(
            f"{named[0]}: Level 2 cannot be added to tracks; if it is the same observation, give it with "
            "--level2"
        )
    for name in analysis.changed(_FOR_TRACKS if lists else ()) + analysis.changed(
        FOR_LISTS if tracks else ()
    ):
        path, held, needed = (
            (lists[0], "Level 2", "tracks")
            if name in _FOR_TRACKS
            else (tracks[0], "tracks or events", "Level-2 files")
        )
        raise InputError(
            f"{path}: holds {held}, but --{name.replace('_', '-')} is for {needed}; leave it out"
        )
    level2 = tuple(dict.fromkeys((*analysis.level2, *level2, *own)))
    if analysis.barycentred and not level2:
        raise InputError("a barycentred file lends its times through the Level-2 file; give that too")
    if analysis.line and level2:
        raise InputError(f"{level2[0]}: gives the energy scale already; leave out --line")
    if analysis.line and (events := [path for path in tracks if is_events(path)]):
        raise InputError(f"{events[0]}: is reconstructed already; give --line to `densemble reconstruct`")
    if len(analysis.rotation) not in (0, 1, len(tracks)):
        raise InputError(
            f"--rotation: {len(analysis.rotation)} angles for {len(tracks)} files; give one, or one each"
        )
    check_areas(lists)
    return Sources(tracks, lists, level2, level1_files(analysis.unpolarized))
