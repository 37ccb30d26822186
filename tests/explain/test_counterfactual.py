import pytest

import cbrkit
from tests.explain.samples import PLANE_CONFIG, generate_engine_and_query


@pytest.mark.parametrize("solution_type", ["category", "number"])
@pytest.mark.parametrize("seed", range(8))
def test_changed_query_gives_the_reported_answer(solution_type, seed):
    engine, query = generate_engine_and_query(seed, solution_type)
    fixed = ["b"] if seed % 2 else []
    answer = engine.solve(query, k=3)
    counterfactual = answer.counterfactual(fixed=fixed)
    if counterfactual is None:
        assert fixed  # only a fixed attribute may make the target unreachable
        return
    assert engine.solve(counterfactual.query, k=3).solution == counterfactual.answer.solution
    assert counterfactual.answer.solution != answer.solution
    assert counterfactual.query == query | {name: new_value for name, (_, new_value) in counterfactual.changes.items()}
    assert counterfactual.changes.keys().isdisjoint(fixed)


def test_change_stops_just_past_the_decision_boundary():
    cases = [{"x": x, "y": 0, "side": "left" if x < 5 else "right"} for x in (0, 2, 7.3, 10)]
    answer = cbrkit.load(PLANE_CONFIG | {"cases": cases}).solve({"x": 1, "y": 0}, k=1)
    assert answer.counterfactual() == "The answer would be side = right if\n  x were 4.7 instead of 1"
    assert answer.counterfactual(fixed=["x"]) is None
    with pytest.raises(cbrkit.QueryError, match="already"):
        answer.counterfactual({"side": "left"})


def test_two_attributes_change_if_one_is_not_enough():
    cases = [{"x": x, "y": y, "side": "right" if x and y else "left"} for x in (0, 10) for y in (0, 10)]
    changes = cbrkit.load(PLANE_CONFIG | {"cases": cases}).solve({"x": 0, "y": 0}, k=1).counterfactual().changes
    assert changes == {"x": (0, pytest.approx(5.1)), "y": (0, pytest.approx(5.1))}
