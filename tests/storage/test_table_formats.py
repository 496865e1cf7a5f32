import bz2
import gzip
import json
import lzma
import pickle

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from click.testing import CliRunner

from densemble.cli import main
from densemble.errors import InputError
from densemble.storage.tables import read_table, write_table

MASSES = [90.5, 1.234, 987.0]
ASTROPY = {"fits": {}, "ecsv": {}, "tbl": {"format": "ascii.ipac"}, "vot": {"format": "votable"}}
ASTROPY["h5"] = {"path": "events", "serialize_meta": True}


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def written(folder, ending):
    """Masses, names, and counts of which the second is missing."""
    path, names = folder / f"table.{ending}", ["a", "b c", "d"]
    if ending in ASTROPY:
        counts = MaskedColumn([1, 2, 3], mask=[False, True, False])
        Table({"mass": MASSES, "name": names, "count": counts}).write(path, **ASTROPY[ending])
    elif ending == "xlsx":
        workbook(path, data=[["mass", "name", "count"], *zip(MASSES, names, [1, None, 3], strict=True)])
    else:
        write_table(path, {"mass": MASSES, "name": names, "count": [1, None, 3]})
    return path


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("ending", [*ASTROPY, "xlsx", "parquet", "csv"])
def test_each_format_gives_its_values_and_its_gaps_whatever_its_name(tmp_path, ending, pack):
    path = tmp_path / "download"
    path.write_bytes(pack(written(tmp_path, ending).read_bytes()))
    table = read_table(path)
    assert table.numbers("MASS").tolist() == MASSES
    assert table.labels("name").tolist() == ["a", "b c", "d"]
    np.testing.assert_array_equal(table.numbers("count", missing=True), [1, np.nan, 3])
    with pytest.raises(InputError, match=r"download, column 'count', row 2.*missing"):
        table.numbers("count")


@pytest.mark.parametrize("ending", ["fits", "h5", "xlsx", "parquet", "vot", "ecsv"])
def test_a_truncated_file_is_named(tmp_path, ending):
    path = written(tmp_path, ending)
    path.write_bytes(path.read_bytes()[: 5770 if ending == "fits" else 100])
    with pytest.raises(InputError, match=f"table.{ending}: truncated"):
        read_table(path).numbers("mass")


@pytest.mark.parametrize("library", [gzip, bz2, lzma])
def test_compressed_text_is_read_whole_or_not_at_all(tmp_path, library):
    path, packed = tmp_path / "table.csv.z", library.compress(b"x\n" + b"1.5\n" * 1000)
    path.write_bytes(packed)
    assert read_table(path).numbers("x").sum() == 1500
    path.write_bytes(packed[:-9])
    with pytest.raises(InputError, match="truncated"):
        read_table(path)


def test_a_stream_without_end_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("densemble.storage.streams.MOST_STREAMED_BYTES", 1000)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"x\n" + b"1\n" * 1000))
    with pytest.raises(InputError, match="once unpacked"):
        read_table(tmp_path / "a.gz")


@pytest.mark.parametrize("ending", ["csv", "parquet", "fits"])
def test_standard_input(tmp_path, ending):
    words = ["fit", "-", "--density", "gaussian", "--column", "mass", "--json"]
    done = CliRunner().invoke(main, words, input=written(tmp_path, ending).read_bytes())
    assert json.loads(done.stdout)["parameters"]["location"]["value"] == pytest.approx(np.mean(MASSES))


def test_standard_input_serves_twice_and_an_output_is_replaced(tmp_path):
    words = ["kde", "-", "--at", "-", "--columns", "x", "--bandwidth", "2", "-o", str(tmp_path / "out.csv")]
    for values in ([1, 2, 4], [5, 6, 8]):
        done = CliRunner().invoke(main, words, input="\n".join(map(str, ["x", *values])))
        assert done.exit_code == 0, done.output
        assert read_table(tmp_path / "out.csv").numbers("x").tolist() == values


def test_fits_extensions_scalings_and_vectors(tmp_path):
    columns = [
        fits.Column("PHA", "I", bzero=32768, null=-32768, array=np.array([40000, 0], np.uint16)),
        fits.Column("PAIR", "2E", array=[[1, 2], [3, 4]]),
        fits.Column("HITS", "PJ()", array=[[5], [6, 7]]),
    ]
    times = fits.BinTableHDU.from_columns([fits.Column("START", "D", array=[9.0])], name="GTI")
    events = fits.BinTableHDU.from_columns(columns, name="EVENTS")
    fits.HDUList([fits.PrimaryHDU(), times, events]).writeto(path := tmp_path / "a.fits")
    table = read_table(path)
    np.testing.assert_array_equal(table.numbers("pha", missing=True), [40000, np.nan])
    assert table.flattened(["pair"]).numbers("pair").tolist() == [1, 2, 3, 4]
    assert table.flattened(["hits"]).numbers("hits").tolist() == [5, 6, 7]
    assert read_table(path, "gti").numbers("start").tolist() == [9]
    fits.append(path, events.data)
    with pytest.raises(InputError, match="GTI, EVENTS, 3"):
        read_table(path)


