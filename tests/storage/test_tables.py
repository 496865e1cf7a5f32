import csv

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from densemble.errors import InputError
from densemble.storage.tables import read_table, write_table

MASSES = [90.5, 1234.125, -88.25]


def saved(tmp_path, text):
    path = tmp_path / "it's a table.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


@pytest.mark.parametrize(
    "text",
    [
        "id,mass\n1,90.5\n2,1234.125\n3,-88.25",
        "\ufeffMASS ,id\r\n90.5,1\r\n1234.125,2\r\n-88.25,3\r\n",
        "id,mass\r1,90.5\r2,1234.125\r3,-88.25\r",
        "id;mass\n1;90,5\n2;1234,125\n3;-88,25\n",
        "id;mass\n1;90,5\n2;1.234,125\n3;−88,25\n",
        "id;mass\n1;90,5\n2;1\u00a0234,125\n3;-88,25\n",
        "sep=;\nid;mass\n1;90.5\n2;1234.125\n3;-88.25\n",
        "mass;w\n90,5;0,5\n1234,125;1,5\n-88,25;2,5\n",
        "id\tmass\n1\t90,5\n2\t1234,125\n3\t-88,25\n",
        'id,mass\n1,90.5\n2,"1,234.125"\n3,-88.25\n',
        'id,mass\n1,"90,5"\n2,"1234,125"\n3,"-88,25"\n',
        '"id", "mass"\n"1", "90.5"\n"2", "1234.125"\n"3", "-88.25"\n',
        "mass\n90,5\n1234,125\n-88,25\n",
        "Masses, run 7; final\n\nmass\n90.5\n\n1234.125\n  \n-88.25\n",
        "Masses of 2011\nmass\n90,5\n1234,125\n-88,25\n",
        "Masses, final\nid,mass\n1,90.5\n,\n2,1234.125\n \n3,-88.25\n,\n\n",
        "Masses;;\n;;\nid;mass;note\n1;90,5;a, b\n2;1234,125;\n3;-88,25;c\n",
        "Exported by,me\nRun,7\n\nid,mass\n1,90.5\n2,1234.125\n3,-88.25\n",
        "Run,7,\nid,mass,w\n1,90.5,1\n2,1234.125,1\n3,-88.25,1\n",
        "id,mass\n1,90.5,\n2,1234.125,\n3,-88.25,\n",
        "id,mass,\n1,90.5\n2,1234.125\n3,-88.25\n",
        ",mass\n0,90.5\n1,1234.125\n2,-88.25\n",
        "mass,hits\n90.5,1;2\n1234.125,3;4\n-88.25,5;6\n",
        "mass,2011\n90.5,1\n1234.125,2\n-88.25,3\n",
        "# id mass\n 1  9.05e+01\n 2  1.234125e+03\n 3 -8.825e+01\n",
        'id,mass\n1,90.5\n#2,500\n3,1234.125\n  # a remark, or two, "unclosed\n4,-88.25\n# end\n',
        "id,mass\n1,90.5\n%2,500\n//2,500\n!2,500\n3,1234.125\n4,-88.25\n",
        "id,mass\n1,90.5\n//2,500\n3,1234.125\n4,-88.25\n",
        'name,mass\nCrab,90.5\n#Vela,500\nM87,1234.125\n"#3",-88.25\n',
        "id,mass\n#1,90.5\n#2,1234.125\n# 5,500\n#3,-88.25\n",
        "id,mass\n1,90.5\n#N/A,1234.125\n#DIV/0!,-88.25\n",
        "```csv\nid,mass\n1,90.5\n2,1234.125\n3,-88.25\n```\n",
        "mass, w\n90.5, 1\n1234.125, 2\n-88.25, 3\n",
        "ra\tmass\n12 30 45.6\t90.5\n1 2 3\t1234.125\n4 5 6\t-88.25\n",
        'id,mass\n1,90.5\n# a,b,"c\n2,1234.125\n# d"\n3,-88.25\n',
        "#,mass\n1,90.5\n2,1234.125\n3,-88.25\n",
        "#mass,id\n90.5,1\n1234.125,2\n-88.25,3\n",
        "% mass,id\n90.5,1\n1234.125,2\n-88.25,3\n",
        "#\tid\tmass\n1\t90.5\n2\t1234.125\n3\t-88.25\n",
        "# id, mass\n# remark\n1, 90.5\n2, 1234.125\n3, -88.25\n",
        "# a remark\n" * 400 + "id;mass\n1;90,5\n2;1234,125\n3;-88,25\n",
        "# id mass\n# by hand\n# one more remark\n# 0 500\n1 90.5\n2 1234.125\n3 -88.25\n# 4 500\n",
        "# id mass\n# - GeV\n1 90.5  \r\n  2 1234.125 # good\r\n3 -88.25\r\n",
        "id \tmass  w\n1 \t90.5  1\n2 \t1234.125  1\n3\t-88.25 1\n",
        "id mass\n1 9.05D+01\n2 1.234125d3\n3 -0.8825D+02\n",
        'name mass\n"Z one" 90.5\ntwo 1234.125\nthree -88.25\n',
        "id mass\n1 90,5\n2 1234,125\n3 -88,25\n",
        "id,mass\n,GeV/c^2\n1,90.5\n2,1234.125\n3,-88.25\n",
        "t,mass\n[s],[GeV]\n1,90.5\n2,1234.125\n3,-88.25\n",
        "t,mass\n-,-\n1,90.5\n2,1234.125\n3,-88.25\n",
        "| id | mass |\n|---|---:|\n| 1 | 90.5 |\n| 2 | 1234.125 |\n| 3 | -88.25 |\n",
        'name,mass,note\na,90.5,"ok; 1"\nb,1234.125,"ok; 2"\nc,-88.25,"ok; 3"\n',
        'note,mass\n"one\n#two",90.5\na,1234.125\nb,-88.25\n',
        'note,mass\n"two\nlines",90.5\na;b,1234.125\n5" disc,-88.25\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert read_table(saved(tmp_path, text)).numbers("mass").tolist() == MASSES


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x;y\n1,234;1\n5,678;2\n", [1.234, 5.678]),
        ("x;y\n1.234;1\n5.678;2\n", [1.234, 5.678]),
        ("x\ty\n1,234\t0,5\n5,678\t2\n", [1.234, 5.678]),
        ('x,y\n"1,234",1\n"5,678,000",2\n', [1234, 5678000]),
        ("x,y\n1,5\n2,25\n", [1, 2]),
        ("x,y\nTRUE,5\nfalse,2\n", [1, 0]),
        ("x,X\n1,5\n2,25\n", [1, 2]),
    ],
)
def test_the_rest_of_the_file_decides_what_a_cell_means(tmp_path, text, expected):
    assert read_table(saved(tmp_path, text)).numbers("x").tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("x,y\n", "no rows"),
        ("1,2.5\n3,4.5\n", "add a header"),
        ("Title\n\nx,y\n1,2\n\n,4\n", r"row 2 \(line 6\).*missing"),
        ("x,y\nNA,NA\n1,2\n3,4\n", r"row 1 \(line 2\).*missing"),
        ('x\n1\n""\n3\n', "row 2.*missing"),
        ("x,y\n1,2\nNaN,4\n", "row 2.*missing"),
        ("x,y\n1,2\ninf,4\n", "row 2.*not finite"),
        ("x,y\nabout 1,2\n3,4\n", "row 1.*not a number"),
        ("x,y\n1,2\nx,y\n3,4\n", "row 2.*not a number"),
        ("x,y\nbad,2\nx,y\n3,4\n", "row 1.*not a number"),
        ("x,y\n1,2\n3\n5,6\n", "line 3: 1 cells"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "line 2.*decimal comma"),
        ("x;y\n1,5;1\n2.5;1\n", "row 2.*decimal mark"),
        ("x,y\n\uff12,1\n3,1\n", "row 1.*is not a number"),
        ("x;y\n1.234;0,5\n2.500;1\n", "ambiguous"),
        ("x;y\n987;1\n1.234;1\n", "ambiguous"),
        ('x,y\n"1,234",1\n"2,500",1\n', "ambiguous"),
        ('x,y\n1.5,1\n"2,345",1\n', "ambiguous"),
        ("x,y\nfurlongs,stone\n1,2\n", "line 1 has that name.*units"),
        ("y,x\nred,1\n#00ff00,2\nblue,3\n", "line 3.*may be a label"),
        ("x,y\n1,2\n#N/A,3\n", "row 2.*missing"),
        ("x,y\n1,2\n# 5,6\nbad,3\n", r"row 2 \(line 4\)"),
        ("x,y\n# 1,2\n", "no rows"),
        ("x y z\n1 2 3\n1  3\n4 5 6\n", "line 3: 2 cells"),
        ("# x y\n1 2 3\n", "add a header"),
        ("# column 1: y\n# column 2: x\n1 2 3\n", "add a header"),
        ("y,x\na,1\nb,2\nTotal,3\n", "totals"),
        ('x,y\n1,"a\n2,b\n3,c\n', "quote"),
        ("X,X\n1,2\n", "ambiguous"),
        ("a,b\n1,2\n", "no column 'x' among 'a', 'b'"),
        (b"x,\xb5\n1,2\n", "UTF-8"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(tmp_path, text)).numbers("x")


