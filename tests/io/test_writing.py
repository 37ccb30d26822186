import csv
import datetime
import io
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cbrkit
from cbrkit.io import dump_yaml, write_csv, write_table, write_yaml
from cbrkit.io.writing import WRITERS
from cbrkit.io.yaml_text import read_yaml

LABELS = [
    "=1+1",
    "'=x",
    "@SUM(A1)",
    "+cmd|x",
    "-5",
    "-",
    "'tis",
    "007",
    "NO",
    "null",
    'a,"b"\nc',
    "é;x",
    "{=1}",
    "_x000D_",
]
RECORDS = [
    {
        "=label": label,
        "x": index / 7 if index else None,
        "day": datetime.date(1890 + 9 * index, 3, 4),
        "tags": {"a;b", "c"},
        "ok": True,
    }
    for index, label in enumerate(LABELS)
]
TYPES = {"=label": "category", "x": "number", "day": "date", "tags": "set", "ok": "boolean"}


@pytest.mark.parametrize("format", WRITERS)
def test_table_round_trips(format, tmp_path):
    write_table(RECORDS, path := tmp_path / f"out.{format}")
    problem = {name: {"type": type, "measure": "equality"} for name, type in TYPES.items()}
    assert [case.problem for case in cbrkit.load({"cases": path, "problem": problem}).cases.values()] == RECORDS


def test_no_cell_is_a_formula(tmp_path):
    write_csv(RECORDS, stream := io.StringIO())
    first_column = [row[0] for row in csv.reader(io.StringIO(stream.getvalue()))]
    assert first_column[:8] == ["'=label", "'=1+1", "''=x", "'@SUM(A1)", "'+cmd|x", "-5", "-", "'tis"]
    write_table(RECORDS, tmp_path / "out.xlsx")
    with zipfile.ZipFile(tmp_path / "out.xlsx") as archive:
        assert b"<f" not in archive.read("xl/worksheets/sheet1.xml")


def test_csv_accepts_numpy_arrow_and_list_columns():
    write_csv(
        {"a": np.array([-1.5, np.nan]), "b": pa.array(["=x", None]), "c": [np.int64(1), "=y"]}, stream := io.StringIO()
    )
    assert stream.getvalue() == "a,b,c\n-1.5,'=x,1\n,,'=y\n"


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "out.jsonl").write_text("old")
    with pytest.raises(cbrkit.DataError, match="cannot be written"):
        write_table([{"a": 1}, {"a": object()}], path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


TEXT = st.text(st.characters(codec="utf-8"), max_size=8) | st.sampled_from(["null", "~", "<<", "1", "no", "a: b", "="])
CONTENT = st.recursive(
    TEXT | st.none(), lambda children: st.lists(children, max_size=3) | st.dictionaries(TEXT, children, max_size=3)
)


@settings(max_examples=80, deadline=None, derandomize=True)
@given(content=st.dictionaries(TEXT, CONTENT, max_size=3), comment=TEXT)
def test_yaml_round_trips(content, comment, tmp_path_factory):
    write_yaml(content, path := tmp_path_factory.getbasetemp() / "config.yaml", comment)
    assert read_yaml(path).content == content


def test_each_attribute_has_a_line():
    text = dump_yaml({"problem": {"a": "number", "b": {"type": "number", "range": (1, 2)}}})
    assert text == "problem:\n  a: number\n  b: {type: number, range: [1, 2]}\n"
