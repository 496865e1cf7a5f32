"""The names of `import densemble`, and the import paths that the manual has ever given."""

import ast
import doctest
import inspect
import pkgutil
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import densemble

FUNCTIONS = [name for name in densemble.__all__ if name.islower()]
RELEASED_PATHS = """
    kde.density:ClaraKDE kde.harmonics:AzimuthalMoments unfolding.estimator:BasisUnfolding
    likelihood.fit:fit_density likelihood.model:Model likelihood.sample:Sample likelihood.profile:Profile
    likelihood.goodness:Goodness likelihood.polarization:fit_polarization likelihood.polarization:Events
    likelihood.polarization:Grid likelihood.polarization:Bootstrap table_fit:fit_table
    planning.configuration:ROOT plots.page:write_page storage.tables:read_table storage.tables:write_table
    polarimetry.exports.ixpeobssim:export_events polarimetry.exports.level1_copy:write_level1_copy
    polarimetry.merit.analytic:analytic_merit polarimetry.model:load_model
    polarimetry.observation.measure:measure_polarization polarimetry.observation.settings:Analysis
    polarimetry.reconstruct:reconstruct polarimetry.reconstruct:reconstruct_file
    polarimetry.smooth_curve:smooth_curve polarimetry.true_energy:unfold_polarization
    tracks.clusters:main_clusters tracks.files:read_tracks tracks.files:track_chunks tracks.files:track_info
    tracks.files:write_tracks tracks.lattice:turn_tracks tracks.moments:analyse_moments
    tracks.simulation.settings:Detector tracks.simulation.settings:Source
    tracks.simulation.to_file:simulate_file
"""


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    yield
    pyplot.close("all")


@pytest.fixture
def events():
    rng = np.random.default_rng(0)
    columns = {"x": rng.normal(5, 2, 2000), "phi": rng.vonmises(1, 0.8, 2000), "w": rng.uniform(0.5, 2, 2000)}
    pd.DataFrame(columns).to_csv("events.csv", index=False)
    return pd.DataFrame(columns)


def test_the_import_loads_no_library():
    code = "import sys, densemble; dir(densemble); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pydantic", "click"} & set(loaded)


def test_editors_see_the_names_that_are_loaded():
    tree = ast.parse(Path(densemble.__file__).read_bytes())
    imports = next(node for node in tree.body if isinstance(node, ast.If)).body
    seen = {
        alias.asname or alias.name: f"{line.module}:{alias.name}" for line in imports for alias in line.names
    }
    assert sorted(seen) == sorted(densemble.__all__)
    for name, path in seen.items():
        assert getattr(densemble, name) is pkgutil.resolve_name(path)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_documents_its_arguments_and_its_example_runs(name):
    function = getattr(densemble, name)
    text = inspect.getdoc(function)
    arguments = text.partition("Args:")[2].partition(">>>")[0]
    assert not [each for each in inspect.signature(function).parameters if each not in arguments]
    example = doctest.DocTestParser().get_doctest(text, {"densemble": densemble}, name, None, 0)
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried and not failed


def test_released_import_paths_still_work():
    assert all(pkgutil.resolve_name(f"densemble.{path}") for path in RELEASED_PATHS.split())


def test_arrays_frames_and_paths_give_the_weighted_mean_and_its_error(events):
    mean = np.average(events["x"], weights=events["w"])
    error = np.linalg.norm(events["w"] * (events["x"] - mean)) / events["w"].sum()
    for values, options in [
        (events["x"].tolist(), {"weights": events["w"].to_numpy()}),
        (events[["w", "x"]], {"weights": "w"}),
        (events, {"column": "x", "weights": events["w"]}),
        (events.to_records(), {"column": "X", "weights": "w"}),
        (Path("events.csv"), {"column": "x", "weights": "w"}),
    ]:
        assert densemble.fit(values, "gaussian", **options)["location"] == pytest.approx((mean, error))


def test_a_function_with_no_source_file_is_fitted_with_its_covariates():
    rng = np.random.default_rng(1)
    line = eval("lambda y, t, slope=1.0: np.exp(-((y - slope * t) ** 2) / 2) / np.sqrt(2 * np.pi)")
    t = rng.normal(0, 1, 500)
    y = rng.normal(3 * t)
    assert densemble.fit(y, line, covariates={"t": t})["slope"][0] == pytest.approx(y @ t / (t @ t))


