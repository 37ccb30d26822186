import json
from pathlib import Path

import pytest

import cbrkit
from cbrkit.io import write_table, write_yaml
from tests.learning import samples


@pytest.fixture(autouse=True)
def write_files(run_cli):
    write_table(samples.generate_cars(80), "cars.csv")
    write_table(samples.generate_cars(20, seed=1), "test.csv")
    write_yaml([{"query": {"year": 2010}, "relevant": [1, 2]}], "judged.yaml")
    write_yaml(samples.build_car_config("verdict", cases="cars.csv"), "cars.yaml")


@pytest.mark.slow
@pytest.mark.parametrize("format", ["table", "json", "csv"])
@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ([], "accuracy"),
        (["--test", "test.csv"], "accuracy"),
        (["--folds", 3, "--group", "year"], "accuracy"),
        (["--stream"], "accuracy"),
        (["--rival", "kriging"], "kriging"),
        (["--choose-k", "-k", 3], "accuracy"),
        (["--gain"], "miles"),
        (["--judgements", "judged.yaml"], "ndcg"),
    ],
)
def test_every_evaluation_prints_in_every_format(run_cli, options, expected_text, format):
    result = run_cli("evaluate", "cars.yaml", *options, "--format", format)
    assert result.exit_code == 0, result.stderr
    assert expected_text in result.stdout, result.stderr


def test_score_matches_library(run_cli):
    cli_json = json.loads(run_cli("evaluate", "cars.yaml", "-k", 3, "--format", "json").stdout)
    assert cli_json == cbrkit.load("cars.yaml").evaluate(k=3).to_json()


@pytest.mark.slow
def test_tune_writes_config_and_report(run_cli):
    Path("other").mkdir()
    result = run_cli("tune", "cars.yaml", "-o", "other/tuned.yaml")
    assert "before" in result.stdout
    tuned_engine = cbrkit.load("cars.yaml").tune()
    assert cbrkit.load("other/tuned.yaml").evaluate("test.csv") == tuned_engine.evaluate("test.csv")
    Path("other/printed.yaml").write_text(run_cli("tune", "cars.yaml", "--no-report").stdout)
    assert cbrkit.load("other/printed.yaml").config.store == tuned_engine.config.store


def test_exclusive_options_are_rejected(run_cli):
    result = run_cli("evaluate", "cars.yaml", "--gain", "--stream")
    assert result.exit_code == 2
    assert "cannot be combined" in result.stderr


@pytest.mark.slow
def test_tune_overwrites_no_config_without_force(run_cli):
    original_text = Path("cars.yaml").read_text()
    result = run_cli("tune", "cars.yaml", "--no-report", "-o", "cars.yaml")
    assert result.exit_code == 2
    assert "--force" in result.stderr
    assert Path("cars.yaml").read_text() == original_text
    assert [run_cli("tune", "cars.yaml", "--no-report", "-o", "tuned.yaml").exit_code for _ in range(2)] == [0, 2]
