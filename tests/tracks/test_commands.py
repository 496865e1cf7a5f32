import json

import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from matplotlib.figure import Figure

from densemble.errors import InputError
from densemble.plots.tracks import TRUE, plot_directions, plot_track
from densemble.stages import import_tracks, simulate
from densemble.tracks.files import read_tracks, track_info, write_tracks
from densemble.tracks.lattice import in_gas, positions
from densemble.tracks.simulation.to_file import simulate_tracks
from tests.tracks.made_up import from_pixels, pixel_lists


@pytest.fixture(scope="module")
def simulated(densemble, tmp_path_factory):
    path = tmp_path_factory.mktemp("a 'quoted' folder") / "line.fits"
    assert (
        densemble("simulate", "--events", 40, "--energy", 5, "--degree", 1, "--seed", 3, "-o", path).exit_code
        == 0
    )
    return path


@pytest.mark.parametrize("name", ["a.parquet", "a.fits.gz"])
def test_every_format_holds_the_same_events(densemble, simulated, tmp_path, name):
    words = (
        "simulate",
        "--events",
        40,
        "--energy",
        5,
        "--degree",
        1,
        "--seed",
        3,
        "-o",
        tmp_path / name,
        "--json",
    )
    assert json.loads(densemble(*words).stdout)["events"] == 40
    np.testing.assert_equal(vars(read_tracks(tmp_path / name)), vars(read_tracks(simulated)))
    assert track_info(tmp_path / name).simulation == track_info(simulated).simulation


def test_simulated_level_1_has_what_other_tools_need(simulated):
    with fits.open(simulated) as file:
        header, time, (start, stop) = file[0].header, file["EVENTS"].data["TIME"], file["GTI"].data[0]
        assert header["TSTART"] == start < time.min() < time.max() < stop == header["TSTOP"]
        assert (header["DETNAM"], header["MJDREFI"], file["EVENTS"].header["ZSUPTHR"]) == ("DU1", 57754, 20)
        assert "simulated" in header["CREATOR"]
        assert set(file["MONTE_CARLO"].data.names) >= {
            "ENERGY",
            "ABS_X",
            "ABS_Y",
            "ABS_Z",
            "PE_PHI",
            "PE_THET",
        }