@pytest.mark.parametrize(
    "text",
    [
        "observation,file\nCrab,a.fits\n01001099,b.fits\n01001100,c.fits\n",
        "observation,file\nCrab,crab\nVela,vela\n01001099,third\n",
        "observation,file,notes\nCrab,crab,bright\nVela,vela,2023\n",
        'observation,file,notes\nCrab,crab,"flare; check later"\n',
        "observation,file,notes\nCrab,crab,flare; check later\n",
        "My sources\nobservation;file\nCrab;crab\n",
        "observation file\nCrab a.fits\n",
    ],
)
def test_a_table_of_text_keeps_its_first_row(tmp_path, text):
    assert read_table(saved(tmp_path, text)).labels("observation")[0] == "Crab"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;y\n" + "1,5;1\n" * 400 + "1.234;1\n", "row 401.*ambiguous"),
        ("x,y\n" + "#1,2\n" * 10_000 + "3,4\n", "commented out"),
    ],
    ids=["a point among commas", "a row among comments"],
)
def test_the_first_rows_do_not_speak_for_all(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(tmp_path, text)).numbers("x")


def test_checks_name_the_row(tmp_path):
    table = read_table(saved(tmp_path, "sigma,w,zero\n1,1,0\n0,-2,0\n"))
    with pytest.raises(InputError, match=r"row 2.*not positive"):
        table.positive("sigma")
    with pytest.raises(InputError, match=r"row 2.*-2 is a negative weight"):
        table.weights("w")
    with pytest.raises(InputError, match="all weights"):
        table.weights("zero")