@pytest.mark.parametrize("unit", [1e-3, 1, 1e4])
def test_a_density_that_overflows_outside_its_range_has_no_edge_there(unit):
    times = unit * np.random.default_rng(2).exponential(2, 500)
    result = densemble.fit(times, lambda t, life=unit: np.exp(-t / life), range=(0, None))
    assert result["life"][0] == pytest.approx(times.mean())


def test_one_sigma_serves_all_rows_and_parameters_are_held(events):
    noisy = densemble.fit(events["x"], "gaussian", sigma=1.2)
    assert noisy["scale"][0] == pytest.approx(np.sqrt(events["x"].var(ddof=0) - 1.2**2))
    held = densemble.fit(events["x"], "gaussian", fix={"location": 4}, bounds={"scale": (0, None)})
    assert held["scale"][0] == pytest.approx(np.sqrt(np.mean((events["x"] - 4) ** 2)))
    assert "(fixed)" in repr(held) and list(held) == ["location", "scale"]


def test_a_range_of_angles_is_in_their_own_unit(events):
    phi = events["phi"][events["phi"].between(0, 2)]
    radians = densemble.fit(phi, "von-mises", range=(0, 2))
    degrees = densemble.fit(np.degrees(phi), "von Mises", range=(0, np.degrees(2)), degrees=True)
    assert degrees["location_deg"] == pytest.approx(np.degrees(radians["location"]))


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (np.ma.masked_equal([1, 2, -999, 4], -999), {}, "row 3.*missing"),
        ([1.0, 2, 3], {"weights": [1, 2]}, "2 values for 3 rows"),
        ([1.0, 2, 3], {"weights": "w"}, "there is no table"),
        ("events.csv", {}, "say which column"),
        ("events.csv", {"column": "x", "weights": np.ones(2000)}, "not an array"),
        (np.ones((3, 2, 2)), {}, "the shape is"),
        ([], {}, "no values"),
        ([1.0, 2, 3], {"range": (0, 1, 2)}, r"not \(low, high\)"),
    ],
)
def test_mistakes_are_named(events, values, options, message):
    with pytest.raises(densemble.InputError, match=message):
        densemble.fit(values, "gaussian", **options)


def test_moments_and_densities_agree_between_arrays_and_a_file(events):
    expected = 2 * np.average(np.cos(events["phi"]), weights=events["w"])
    assert densemble.moments(events["phi"], weights=events["w"])["cos1"][0] == pytest.approx(expected)
    assert densemble.moments("events.csv", "phi", weights="w")["cos(phi)"][0] == pytest.approx(expected)
    height = np.average((np.abs(events["x"] - 5) < 1) / 2, weights=events["w"])
    for points, columns, weights in [(events["x"], None, events["w"]), ("events.csv", "x", "w")]:
        kde = densemble.kernel_density(points, columns, weights=weights, bandwidth=1, gamma=0)
        assert kde.density([5]) == pytest.approx(height)


def test_a_simulated_source_is_measured_and_drawn():
    result = densemble.measure(densemble.simulate(300, energy=5, degree=1, output="source.fits"))
    assert densemble.plot(result).name == "polar"
    with pytest.raises(densemble.InputError, match="polar axes"):
        densemble.plot(result, Figure().subplots())


def test_results_print_their_errors_and_draw_on_the_given_axes(events):
    name = "$x_ <b> $"
    events = events.rename(columns={"x": name})
    variable = {"generated": "true", "measured": name, "edges": [2, 5, 8]}
    results = {
        "location": densemble.fit(events, "gaussian", column=name),
        "sin(2phi)": densemble.moments(events, "phi", along=name, bins=3),
        "yield": densemble.unfold(
            events, events.assign(true=events[name]), variables=[variable], accepted="all"
        ),
        "half_width": densemble.kernel_density(events, [name], bandwidth=1),
    }
    for word, result in results.items():
        assert word in repr(result) and word in result._repr_html_() and " <b> " not in result._repr_html_()
        assert ("±" in repr(result)) == (word != "half_width") and isinstance(result.table(), pd.DataFrame)
        axes = Figure().subplots()
        assert densemble.plot(result, axes) is axes and axes.lines and axes.get_xlabel() == name
        axes.figure.savefig("figure.png", dpi=20)
    assert not pyplot.get_fignums()
