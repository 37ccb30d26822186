"""In-memory tables, as cases and as queries."""

import datetime
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import cbrkit
from cbrkit.io import Reading, build_canonical_columns, read_sheets
from cbrkit.io.parsing import columns

DATES = [datetime.date(2024, 1, 31), None, datetime.date(1969, 7, 20)]
TIMESTAMPS = [datetime.datetime(2024, 1, 31, 14, 30, 1, 500), None, datetime.datetime(1969, 7, 20)]
DURATIONS = [datetime.timedelta(seconds=90.5), None, datetime.timedelta(days=-2)]
LABELS = ["b", None, "a"]
COLUMNS = {
    "int codes": ("category", np.array([3, 1, 3]), ["3", "1", "3"]),
    "large codes": ("category", np.array([-7, 1000, -7]), ["-7", "1000", "-7"]),
    "float codes": ("category", np.array([3, np.nan, 1]), ["3", None, "1"]),
    "Arrow codes": ("category", pa.array([3, None, 1]), ["3", None, "1"]),
    "NumPy text": ("category", np.array(["b", "", " a"]), LABELS),
    "NumPy bytes": ("category", np.array([b"b", b"", b"a"]), LABELS),
    "objects": ("category", pd.Series(["b", np.nan, "a"]), LABELS),
    "mixed objects": ("category", [1, True, 1.0], ["1", "True", "1"]),
    "pandas string": ("category", pd.Series(LABELS, dtype="string"), LABELS),
    "pandas categorical": (
        {"type": "category", "values": ["a", "b"]},
        pd.Series(pd.Categorical(LABELS, ["unused", "a", "b"])),
        LABELS,
    ),
    "polars string": ("category", pl.Series(LABELS), LABELS),
    "polars categorical": ("category", pl.Series(LABELS, dtype=pl.Categorical), LABELS),
    "chunks": ("category", pa.chunked_array([["b"], [], [None, "a"]], pa.string()), LABELS),
    "dictionary": ("category", pa.array(LABELS).dictionary_encode(), LABELS),
    "NumPy booleans": ("boolean", np.array([True, False, True]), [True, False, True]),
    "pandas booleans": ("boolean", pd.Series([True, pd.NA, False], dtype="boolean"), [True, None, False]),
    "pandas integers": ("integer", pd.Series([1, pd.NA, 3], dtype="Int64"), [1, None, 3]),
    "pandas NA": ("number", pd.Series([1.5, pd.NA, "3"], dtype=object), [1.5, None, 3]),
    "numeric categorical": ("number", pd.Series([1.5, None, 3], dtype="category"), [1.5, None, 3]),
    "masked": ("number", np.ma.array([1.5, 2, 3], mask=[0, 1, 0]), [1.5, None, 3]),
    "sliced": ("number", pa.array([0.0] * 9 + [1.5, None, 3]).slice(9), [1.5, None, 3]),
    "decimals": ("number", pa.array([Decimal("1.5"), None, Decimal(3)]), [1.5, None, 3]),
    "polars text": ("number", pl.Series([" 1.5", "n/a", "3"]), [1.5, None, 3]),
    "nothing": ("number", pa.nulls(3), [None] * 3),
    "Arrow dates": ("date", pa.array(DATES), DATES),
    "Arrow date text": ("date", pa.array(["2024-01-31", "NA", "1969-07-20"]), DATES),
    "NumPy dates": ("date", np.array(DATES, "M8[D]"), DATES),
    "pandas dates": ("date", pd.to_datetime(pd.Series(DATES)), DATES),
    "nanoseconds": ("datetime", pa.array(TIMESTAMPS, pa.timestamp("ns")), TIMESTAMPS),
    "pandas timestamps": ("datetime", pd.Series(TIMESTAMPS), TIMESTAMPS),
    "zoned": ("datetime", pd.Series(TIMESTAMPS).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"), TIMESTAMPS),
    "local": (
        {"type": "datetime", "zone": "Asia/Tokyo"},
        pa.array(TIMESTAMPS),
        [
            timestamp and timestamp.replace(tzinfo=datetime.timezone(datetime.timedelta(hours=9)))
            for timestamp in TIMESTAMPS
        ],
    ),
    "Arrow durations": ("duration", pa.array(DURATIONS), DURATIONS),
    "pandas durations": ("duration", pd.Series(DURATIONS), DURATIONS),
    "matrix": ("vector", np.arange(6.0).reshape(3, 2), [[0, 1], [2, 3], [4, 5]]),
    "fixed lists": ("vector", pa.array([[0, 1], [2, 3], [4, 5]], pa.list_(pa.float32(), 2)), [[0, 1], [2, 3], [4, 5]]),
    "lists": ("set", pl.Series([["a"], None, []]), [{"a"}, None, set()]),
}


def convert_arrays_to_lists(values):
    return [value.tolist() if isinstance(value, np.ndarray) else value for value in values]


@pytest.mark.parametrize("name", COLUMNS)
def test_column_parses_equally_as_cases_and_as_queries(name):
    declaration, column, expected = COLUMNS[name]
    options = declaration if isinstance(declaration, dict) else {"type": declaration}
    engine = cbrkit.load({"problem": {"x": options | {"measure": "equality"}}, "cases": {"x": column}})
    assert convert_arrays_to_lists(case.problem["x"] for case in engine.cases.values()) == expected
    parsed = engine.context.read_queries({"x": column}, engine.cases)
    assert not parsed.errors
    np.testing.assert_array_equal(parsed.table.cells, engine.cases.table.cells)
    assert len(build_canonical_columns(read_sheets({"x": column}, Reading()))["x"]) == 3


CONFIG = {"problem": {"miles": "number", "doors": {"type": "integer", "range": [1, 9]}, "fuel": "category"}}
TABLE = {"miles": [1.5, 2.5], "doors": [2, 4], "fuel": ["gas", "diesel"]}
RECORDS = pa.table(TABLE).to_pylist()


@pytest.mark.parametrize(
    "create_table",
    [
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        pa.record_batch,
        lambda table: pd.DataFrame(table).set_index("fuel"),
        lambda table: pd.DataFrame(table).to_records(index=False),
        lambda table: iter(RECORDS),
    ],
)
def test_in_memory_table_types(create_table):
    assert [case.problem for case in cbrkit.load(CONFIG, cases=create_table(TABLE)).cases.values()] == RECORDS


@pytest.mark.parametrize(
    "create_table", [dict, pa.table, lambda table: pa.Table.from_batches(pa.table(table).to_batches(700))]
)
def test_table_is_encoded_in_several_blocks(create_table, monkeypatch):
    monkeypatch.setattr(columns, "BLOCK_CELL_COUNT", 1)
    monkeypatch.setattr(columns, "MIN_THREADED_ROWS", 1)
    rows = np.arange(3000)
    notes = np.array([f"Note {row}" if row % 7 else None for row in rows])
    table = {"miles": rows / 2, "doors": rows % 9 + 1, "fuel": rows % 3, "note": notes, "id": rows[::-1]}
    engine = cbrkit.load(CONFIG | {"info": ["note"], "id": "id"}, cases=create_table(table))
    assert engine.cases["0"].problem == {"miles": 1499.5, "doors": 3, "fuel": "2"}
    assert [case.info["note"] for case in engine.cases.values()] == notes.tolist()
    assert [match.case.id for match in engine.retrieve({"miles": 0}, where={"note": "note 8"})] == ["2991"]
    table["miles"][1500] = np.inf
    table["doors"][2999] = 10
    with pytest.raises(cbrkit.DataError, match=r"row 1501, column 'miles': inf.*\n.*row 3000, column 'doors': 10"):
        cbrkit.load(CONFIG, cases=create_table(table))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([*RECORDS, {"mils": 3, "doors": 2}], "row 3: unknown attribute 'mils'; did you mean 'miles'"),
        ([{"mlies": 3, "doors": 2}], "did you mean 'miles'"),
        ([{"a": 1}], "has no column 'miles'"),
        ([{"miles": 1, "MILES": 2}], "given twice"),
        ({"miles": [1], "doors": [1]}, "has no column 'fuel'"),
        (TABLE | {"miles": [1]}, "differ in length"),
        (TABLE | {"miles": [True, False]}, "True is not a number"),
        (TABLE | {"miles": ["1,250", "2"]}, "ambiguous"),
        (RECORDS[0], "a list of one mapping"),
        (np.zeros((2, 3)), "a table is"),
    ],
)
def test_invalid_table_is_rejected(table, message):
    with pytest.raises(cbrkit.DataError, match=message):
        cbrkit.load(CONFIG, cases=table)


