import json

import numpy as np
import pytest
from sklearn import metrics

import cbrkit
from tests.learning import samples
from tests.learning.samples import load_line_engine


def test_leave_one_out_equals_an_engine_without_each_case():
    records = samples.to_records(samples.generate_cars(25))
    problem = {"miles": {"type": "number", "range": [0, 1e6]}, "year": {"type": "integer", "range": [2000, 2030]}}
    config = samples.build_car_config(problem=problem)
    y_true = [record["price"] for record in records]
    y_pred = [
        cbrkit.load(config, cases=records[:index] + records[index + 1 :]).solve_many([record]).solutions["price"][0]
        for index, record in enumerate(records)
    ]
    evaluation = cbrkit.load(config, cases=records).evaluate()
    assert evaluation.method == "leave-one-out"
    assert evaluation.score == pytest.approx(metrics.r2_score(y_true, y_pred))
    assert evaluation.figures.mae == pytest.approx(metrics.mean_absolute_error(y_true, y_pred))
    assert evaluation.figures.rmse == pytest.approx(metrics.root_mean_squared_error(y_true, y_pred))
    assert evaluation.misses[0].id == str(np.abs(np.subtract(y_true, y_pred)).argmax() + 1)


def test_hold_out_with_unseen_labels_invalid_rows_and_abstentions():
    engine = load_line_engine("aaabbb", retrieve={"k": 3, "min_similarity": 0.5})
    test_rows = [(0, "a"), (2.9, "a"), (5, "new"), (5, "NEW"), (500, "b"), ("far", "a"), (1, None)]
    evaluation = engine.evaluate([{"x": x, "y": y} for x, y in test_rows])
    assert evaluation.cases == 5
    assert evaluation.score == 0.2
    assert evaluation.answered == 0.8
    assert evaluation.figures.confusion == {"a": {"a": 1, "b": 1}, "new": {"b": 2}, "b": {None: 1}}
    assert evaluation.figures.hit_at_k == 0.4
    assert len(evaluation.notices) == 2
    assert json.loads(json.dumps(evaluation.to_json(), allow_nan=False))["score"] == 0.2


def test_prequential_evaluation_solves_before_it_learns():
    engine = load_line_engine("aabbb", retrieve={"k": 1}, problem={"x": {"type": "number", "range": [0, 9]}})
    assert engine.evaluate(stream=True).figures.confusion == {"b": {"a": 1, "b": 2}, "a": {None: 1, "a": 1}}
    assert len(engine.cases) == 5


def test_prequential_evaluation_applies_the_retention_policy():
    assert load_line_engine("aabbb", retain="never").evaluate(stream=True).answered == 0


class LookupReuser(cbrkit.Reuser):
    """Is right for exactly the cases that it was fitted on."""

    @property
    def fitted(self):
        return True

    def bind(self, cases):
        return SolutionLookup({case.problem["x"]: case.solution for case in cases.values()})


class SolutionLookup(dict):
    def reuse(self, query, neighbours):
        return cbrkit.Proposal(self.get(query["x"], {"y": "unseen"}))


def test_fitted_plugin_is_cross_validated():
    evaluation = load_line_engine("ab" * 10, reuse=LookupReuser()).evaluate()
    assert evaluation.score == 0
    assert evaluation.method == "10-fold cross-validation"


def test_leakage_without_refit_gets_a_notice():
    evaluation = load_line_engine("ab" * 10, reuse=LookupReuser()).evaluate(refit=False)
    assert evaluation.score == 1
    assert "optimistically biased" in evaluation.notices[0]


def test_compared_reusers_share_the_folds():
    engine = samples.load_car_engine(60)
    evaluations = engine.compare(["vote", "kriging"], folds=3)
    expected_score = engine.evaluate(folds=3).score
    assert list(evaluations) == ["cbrkit", "vote", "kriging"]
    assert evaluations["cbrkit"].score == expected_score
    assert evaluations["vote"].score == expected_score


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"folds": 1}, "folds must be an integer >= 2, got 1"),
        ({"folds": 9}, "9 folds need"),
        ({"group": "z"}, "unknown attribute 'z'"),
        ({"test": [{"x": 1}]}, "none has y"),
        ({"test": [{"x": 1, "y": "a"}], "folds": 2}, "not both"),
        ({"stream": True, "folds": 2}, "stream=True cannot be combined with test, with folds"),
        ({"seed": -1}, "seed must be an integer >= 0, got -1"),
        ({"weights": {"z": 1}, "stream": True}, "unknown attribute 'z'"),
    ],
)
def test_invalid_arguments_raise(arguments, message):
    with pytest.raises(cbrkit.Error, match=message):
        load_line_engine("aabb").evaluate(**arguments)
