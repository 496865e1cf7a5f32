"""Tracks and the studies, through each interface. Sizes count tracks, or the examples of a sample."""

from benchmarks import _features, _inputs
from benchmarks._features import Feature, measure

CLOCK = _features.CLOCK
TRACKS = (1_000, 100_000)


def training_set(events):
    source = {"source": {"power_law": 1.7}, "events": events, "validation_events": 100}
    return {"training_set": source, "spectra": []}


def general(count):
    sample = {"name": "town", "count": count, "truth": {"location": 168, "scale": 9}}
    return {"example": {"labelled": 20_000}, "samples": [sample], "members": 1, "training": {"steps": 400}}


def of_tracks(name, command="", call="", workflow=None):
    return Feature(name, TRACKS, _inputs.tracks, command, call, workflow)


FEATURES = [
    Feature(
        "`simulate`",
        TRACKS,
        _inputs.nothing,
        "simulate --events {size} --power-law 1.7 -o out.parquet",
        "densemble.simulate({size}, power_law=1.7, output='out.parquet')",
        training_set,
        "--preset smoke --until simulate",
    ),
    of_tracks(
        "`reconstruct`", "reconstruct tracks.fits -o out.parquet", "densemble.reconstruct('tracks.fits')"
    ),
    of_tracks(
        "`reconstruct`, moments only",
        "reconstruct tracks.fits -o out.parquet --moments-only",
        "densemble.reconstruct('tracks.fits', moments_only=True)",
    ),
    of_tracks("`show`, first and last event", "show tracks.fits --events 0,{last}"),
    of_tracks(
        "`polarization`, from tracks; the command and the workflow draw the page",
        "polarization tracks.fits --energy-bins 2,4,8 --page out.html",
        "densemble.measure('tracks.fits', energy_bins=(2, 4, 8))",
        lambda _: {
            "study": "observations",
            "table": "observations.csv",
            "analysis": {"energy_bins": [2, 4, 8]},
        },
    ),
    of_tracks(
        "`polarization`, true energy and curve",
        "polarization events.parquet --true-energy-bins 2,4,8 --smooth",
        "densemble.measure('events.parquet', true_energy_bins=(2, 4, 8), smooth=True)",
    ),
    of_tracks("Export, event list", "polarization events.parquet --export out"),
    of_tracks(
        "Export, Level-1 copy",
        call="from pathlib import Path\n"
        "from densemble.polarimetry.exports.level1_copy import write_level1_copy\n"
        "write_level1_copy(Path('tracks.fits'), Path('events.parquet'), Path('out.fits'))",
    ),
    Feature(
        "Polarimetry study, by its pools",
        (2_000, 200_000),
        _inputs.nothing,
        workflow=lambda size: {"test_events": size, "tuning_events": size},
        workflow_options="--preset smoke",
    ),
    Feature(
        "General study, by its sample",
        (1_000, 100_000),
        _inputs.nothing,
        workflow=general,
        workflow_options="--preset heights",
    ),
]


def run():
    return measure(FEATURES)
