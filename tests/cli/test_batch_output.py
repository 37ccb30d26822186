import csv
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from python_calamine import CalamineWorkbook

import cbrkit

CONFIG = (
    "cases: houses.csv\nid: id\nproblem: {area: number, rooms: integer, town: category}\nsolution: {price: number}\n"
)
RULE = "{use: rule, add: {price: 3333.333 * (query.rooms - case.rooms)}}"
ADAPTATION = f"reuse: {{adapt: [{{use: scale, by: area}}, {RULE}]}}"
SECTIONS = {
    "vote": "",
    "adapters": ADAPTATION,
    "additive": "reuse: {adapt: additive}",
    "local_linear": "reuse: local_linear",
    "kriging": "reuse: kriging",
    "repair": ADAPTATION + "\nrevise: [{require: solution.price <= 99000, repair: {price: 99000}}]",
}


@pytest.fixture(autouse=True)
def write_case_base(run_cli):
    generator = np.random.default_rng(0)
    rows = [
        f"{index:03},{area},{area // 30},{('Ash', 'Elm')[index % 2]},{2000 * area + generator.normal(0, 9000):.2f}\n"
        for index, area in enumerate(generator.integers(40, 200, 140))
    ]
    Path("houses.csv").write_text("id,area,rooms,town,price\n" + "".join(rows))
    Path("houses.yaml").write_text(CONFIG)
    Path("queries.csv").write_text(
        "note,area,rooms,town\n007,77.7,4,Ash\n=1+1,large,2,Elm\n1e5,,,Elm\nhttp://a,250,3,Elm\n"
    )


def solve_to_workbook(run_cli):
    run_cli("solve", "houses.yaml", "--queries", "queries.csv", "-o", "answers.xlsx")
    workbook = CalamineWorkbook.from_path("answers.xlsx")
    sheets = (
        workbook.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in ("answers", "adjustments")
    )
    return [[dict(zip(header, row, strict=True)) for row in rows] for header, *rows in sheets]


def add_exactly(values):
    return sum(Decimal(str(value)) for value in values if value != "")


@pytest.mark.parametrize("section", SECTIONS.values(), ids=SECTIONS)
def test_grid_adds_up_to_the_answer(run_cli, section):
    Path("houses.yaml").write_text(CONFIG + section)
    answers, grid = solve_to_workbook(run_cli)
    engine = cbrkit.load("houses.yaml")
    expected_prices = engine.solve_many("queries.csv").solutions["price"]
    assert {row["query"] for row in grid} == {1, 3, 4}
    for index in (0, 2, 3):
        *rows, total = [row for row in grid if row["query"] == index + 1]
        assert total["contribution"] == answers[index]["price"] == round(expected_prices[index], 2)
        assert add_exactly(row["contribution"] for row in rows) == Decimal(str(total["contribution"]))
        assert add_exactly(row["share"] for row in rows) == 1
        assert section == SECTIONS["repair"] or all(row["row"] != "revision" for row in rows)
        for row in rows:
            if row["row"] != "revision":
                parts = [value for name, value in row.items() if name == "value" or name.endswith(" adjustment")]
                assert add_exactly(parts) == Decimal(str(row["adapted value"]))
                assert row["contribution"] == pytest.approx(row["share"] * row["adapted value"], abs=0.03)
            if row["row"] == "case":
                assert row["value"] == engine.cases[row["case"]].solution["price"]


def test_grid_of_labels_has_the_shares_of_the_vote(run_cli):
    Path("houses.yaml").write_text("cases: houses.csv\nproblem: {rooms: integer}\nsolution: {town: category}\n")
    _, grid = solve_to_workbook(run_cli)
    share = sum(row["share"] for row in grid if (row["query"], row["row"], row["adapted value"]) == (1, "case", "Elm"))
    assert share == pytest.approx(cbrkit.load("houses.yaml").solve({"rooms": 4}).votes["town"]["Elm"])


def test_workbook_keeps_text_as_text(run_cli):
    answers, _ = solve_to_workbook(run_cli)
    assert [row["note"] for row in answers] == ["007", "=1+1", "1e5", "http://a"]
    assert [row["area"] for row in answers] == [77.7, "large", "", 250]


def test_csv_and_json_have_the_evidence_of_the_library(run_cli):
    expected = cbrkit.load("houses.yaml").solve_many("queries.csv").to_table(0.8).to_pylist()[0]
    arguments = ["solve", "houses.yaml", "--queries", "queries.csv", "--level", "0.8", "--format"]
    row = next(csv.DictReader(run_cli(*arguments, "csv").stdout.splitlines()))
    record = json.loads(run_cli(*arguments, "json").stdout)[0]
    interval = [expected["price_low"], expected["price_high"]]
    assert [float(row["price_low"]), float(row["price_high"])] == record["interval"]["price"] == interval
    assert float(row["similarity"]) == record["similarity"] == expected["similarity"]
    assert row["case_ids"].split("; ") == record["case_ids"] == expected["case_ids"]
