import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from densemble.errors import InputError
from densemble.general import reading
from densemble.general.examples import ExampleFile
from densemble.stages.general import prepare

ROWS = 200
IMAGES = np.random.default_rng(0).integers(0, 255, (ROWS, 4, 3), np.uint8)
LABELS = np.arange(ROWS) / 4
PARTS = ("training", "validation", "tuning", "closure")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_VALUES", 400)


def npz(folder, name="data.npz", **arrays):
    np.savez_compressed(folder / name, **({"inputs": IMAGES, "labels": LABELS} | arrays))
    return folder / name


def npy(folder, name, values):
    np.save(folder / name, values)
    return folder / name


def parquet(folder, **columns):
    pq.write_table(pa.table({"labels": LABELS} | columns), folder / "data.parquet", row_group_size=70)
    return folder / "data.parquet"


def prepared(folder, files, **settings):
    job = {"inputs": {}, "label": {}, "split": {}, "output": folder / "out"} | settings
    prepare.run(prepare.Job(files=files if isinstance(files, list) else [files], **job))
    stored = {part: ExampleFile(folder / "out" / f"{part}.parquet") for part in PARTS}
    return {part: (file.array("inputs"), file.array("labels")[:, 0]) for part, file in stored.items()}


FLAT = IMAGES.reshape(ROWS, -1)
PIXELS = {f"p{index}": values for index, values in enumerate(FLAT.T)}
SAVED = {
    "fortran, big-endian": lambda at: (npz(at, inputs=np.asfortranarray(IMAGES.astype(">f8"))), {}),
    "column of labels": lambda at: (npz(at, labels=LABELS[:, None]), {}),
    "npy": lambda at: ({"Inputs": npy(at, "x.npy", IMAGES), "labels": npy(at, "y.npy", LABELS)}, {}),
    "shards": lambda at: (
        [
            npz(at, f"{i}.npz", inputs=IMAGES[rows], labels=LABELS[rows])
            for i, rows in enumerate(np.s_[:77, 77:])
        ],
        {},
    ),
    "nested lists": lambda at: (parquet(at, INPUTS=IMAGES.tolist()), {}),
    "tensors": lambda at: (parquet(at, inputs=pa.FixedShapeTensorArray.from_numpy_ndarray(IMAGES)), {}),
    "flat lists": lambda at: (parquet(at, inputs=FLAT.tolist()), {"shape": [4, 3]}),
    "columns": lambda at: (parquet(at, **PIXELS), {"columns": list(PIXELS), "shape": [4, 3]}),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_examples_and_loses_none(tmp_path, form):
    expected = prepared(tmp_path, npz(tmp_path, "clean.npz"))
    files, inputs = SAVED[form](tmp_path)
    found = prepared(tmp_path, files, inputs=inputs)
    for part, (images, labels) in found.items():
        assert labels.tolist() == expected[part][1].tolist()
        assert (images == IMAGES[(4 * labels).astype(int)]).all()
    assert sorted(np.concatenate([labels for _, labels in found.values()])) == LABELS.tolist()
    assert sorted(path.stem for path in (tmp_path / "out").iterdir()) == sorted(
        [*PARTS, "prior", "inputs", "wild_rows", "labelled-origins"]
    )


@pytest.mark.parametrize(
    ("saved", "classes"), [([False, True], [0, 1]), ([7.0, 2.0], [7, 2]), (["good", "bad"], ["good", "bad"])]
)
def test_classes_are_numbered_in_the_order_given(tmp_path, saved, classes):
    images = np.arange(ROWS)[:, None] % 2
    file = parquet(tmp_path, inputs=images.tolist(), labels=saved * (ROWS // 2))
    images, labels = prepared(tmp_path, file, label={"kind": "class", "classes": classes})["training"]
    assert (labels == images[:, 0]).all()


def test_degrees_become_radians(tmp_path):
    found = prepared(
        tmp_path,
        npz(tmp_path, labels=np.tile([90, 180], ROWS // 2)),
        label={"kind": "angle", "unit": "degrees"},
    )
    assert np.unique(found["training"][1]) == pytest.approx([np.pi / 2, np.pi])


def truncated(path):
    path.write_bytes(path.read_bytes()[:-100])
    return path


def spoilt(values, row, value):
    return [*values[:row], value, *values[row + 1 :]]


BAD = {
    "'labels', row 151: a value is missing": lambda at: npz(at, labels=spoilt(LABELS, 150, np.nan)),
    "'inputs', row 100: a value is missing": lambda at: parquet(
        at, inputs=spoilt(FLAT.tolist(), 99, [None] * 12)
    ),
    "'inputs', row 100: missing, or not as long": lambda at: parquet(
        at, inputs=spoilt(FLAT.tolist(), 99, [1])
    ),
    "one row for each example": lambda at: npz(at, labels=LABELS[1:]),
    "no array or column 'inputs' among 'labels', 'x'": lambda at: parquet(at, x=LABELS),
    "holds text": lambda at: npz(at, labels=LABELS.astype(str)),
    "not a plain array": lambda at: npz(at, labels=LABELS.astype(object)),
    "only a vector label": lambda at: npz(at, labels=FLAT),
    "data.npz: truncated": lambda at: truncated(npz(at)),
    "x.npy: 'inputs' is truncated": lambda at: dict.fromkeys(
        ["inputs", "labels"], truncated(npy(at, "x.npy", FLAT))
    ),
    "holds one array": lambda at: npy(at, "x.npy", IMAGES),
    "holds no examples": lambda at: npz(at, inputs=IMAGES[:0], labels=LABELS[:0]),
    "leave none for": lambda at: npz(at, inputs=IMAGES[:2], labels=LABELS[:2]),
    "b.npz: has examples of shape": lambda at: [npz(at), npz(at, "b.npz", inputs=FLAT)],
}


@pytest.mark.parametrize("message", BAD)
def test_bad_data_are_named_and_leave_no_output(tmp_path, message):
    with pytest.raises(InputError, match=message):
        prepared(tmp_path, BAD[message](tmp_path))
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]


@pytest.mark.parametrize(
    ("labels", "label", "message"),
    [
        (LABELS, {"kind": "angle", "unit": "radians"}, "row 52: 12.75 is more than two turns"),
        (np.arange(ROWS) // 99, {"kind": "class"}, "row 199: '2' is not among label.classes"),
        (np.zeros(ROWS), {"kind": "class"}, "no training example is of class '1'"),
    ],
)
def test_labels_that_do_not_suit_their_kind_are_refused(tmp_path, labels, label, message):
    with pytest.raises(InputError, match=message):
        prepared(tmp_path, npz(tmp_path, labels=labels), label=label)
