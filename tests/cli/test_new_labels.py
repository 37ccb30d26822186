import csv
import json
from pathlib import Path

import pytest

import cbrkit

CONFIG = "cases: cars.csv\nproblem: {fuel: category, miles: number}\nsolution: {verdict: category}\n"


@pytest.fixture(autouse=True)
def write_case_base(run_cli):
    rows = (
        f"{('diesel', 'petrol')[index % 2]},{10_000 * index},{('accept', 'decline')[index // 8]}\n"
        for index in range(16)
    )
    Path("cars.csv").write_text("fuel,miles,verdict\n" + "".join(rows))
    Path("cars.yaml").write_text(CONFIG)


@pytest.mark.parametrize(
    "arguments",
    [
        ["solve", "fuel=deisel", "miles=5"],
        ["retrieve", "miles=5", "--where", "fuel!=deisel"],
        ["retrieve", "miles=5", "--where", "case.miles > 0 or case.fuel == 'deisel'"],
        ["learn", "fuel=deisel", "verdict=accept"],
        ["correct", "1", "fuel=deisel"],
    ],
    ids=" ".join,
)
def test_misspelling_needs_confirmation(run_cli, arguments):
    command, *arguments = arguments
    result = run_cli(command, "cars.yaml", *arguments)
    assert result.exit_code == 2
    assert "did you mean 'diesel'? If it is correct, add --new-label deisel" in result.stderr
    assert run_cli(command, "cars.yaml", *arguments, "--new-label", "deisel").exit_code == 0


def test_confirm_checks_the_solution(run_cli):
    run_cli("solve", "cars.yaml", "miles=5", "--record", "first")
    assert "did you mean 'accept'" in run_cli("confirm", "cars.yaml", "first", "verdict=acept").stderr


def test_unrelated_label_is_accepted(run_cli):
    assert run_cli("learn", "cars.yaml", "fuel=electric", "verdict=accept").exit_code == 0


@pytest.mark.parametrize(
    "section",
    [
        "retrieve: {where: case.fuel != 'deisel'}",
        "revise: [{when: query.fuel == 'deisel', require: solution.verdict == 'accept'}]",
        "revise: [{require: \"query.fuel in ['petrol', 'deisel']\"}]",
        "reuse: {adapt: [{use: rule, when: \"'deisel' != case.fuel\", set: {verdict: accept}}]}",
    ],
)
def test_misspelling_in_a_config_needs_confirmation(section):
    Path("cars.yaml").write_text(CONFIG + section)
    with pytest.raises(cbrkit.ConfigError, match="did you mean 'diesel'"):
        cbrkit.load("cars.yaml")
    Path("cars.yaml").write_text(CONFIG.replace("category", "{type: category, new_labels: [deisel]}", 1) + section)
    cbrkit.load("cars.yaml")


@pytest.mark.parametrize("command", ["solve", "retrieve"])
def test_batch_output_has_notices(run_cli, command):
    Path("queries.csv").write_text("fuel,miles\ndiesel,60000\ndeisel,6000000\n")
    arguments = [command, "cars.yaml", "--queries", "queries.csv", "-k", "1", "--format"]
    first, second = csv.DictReader(run_cli(*arguments, "csv").stdout.splitlines())
    assert first["notices"] == ""
    assert "did you mean 'diesel'" in second["notices"]
    assert "6,000,000 is far outside" in second["notices"]
    assert "; ".join(json.loads(run_cli(*arguments, "json").stdout)[1]["notices"]) == second["notices"]
