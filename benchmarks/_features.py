"""Every feature, as a command, as a Python call and as a workflow, where it has that interface."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from benchmarks import _calls, _inputs

ROWS, TRACKS = (1_000, 100_000, 1_000_000), (1_000, 40_000, 400_000)


@dataclass(frozen=True)
class Feature:
    """`sizes` are small, usual and ten times the usual. `command` may hold {size} and its {last} row."""

    name: str
    sizes: tuple[int, int, int]
    inputs: Callable[[int], None]
    command: str | None = None
    call: Callable[[int], None] | None = None
    workflow: Callable[[int], dict] | None = None
    workflow_options: str = ""
    files: dict[str, dict] = field(default_factory=dict)


def _fit(name, options, model, columns, replicates=0):
    call = partial(_calls.fit, model=model, columns=columns, replicates=replicates)
    return Feature(f"fit, {name}", ROWS, _inputs.table, f"fit table.csv {options}", call)


def _job(kind, **entry):
    return lambda size: {"study": "tables", kind: [{"name": "one", **entry}]}


def _kde(*columns):
    return Feature(
        f"kde, {len(columns)}-D, at every row",
        ROWS,
        _inputs.table,
        f"kde table.csv --columns {','.join(columns)} -o out.parquet",
        partial(_calls.kde, columns=columns),
        _job("kde", table="table.csv", columns=list(columns)),
    )


def _training_set(events):
    return {"training_set": {"source": {"power_law": 1.7}, "events": events, "validation_events": 100}}


def _general(count):
    sample = {"name": "town", "count": count, "truth": {"location": 168, "scale": 9}}
    return {"example": {"labelled": 20_000}, "samples": [sample], "members": 1, "training": {"steps": 400}}


_UNFOLDING = {
    "variables": [
        {"generated": "z_true", "measured": "z", "range": [0.2, 0.8], "bins": 3},
        {"generated": "pt_true", "measured": "pt", "range": [0.05, 1.3], "bins": 2},
    ],
    "angle": {"generated": "phi_true", "measured": "phi"},
    "luminosity_ratio": 0.25,
}
_UNFOLDED_FILES = {"data": "data.parquet", "simulation": "simulation.parquet"}

FEATURES = [
    Feature(
        "simulate",
        TRACKS,
        _inputs.nothing,
        "simulate --events {size} --power-law 1.7 -o out.parquet",
        _calls.simulate,
        lambda size: _training_set(size) | {"spectra": []},
        "--preset smoke --until simulate",
    ),
    Feature(
        "reconstruct", TRACKS, _inputs.tracks, "reconstruct tracks.fits -o out.parquet", _calls.reconstruct
    ),
    Feature(
        "reconstruct, moments only",
        TRACKS,
        _inputs.tracks,
        "reconstruct tracks.fits -o out.parquet --moments-only",
        partial(_calls.reconstruct, network=False),
    ),
    Feature("show, first and last event", TRACKS, _inputs.tracks, "show tracks.fits --events 0,{last}"),
    Feature(
        "polarization, tracks to page",
        TRACKS,
        _inputs.tracks,
        "polarization tracks.fits --energy-bins 2,4,8 --page out.html",
        partial(_calls.polarization, file="tracks.fits", page=True, energy_bins=(2, 4, 8)),
        lambda size: {
            "study": "observations",
            "table": "observations.csv",
            "analysis": {"energy_bins": [2, 4, 8]},
        },
    ),
    Feature(
        "polarization, true energy and curve",
        TRACKS,
        _inputs.tracks,
        "polarization events.parquet --true-energy-bins 2,4,8 --smooth",
        partial(_calls.polarization, file="events.parquet", true_energy_bins=(2, 4, 8), smooth=True),
    ),
    Feature(
        "polarization, 50 time bins",
        TRACKS,
        _inputs.tracks,
        "polarization events.parquet --time-bins 50",
        partial(_calls.polarization, file="events.parquet", time_bins=50),
    ),
    Feature(
        "export, event list",
        TRACKS,
        _inputs.tracks,
        "polarization events.parquet --export out",
        partial(_calls.polarization, file="events.parquet", export=True),
    ),
    Feature("export, Level-1 copy", TRACKS, _inputs.tracks, call=_calls.level1_copy),
    _fit(
        "Cauchy, 200 replicates",
        "--density cauchy --column mass --weight-column weight --bootstrap 200",
        {"density": "cauchy"},
        {"values": ["mass"], "weight": "weight"},
        200,
    ),
    _fit(
        "Cauchy with noise",
        "--density cauchy --column mass --sigma-column sigma",
        {"density": "cauchy"},
        {"values": ["mass"], "sigma": ["sigma"]},
    ),
    _fit("von Mises", "--density von-mises --column phi", {"density": "von-mises"}, {"values": ["phi"]}),
    _fit(
        "binomial, 3 covariates",
        "--density binomial --column passed --covariates x,y,z",
        {"density": "binomial", "covariates": ["x", "y", "z"]},
        {"values": ["passed"]},
    ),
    _kde("x"),
    _kde("x", "y"),
    _kde("x", "y", "z"),
    Feature(
        "harmonics, a curve",
        ROWS,
        _inputs.table,
        "harmonics table.csv --angle phi --weight-column weight --along x",
        _calls.harmonics,
        _job("harmonics", table="table.csv", angle="phi", weight_column="weight", along="x"),
    ),
    Feature(
        "unfold, 3-D",
        (20_000, 500_000, 5_000_000),
        _inputs.spectrometer,
        "unfold spec.yaml -o out.csv",
        partial(_calls.unfold, settings=_UNFOLDING),
        _job("unfold", **_UNFOLDED_FILES, **_UNFOLDING),
        files={"spec.yaml": _UNFOLDED_FILES | _UNFOLDING},
    ),
    Feature(
        "polarimetry study, by its pools",
        (2_000, 20_000, 200_000),
        _inputs.nothing,
        workflow=lambda size: {"test_events": size, "tuning_events": size},
        workflow_options="--preset smoke",
    ),
    Feature(
        "general study, by its sample",
        (1_000, 10_000, 100_000),
        _inputs.nothing,
        workflow=_general,
        workflow_options="--preset heights",
    ),
]
