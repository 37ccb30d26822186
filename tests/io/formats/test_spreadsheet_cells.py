"""Cells and rows that would parse to a wrong value: percentages, errors, formulas, units, totals and extra headers."""

import re
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import openpyxl
import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import parquet

import cbrkit
from cbrkit.io import parse_java_date
from cbrkit.io.parsing.user_input import normalize_record
from cbrkit.similarity import Hierarchy

CONFIG = {"problem": {"x": "number"}, "solution": {"y": "category"}}
NUMERIC_CONFIG = {"problem": {"x": "number"}, "solution": {"y": "number"}}


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["python", "arrow"])
def write_csv(request, monkeypatch):
    if request.param == "arrow":
        monkeypatch.setattr("cbrkit.io.formats.csv.MIN_ARROW_BYTES", 0)

    def write_file(text, name="cases.csv"):
        Path(name).write_text(text, encoding="utf-8")
        return name

    return write_file


def write_workbook(rows, name="cases.xlsx"):
    """Write `rows` from cell B2. A tuple is a value and its number format."""
    workbook = openpyxl.Workbook()
    for row_number, row in enumerate(rows, 2):
        for column_number, cell in enumerate(row, 2):
            value, number_format = cell if isinstance(cell, tuple) else (cell, "General")
            workbook.active.cell(row_number, column_number, value).number_format = number_format
    workbook.save(name)
    return name


def load_values(source, name, config=CONFIG, **read_options):
    cases = cbrkit.load(config | {"cases": source, "read": read_options}).cases
    return [(case.problem | case.solution)[name] for case in cases.values()]


def test_percent_cells_and_percent_text_have_one_scale():
    cells = [(0.07, "0%"), "12.5%", (1, "0.0%;[Red]-0.0%"), (30, '0"%"')]
    path = write_workbook([["x", "y"], *([cell, "a"] for cell in cells)])
    assert load_values(path, "x", units=["%"]) == [7, 12.5, 100, 30]


def test_percent_cells_are_fractions_without_the_unit():
    assert load_values(write_workbook([["x", "y"], [(0.07, "0%"), "a"], [0.5, "b"]]), "x") == [0.07, 0.5]


@pytest.mark.parametrize(("number", "units"), [(12.5, []), (0.125, ["%"])])
def test_plain_number_on_the_other_scale_is_refused(number, units):
    with pytest.raises(cbrkit.DataError, match=r"row 4, column 'x'.*among percent cells"):
        load_values(write_workbook([["x", "y"], [(0.07, "0%"), "a"], [number, "b"]]), "x", units=units)


@pytest.mark.parametrize(("values", "units"), [([4, 26], []), ([0.04, 0.26], ["%"])])
def test_percent_query_on_another_scale_than_the_cases_is_refused(values, units):
    engine = cbrkit.load(CONFIG | {"read": {"units": units}}, cases={"x": values, "y": ["a", "b"]})
    answers = engine.solve_many(write_workbook([["id", "x"], ["q", (0.24, "0%")]]))
    assert "percent cell 24%" in answers.errors[0]


def write_opendocument(*cells):
    namespaces = " ".join(
        f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{prefix}:1.0"'
        for prefix in ("office", "table", "text", "calcext")
    )
    text = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    rows = "".join(
        f"<table:table-row>{row}</table:table-row>" for row in (text("x") + text("y"), *(x + text("a") for x in cells))
    )
    with zipfile.ZipFile("cases.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {namespaces}><office:body><office:spreadsheet><table:table table:name="A">'
            f"{rows}</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    return "cases.ods"


def test_opendocument_percent_cell():
    path = write_opendocument('<table:table-cell office:value-type="percentage" office:value="0.07"/>')
    assert load_values(path, "x", units=["%"]) == [7]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("/>", "no saved value"),
        (
            ' office:value-type="string" office:string-value="" calcext:value-type="error">'
            "<text:p>#DIV/0!</text:p></table:table-cell>",
            "#DIV/0!",
        ),
    ],
)
def test_opendocument_formula_without_a_result_is_refused(content, message):
    with pytest.raises(cbrkit.DataError, match=f"row 2, column 'x'.*{message}"):
        load_values(write_opendocument(f'<table:table-cell table:formula="of:=1/0"{content}'), "x")


