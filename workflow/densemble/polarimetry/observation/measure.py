"""The polarization of a source, from its files: read and select, calibrate, and then estimate."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from densemble.errors import DensembleError, InputError
from densemble.likelihood.model import parameter_settings
from densemble.polarimetry.observation import screening
from densemble.polarimetry.observation.binning import bin_sample, check_one_clock, kernel_half_width
from densemble.polarimetry.observation.caldb import Library
from densemble.polarimetry.observation.calibrated import Calibrated, by_beams, by_simulation
from densemble.polarimetry.observation.exposure import PIECE, Exposure, added, by_file
from densemble.polarimetry.observation.frames import check_one_target, common_frame, turned
from densemble.polarimetry.observation.level2 import FOREIGN_ANGLES
from densemble.polarimetry.observation.list_modulation import list_calibrator
from densemble.polarimetry.observation.mission_correction import carried_over
from densemble.polarimetry.observation.mission_files import BOUND_KEYWORD
from densemble.polarimetry.observation.result import Measurement
from densemble.polarimetry.observation.sample import Bin, Part, Sample, modulation_of
from densemble.polarimetry.observation.selected import Selector
from densemble.polarimetry.observation.settings import Analysis
from densemble.polarimetry.observation.sources import Sources, find_sources
from densemble.polarimetry.observation.spectra import calibrated_spectra
from densemble.polarimetry.observation.units import agreement, measure_units
from densemble.polarimetry.observation.unpolarized import check_unpolarized

MISSION_BAND = (2.0, 8.0)
# What is kept of an event once it is calibrated. Maps of spurious modulation need its place and turn too.
_KEPT = (
    "stokes",
    "weight",
    "energy",
    "factor",
    "subtracted",
    "false_halo",
    "time",
    "trg_id",
    "phase",
    "sky_x",
    "sky_y",
    "particle",
)
_KEPT_FOR_MAPS = ("x", "y", "turn")
_LEAST_CHANCE = 0.01


def measure_polarization(
    files: Sequence[Path | str] | Path | str, analysis: Analysis | None = None, **settings: Any
) -> Measurement:
    """Measure one source's polarization. No input is changed.

    Args:
        files: Observations' folders, or files of tracks, of events, of Level 2, or of I, Q and U spectra.
        analysis: What to select, how to calibrate it, and what to bin, map or fit.
        settings: Fields of `Analysis`, which are named as the options of `densemble polarization` are. `fit`
            may be a function, and `start`, `fix` and `bounds` map its parameters to values or to (low, high).

    Example:
        >>> tracks = densemble.simulate(3000, power_law=1, degree=0.9, angle_deg=30, output="source.fits")
        >>> measured = densemble.measure("source.fits", fit="linear")
        >>> measured.estimate.detected
        True
        >>> list(measured.fit.table().index)
        ['degree', 'angle_deg', 'degree_slope']
    """
    paths = tuple(map(Path, [files] if isinstance(files, PathLike | str) else files))
    if parameters := parameter_settings(*(settings.pop(name, {}) for name in ("start", "fix", "bounds"))):
        settings["parameters"] = parameters
    if settings or analysis is None:
        analysis = Analysis.parse(dict(analysis or {}) | settings, "measure")
    try:
        return _measure(paths, analysis)
    except MemoryError:
        raise DensembleError(
            f"{', '.join(map(str, paths))}: out of memory; give this job more (about 80 bytes an event), or "
            "measure the files apart"
        ) from None


def _measure(paths: tuple[Path, ...], analysis: Analysis) -> Measurement:
    notes: list[str] = []
    sources, variables = find_sources(paths, analysis), _fit_variables(analysis)
    # Spectra take an MRF as their modulation, which a list's library would refuse.
    library = Library(Analysis(caldb=analysis.caldb) if sources.spectra else analysis, notes)
    edges = (
        analysis.energy
        or analysis.energy_bins
        or (MISSION_BAND if sources.lists or sources.level2 or sources.spectra else (0.0, np.inf))
    )
    band = edges[0], edges[-1]
    if sources.spectra:
        calibrated = calibrated_spectra(sources.spectra, sources.responses, analysis, library, notes)
    else:
        calibrated = _joined(_batches(sources, analysis, library, band, notes))
    if not calibrated.exposures:
        raise InputError(f"{', '.join(map(str, paths))}: no events; give a file that has some")
    exposures, frame = calibrated.exposures, common_frame(calibrated.exposures)
    check_one_target(exposures)
    if analysis.uses_time or {"time", "days"} & {*variables}:
        check_one_clock(exposures)
    point_source = None
    if analysis.point_source:
        from densemble.polarimetry.observation.point_source import weigh

        exposures, point_source = weigh(exposures, analysis, library, band, notes)
    own = [Part(e.events, e.unit, e.bound, e.doubt) for e in exposures]
    sample = Sample.of(
        own, calibrated.calibrators, calibrated.maps, point_source.scale_error if point_source else 0.0
    )
    selected = sample.band(*band)
    whole, units = Bin.of(*band, selected), measure_units(selected)
    if whole.estimate is None:
        raise InputError(_too_little(exposures, whole, band))
    if calibrated.source == "simulation":
        screening.check_faintness(exposures, whole.estimate, _some_energies(selected), notes)
    unfolded = smooth = None
    if analysis.true_energy_bins:
        from densemble.polarimetry.observation.unfolded import unfold

        unfolded = unfold(sample, analysis.true_energy_bins)
    if analysis.smooth or analysis.smooth_width:
        from densemble.polarimetry.smooth_curve import smooth_curve

        smooth = smooth_curve(selected, analysis.smooth_width or kernel_half_width(selected, whole.estimate))
    measurement = Measurement(
        inputs=paths,
        analysis=analysis,
        estimate=whole.estimate,
        events=whole.events,
        background_events=whole.background_events,
        frame=frame,
        band=band,
        calibration=calibrated.source,
        model=calibrated.model,
        units=units,
        agreement=agreement(units),
        binned=bin_sample(sample, analysis, band, exposures),
        unfolded=unfolded,
        smooth=smooth,
        point_source=point_source,
        notes=[],
        exposures=exposures,
        sample=sample,
        library=library,
    )
    if analysis.fit:
        from densemble.polarimetry.fitting.fit import fit_model

        measurement = replace(measurement, fit=fit_model(selected, exposures, analysis, whole.estimate))
    if analysis.maps:
        from densemble.polarimetry.observation.maps import polarization_map

        measurement = replace(measurement, map=polarization_map(measurement))
    return replace(measurement, notes=list(dict.fromkeys([*notes, *_warnings(measurement)])))


def _fit_variables(analysis: Analysis) -> tuple[str, ...]:
    """This also refuses a faulty model before any large file is read."""
    if not analysis.fit:
        return ()
    from densemble.polarimetry.fitting.models import source_model

    return source_model(analysis.fit, analysis.parameters).variables


def _batches(
    sources: Sources, analysis: Analysis, library: Library, band: tuple[float, float], notes: list[str]
) -> Iterator[Calibrated]:
    """Calibrated exposures, a few million events at a time, with only the columns that a result needs."""
    selector = Selector(sources, analysis, library, notes)
    for exposure in selector.lists():
        calibrator = list_calibrator(0, exposure, like_xpbin=analysis.estimator == "xpbin")
        yield _finished(Calibrated([exposure], [calibrator], "modulation file"), analysis)
    unpolarized = selector.unpolarized()
    beams = [selector.reference(beam.path) for beam in analysis.polarized]
    # The cuts and calibration take Level 2's energies for granted only where the settings name a list.
    analysis = analysis.model_copy(update={"level2": sources.level2})
    for batch in _grouped(selector.tracks()):
        check_unpolarized(unpolarized, analysis.spurious_bound, notes)
        if beams:
            calibrated = by_beams(batch, unpolarized, beams, analysis, band, notes)
        else:
            calibrated = by_simulation(batch, unpolarized, selector.reader.calibration, analysis, band, notes)
        yield _finished(replace(calibrated, model=selector.reader.model_hash), analysis)


def _grouped(exposures: Iterable[Exposure]) -> Iterator[list[Exposure]]:
    batch: list[Exposure] = []
    for exposure in exposures:
        batch.append(exposure)
        if sum(map(len, batch)) > PIECE / 2:
            yield batch
            batch = []
    if batch:
        yield batch


def _finished(calibrated: Calibrated, analysis: Analysis) -> Calibrated:
    """In the final frame, and with spurious modulation subtracted or else bounded."""
    exposures = [turned(exposure) for exposure in calibrated.exposures]
    for calibrator in calibrated.calibrators:
        if places := [place for place in calibrator.exposures if _can_carry_over(exposures[place])]:
            scale = modulation_of(calibrator, [exposure.events for exposure in exposures]).scale
            for place in places:
                events = exposures[place].events
                exposures[place] = carried_over(exposures[place], events["weight"] * scale(events["energy"]))
    kept = _KEPT + _KEPT_FOR_MAPS * bool(calibrated.maps)
    for place, exposure in enumerate(exposures):
        events = {name: exposure.events[name] for name in kept if name in exposure.events}
        exposures[place] = replace(exposure, events=events, bound=_bound(exposure, analysis))
    return replace(calibrated, exposures=exposures)


def _bound(exposure: Exposure, analysis: Analysis) -> float:
    if exposure.responses and BOUND_KEYWORD in exposure.keywords:
        return exposure.keywords[BOUND_KEYWORD]  # a list of ours says what was left in it
    return 0.0 if exposure.correction or exposure.origin == "simulated" else analysis.spurious_bound


def _can_carry_over(exposure: Exposure) -> bool:
    on_sky = exposure.frame == "sky" and "listed" in exposure.events
    return on_sky and exposure.correction is None and FOREIGN_ANGLES not in exposure.keywords


def _joined(batches: Iterable[Calibrated]) -> Calibrated:
    """Calibrators and maps name exposures by place, which moves with each batch."""
    whole = Calibrated([], [], "")

    def moved(places: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(len(whole.exposures) + place for place in places)

    for batch in batches:
        whole.calibrators += [replace(c, exposures=moved(c.exposures)) for c in batch.calibrators]
        whole.maps |= {moved(places): spurious for places, spurious in batch.maps.items()}
        whole.exposures += batch.exposures
        whole.source, whole.model = batch.source, batch.model
    return whole


def _some_energies(sample: Sample) -> np.ndarray:
    step = sum(len(part.events["energy"]) for part in sample.parts) // PIECE + 1
    return np.concatenate([part.events["energy"][::step].copy() for part in sample.in_band()])


def _warnings(measurement: Measurement) -> Iterator[str]:
    estimate, exposures, analysis = measurement.estimate, measurement.exposures, measurement.analysis
    if measurement.spurious == "bounded" and estimate.spurious_floor:
        if any(exposure.responses for exposure in exposures):
            mend = "Run HEASoft's ixpeadjmod, or use the archive's Level 2."
        else:
            mend = "Give the archive's Level 2 with --level2, or unpolarized files with --unpolarized."
        yield (
            "Spurious modulation is not subtracted, and could fake a degree of "
            f"{estimate.spurious_floor:.1%}; the significance counts only what exceeds that. {mend}"
        )
    if measurement.fit:
        yield from measurement.fit.warnings()
    if old := [e for e in exposures if e.correction == "carried over" and "false_halo" not in e.events]:
        yield (
            f"{old[0].path.name} has no columns halo_q and halo_u, so spurious modulation is subtracted only "
            "roughly, and its floor is high. Reconstruct its tracks again."
        )
    if (test := measurement.agreement) and test.chance < _LEAST_CHANCE:
        yield (
            f"The detector units disagree (χ² = {test.chi2:.1f} for {test.degrees_of_freedom} degrees of "
            f"freedom, a chance of {test.chance:.1g}). Suspect spurious modulation, or a wrong response."
        )
    uncut = [e for e in exposures if e.origin == "flight" and e.sky and "BACKSCAL" not in e.keywords]
    if uncut and not (analysis.source_region or analysis.point_source):
        yield (
            "Without --source-region every event of the field counts, and its background lowers a faint "
            "source's degree."
        )


def _too_little(exposures: Sequence[Exposure], whole: Bin, band: tuple[float, float]) -> str:
    removed = added(exposure.in_band(band).removed for exposure in exposures)
    names = ", ".join(str(pieces[0].path) for pieces in by_file(exposures))
    if whole.background_events:
        return f"{names}: the source region has no clear excess over the background; check both regions"
    if not whole.events and not removed:
        return f"{names}: no events; give a file that has some"
    cuts = ", ".join(f"{count:,} {reason}" for reason, count in removed.items()) or "none"
    return (
        f"{names}: {whole.events} events are too few to measure (removed: {cuts}); widen the cuts or add data"
    )
