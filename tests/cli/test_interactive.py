import json
from pathlib import Path

import pytest

CONFIG = """
cases:
  - {power: no, noise: none, age: 1, fault: fuse}
  - {power: no, noise: none, age: 9, fault: fuse}
  - {power: yes, noise: hum, age: 1, fault: pump}
  - {power: yes, noise: none, age: 1, fault: belt}
  - {power: yes, noise: none, age: 9, fault: belt}
problem: {age: number, noise: category, power: boolean}
solution: {fault: category}
"""


@pytest.fixture
def run_ask(run_cli):
    Path("faults.yaml").write_text(CONFIG)
    return lambda stdin, *pairs: run_cli("ask", "faults.yaml", *pairs, "--format", "json", stdin=stdin)


@pytest.mark.parametrize(("stdin", "fault", "question_count"), [("no\nunread\n", "fuse", 1), ("yes\nhum\n", "pump", 2)])
def test_stops_once_leading_cases_agree(run_ask, stdin, fault, question_count):
    exit_code, stdout, stderr = run_ask(stdin)
    assert exit_code == 0
    assert json.loads(stdout)["solution"] == {"fault": fault}
    assert stderr.count(")? ") == question_count


def test_invalid_input_repeats_prompt(run_ask):
    _, stdout, stderr = run_ask("maybe\nyes\nhumm\nhum\n")
    assert json.loads(stdout)["solution"] == {"fault": "pump"}
    assert "'maybe' is not a boolean" in stderr
    assert "did you mean 'hum'" in stderr


def test_known_and_skipped_attributes_are_not_prompted_again(run_ask):
    exit_code, _, stderr = run_ask("\n\n\n\n", "power=yes")
    assert exit_code == 0
    assert stderr.count("power (") == 0
    assert stderr.count("noise (") == 1


def test_end_of_input_prints_current_answer(run_ask):
    assert json.loads(run_ask("yes\n").stdout)["solution"] == {"fault": "belt"}
    assert run_ask("").exit_code == 2
