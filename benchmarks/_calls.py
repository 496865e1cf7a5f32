"""What a Python user writes for each row of the `features` benchmark. Each imports only what it needs."""

import contextlib
from pathlib import Path


def in_folder(folder, function, size):
    with contextlib.chdir(folder):
        function(size)


def simulate(size):
    from densemble.tracks.simulation.settings import Detector, Source
    from densemble.tracks.simulation.to_file import simulate_file

    simulate_file("out.parquet", Source(power_law=1.7), Detector(), size, seed=5)


def reconstruct(size, network=True):
    from densemble.polarimetry.reconstruct import reconstruct_file

    model = None
    if network:
        from densemble.polarimetry.model import load_model

        model = load_model()
    reconstruct_file("tracks.fits", "out.parquet", model)


def polarization(size, file, page=False, export=False, **settings):
    from densemble.polarimetry.observation.measure import measure_polarization
    from densemble.polarimetry.observation.settings import Analysis

    measurement = measure_polarization([file], Analysis(**settings))
    if page:
        from densemble.plots.page import write_page

        write_page(measurement, Path("out.html"))
    if export:
        from densemble.polarimetry.exports.ixpeobssim import export_events

        export_events(measurement, Path("out"))


def level1_copy(size):
    from densemble.polarimetry.exports.level1_copy import write_level1_copy

    write_level1_copy(Path("tracks.fits"), Path("events.parquet"), Path("out.fits"))


def fit(size, model, columns, replicates=0):
    from densemble.likelihood.model import Model
    from densemble.table_fit import Columns, fit_table

    fit_table(Path("table.csv"), Model(**model), Columns(**columns), replicates)


def kde(size, columns):
    from densemble.kde.density import ClaraKDE
    from densemble.storage.tables import read_table

    points = read_table("table.csv").matrix(columns)
    ClaraKDE().fit(points).density(points)


def harmonics(size):
    from densemble.kde.harmonics import AzimuthalMoments
    from densemble.storage.tables import read_table

    phi, weight, x = read_table("table.csv").matrix(["phi", "weight", "x"]).T
    AzimuthalMoments().fit(phi, sample_weight=weight, along=x)


def unfold(size, settings):
    from densemble.storage.tables import read_table
    from densemble.unfolding.estimator import BasisUnfolding

    BasisUnfolding(**settings).fit(read_table("data.parquet"), read_table("simulation.parquet"))
