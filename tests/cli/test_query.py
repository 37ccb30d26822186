import csv
import datetime
import io
import json
import re
from pathlib import Path

import pytest

import cbrkit
from cbrkit.cli import columns, results
from cbrkit.io import Reading, read_sheets, write_table

CONFIG = """
cases: cars.csv
id: vin
problem:
  year: {type: integer, range: [2000, 2020]}
  fuel: category
solution: {dealer: category, price: number}
retrieve: {k: 2, aggregate: mean}
profiles:
  age: {problem: {fuel: 0}}
"""
CASES = "vin,year,fuel,dealer,price\na,2010,diesel,=1+1,1000\nb,2012,petrol,Ann,2000\nc,2020,diesel,\x1b[2JBob,5000\n"


@pytest.fixture(autouse=True)
def write_files(run_cli):
    Path("cars.yaml").write_text(CONFIG)
    Path("cars.csv").write_text(CASES)
    Path("queries.csv").write_text("order,year,fuel,price\n007,2012,petrol,1\n008,soon,diesel,2\n009,2020,diesel,3\n")


@pytest.fixture
def small_chunks(monkeypatch):
    for module in (columns, results):
        monkeypatch.setattr(module, "CHUNK_ROW_COUNT", 2)


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_json_matches_library_answer(run_cli):
    exit_code, stdout, _ = run_cli("solve", "cars.yaml", "year=2011", "FUEL=petrol", "--format", "json")
    answer = json.loads(stdout)
    assert exit_code == 0
    assert answer["solution"] == {"dealer": "Ann", "price": 2000}
    assert [(match["id"], match["similarity"]) for match in answer["matches"]] == [
        ("b", 0.975),
        ("a", pytest.approx(0.475)),
    ]
    assert answer == cbrkit.load("cars.yaml").solve({"year": 2011, "fuel": "petrol"}).to_json()


def test_table_shows_solution_and_matches(run_cli):
    lines = run_cli("solve", "cars.yaml", "year=2012", "fuel=petrol").stdout.splitlines()
    assert re.fullmatch(r"dealer: Ann \(probability [\d.]+%\)", lines[0])
    assert lines[-2].split() == ["b", "1", "1", "2012", "petrol", "Ann", "2000"]


@pytest.mark.parametrize(
    ("options", "expected_ids"),
    [
        ([], "ac"),
        (["-k", "3"], "acb"),
        (["--weight", "fuel=0.01"], "ba"),
        (["--profile", "age"], "ba"),
        (["--where", "price>=2000"], "cb"),
        (["--where", "price>1000", "--where", "price<5000"], "b"),
        (["--where", "year=2012", "--where", "year=2020"], "cb"),
        (["--where", "fuel!=diesel"], "b"),
        (["--where", "price<0"], ""),
    ],
)
@pytest.mark.parametrize("format", ["json", "csv"])
def test_options_are_passed_to_engine(run_cli, options, expected_ids, format):
    stdout = run_cli("retrieve", "cars.yaml", "year=2012", "fuel=diesel", *options, "--format", format).stdout
    assert (
        "".join(match["id"] for match in (parse_csv(stdout) if format == "csv" else json.loads(stdout)["matches"]))
        == expected_ids
    )


def test_explanation_shows_distance_contributions(run_cli):
    stdout = run_cli("retrieve", "cars.yaml", "year=2012", "fuel=diesel", "-k3", "--explain", "--format=csv").stdout
    assert [(float(row["year part"]), float(row["fuel part"])) for row in parse_csv(stdout)] == [
        (0.05, 0),
        (0.2, 0),
        (0, 0.5),
    ]
    explanation = run_cli("solve", "cars.yaml", "year=2011", "--explain").stdout
    assert explanation.strip() == str(cbrkit.load("cars.yaml").solve({"year": 2011}).explain()).strip()


def test_batch_continues_after_invalid_row(run_cli, small_chunks):
    exit_code, stdout, stderr = run_cli("solve", "cars.yaml", "--queries", "queries.csv", "--format", "csv")
    assert exit_code == 2
    actual_rows = [(row["order"], row["given price"], row["price"]) for row in parse_csv(stdout)]
    assert actual_rows == [("007", "1", "2000.0"), ("008", "2", ""), ("009", "3", "5000.0")]
    for message in (parse_csv(stdout)[1]["reason"], stderr):
        assert "'soon'" in message
        assert "queries.csv" in message

    exit_code, stdout, _ = run_cli("solve", "cars.yaml", "--queries", "queries.csv", "--format", "json")
    assert exit_code == 2
    assert [answer["solution"] and answer["solution"]["price"] for answer in json.loads(stdout)] == [2000, None, 5000]
    assert len(run_cli("solve", "cars.yaml", "--queries", "queries.csv").stdout.splitlines()) == 2 + 3


def test_batch_is_written_to_spreadsheet(run_cli):
    arguments = ("solve", "cars.yaml", "--queries", "queries.csv", "-o")
    exit_code, stdout, _ = run_cli(*arguments, "out.xlsx")
    assert exit_code == 2
    assert stdout == ""
    (sheet,) = read_sheets("out.xlsx", Reading())
    assert sheet.values("order") == ["007", "008", "009"]
    assert sheet.values("price") == [2000, "", 5000]
    assert "'soon' is not" in sheet.values("reason")[1]
    assert "--force" in run_cli(*arguments, "out.xlsx").stderr
    for name in ("cars.csv", "cars.yaml", "queries.csv"):
        assert "input itself" in run_cli(*arguments, name, "--force").stderr


