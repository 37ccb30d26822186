"""Every format yields the same cases."""

import datetime
import json
import sqlite3
import zipfile

import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import feather

import cbrkit
from cbrkit.io import list_files, write_table

CONFIG = {
    "id": "id",
    "problem": {"code": "category", "size": "number", "day": "date"},
    "solution": {"fine": "boolean"},
}
RECORDS = [
    {"id": "a", "code": "007", "size": 1.5, "day": "2024-01-31", "fine": True},
    {"id": "b", "code": "NO", "size": None, "day": "2024-02-01", "fine": False},
]
EXPECTED = {
    "a": {"code": "007", "size": 1.5, "day": datetime.date(2024, 1, 31), "fine": True},
    "b": {"code": "NO", "size": None, "day": datetime.date(2024, 2, 1), "fine": False},
}
BY_ID = {record["id"]: {key: value for key, value in record.items() if key != "id"} for record in RECORDS}
TOML = 'code = "007"\nsize = 1.5\nday = 2024-01-31\nfine = true\n', 'code = "NO"\nday = 2024-02-01\nfine = false\n'
XML = (
    '<case id="a"><code>007</code><size unit="m">1.5</size><day>2024-01-31</day><fine>true</fine></case>'
    '<case id="b" code="NO"><size/><day>2024-02-01</day><fine>no</fine></case>'
)
FILES = {
    "list.json": json.dumps(RECORDS),
    "wrapped.json": json.dumps({"version": 2, "meta": {"by": "x"}, "cases": RECORDS}),
    "by_id.json": json.dumps(BY_ID),
    "columns.json": json.dumps({key: [record[key] for record in RECORDS] for key in RECORDS[0]}),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "list.yaml": "- {id: a, code: 007, size: 15e-1, day: 2024-01-31, fine: on}\n"
    "- {ID: b, code: NO, size: ~, day: 2024-02-01, fine: no}\n",
    "array.toml": f'[[cases]]\nid = "a"\n{TOML[0]}[[cases]]\nid = "b"\n{TOML[1]}',
    "tables.toml": f"[cases.a]\n{TOML[0]}[cases.b]\n{TOML[1]}",
    "fields.xml": "<rows>{}</rows>".format(
        "".join(
            "<row>" + "".join(f'<field name="{key}">{value}</field>' for key, value in record.items()) + "</row>"
            for record in RECORDS
        )
    ),
    "plain.xml": f"<cases>{XML}</cases>",
    "wrapped.xml": f'<export xmlns="urn:x"><made>today</made><cases>{XML}</cases></export>',
}


def load_cases(source, config=CONFIG, **read_options):
    loaded = cbrkit.load(config | {"cases": source, "read": read_options}).cases
    return {id: case.problem | case.solution for id, case in loaded.items()}


