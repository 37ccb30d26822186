import itertools

import pytest

import cbrkit

CONFIG = {"problem": {"x": "number"}, "solution": {"y": "number"}}


@pytest.mark.parametrize("revisers", [[], [{"require": "solution.y > 0"}]])
@pytest.mark.parametrize("tie_size", [1, 100])
def test_reuser_runs_once_per_query(revisers, tie_size):
    call_numbers = itertools.count(1)

    class NumberingReuser(cbrkit.Reuser):
        def reuse(self, query, neighbours):
            return cbrkit.Proposal({"y": next(call_numbers)}, support=neighbours.shares / neighbours.shares.sum())

    cases = [{"x": x, "y": 1} for x in (0, 9)] * tie_size
    engine = cbrkit.load(CONFIG | {"reuse": NumberingReuser(), "revise": revisers}, cases=cases)
    answers = engine.solve_many({"x": [1, 2, 3]})
    for _ in range(2):
        assert [answer.to_json()["solution"]["y"] for answer in answers] == answers.solutions["y"].tolist()
    assert next(call_numbers) == 4
