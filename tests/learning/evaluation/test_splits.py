import numpy as np

import cbrkit
from cbrkit.learning.evaluation.splits import assign_folds
from tests.learning.samples import load_line_engine


def test_folds_are_stratified():
    fold_by_row = assign_folds(load_line_engine("a" * 40 + "b" * 10).cases, 5, seed=1)
    assert np.bincount(fold_by_row[:40]).tolist() == [8] * 5
    assert np.bincount(fold_by_row[40:]).tolist() == [2] * 5


def test_grouped_folds_keep_duplicates_together():
    labels = np.random.default_rng(0).choice(["a", "b"], 60)
    cases = [{"x": index, "patient": index, "y": label} for index, label in enumerate(labels) for _ in range(3)]
    engine = cbrkit.load({"problem": {"x": "number"}, "solution": {"y": "category"}, "info": ["patient"]}, cases=cases)
    assert engine.evaluate().score == 1
    assert engine.evaluate(folds=5, group="patient").score < 0.75


def test_rejections_do_not_leak_into_folds():
    engine = load_line_engine("ab" * 10, retrieve={"k": 1})
    initial_score = engine.evaluate(folds=4).score
    for x, wrong_label in enumerate("ba" * 10):
        engine.reject(engine.solve({"x": x}, where={"y": wrong_label}))
    assert initial_score < 0.5
    assert engine.evaluate(folds=4).score == initial_score
