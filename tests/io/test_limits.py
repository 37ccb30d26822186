"""Input that exceeds a limit is rejected, in a process with limited memory and CPU time."""

import json
import subprocess
import sys
import zipfile

import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import parquet

import cbrkit
from cbrkit.io import limits

RESOURCE_LIMITED_SCRIPT = """
import json, resource, sys
from cbrkit import Error, load
import python_calamine, pyarrow.parquet, pyarrow.compute
pyarrow.parquet.ParquetFile('fine.parquet').read()
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + 500 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
messages = {}
for name in sys.argv[1:]:
    try:
        load(name) if name.startswith("config") else load({"cases": name, "problem": {"x": "any"}})
    except Error as error:
        messages[name] = str(error)
print(json.dumps(messages))
"""


def create_alias_bomb(line_template):
    return "a0: &a0 {x: y}\n" + "".join(
        line_template.format(level=level, parts=", ".join([f"*a{level - 1}"] * 9)) for level in range(1, 30)
    )


def write_oversized_files(directory):
    """Write the files, and return a substring of the expected error for each file name."""
    entities = "".join(f'<!ENTITY e{level} "{f"&e{level - 1};" * 9}">' for level in range(1, 12))
    texts = {
        "config-aliases.yaml": (create_alias_bomb("a{level}: &a{level} [{parts}]\n"), "aliases expand past"),
        "config-merges.yaml": (create_alias_bomb("a{level}: &a{level} {{<<: [{parts}]}}\n"), "aliases expand past"),
        "config-long-aliases.yaml": (f"a: &a {'x' * 10**6}\nb: [{'*a, ' * 10**4}]", "aliases expand past"),
        "config-cycle.yaml": ("a: &a [*a]", "inside its own"),
        "config-deep.yaml": ("[" * 10**6, "nested more than 64"),
        "config-stacked.yaml": (
            "a0: &a0 []\n" + "".join(f"a{level + 1}: &a{level + 1} [*a{level}]\n" for level in range(99)),
            "nested",
        ),
        "config-large.yaml": ("#" * (limits.MAX_YAML_BYTES + 1), "limit of 32 MB"),
        "config-code.yaml": ("problem: !!python/name:os.getcwd", "is not allowed"),
        "deep.json": ("[" * 10**6, "nested more than 64"),
        "less-deep.json": ('[{"x": ' + "[" * 100 + "]" * 100 + "}]", "nested more than 64"),
        "deep.toml": ("x = " + "[" * 10**5, "nested more than 64"),
        "dotted.toml": ("a." * 10**5 + "a = 1", "nested more than 64"),
        "deep.xml": ("<a>" * 10**6, "nested more than 64"),
        "entities.xml": (f'<!DOCTYPE a [<!ENTITY e0 "ha">{entities}]><a><b x="&e11;"/></a>', "entities"),
        "cell.csv": ("x,y\n" + "a" * 5 * 10**6 + ",1\n", "limit of 1,000,000 characters"),
        "cell.json": (json.dumps([{"x": "a" * (10**6 + 1)}]), "limit of 1,000,000 characters"),
        "keys.jsonl": ("".join(f'{{"k{level}": 1}}\n' for level in range(30_000)), "different keys"),
    }
    for name, (text, _) in texts.items():
        (directory / name).write_text(text)
    with zipfile.ZipFile(directory / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(40 * 2**20))
    with zipfile.ZipFile(directory / "repeats.ods", "w") as archive:
        cell = '<table:table-cell office:value="1" table:number-columns-repeated="9999"/>'
        archive.writestr("content.xml", f'<table:table-row table:number-rows-repeated="99999">{cell}')
    with xlsxwriter.Workbook(directory / "corner.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for cell_reference in ("A1", "XFD1048576"):
            sheet.write(cell_reference, "x")
    archives = {"bomb.xlsx": "would expand to 40 MB", "repeats.ods": "a sheet spans", "corner.xlsx": "a sheet spans"}
    repeated = pa.DictionaryArray.from_arrays([0] * 10**4, ["a" * 500_000])
    for name, cells in {
        "text": repeated,
        "lists": pa.ListArray.from_arrays([0, 10**4], repeated),
        "fine": ["a"],
    }.items():
        parquet.write_table(pa.table({"x": cells}), directory / f"{name}.parquet", store_schema=False)
    archives |= dict.fromkeys(("text.parquet", "lists.parquet"), "would expand to 4,7")
    return {name: expected_text for name, (_, expected_text) in texts.items()} | archives


@pytest.mark.skipif(sys.platform != "linux", reason="the resource limits are Linux-specific")
@pytest.mark.slow
def test_oversized_input_is_rejected_within_memory_and_time_limits(tmp_path):
    expected = write_oversized_files(tmp_path)
    process = subprocess.run(
        [sys.executable, "-c", RESOURCE_LIMITED_SCRIPT, *expected], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    messages = json.loads(process.stdout)
    for name, expected_text in expected.items():
        assert expected_text in messages[name], name
        assert len(messages[name]) < 500


@pytest.mark.parametrize(
    ("limit", "result", "message"),
    [("QUERY_TIMEOUT_SECONDS", "max(x)", "ran past"), ("ALWAYS_ALLOWED_QUERY_ROWS", "x", "more than 0 rows")],
)
def test_infinite_query_is_aborted(limit, result, message, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, limit, 0)
    (tmp_path / "empty.db").touch()
    query = f"WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT {result} AS x FROM n"
    with pytest.raises(cbrkit.DataError, match=message):
        cbrkit.load({"cases": tmp_path / "empty.db", "read": {"query": query}, "problem": {"x": "number"}})
