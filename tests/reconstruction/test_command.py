import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from densemble.errors import InputError
from densemble.polarimetry.events import EVENTS
from densemble.polarimetry.model import load_model
from densemble.polarimetry.reconstruct import reconstruct, reconstruct_table
from densemble.storage.parquet import read_columns, read_stamp
from densemble.tracks.batch import Tracks, concatenate
from densemble.tracks.files import read_tracks, write_tracks
from densemble.tracks.flags import NO_ANSWER, NO_AXIS, NO_CLUSTER, STRAY

MOMENTS = {
    "event",
    "flag",
    "pixels",
    "pha",
    "phi_first",
    "phi_moments",
    "weight_moments",
    "x_moments",
    "y_moments",
}
NETWORK = {"phi", "weight", "sigma", "energy", "x", "y", "p_gas"}


def straight_track(pixels, charge):
    column = np.arange(pixels, dtype=np.int16)
    return Tracks(np.array([0, pixels]), column, np.full_like(column, 100), np.full_like(column, charge))


def test_bad_events_keep_their_rows_and_stay_finite(bundled, pl2_tracks):
    good = replace(pl2_tracks.take([pl2_tracks.events["true_energy"][:50].argmax()]), events={})
    odd = [straight_track(0, 0), straight_track(3, 500), straight_track(9, 25), straight_track(290, 32767)]
    events = reconstruct(concatenate([*odd, replace(good, charge=good.charge * 4), good]), bundled)
    assert events["flag"].tolist() == [NO_CLUSTER, NO_CLUSTER, NO_AXIS, NO_ANSWER, STRAY, 0]
    assert all(np.isfinite(values).all() for values in events.values())
    assert not events["weight"][:4].any()
    assert events["phi"][5] == pytest.approx(reconstruct(good, bundled)["phi"][0], abs=1e-4)


def test_threads_change_no_bit(densemble, tmp_path, pl2_tracks, samples):
    write_tracks(tmp_path / "tracks.parquet", [pl2_tracks], {})
    for threads in (1, 3):
        options = ["--model", samples / "model-1", "--threads", threads, "--device", "cpu"]
        densemble("reconstruct", tmp_path / "tracks.parquet", "-o", tmp_path / f"{threads}.parquet", *options)
    assert (tmp_path / "1.parquet").read_bytes() == (tmp_path / "3.parquet").read_bytes()
    events = read_columns(tmp_path / "3.parquet", EVENTS)
    assert events["event"].tolist() == list(range(len(pl2_tracks)))
    assert np.array_equal(events["time"], pl2_tracks.events["time"])


def test_a_file_without_events(densemble, tmp_path, pl2_tracks):
    write_tracks(tmp_path / "none.fits", [pl2_tracks.take(slice(0))], {})
    result = densemble("reconstruct", tmp_path / "none.fits", "-o", tmp_path / "events.parquet", "--json")
    assert json.loads(result.stdout)["events"] == 0
    assert set(read_columns(tmp_path / "events.parquet")) >= MOMENTS | NETWORK


@pytest.mark.parametrize(
    ("name", "count"), [("detector/fe55_tracks.fits", 500), ("geant4/line_8.0keV.fits.gz", 7999)]
)
def test_real_and_geant4_files(densemble, tmp_path, reference_data, bundled, name, count):
    output = tmp_path / 'it\'s "events".parquet'
    result = densemble("reconstruct", reference_data / name, "-o", output)
    assert ("unlike the model's" in result.stdout) == ("fe55" in name)
    events, stamp = read_columns(output, EVENTS), read_stamp(output)
    assert set(events) >= MOMENTS | NETWORK | {"trg_id"}
    assert len(events["event"]) == count
    assert all(np.isfinite(values).all() for values in events.values())
    assert stamp["model"] == bundled.hash
    assert (stamp["detector_unit"], bool(stamp["good_times"])) == (
        ("DU1", True) if count > 500 else (None, False)
    )


