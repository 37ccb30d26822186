import numpy as np
import pytest

import cbrkit
from cbrkit.reuse import Adapter, Adjustment
from tests.reuse.engines import LABEL, NUMBER, load_engine, solve_and_compare_batch


def build_score_shift_config(**scores):
    return {"weights": "uniform", "adapt": lambda query, case, solution: Adjustment("y", "a test", scores=scores)}


def test_shifted_scores_are_clipped_at_zero_and_can_select_an_absent_class():
    engine = load_engine([(1, "a"), (2, "b"), (9, "c")], LABEL, build_score_shift_config(a=-0.7, c=0.75), k=2)
    answer = solve_and_compare_batch(engine, 0)
    assert answer.solution == {"y": "c"}
    assert answer.votes["y"] == pytest.approx({"c": 0.6, "b": 0.4})


def test_nearest_neighbour_breaks_a_score_tie():
    engine = load_engine([(9, "c"), (2, "b"), (1, "a")], LABEL, build_score_shift_config(c=0.5), k=2)
    answer = solve_and_compare_batch(engine, 0)
    assert answer.solution == {"y": "a"}
    assert answer.tied


def test_joint_vote_selects_only_a_class_that_a_neighbour_has():
    rows = [(1, "a", 10), (2, "a", 20), (3, "b", 70), (9, "c", 0)]
    engine = load_engine(rows, LABEL | {"dose": "number"}, build_score_shift_config(b=0.5, c=5), k=3)
    answer = solve_and_compare_batch(engine, 0)
    assert answer.solution == {"y": "b", "dose": 70}
    assert list(answer.votes["y"]) == ["b", "a"]


def test_equal_unseen_values_share_one_vote_total():
    reuse = {"adapt": lambda query, case, solution: {"y": "new"} if solution["y"] != "a" else None}
    engine = load_engine([(1, "a"), (1, "a"), (1, "b"), (1, "c"), (1, "d")], LABEL, reuse)
    assert solve_and_compare_batch(engine, 0).votes["y"] == pytest.approx({"new": 0.6, "a": 0.4})


class OvershootingAdapter(Adapter):
    def adapt(self, query, case, solution):
        return [Adjustment("y", "a test", amount=100)]

    def limits(self):
        return {"y": (0, 50)}


@pytest.mark.parametrize(("type_options", "expected"), [({}, 50), ({"range": [0, 40]}, 40)])
def test_adapted_number_is_clipped(type_options, expected):
    engine = load_engine([(1, 10)], {"y": {"type": "number", **type_options}}, {"adapt": [OvershootingAdapter()]})
    answer = solve_and_compare_batch(engine, 0)
    assert answer.solution == {"y": expected}
    assert answer.proposal.remarks == ("y came to 110, so it was clipped to its range",)


@pytest.mark.parametrize(
    ("adapter", "message"),
    [
        (lambda *_: 1 / 0, "ZeroDivisionError"),
        (lambda *_: {"z": 1}, "unknown attribute 'z'"),
        (lambda *_: {"y": float("nan")}, "finite y"),
        (lambda *_: [3], "must give Adjustments"),
    ],
)
def test_plugin_error_names_the_adapter(adapter, message):
    with pytest.raises(cbrkit.PluginError, match=f"the adapter '<lambda>'.*{message}"):
        load_engine([(1, 10)], NUMBER, {"adapt": adapter}).solve({"x": 1})


def test_results_do_not_depend_on_the_batch_size(monkeypatch):
    rng = np.random.default_rng(0)
    rows = [(int(x), str(y)) for x, y in zip(rng.integers(0, 11, 60), rng.integers(0, 3, 60), strict=True)]
    engine = load_engine(rows, LABEL, {"adapt": {"when": "case.x > query.x", "set": {"y": "far"}}}, k=12)
    monkeypatch.setattr("cbrkit.reuse.voting.pipeline.MAX_BATCH_VALUES", 100)
    queries = [{"x": x} for x in rng.uniform(0, 10, 30)]
    expected = [engine.solve(query).solution["y"] for query in queries]
    assert list(engine.solve_many(queries).solutions["y"]) == expected