def test_options_override_the_detector_file_and_a_table_gives_the_spectrum(densemble, tmp_path):
    (tmp_path / "detector.yaml").write_text("gain: 300\nnoise: 5\ngas_only: true\nspread: {gain: 0.1}\n")
    rows = "".join(f"{energy:.2f},{max(0, 1 - abs(energy - 4)):.2f}\n" for energy in np.linspace(9, 1, 801))
    (tmp_path / "spectrum.csv").write_text("Energy,Density\n" + rows)
    files = ("--detector", tmp_path / "detector.yaml", "--spectrum", tmp_path / "spectrum.csv")
    assert (
        densemble("simulate", "--events", 300, *files, "--gain", 250, "-o", tmp_path / "a.fits").exit_code
        == 0
    )
    detector = track_info(tmp_path / "a.fits").simulation["detector"]
    assert [detector[name] for name in ("gain", "noise", "gas_only")] == [250, 5, True]
    energy = read_tracks(tmp_path / "a.fits").events["true_energy"]
    assert (energy.mean(), energy.std()) == pytest.approx((4, 6**-0.5), abs=0.07)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-o a.fits", "exactly one"),
        ("--energy 3 --power-law 2 -o a.fits", "exactly one"),
        ("--energy 3000 -o a.fits", "energy"),
        ("--energy nan -o a.fits", "energy"),
        ("--energy 3 --band 2 4 -o a.fits", "--band"),
        ("--energy 3 --degree 30 -o a.fits", "degree"),
        ("--energy 3 --pressure 0.8 -o a.fits", "pressure"),
        ("--energy 3 -o a.csv", ".parquet"),
    ],
)
def test_mistakes_exit_2_and_write_nothing(densemble, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    result = densemble("simulate", "--events", 5, *words.split())
    assert result.exit_code == 2 and message in result.stderr
    assert not list(tmp_path.iterdir())


def test_show_draws_the_chosen_events_with_both_reconstructions(densemble, simulated, tmp_path):
    result = densemble("show", simulated, "--events", "39, 2-3", "-o", tmp_path / "a.svg", "--json")
    assert json.loads(result.stdout)["events"] == [39, 2, 3]
    drawing = (tmp_path / "a.svg").read_text()
    assert all(
        text in drawing for text in ("Event 39, true 5.0 keV", "Event 3,", "Moments", "Network", "True")
    )


def test_show_draws_an_empty_event_as_flagged(densemble, tmp_path):
    write_tracks(tmp_path / "a.fits", [from_pixels([], [(3, 4, 50)])], {})
    assert densemble("show", tmp_path / "a.fits", "--moments-only", "-o", tmp_path / "a.svg").exit_code == 0
    assert (tmp_path / "a.svg").read_text().count("flagged: no cluster") == 2


@pytest.mark.parametrize(
    ("events", "message"),
    [("40", "no event 40"), ("5-2", "rising"), ("0-999999999999", "at most 64"), ("x", "'x'")],
)
def test_show_refuses_events_that_it_cannot_draw(densemble, simulated, tmp_path, events, message):
    result = densemble("show", simulated, "--events", events, "-o", tmp_path / "a.png")
    assert result.exit_code == 2 and message in result.stderr


def test_hexagons_and_directions_are_drawn_in_the_detector_frame():
    axes = Figure().add_subplot()
    plot_directions(axes, from_pixels([], [(10, 21, 99)]), 1, {TRUE: (0, 0, 0), "Moments": (0.5, 1, 2)})
    assert axes.collections[0].get_paths()[0].vertices[:6].mean(axis=0) == pytest.approx(positions(10, 21))
    start, middle, end = axes.lines[-1].get_xydata() @ [1, 1j]
    assert (middle, np.angle(end - start)) == pytest.approx((1 + 2j, 0.5))


def test_a_shards_name_decides_its_events(tmp_path):
    def job(*names):
        pools = {name: {"source": {"energy": 3}, "events": 5} for name in names}
        simulate.run(simulate.Job(seed=1, detector={}, pools=pools, shard=tmp_path))
        return {name: pixel_lists(read_tracks(tmp_path / f"{name}.parquet")) for name in names}

    both = job("a", "b")
    assert job("b")["b"] == both["b"] != both["a"]


def test_importing_keeps_a_file_whole_and_needs_its_truth(simulated, tmp_path):
    def job(path):
        import_tracks.run(import_tracks.Job(tracks=path, output=tmp_path / "a.parquet"))
        return read_tracks(tmp_path / "a.parquet")

    np.testing.assert_equal(vars(job(simulated)), vars(read_tracks(simulated)))
    write_tracks(tmp_path / "real.fits", [from_pixels([(1, 2, 3)])], {})
    with pytest.raises(InputError, match="MONTE_CARLO"):
        job(tmp_path / "real.fits")


def test_python_gives_the_commands_tracks_in_memory_or_in_a_file(simulated, tmp_path):
    tracks = simulate_tracks(40, energy=5, degree=1, seed=3)
    np.testing.assert_equal(vars(tracks), vars(read_tracks(simulated)))
    written = simulate_tracks(40, energy=5, degree=1, seed=3, output=str(tmp_path / "a.parquet"))
    np.testing.assert_equal(vars(read_tracks(written)), vars(tracks))
    assert tracks.table()["pixels"].sum() == len(tracks.charge)
    assert "40 simulated tracks" in repr(tracks) and "true_phi" in tracks._repr_html_()


def test_python_takes_a_data_frame_for_the_spectrum_and_keywords_over_the_detector():
    spectrum = pd.DataFrame({"energy": [5, 3, 4], "density": [0, 0, 1]})
    table = simulate_tracks(300, spectrum=spectrum, detector={"gain": 95, "gas_only": True}, gain=380).table()
    assert table["true_energy"].agg(["mean", "std"]).tolist() == pytest.approx([4, 6**-0.5], abs=0.07)
    assert table["true_gain"].tolist() == pytest.approx([2] * 300) and in_gas(table["true_z"]).all()


@pytest.mark.parametrize(
    ("events", "settings", "message"),
    [
        (0, {"energy": 3}, "from 1 to"),
        (2.5, {"energy": 3}, "whole number"),
        (10**9, {"energy": 3}, "or an output"),
        (5, {"energy": 3, "angle": 30}, "angle: no such setting"),
        (5, {"spectrum": [1, 2]}, "energy and density"),
    ],
)
def test_python_refuses_mistakes(events, settings, message):
    with pytest.raises(InputError, match=message):
        simulate_tracks(events, **settings)


def test_a_track_is_plotted_with_its_own_row_of_the_reconstruction(simulated):
    table = pd.DataFrame({"event": [7, 2], "flag": 0, "phi": [1.0, 0.25], "x": [0, 1], "y": [0, 2]})
    given, truth = Figure().add_subplot(), read_tracks(simulated).events
    assert plot_track(str(simulated), 2, table, ax=given) is given
    true, network = (line.get_xydata() @ [1, 1j] for line in given.lines)
    assert true[0] == pytest.approx(truth["true_x"][2] + 1j * truth["true_y"][2])
    assert (network[1], np.angle(network[2] - network[0])) == pytest.approx((1 + 2j, 0.25))
    with pytest.raises(InputError, match="no row for event 3"):
        plot_track(read_tracks(simulated), 3, table, ax=given)