@pytest.mark.parametrize("error", ["#REF!", "#DIV/0!", "#NAME?", "#WERT!", "#¡VALOR!", "Err:502", "########"])
def test_spreadsheet_error_is_refused_unless_declared_missing(write_csv, error):
    path = write_csv(f"x,y\n1,a\n2,{error}\n3,#1\n")
    with pytest.raises(cbrkit.DataError, match=f"row 3, column 'y': '{re.escape(error)}' is a spreadsheet error"):
        load_values(path, "y")
    assert load_values(path, "y", missing=[error]) == ["a", None, "#1"]


def test_not_available_error_is_missing_in_every_type(write_csv):
    path = write_csv("x,y\n1,#N/A\n#NV,a\n")
    assert load_values(path, "y") == [None, "a"]
    assert load_values(path, "x") == [1, None]


def test_error_in_an_unused_column_is_ignored():
    assert load_values(write_workbook([["x", "y", "z"], [1, "a", "#REF!"], [2, "b", "=B4"]]), "x") == [1, 2]


@pytest.mark.parametrize("last_row", [["=B3+1", "b"], ["=B3+1", "=C3"]])
def test_formula_without_a_value_is_refused(last_row):
    with pytest.raises(cbrkit.DataError, match="row 4, column 'x': the formula has no saved value"):
        load_values(write_workbook([["x", "y"], [1, "a"], last_row]), "x")