def test_a_blank_in_an_ascii_extension_is_no_zero(tmp_path):
    unit = fits.TableHDU.from_columns([fits.Column("N", "I5", array=[12345, 54321])])
    unit.writeto(path := tmp_path / "a.fits")
    path.write_bytes(path.read_bytes().replace(b"54321", b"     "))
    np.testing.assert_array_equal(read_table(path).numbers("n", missing=True), [12345, np.nan])


@pytest.mark.parametrize("form", ["sextractor", "mrt"])
def test_catalogues_whose_header_has_a_line_for_each_column(tmp_path, form):
    path = tmp_path / "catalogue.txt"
    path.write_text("# 1 NUMBER Running number\n# 2 MASS Its mass\n1 90.5\n2 1.234\n3 987\n")
    if form == "mrt":
        Table({"n": [1, 2, 3], "mass": MASSES}).write(path, format="ascii.mrt", overwrite=True)
    assert read_table(path).numbers("mass").tolist() == MASSES


def test_hdf5_groups_and_the_two_layouts_of_pandas(tmp_path):
    block = np.column_stack([np.zeros(3), MASSES])
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["plain/mass"], file["plain/edges"] = MASSES, np.arange(4)
        file["fixed/block0_items"], file["fixed/block0_values"] = np.array([b"w", b"mass"]), block
        file["rows/table"] = np.rec.fromarrays(
            [range(3), block], [("index", int), ("values_block_0", float, 2)]
        )
        file["rows/table"].attrs["values_block_0_kind"] = np.bytes_(pickle.dumps(["w", "mass"], 0))
        file["fixed"].attrs["pandas_type"], file["rows"].attrs["pandas_type"] = "frame", "frame_table"
        file["plain/w"], file["fixed/block1_items"] = np.ones(3), np.array([b"ok"])
        bits = h5py.h5d.create(
            file.id, b"fixed/block1_values", h5py.h5t.STD_B8LE, h5py.h5s.create_simple((3, 1))
        )
        bits.write(h5py.h5s.ALL, h5py.h5s.ALL, np.array([[1], [0], [1]], np.uint8), h5py.h5t.STD_B8LE)
    assert read_table(path, "fixed").numbers("ok").tolist() == [1, 0, 1]
    for name in ("/plain", "fixed", "rows"):
        assert read_table(path, name).numbers("mass").tolist() == MASSES
    with pytest.raises(InputError, match="fixed, plain, rows"):
        read_table(path)


def test_a_sheet_as_people_keep_it(tmp_path):
    rows = [["Masses"], [], [None, "id", "mass"], *([None, 2023, mass] for mass in MASSES)]
    path = workbook(tmp_path / "a.xlsx", notes=[["Taken in May"]], data=rows)
    assert read_table(path).numbers("mass").tolist() == MASSES
    assert read_table(path).labels("id")[0] == "2023"
    workbook(path, first=rows, second=[*rows, [None, "Total", 5]])
    with pytest.raises(InputError, match="first, second"):
        read_table(path)
    with pytest.raises(InputError, match=r"line 7.*totals"):
        read_table(path, "second")


@pytest.mark.parametrize(
    "make", [dict, pd.DataFrame, Table, pa.table, lambda c: pd.DataFrame(c).to_records()]
)
def test_columns_in_memory(make):
    table = read_table(make({"mass": np.array(MASSES), "gap": [1, np.nan, 3], "text": ["1", "2", "many"]}))
    assert table.numbers("mass").tolist() == MASSES
    with pytest.raises(InputError, match="the table, column 'gap', row 2: the value is missing"):
        table.numbers("gap")
    with pytest.raises(InputError, match="row 3: 'many' is not a number"):
        table.numbers("text")


def test_columns_that_make_no_table():
    with pytest.raises(InputError, match="neither real numbers nor text"):
        read_table({"a": np.array([1j])}).numbers("a")
    with pytest.raises(InputError, match="'a' has 2, 'b' has 1"):
        read_table({"a": [1, 2], "b": [1]})
