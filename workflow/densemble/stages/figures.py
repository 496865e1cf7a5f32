"""Draw the study's figures."""

import math
import operator
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from densemble.ensemble.history import read_history
from densemble.plots.study import (
    LambdaScans,
    draw_training,
    panel_per_spectrum,
    plot_angles,
    plot_calibration,
    plot_lambdas,
    plot_modulation,
    plot_uncertainties,
)
from densemble.plots.style import figure
from densemble.plots.tracks import TRUE, draw_tracks
from densemble.polarimetry.merit.diagnostics import angle_densities, modulation_profile, uncertainty_shares
from densemble.polarimetry.merit.pools import Spectra, SpectrumPools, pool_chunks
from densemble.polarimetry.merit.settings import BASELINES, MOMENTS, Figures, baseline
from densemble.polarimetry.merit.tuned import TUNED, TunedMethod, read_tuned
from densemble.storage.parquet import Columns, read_columns, read_stamp
from densemble.storage.shards import shard_files
from densemble.tracks.batch import concatenate
from densemble.tracks.lattice import in_gas
from densemble.tracks.parquet import read_block


class Job(Spectra):
    shards: list[Path]
    """For each spectrum, the first shard of its polarized pool."""
    members: list[Path]
    figures: Figures = Figures()
    tracks: Path
    lambdas: Path
    angles: Path
    modulation: Path
    calibration: Path
    training: Path


def run(job: Job) -> None:
    ensembles = _ensembles_by_size(job.spectra()[0])
    _draw_tracks(job, ensembles)
    with panel_per_spectrum(job.lambdas, list(job.angles_deg)) as panels:
        for panel, spectrum in zip(panels, job.spectra(), strict=True):
            plot_lambdas(panel, _lambda_scans(spectrum))
    _draw_angles(job, ensembles)
    _draw_modulation(job, ensembles)
    _draw_calibration(job, ensembles)
    draw_training(job.training, {member.name: read_history(member) for member in job.members})


def _ensembles_by_size(spectrum: SpectrumPools) -> list[str]:
    """The ensembles that predict an uncertainty, the largest first."""
    members, columns = read_stamp(spectrum.polarized)["ensembles"], next(pool_chunks(spectrum.polarized))
    return sorted(
        (name for name in members if f"{name}_sigma" in columns), key=lambda name: -len(members[name])
    )


def _untuned_methods(ensembles: Sequence[str]) -> list[TunedMethod]:
    """Methods that are the same for every spectrum: the baselines and the largest ensemble."""
    methods = [
        TunedMethod(name="Moments", angles=MOMENTS),
        TunedMethod(name="Weighted moments", angles=MOMENTS, weighting="ellipticity"),
    ]
    for name in ensembles[:1]:
        methods.append(TunedMethod(name=f"Ensemble “{name}”", angles=name))
        methods.append(
            TunedMethod(name=f"Ensemble “{name}”, weighted by |m|", angles=name, weighting="exact")
        )
    return methods


def _test_chunks(job: Job) -> Iterator[Columns]:
    for spectrum in job.spectra():
        yield from pool_chunks(spectrum.polarized)
        yield from pool_chunks(spectrum.unpolarized)


def _draw_tracks(job: Job, ensembles: Sequence[str]) -> None:
    """The first tracks of each spectrum that have a direction and began in the gas."""
    methods, parts, directions, titles = _untuned_methods(ensembles)[::2], [], [], []
    for spectrum, shard in zip(job.spectra(), shard_files(job.shards, "polarized"), strict=True):
        tracks, pool = read_block(shard, 0), next(pool_chunks(spectrum.polarized))
        truth, usable = tracks.events, methods[0].usable(pool)[: len(tracks)]
        chosen = np.flatnonzero(usable & in_gas(truth["true_z"]))[: job.figures.tracks]
        parts.append(tracks.take(chosen))
        for event in chosen:
            angles = {TRUE: truth["true_phi"][event]} | {
                method.name: method.phi(pool)[event] for method in methods
            }
            start = (truth["true_x"][event], truth["true_y"][event])
            directions.append({label: (angle, *start) for label, angle in angles.items()})
            titles.append(f"{truth['true_energy'][event]:.1f} keV photon ({spectrum.name})")
    draw_tracks(job.tracks, concatenate(parts), directions, titles)


def _lambda_scans(spectrum: SpectrumPools) -> LambdaScans:
    methods, tried = read_tuned(spectrum.tuned), read_columns(spectrum.tuned, TUNED)
    rows = {method.name: tried["method"] == method.name for method in methods}
    levels = [methods[baseline(methods, weighting)] for weighting in BASELINES.values()]
    levels += [method for method in methods if method.weighting == "exact"]
    return LambdaScans(
        curves={
            method.name: (tried["lambda"][rows[method.name]], tried["fom_analytic"][rows[method.name]])
            for method in methods
            if method.weighting == "sigma"
        },
        levels={method.name: tried["fom_analytic"][rows[method.name]][0] for method in levels},
    )


def _draw_angles(job: Job, ensembles: Sequence[str]) -> None:
    methods = _untuned_methods(ensembles)
    edges = np.linspace(-np.pi / 2, np.pi / 2, job.figures.angle_bins + 1)
    with panel_per_spectrum(job.angles, list(job.angles_deg)) as panels:
        for panel, spectrum in zip(panels, job.spectra(), strict=True):
            densities = angle_densities(methods, pool_chunks(spectrum.polarized), edges)
            named = {method.name: density for method, density in zip(methods, densities, strict=True)}
            plot_angles(panel, edges, math.radians(spectrum.angle_deg), named)


def _draw_modulation(job: Job, ensembles: Sequence[str]) -> None:
    energy, edges = operator.itemgetter("true_energy"), np.arange(0.25, 30, 0.5)
    methods = _untuned_methods(ensembles)
    profiles = {
        method.name: modulation_profile(method, _test_chunks(job), energy, edges) for method in methods
    }
    with figure(job.modulation, 7.0, 3.3) as drawing:
        left, right = drawing.subplots(1, 2, sharey=True)
        plot_modulation(left, profiles)
        plot_modulation(right, profiles, with_efficiency=True)
        drawing.legend(*left.get_legend_handles_labels(), loc="outside upper center", ncols=2)


def _draw_calibration(job: Job, ensembles: Sequence[str]) -> None:
    profiles, edges = {}, np.geomspace(0.003, 10, 60)
    for name in ensembles:
        method = TunedMethod(name=name, angles=name, weighting="exact")
        profiles[name] = modulation_profile(method, _test_chunks(job), method.quality, np.linspace(0, 1, 16))
    shares = uncertainty_shares(ensembles[0], _test_chunks(job), edges) if ensembles else {}
    with figure(job.calibration, 7.0, 3.3) as drawing:
        left, right = drawing.subplots(1, 2)
        plot_calibration(left, profiles)
        plot_uncertainties(right, edges, shares)