def test_placeholder_zero_of_a_formula_is_refused():
    with xlsxwriter.Workbook("cases.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row("A1", ["x", "y"])
        sheet.write_row("A2", ["=1+1", "a"])
    with pytest.raises(cbrkit.DataError, match="row 2, column 'x': the formula has no saved value"):
        load_values("cases.xlsx", "x")


def test_column_in_two_units_is_refused(write_csv):
    with pytest.raises(cbrkit.DataError, match="row 4, column 'x': '9 lb' is in 'lb', but the cases are in 'kg'"):
        load_values(write_csv("x,y\n1 kg,a\n2 kg,a\n9 lb,b\n"), "x", units=["kg", "lb"])


def test_query_in_another_unit_than_the_cases_is_refused(write_csv):
    engine = cbrkit.load(CONFIG | {"cases": write_csv("x,y\n1 kg,a\n2 kg,b\n"), "read": {"units": ["kg", "g"]}})
    assert list(engine.solve_many({"x": ["1 kg", "900 g"]}).errors) == [1]
    with pytest.raises(cbrkit.QueryError, match="the cases are in 'kg'"):
        normalize_record({"x": "900 g"}, engine.cases, engine.config.read)


def test_nul_padding_is_not_part_of_a_label(write_csv):
    assert load_values(write_csv("x,y\n1,a\0\0\n2,a\n"), "y") == ["a", "a"]


def test_totals_row_in_a_query_file_gets_an_error_without_skip_advice(write_csv):
    engine = cbrkit.load(CONFIG, cases=[{"x": 1, "y": "a"}])
    errors = engine.solve_many(write_csv("id,x\nq1,2\nq2,3\nTotal,5\n")).errors
    assert list(errors) == [2]
    assert "skip_last" not in errors[2]


def test_every_subtotal_is_reported_and_only_the_footer_may_be_skipped(write_csv):
    rows = "a,10,1\nb,20,2\nNorth Total,30,3\nc,7,4\nSouth Total,7,4\nd,1,1\ne,2,2\nWest Total,3,3\nGrand Total,40,10\n"
    with pytest.raises(cbrkit.DataError) as error:
        load_values(write_csv("item,x,y\n" + rows), "x", NUMERIC_CONFIG)
    assert re.findall(r"row (\d+)", str(error.value)) == ["4", "6", "9", "10"]
    assert re.findall(r"skip_last: (\d)", str(error.value)) == ["2", "2"]


def test_skipping_is_not_advised_for_one_of_several_files(write_csv):
    paths = [write_csv("item,x,y\na,1,1\nb,2,2\nTotal,3,3\n", "a.csv"), write_csv("item,x,y\nc,1,1\nd,5,5\n", "b.csv")]
    with pytest.raises(cbrkit.DataError, match="totals") as error:
        load_values(paths, "x", NUMERIC_CONFIG)
    assert "skip_last" not in str(error.value)


@pytest.mark.parametrize("row", ["NA,NA", "?,", "-,-", "#N/A,#N/A", "None,None", "-999,n/a"])
def test_row_of_missing_markers_is_no_case(write_csv, row):
    assert load_values(write_csv(f"x,y\n1,a\n{row}\n2,b\n"), "x", missing=["-999"]) == [1, 2]


def test_row_numbers_count_rows_of_missing_markers(write_csv):
    with pytest.raises(cbrkit.DataError, match="row 4, column 'x'"):
        load_values(write_csv("x,y\n1,a\nNA,NA\nbad,b\n"), "x")


def test_labels_that_resemble_missing_markers_are_a_case(write_csv):
    config = {"problem": {"x": "category"}, "solution": {"y": "category"}}
    assert load_values(write_csv("x,y\ncough,syrup\nnone,none\n"), "y", config) == ["syrup", "none"]


@pytest.mark.parametrize("header", ["continuous\tdiscrete\n\tclass", "c\td\n\t", "c\ta b\nmeta\tclass", "c\td\n\tc"])
def test_orange_header_rows_are_not_cases(write_csv, header):
    assert load_values(write_csv(f"x\ty\n{header}\n1\ta\n2\t?\n", "cases.tab"), "y") == ["a", None]


def test_single_letter_labels_are_not_an_orange_header(write_csv):
    config = {"problem": {"x": "category"}, "solution": {"y": "category"}}
    assert load_values(write_csv("x,y\nc,d\nm,w\ns,t\n"), "y", config) == ["d", "w", "t"]


def test_hive_partitions_are_columns():
    table = pa.table({"z": [0, 1, 2], "x": [2024, 2025, 2026], "y": ["a/b c", "007", None]})
    parquet.write_to_dataset(table, "dataset", partition_cols=["x", "y"])
    assert load_values("dataset", "x") == [2024, 2025, 2026]
    assert load_values("dataset", "y") == ["a/b c", "007", None]


@pytest.mark.parametrize(
    ("definition", "row", "expected"),
    [("fts5(x, y)", "1, 'a'", "a"), ("fts4(x, y)", "1, 'a'", "a"), ("rtree(id, x, y)", "1, 2, 3", "3")],
)
def test_sqlite_virtual_table(definition, row, expected):
    with closing(sqlite3.connect("cases.db")) as connection:
        connection.executescript(f"CREATE VIRTUAL TABLE items USING {definition}; INSERT INTO items VALUES ({row})")
    assert load_values("cases.db", "y") == [expected]


@pytest.mark.parametrize(
    ("text", "pattern", "expected"),
    [
        ("2024-01-31 08:00:01.5", "yyyy-MM-dd HH:mm:ss.S", "2024-01-31T08:00:01.005000"),
        ("Wed Jan 31 08:00:00 CET 2024", "EEE MMM dd HH:mm:ss zzz yyyy", "2024-01-31T08:00:00+01:00"),
        ("20240131 8 PM GMT-3:30", "yyyyMMdd h a z", "2024-01-31T20:00:00-03:30"),
        ("2024-01-31T08:00+0530", "yyyy-MM-dd'T'HH:mmZ", "2024-01-31T08:00:00+05:30"),
    ],
)
def test_java_date_patterns(text, pattern, expected):
    assert parse_java_date(text, pattern).isoformat() == expected


@pytest.mark.parametrize(
    "tree",
    [
        {"name": "vehicle", "children": [{"name": "car", "children": ["sedan"]}, {"name": "boat", "size": 3}]},
        [
            {"name": "vehicle"},
            {"name": "car", "parent": "vehicle"},
            {"name": "boat", "parent": "vehicle"},
            {"car": "sedan"},
        ],
    ],
)
def test_taxonomy_of_nodes(tree):
    hierarchy = Hierarchy.of(tree)
    assert sorted(hierarchy.names) == ["boat", "car", "sedan", "vehicle"]
    assert hierarchy.ancestors("sedan") == ["car", "vehicle"]
