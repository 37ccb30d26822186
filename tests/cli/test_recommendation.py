import json
from pathlib import Path

import pytest

import cbrkit

CONFIG = """cases: flats.csv
problem: {area: number, district: category}
solution: {rent: number}
retrieve: {k: 3}
reuse: {adapt: {use: scale, by: area}}
"""


@pytest.fixture(autouse=True)
def write_case_base(run_cli):
    rows = (f"{area},{('north', 'south', 'west')[area % 3]},{10 * area + area % 7}\n" for area in range(30, 90))
    Path("flats.csv").write_text("area,district,rent\n" + "".join(rows))
    Path("flats.yaml").write_text(CONFIG)


@pytest.fixture
def run_json(run_cli):
    return lambda command, *arguments: json.loads(run_cli(command, "flats.yaml", *arguments, "--format", "json").stdout)


def list_areas(result):
    return sorted(match["problem"]["area"] for match in result["matches"])


def test_range_and_repeated_name_are_preferences(run_json):
    result = run_json("retrieve", "area=39,5..43", "district=north", "district=south")
    assert list_areas(result) == [40, 42, 43]


def test_like_starts_from_a_case(run_json):
    assert list_areas(run_json("retrieve", "--like", "31", "-k", "2")) == [57, 63]
    assert list_areas(run_json("retrieve", "--like", "31", "district=south", "-k", "2")) == [58, 61]


@pytest.mark.parametrize("command", ["retrieve", "solve"])
def test_relaxations_are_printed_if_no_case_passes(run_cli, run_json, command):
    arguments = ["area=50", "--where", "area>85", "--where", "rent<320"]
    assert (
        "  without rent < 320: 4 cases\n  without area > 85: 2 cases"
        in run_cli(command, "flats.yaml", *arguments).stdout
    )
    assert run_json(command, *arguments)["relaxations"][0] == {"conditions": ["rent < 320"], "case_count": 4}


def test_table_has_adapted_values(run_cli):
    lines = run_cli("solve", "flats.yaml", "area=100", "district=north").stdout.splitlines()
    header_index = next(index for index, line in enumerate(lines) if "adapted rent" in line)
    assert float(lines[header_index + 2].split()[3]) == pytest.approx(873 * 100 / 87, abs=0.01)


def test_analyses_equal_those_of_the_library(run_cli, run_json):
    arguments = ["area=50", "--plausible", "--level", "0.8", "--rival", "--counterfactual", "--to", "rent>700"]
    result, answer = run_json("solve", *arguments), cbrkit.load("flats.yaml").solve({"area": 50})
    target = {"rent": {"gt": 700}}
    assert result["plausible"] == {"rent": list(answer.plausible(0.8)["rent"])}
    assert result["rival"] == answer.rival(target).to_json()
    assert result["counterfactual"]["changes"] == answer.counterfactual(target).to_json()["changes"]
    assert str(answer.rival(target)) in run_cli("solve", "flats.yaml", *arguments).stdout
