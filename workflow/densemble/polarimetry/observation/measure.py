"""The polarization of a source, from its files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.calibration.spurious import spurious_bound
from densemble.polarimetry.observation import calibrating, screening, selection
from densemble.polarimetry.observation.binning import axis_of, kernel_half_width, parts, with_clock
from densemble.polarimetry.observation.calibrated import Calibrated, by_beams, by_simulation
from densemble.polarimetry.observation.duplicates import check_distinct
from densemble.polarimetry.observation.exposure import Exposure
from densemble.polarimetry.observation.frames import common_frame, turned, with_fixed_rotations
from densemble.polarimetry.observation.inputs import Reader, fingerprint, is_level2
from densemble.polarimetry.observation.level2 import join_level2, weigh_level2
from densemble.polarimetry.observation.mission_files import (
    BOUND_KEYWORD,
    read_area,
    read_level2,
    read_spectral_file,
)
from densemble.polarimetry.observation.result import Measurement
from densemble.polarimetry.observation.sample import Bin, Sample
from densemble.polarimetry.observation.settings import Analysis
from densemble.polarimetry.observation.unpolarized import check_unpolarized
from densemble.storage.columns import join

MISSION_BAND = (2.0, 8.0)
_FOR_TRACKS = (
    *("detector_region", "gas_only", "level2", "barycentred", "rotation"),
    *("true_energy_bins", "model", "polarized", "unpolarized"),
)
_FOR_LEVEL2 = ("modulation", "acceptance", "weight_column")
_SAMPLE_COLUMNS = ("stokes", "weight", "sensitivity", "energy", "factor", "turn", "x", "y", "time", "phase")


def measure_polarization(
    files: Sequence[Path | str] | Path | str, analysis: Analysis | None = None
) -> Measurement:
    """Measure one source in track files, event files or Level-2 files. No input is changed."""
    paths = [Path(files)] if isinstance(files, Path | str) else [Path(file) for file in files]
    analysis = analysis or Analysis()
    if not paths:
        raise InputError("no file to measure; give tracks, events or a Level-2 file")
    for path in (*paths, *analysis.files()):
        path.stat()
    kinds = [is_level2(path) for path in paths]
    if any(kinds) and not all(kinds):
        raise InputError(
            f"{paths[kinds.index(True)]}: Level 2 cannot be added to tracks; if it is the same observation, "
            "give it with --level2"
        )
    _check_options(analysis, paths[0], kinds[0])
    notes: list[str] = []
    if kinds[0]:
        calibrated = _from_level2(paths, analysis, notes)
    else:
        reader = Reader(analysis.model, notes)
        references = (*analysis.unpolarized, *(beam.path for beam in analysis.polarized))
        exposures = [reader.read(path) for path in (*paths, *references)]
        calibrated = _from_tracks(exposures[: len(paths)], exposures[len(paths) :], reader, analysis, notes)
    return _measure(calibrated, analysis, _band(analysis, kinds[0]), notes)


def _check_options(analysis: Analysis, path: Path, level2: bool) -> None:
    for name in _FOR_TRACKS if level2 else _FOR_LEVEL2:
        if getattr(analysis, name):
            held, needed = ("Level 2", "tracks") if level2 else ("tracks or events", "Level-2 files")
            raise InputError(
                f"{path}: holds {held}, but --{name.replace('_', '-')} is for {needed}; leave it out"
            )
    if level2 and not analysis.modulation:
        raise InputError(
            f"{path}: Level 2 holds no tracks, so the network cannot be used; give the Level-1 file, or "
            "measure this one's Q and U with the CALDB's modulation factor (--modulation FILE)"
        )


def _band(analysis: Analysis, level2: bool) -> tuple[float, float]:
    edges = analysis.energy or analysis.energy_bins
    if edges:
        return edges[0], edges[-1]
    return MISSION_BAND if level2 or analysis.level2 else (0.0, np.inf)


def _from_level2(paths: Sequence[Path], analysis: Analysis, notes: list[str]) -> Calibrated:
    modulations = [read_spectral_file(path) for path in analysis.modulation]
    areas = [read_area(path) for path in analysis.acceptance]
    exposures = [read_level2(path, analysis.weight_column) for path in paths]
    check_distinct([(exposure.path, fingerprint(exposure)) for exposure in exposures], notes)
    exposures = [_cut(selection.in_own_good_times(exposure), analysis, notes) for exposure in exposures]
    weighed = [weigh_level2(exposure, modulations, areas, analysis.weight_column) for exposure in exposures]
    return Calibrated(weighed, [], "modulation file")


def _from_tracks(
    exposures: list[Exposure],
    references: list[Exposure],
    reader: Reader,
    analysis: Analysis,
    notes: list[str],
) -> Calibrated:
    check_distinct([(e.path, fingerprint(e)) for e in (*exposures, *references)], notes)
    model = reader.common_model(simulation=not analysis.polarized)
    exposures = _located([selection.in_own_good_times(e) for e in exposures], analysis, notes)
    exposures = [selection.usable(e, analysis.gas_only, analysis.detector_region) for e in exposures]
    exposures = [_cut(exposure, analysis, notes) for exposure in exposures]
    references = [selection.usable(selection.in_own_good_times(e), analysis.gas_only) for e in references]
    for reference in references:
        if (count := reference.events["answered"].sum()) < calibrating.FEWEST_EVENTS:
            raise InputError(f"{reference.path}: {count} events pass the cuts, too few to calibrate with")

    unpolarized, beams = references[: len(analysis.unpolarized)], references[len(analysis.unpolarized) :]
    check_unpolarized(unpolarized, notes)
    if beams:
        calibrated = by_beams(exposures, unpolarized, beams, analysis, _band(analysis, False), notes)
    else:
        calibrated = by_simulation(
            exposures, unpolarized, reader.calibration(), analysis, _band(analysis, False), notes
        )
    return replace(calibrated, model=model)


def _located(exposures: list[Exposure], analysis: Analysis, notes: list[str]) -> list[Exposure]:
    """With what Level 2 or the user says of where the events were and how the detector was turned."""
    if analysis.level2:
        lists, barycentred = (
            [read_level2(path) for path in paths] for paths in (analysis.level2, analysis.barycentred)
        )
        exposures = [join_level2(e, lists, barycentred, notes) if len(e) else e for e in exposures]
        exposures = [exposure for exposure in exposures if len(exposure)] or exposures
    elif any(exposure.origin == "flight" for exposure in exposures):
        notes.append(
            "Level 1 includes Earth occultation, calibration sources and the whole field; give the Level-2 "
            "file with --level2."
        )
    return with_fixed_rotations(exposures, analysis.rotation) if analysis.rotation else exposures


def _cut(exposure: Exposure, analysis: Analysis, notes: list[str]) -> Exposure:
    if analysis.source_region:
        exposure = selection.on_sky(exposure, analysis.source_region, analysis.background_region, notes)
    return selection.in_given_good_times(exposure, analysis.gti) if analysis.gti else exposure


def _measure(
    calibrated: Calibrated, analysis: Analysis, band: tuple[float, float], notes: list[str]
) -> Measurement:
    frame = common_frame(calibrated.exposures)
    exposures = [turned(exposure) for exposure in with_clock(calibrated.exposures, analysis)]
    exposures = [_with_bound(exposure, calibrated, analysis) for exposure in exposures]
    events = join([_sample_columns(exposure, place) for place, exposure in enumerate(exposures)])
    sample = Sample.of(events, calibrated.calibrators, calibrated.maps)
    selected = sample.band(*band)
    whole = Bin.of(*band, selected)
    if whole.estimate is None:
        raise InputError(_too_little(exposures, whole, band))
    if calibrated.source == "simulation":
        screening.check_faintness(exposures, whole.estimate, selected.events["energy"], notes)
    if whole.estimate.spurious_floor:
        notes.append(
            "Spurious modulation is not subtracted, and could fake a degree of "
            f"{whole.estimate.spurious_floor:.1%}; the significance counts only what exceeds that. Give "
            "unpolarized files with --unpolarized."
        )
    unfolded = smooth = None
    if analysis.true_energy_bins:
        from densemble.polarimetry.observation.unfolded import unfold

        unfolded = unfold(sample, analysis.true_energy_bins)
    if analysis.smooth or analysis.smooth_width:
        from densemble.polarimetry.smooth_curve import smooth_curve

        smooth = smooth_curve(selected, analysis.smooth_width or kernel_half_width(selected, whole.estimate))
    subtracted = calibrated.maps or any(e.origin == "flight" for e in exposures)
    return Measurement(
        estimate=whole.estimate,
        events=whole.events,
        background_events=whole.background_events,
        frame=frame,
        band=band,
        calibration=calibrated.source,
        spurious="bounded" if whole.estimate.spurious_floor else "subtracted" if subtracted else "none",
        model=calibrated.model,
        axis=axis_of(analysis),
        bins=[Bin.of(*part) for part in parts(sample, analysis, band)],
        unfolded=unfolded,
        smooth=smooth,
        notes=notes,
        exposures=exposures,
        sample=sample,
    )


def _with_bound(exposure: Exposure, calibrated: Calibrated, analysis: Analysis) -> Exposure:
    """Level 2 has had its spurious modulation subtracted, unless it is a list of ours that says otherwise."""
    if calibrated.model is None or calibrated.maps or exposure.origin == "simulated":
        return exposure
    return replace(exposure, keywords=exposure.keywords | {BOUND_KEYWORD: analysis.spurious_bound})


def _sample_columns(exposure: Exposure, place: int) -> dict[str, np.ndarray]:
    events = {name: exposure.events[name] for name in _SAMPLE_COLUMNS if name in exposure.events}
    bound = spurious_bound(events["energy"], exposure.keywords.get(BOUND_KEYWORD, 0.0))
    return events | {"bound": bound, "exposure": np.full(len(exposure), place, np.int16)}


def _too_little(exposures: Sequence[Exposure], whole: Bin, band: tuple[float, float]) -> str:
    removed: dict[str, int] = {}
    for exposure in exposures:
        kept = exposure.in_band(band)
        removed |= {reason: removed.get(reason, 0) + count for reason, count in kept.removed.items()}
    names = ", ".join(str(exposure.path) for exposure in exposures)
    if whole.background_events:
        return f"{names}: the source region has no clear excess over the background; check both regions"
    if not whole.events and not removed:
        return f"{names}: no events; give a file that has some"
    cuts = ", ".join(f"{count:,} {reason}" for reason, count in removed.items()) or "none"
    return (
        f"{names}: {whole.events} events are too few to measure (removed: {cuts}); widen the cuts or add data"
    )