def test_parquet_types(tmp_path):
    path = tmp_path / "table.parquet"
    columns = {
        "Int": [1, 2],
        "flag": [True, False],
        "text": ["1.5", "2"],
        "gap": [1.0, None],
        "list": [[1], [2]],
    }
    pq.write_table(pa.table(columns), path)
    table = read_table(path)
    assert table.matrix(["int", "flag", "text"]).tolist() == [[1, 1, 1.5], [2, 0, 2]]
    with pytest.raises(InputError, match="row 2: the value is missing"):
        table.numbers("gap")
    with pytest.raises(InputError, match="holds list"):
        table.numbers("list")


def test_root_trees(tmp_path):
    uproot = pytest.importorskip("uproot")
    path = tmp_path / "run:7.root"
    with uproot.recreate(path.open("w+b")) as file:
        file.mktree("events", {"mass": np.array(MASSES)})
        file["other"] = {"mass": np.ones(2, np.float32)}
    assert read_table(path, "events").numbers("Mass").tolist() == MASSES
    assert read_table(path, "other").numbers("mass").tolist() == [1, 1]
    with pytest.raises(InputError, match="events, other"):
        read_table(path)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="truncated"):
        read_table(path)


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5),
    st.sampled_from(["csv", "tsv", "parquet"]),
)
def test_what_is_written_reads_back_exactly(tmp_path_factory, values, ending):
    path = tmp_path_factory.mktemp("table") / f"table.{ending}"
    write_table(path, {"a, b": np.array(values), "c": np.arange(len(values))})
    assert read_table(path).numbers("a, b").tolist() == values


def test_text_never_becomes_a_formula(tmp_path):
    write_table(tmp_path / "table.csv", {"=name": ["=1+1", "@SUM(A1)", "-2+3", "+x", "-1.5", "a=b"]})
    with (tmp_path / "table.csv").open() as stream:
        cells = [row[0] for row in csv.reader(stream)]
    assert cells == ["'=name", "'=1+1", "'@SUM(A1)", "'-2+3", "'+x", "-1.5", "a=b"]


def test_gaps_where_they_are_allowed(tmp_path):
    table = read_table(saved(tmp_path, "x;y\n1,5;1\n;2\nNA;3\n"))
    np.testing.assert_array_equal(table.numbers("x", missing=True), [1.5, np.nan, np.nan])


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("form", ["{},{}", '"{}";{}', "{:>6} \t {} "])
@pytest.mark.parametrize("remark", ["", "# the end"])
def test_arrow_keeps_every_row_of_a_table_in_many_blocks(tmp_path, monkeypatch, end, form, remark):
    monkeypatch.setattr("densemble.storage.delimited._BLOCK_BYTES", 97)
    monkeypatch.delattr("densemble.storage.delimited.Delimited._read_row_by_row")
    lines = [form.format("a", "b"), *(form.format(row, row / 4) for row in range(500)), remark, ""]
    table = read_table(saved(tmp_path, end.join(lines)))
    np.testing.assert_array_equal(table.matrix(["a", "b"]), np.outer(range(500), [1, 0.25]))


@pytest.mark.parametrize(
    ("row", "message"),
    [('7,"a', "stray quote|never closed"), ("7", "line 402: 1 cells"), ("7.5.1,a", r"row 401 \(line 402\)")],
)
def test_a_fault_far_below_the_header_is_named(tmp_path, monkeypatch, row, message):
    monkeypatch.setattr("densemble.storage.delimited._BLOCK_BYTES", 97)
    text = "x,y\n" + "1.5,a\n" * 400 + f"{row}\n" + "2.5,b\n" * 100
    with pytest.raises(InputError, match=message):
        read_table(saved(tmp_path, text)).numbers("x")


@pytest.mark.parametrize("last", ["1,Müller", "Müller"])
def test_a_late_byte_of_another_encoding_is_named(tmp_path, last):
    (tmp_path / "a.csv").write_bytes(("a,b\n" + "1,x\n" * 9000 + last).encode("cp1252"))
    with pytest.raises(InputError, match="not UTF-8"):
        read_table(tmp_path / "a.csv")
