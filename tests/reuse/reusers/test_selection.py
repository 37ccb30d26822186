import pytest

from cbrkit.reuse import Suggestion
from tests.reuse.engines import NUMBER, load_engine, solve_and_compare_batch


@pytest.mark.parametrize(
    ("x", "expected_solution", "is_tied"),
    [(1.4, {"drug": "a", "dose": 10}, False), (3, {"drug": "b", "dose": 20}, True)],
)
def test_nearest_copies_one_complete_solution(x, expected_solution, is_tied):
    engine = load_engine([(1, "a", 10), (2, "b", 20), (2, "b", 30)], {"drug": "category", "dose": "number"}, "nearest")
    answer = solve_and_compare_batch(engine, x)
    assert answer.solution == expected_solution
    assert answer.tied == is_tied


def test_nearest_adapts_the_other_neighbours_lazily():
    adapted_values = []

    def double_solution(query, case, solution):
        adapted_values.append(case["y"])
        return {"y": 2 * solution["y"]}

    engine = load_engine([(1, y) for y in range(1, 500)], NUMBER, {"use": "nearest", "adapt": double_solution})
    answer = engine.solve({"x": 1})
    assert answer.solution == {"y": 2}
    assert adapted_values == [1]
    assert answer.proposal.adaptations[300].solution == {"y": 602}
    assert answer.proposal.alternatives[1].solution == {"y": 4}


def test_suggest_ranks_complete_solutions():
    rows = [(1, "reboot", 5), (2, "patch", 30), (3, "Patch", 30), (4, "patch", 60)]
    engine = load_engine(rows, {"fix": "category", "minutes": "number"}, {"use": "suggest", "weights": "uniform"})
    answer = solve_and_compare_batch(engine, 0)
    assert answer.solution == {"fix": "patch", "minutes": 30}
    assert list(answer.proposal.alternatives) == [
        Suggestion({"fix": "patch", "minutes": 30}, 0.5, ["2", "3"]),
        Suggestion({"fix": "reboot", "minutes": 5}, 0.25, ["1"]),
        Suggestion({"fix": "patch", "minutes": 60}, 0.25, ["4"]),
    ]