@pytest.mark.parametrize("name", FILES)
def test_text_formats(name, tmp_path):
    (tmp_path / name).write_bytes(FILES[name].encode())
    assert load_cases(tmp_path / name) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "key"),
    [
        ("two.json", json.dumps({"old": RECORDS[:1], "new": RECORDS}), "new"),
        ("two.xml", f'<all><owner name="x"/>{XML}</all>', "case"),
    ],
)
def test_several_lists_require_the_records_option(name, content, key, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(cbrkit.DataError, match=f"{key}.*records"):
        load_cases(tmp_path / name)
    assert load_cases(tmp_path / name, records=key) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '[{"size": 1, "size": 2}]', "'size' is there twice"),
        ("a.json", '[{"size": Infinity}]', "row 1, column 'size': inf"),
        ("a.json", '[{"size": 1},\n]', "line [12]: this is not JSON"),
        ("a.json", '[{"size": 1}, 5]', "row 2: got 5; a row is a mapping"),
        ("a.jsonl", '{"size": 1}\n\n{"size": \n', "line 3: this is not JSON"),
        ("a.yaml", "- {size: 1,5}", "put quotes round a value with a comma"),
        ("a.yaml", "- {size: 1}\n---\n- {size: 2}", "second document"),
        ("a.toml", "size = ", "a.toml"),
        ("a.xml", "<a><b>", "not XML"),
        ("a.xlsx", "size\n1\n", "no workbook"),
        ("a.parquet", "size\n1\n", "cannot read"),
        ("a.db", "size\n1\n" * 99, "not a database"),
        ("a.arff", "", "cbrkit import"),
        ("a.dat", "", "format: csv"),
    ],
)
def test_invalid_file_is_rejected(name, content, message, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(cbrkit.DataError, match=message):
        load_cases(tmp_path / name)


def test_xml_lists(tmp_path):
    (path := tmp_path / "a.xml").write_text("<a><c><s><t>x</t><t>y</t></s></c><c><s><t>x</t></s></c></a>")
    assert load_cases(path, {"problem": {"s": "set"}}) == {"1": {"s": {"x", "y"}}, "2": {"s": {"x"}}}


def test_arrow_file(tmp_path):
    feather.write_feather(pa.Table.from_pylist(RECORDS), tmp_path / "a.feather")
    assert load_cases(tmp_path / "a.feather") == EXPECTED


def test_directory_with_one_file_per_case(tmp_path):
    (tmp_path / "a.toml").write_text(TOML[0])
    (tmp_path / "b.json").write_text(json.dumps(BY_ID["b"]))
    (tmp_path / "README.md").write_text("Notes")
    (tmp_path / ".hidden").write_text("")
    assert load_cases(tmp_path, CONFIG | {"id": "file"}) == EXPECTED
    for content, message in {"size: big": ", column 'size': 'big'", "cases: .": ": it has none of the"}.items():
        (tmp_path / "c.yaml").write_text(content)
        with pytest.raises(cbrkit.DataError, match=f"file c.yaml{message}"):
            load_cases(tmp_path, CONFIG | {"id": "file"})


def test_directory_of_tables_is_read_in_natural_order(tmp_path):
    write_table(RECORDS[:1], tmp_path / "part2.parquet")
    write_table(RECORDS[1:], tmp_path / "part10.csv")
    assert [path.name for path in list_files(tmp_path)] == ["part2.parquet", "part10.csv"]
    assert list(load_cases(tmp_path).items()) == list(EXPECTED.items())


def test_directory_of_plain_text_files(tmp_path):
    (tmp_path / "jam.txt").write_text("The paper is stuck.\n")
    assert load_cases(tmp_path, {"id": "file", "problem": {"text": "any"}}) == {"jam": {"text": "The paper is stuck."}}


def test_excel(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as workbook:
        workbook.add_worksheet("Read me").write("A1", "Kept by the workshop")
        sheet = workbook.add_worksheet("Cars")
        date_format = workbook.add_format({"num_format": "dd/mm/yy"})
        sheet.write("B1", "A title")
        sheet.write_row("B3", ["ID", "Code ", "size", "day", "fine"])
        for row in range(3, 1603):
            sheet.write_row(row, 1, [row, 12])
            sheet.write_datetime(row, 4, datetime.date(2024, 4, 3), date_format)
        sheet.write_formula("D1603", "=1+1", None, 2)
        sheet.merge_range("F4:F5", True)
    loaded = load_cases(path)
    assert len(loaded) == 1600
    assert loaded["1602"] == {"code": "12", "size": 2, "day": datetime.date(2024, 4, 3), "fine": None}
    assert [loaded[id]["fine"] for id in "345"] == [True, True, None]


def test_excel_sheets_errors_and_numbers_as_text(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as workbook:
        for name, value in {"Good": 5, "Broken": "#DIV/0!", "Text": "60.000"}.items():
            sheet = workbook.add_worksheet(name)
            sheet.write_row("A1", ["name", "x"])
            sheet.write_row("A2", ["a", value])
            if name == "Broken":
                sheet.write_formula("B2", "=1/0", None, value)
    config = {"problem": {"x": "number"}}
    assert load_cases(path, config, sheet="good") == {"1": {"x": 5}}
    messages = {None: "Good, Broken, Text.*sheet", "God": "mean 'Good'", "Broken": "row 2.*#DIV/0!", "Text": "ambig"}
    for sheet, message in messages.items():
        with pytest.raises(cbrkit.DataError, match=message):
            load_cases(path, config, sheet=sheet)


def test_opendocument(tmp_path):
    def format_row(*cells):
        return f"<table:table-row>{''.join(cells)}</table:table-row>"

    def format_text_cell(text):
        return f'<table:table-cell office:value-type="string"><text:p>{text}</text:p></table:table-cell>'

    def format_typed_cell(kind, key, value):
        return f'<table:table-cell office:value-type="{kind}" office:{key}="{value}"/>'

    rows = format_row(*map(format_text_cell, RECORDS[0]))
    for id, code, size, day, fine in map(dict.values, RECORDS):
        number = format_typed_cell("float", "value", size) if size else "<table:table-cell/>"
        rows += format_row(
            format_text_cell(id),
            format_text_cell(code),
            number,
            format_typed_cell("date", "date-value", day),
            format_text_cell(fine),
        )
    rows += format_row(format_text_cell("c"), format_text_cell("X").replace(">", ' table:number-rows-spanned="2">', 1))
    rows += format_row(format_text_cell("d"), "<table:covered-table-cell/>")
    rows += '<table:table-row table:number-rows-repeated="1048573">'
    rows += '<table:table-cell table:number-columns-repeated="1024"/></table:table-row>'
    namespaces = " ".join(
        f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{prefix}:1.0"' for prefix in ("office", "table", "text")
    )
    with zipfile.ZipFile(path := tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Cars">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    merged = {"code": "X", "size": None, "day": None, "fine": None}
    assert load_cases(path, sheet="Cars") == EXPECTED | {"c": merged, "d": merged}


@pytest.fixture
def database(tmp_path):
    connection = sqlite3.connect(path := tmp_path / "shop #1.db")
    with connection:
        connection.execute("CREATE TABLE cars (id TEXT, code TEXT, size REAL, day TEXT, fine INTEGER)")
        connection.executemany("INSERT INTO cars VALUES (:id, :code, :size, :day, :fine)", RECORDS)
    yield path, connection
    connection.close()


def test_database_is_read_by_path_url_cursor_or_query(database):
    path, connection = database
    assert load_cases(path) == EXPECTED
    assert load_cases(f"sqlite:///{path}") == EXPECTED
    assert load_cases(connection.execute("SELECT * FROM cars")) == EXPECTED
    assert load_cases(path, query="WITH a AS (SELECT * FROM cars) SELECT * FROM a WHERE fine") == {"a": EXPECTED["a"]}


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM cars RETURNING *",
        "DROP TABLE cars",
        "SELECT 1; DROP TABLE cars",
        "ATTACH '{directory}/other.db' AS other",
        "VACUUM INTO '{directory}/other.db'",
        "PRAGMA journal_mode = WAL",
        "SELECT load_extension('{directory}/none')",
    ],
)
def test_query_cannot_write(database, query):
    path, _ = database
    original_content = path.read_bytes()
    with pytest.raises(cbrkit.DataError, match="cannot read"):
        load_cases(path, query=query.format(directory=path.parent))
    assert path.read_bytes() == original_content
    assert list(path.parent.iterdir()) == [path]


def test_a_missing_database_is_not_created(tmp_path):
    with pytest.raises(cbrkit.DataError, match="No such file"):
        load_cases(tmp_path / "none.db")
    assert not list(tmp_path.iterdir())