def test_moments_alone_do_not_import_torch(tmp_path, samples):
    code = "import sys; from densemble.cli import main; main(standalone_mode=False); print(*sys.modules)"
    words = ["reconstruct", samples / "tracks-1.parquet", "-o", tmp_path / "events.parquet", "--moments-only"]
    printed = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True, check=True)
    assert "torch" not in printed.stdout.split()
    assert not NETWORK & set(read_columns(tmp_path / "events.parquet"))


def test_gpu_stages_import_little():
    code = "import sys, densemble.stages.train, densemble.stages.predict, densemble.polarimetry.trainer"
    code += "; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"astropy", "casadi", "isal", "matplotlib", "snakemake", "xraydb"} & set(loaded.split())


def test_an_input_is_never_replaced(densemble, tmp_path, samples):
    tracks = shutil.copy(samples / "tracks-1.parquet", tmp_path)
    result = densemble("reconstruct", tracks, "-o", tracks, "--moments-only")
    assert (result.exit_code, "replace an input" in result.stderr) == (2, True)
    assert len(read_tracks(tmp_path / "tracks-1.parquet")) > 0


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("model.json", None, "not a model"),
        ("model.json", lambda content: content[:50], "not valid JSON"),
        ("model.json", lambda content: b"[]", "not written by densemble"),
        (
            "model.json",
            lambda content: content.replace(b'"format_version": 1', b'"format_version": 9'),
            "upgrade",
        ),
        ("model.json", lambda content: content.replace(b'"width": 4', b'"width": 8'), "from another model"),
        ("weights.safetensors", None, "No such file"),
        ("weights.safetensors", lambda content: content[:-8], "damaged"),
        ("weights.safetensors", lambda content: content[:-4] + b"\xff" * 4, "damaged"),
    ],
)
def test_a_damaged_model_gets_one_message(densemble, tmp_path, samples, file, damage, message):
    folder = shutil.copytree(samples / "model-1", tmp_path / "model")
    if damage:
        (folder / file).write_bytes(damage((folder / file).read_bytes()))
    else:
        (folder / file).unlink()
    result = densemble(
        "reconstruct", samples / "tracks-1.parquet", "-o", tmp_path / "e.parquet", "--model", folder
    )
    assert result.exit_code == 2
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not (tmp_path / "e.parquet").exists()


@pytest.mark.parametrize(("name", "stored"), [("model-1", "events-1"), ("square-model-1", "square-events-1")])
def test_stored_models_give_their_stored_events(samples, name, stored):
    """This fails if inputs or networks change under models that users hold: see FEATURE_VERSION."""
    model, path = load_model(samples / name, "cpu"), samples / f"{stored}.parquet"
    assert read_stamp(path, EVENTS)["model"] == model.hash
    then, now = read_columns(path, EVENTS), reconstruct(read_tracks(samples / "tracks-1.parquet"), model)
    for column in set(then) - {"event"}:
        np.testing.assert_allclose(now[column], then[column], rtol=1e-4, atol=1e-4, err_msg=column)


def test_a_description_that_would_exhaust_memory_is_refused(tmp_path, samples):
    folder = shutil.copytree(samples / "square-model-1", tmp_path / "model")
    stored = json.loads((folder / "model.json").read_text())
    stored["description"]["members"][0]["settings"]["network"] |= {"width": 256, "stages": [64] * 5}
    (folder / "model.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match="from another model"):
        load_model(folder)


def test_a_table_of_a_file_or_of_tracks_holds_what_the_command_writes(densemble, tmp_path):
    tracks, events = tmp_path / "tracks.parquet", tmp_path / "events.parquet"
    assert densemble("simulate", "--events", 600, "--energy", 5, "-o", tracks).exit_code == 0
    assert densemble("reconstruct", tracks, "-o", events, "--line", 5).exit_code == 0
    written = pd.read_parquet(events).set_index("event")
    for given in (str(tracks), read_tracks(tracks)):
        table = reconstruct_table(given, line=5)
        pd.testing.assert_frame_equal(table, written)
        assert table.attrs["detector"]["reference"] == "line"
    assert "phi" not in reconstruct_table(tracks, moments_only=True)
    with pytest.warns(UserWarning, match="unlike the model's"):
        reconstruct_table(tracks, line=2)