def test_batch_retrieval_matches_single_queries(run_cli, small_chunks):
    exit_code, stdout, _ = run_cli("retrieve", "cars.yaml", "--queries", "queries.csv", "--format", "csv")
    actual_rows = [(row["query"], row["id"], bool(row["reason"])) for row in parse_csv(stdout)]
    assert exit_code == 2
    assert actual_rows == [("1", "b", False), ("1", "a", False), ("2", "", True), ("3", "c", False), ("3", "a", False)]
    batch = json.loads(run_cli("retrieve", "cars.yaml", "--queries", "queries.csv", "--format", "json").stdout)
    single = json.loads(run_cli("retrieve", "cars.yaml", "year=2020", "fuel=diesel", "--format", "json").stdout)
    assert batch[2]["matches"] == single["matches"]


def test_typed_query_columns_are_echoed(run_cli):
    write_table({"year": [2012], "paid": [0.5], "due": [datetime.date(2024, 1, 2)]}, "typed.parquet")
    stdout = run_cli("solve", "cars.yaml", "--queries", "typed.parquet", "--format", "csv").stdout
    assert stdout.splitlines()[1].startswith("2012,0.5,2024-01-02,Ann,2000.0,")


def test_files_of_directory_share_one_header(run_cli):
    Path("batches").mkdir()
    Path("batches/1.csv").write_text("year,fuel\n2012,petrol\n")
    Path("batches/2.csv").write_text("note,Year\nx,2020\n")
    stdout = run_cli("solve", "cars.yaml", "--queries", "batches", "--format", "csv").stdout
    assert [(row["year"], row["fuel"], row["price"]) for row in parse_csv(stdout)] == [
        ("2012", "petrol", "2000.0"),
        ("2020", "", "5000.0"),
    ]


@pytest.mark.parametrize("command", ["solve", "retrieve"])
def test_empty_batch_succeeds(run_cli, command):
    Path("none.csv").write_text("year,fuel\n")
    exit_code, stdout, _ = run_cli(command, "cars.yaml", "--queries", "none.csv", "--format", "json")
    assert exit_code == 0
    assert stdout == "[]\n"
    exit_code, stdout, _ = run_cli(command, "cars.yaml", "--queries", "none.csv", "--format", "csv")
    assert exit_code == 0
    assert len(stdout.splitlines()) == 1


def test_formulas_and_control_characters_are_escaped(run_cli):
    assert parse_csv(run_cli("solve", "cars.yaml", "year=2010", "--format", "csv").stdout)[0]["dealer"] == "'=1+1"
    for extra in ([], ["--explain"], ["--format", "json"]):
        stdout = run_cli("solve", "cars.yaml", "year=2020", *extra).stdout
        assert "Bob" in stdout
        assert "\x1b" not in stdout


def test_user_column_keeps_its_name_on_collision(run_cli):
    Path("cars.yaml").write_text(
        "cases: [{id: x, reason: late}]\nproblem: {id: category}\nsolution: {reason: category}"
    )
    assert parse_csv(run_cli("solve", "cars.yaml", "id=x", "--format", "csv").stdout) == [
        {"reason": "late", "_reason": ""}
    ]


def test_abstention_exits_with_0(run_cli):
    exit_code, stdout, stderr = run_cli("solve", "cars.yaml", "fuel=steam")
    assert exit_code == 0
    assert stdout.splitlines()[0] == "no answer: no case is similar at all"
    assert "'steam' is new" in stderr


def test_recorded_answer_is_pending(run_cli):
    run_cli("solve", "cars.yaml", "year=2012", "--record", "order-1")
    assert [answer.id for answer in cbrkit.load("cars.yaml").pending()] == ["order-1"]


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["cars.yaml"], "compares nothing"),
        (["cars.yaml", "yaer=1"], "did you mean 'year'"),
        (["cars.yaml", "year", "2010"], "NAME=VALUE"),
        (["cars.yaml", "year=1990"], "outside the range"),
        (["cars.yaml", "year=2010", "-k", "0"], "k must be an integer"),
        (["cars.yaml", "year=2010", "--where", "price"], "--where"),
        (["cars.yaml", "year=2010", "--weight", "fuel=-1"], "0 or more"),
        (["cars.yaml", "year=2010", "--profile", "aeg"], "did you mean 'age'"),
        (["cars.yaml", "year=2010", "--queries", "queries.csv"], "not both"),
        (["cars.yaml", "--queries", "absent.csv"], "absent.csv"),
        (["cars.csv", "year=2010"], "cbrkit init cars.csv"),
        (["absent.yaml", "year=2010"], "absent.yaml"),
    ],
)
@pytest.mark.parametrize("command", ["solve", "retrieve"])
def test_usage_error_exits_with_2(run_cli, command, arguments, expected_text):
    exit_code, stdout, stderr = run_cli(command, *arguments)
    assert exit_code == 2
    assert stdout == ""
    assert expected_text in stderr
