import json
from pathlib import Path

import pytest

import cbrkit


@pytest.fixture
def run_command(run_cli):
    Path("c.yaml").write_text("cases: c.csv\nproblem: {x: number}\nsolution: {y: category}\n")
    Path("c.csv").write_text("x,y\n1,a\n2,b\n")
    run_cli("learn", "c.yaml", "x=7", "y=confidential", "--id", "new")
    return lambda name, *arguments: run_cli(name, "c.yaml", *arguments)


def test_purge_by_condition(run_command):
    result = run_command("purge", "--where", "x>=2", "--format", "json")
    assert json.loads(result.stdout)["ids"] == ["new", "2"]
    assert "case '2' is still in the case file" in result.stderr
    assert b"confidential" not in Path("c.sqlite").read_bytes()


def test_purge_without_ids_or_conditions_is_refused(run_command):
    assert run_command("purge").exit_code == 2


def test_compact(run_command):
    assert run_command("compact", "--keep-revisions", "0").stdout == "Dropped revisions: 1.\n"
    assert "new" in cbrkit.load("c.yaml").cases


def test_expected_revision(run_command):
    assert "changed in revision 1" in run_command("forget", "new", "--expected-revision", "0").stderr
    assert run_command("correct", "new", "x=8", "--expected-revision", "1").exit_code == 0


def test_salvage(run_command, run_cli):
    run_command("forget", "1")
    Path("c.sqlite").write_bytes(Path("c.sqlite").read_bytes().replace(b"confidential", b"confidentiaL"))
    assert "damaged at revision 1" in run_command("history").stderr
    assert "Lost revisions: 1." in run_cli("salvage", "c.sqlite", "new.sqlite").stdout
    assert list(cbrkit.load("c.yaml", store="new.sqlite").cases) == ["2"]