def test_invalid_query_does_not_affect_the_others():
    queries = [{"miles": "far"}, RECORDS[1], None, {"doors": 11}, {"mils": 1, "doors": 2}, RECORDS[0] | {"extra": 1}]
    ranking = cbrkit.load(CONFIG, cases=TABLE).retrieve_many(queries, k=1)
    assert ranking.ids[:, 0].tolist() == [None, "2", None, None, None, "1"]
    for row, expected_text in {0: "'far'", 2: "a row is a mapping", 3: "outside the range", 4: "'mils'"}.items():
        assert expected_text in ranking.errors[row]


def test_layout_options_do_not_apply_to_query_files(tmp_path):
    (tmp_path / "cases.csv").write_text("x;y\n1,5;a\n2,5;b\n4;Total\n")
    (tmp_path / "queries.csv").write_text("x;y\n2,400\n2,400;\n1,400;\n")
    config = {"cases": tmp_path / "cases.csv", "read": {"skip_last": 1, "decimal": ","}, "problem": {"x": "number"}}
    ranking = cbrkit.load(config).retrieve_many(tmp_path / "queries.csv", k=1)
    assert ranking.ids[:, 0].tolist() == [None, "2", "1"]


def test_stored_change_matches_its_row_after_the_file_is_restyled(tmp_path):
    path = tmp_path / "cases.csv"
    config = {"cases": path, "store": str(tmp_path / "s.sqlite"), "problem": {"x": "number"}}
    path.write_text("x,day,ok\n1250.5,2024-01-31,true\nNA,2024-02-01,false\n3,2024-02-02,true\n")
    cbrkit.load(config).forget("1")
    cbrkit.load(config).correct("2", {"x": 7})
    path.write_text("OK;Day;X\nTRUE;02.02.2024;3\nFALSE;01.02.2024;\nTRUE;31.01.2024;1.250,5\n")
    assert {id: case.problem["x"] for id, case in cbrkit.load(config).cases.items()} == {"1": 3, "2": 7}


@pytest.mark.slow
def test_reading_imports_only_what_it_needs(tmp_path):
    for name, rows in {"small": 10, "large": 30_000}.items():
        (tmp_path / f"{name}.csv").write_text("id,x,y\n" + "".join(f'r{row},NA,"b"\n' for row in range(rows)))
    script = """if True:
        import sys
        from cbrkit.config import read_config
        from cbrkit.io import Reading, build_canonical_columns, read_sheets
        from cbrkit.io.parsing.tables import parse_case_table
        for name, id, forbidden_module in ("small", None, "pyarrow"), ("large", "id", "pandas"):
            schema = read_config({"id": id, "problem": {"x": "number", "y": "category"}}).schema
            parse_case_table(sheets := read_sheets(f"{name}.csv", Reading()), schema, Reading())
            build_canonical_columns(sheets)
            assert forbidden_module not in sys.modules, forbidden_module
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
