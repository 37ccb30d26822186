"""The boosted adapter, against LightGBM's own predictions and hand-worked values."""

import os
import pickle

import numpy as np
import pytest

import cbrkit
from cbrkit.learning.tuning import boosting
from cbrkit.learning.tuning.tree_training import TRAINING_PARAMETERS, convert_booster
from cbrkit.reuse.adapters.boosted import list_boosted_adapters
from cbrkit.reuse.adapters.tree_ensemble import LEAF, encode_array

# f = 100 if area > 50 and the district is "centre", else 0.
TREES = {
    "features": encode_array([0, LEAF, 1, LEAF, LEAF], "<i2"),
    "values": encode_array([50, 0, np.inf, 0, 100], "<f4"),
    "masks": encode_array([2] + [0] * 31, "u1"),
}
MODEL = {
    "inputs": [{"name": "area"}, {"name": "district", "levels": ["north", "centre"]}],
    "target": {"name": "rent"},
    "trees": TREES,
    "calibration_trees": TREES,
    "fingerprints": encode_array([], "<u4"),
}
CASES = [{"area": 40, "district": "north", "rent": 400}, {"area": 400, "district": "south", "rent": 4000}]
QUERY = {"area": 60, "district": "Centre"}
PROBLEM = {"a": "number", "b": "number", "c": "number", "shop": "category"}


def load_rents(model=MODEL, cases=CASES, solution_type="number"):
    config = {"problem": {"area": "number", "district": "category"}, "solution": {"rent": solution_type}}
    reuse = {"adapt": {"use": "boosted", "model": model}}
    return cbrkit.load(config | {"retrieve": {"k": 1}, "reuse": reuse}, cases=cases)


def generate_cases(count, seed):
    rng = np.random.default_rng(seed)
    a, b, c = rng.uniform(-1, 1, (3, count))
    shop = rng.integers(0, 6, count)
    y = 3 * (a > 0.2) * (b > -0.3) + 2 * (c > 0) * (shop % 2) + rng.normal(0, 0.3, count)
    return {"a": a, "b": b, "c": c, "shop": [f"shop {index}" for index in shop], "y": y}


def test_an_interaction_is_shared_by_its_attributes():
    answer = load_rents().solve(QUERY)
    assert answer.solution == {"rent": 500}
    adjustments = answer.proposal.adaptations[0].adjustments
    assert {adjustment.cause: adjustment.amount for adjustment in adjustments} == {"area": 50, "district": 50}


def test_a_learned_case_counts_through_its_residual():
    engine = load_rents()
    engine.solve(QUERY)
    engine.learn({"area": 45, "district": "centre", "rent": 700})
    assert engine.solve(QUERY).solution == {"rent": 800}


def test_an_omitted_attribute_has_the_value_of_the_case():
    engine = load_rents(cases=[{"area": 45, "district": "centre", "rent": 700}, CASES[1]])
    assert engine.solve({"area": 60}).solution == {"rent": 800}


def test_class_scores_shift_by_the_difference_in_probability():
    model = MODEL | {"target": {"name": "rent", "levels": ["low", "high"]}}
    engine = load_rents(model, [CASES[1] | {"rent": "high"}, CASES[0] | {"rent": "low"}], "category")
    assert engine.solve(QUERY).votes["rent"] == pytest.approx({"low": 0.5, "high": 0.5})


def test_a_used_adapter_can_be_sent_to_another_process():
    engine = load_rents()
    engine.solve(QUERY)
    assert pickle.loads(pickle.dumps(engine.config.reuse)) == engine.config.reuse


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"trees": TREES | {"values": "AAAA"}}, "values is not an array"),
        ({"trees": TREES | {"features": encode_array([LEAF, LEAF, LEAF, 0, 0], "<i2")}}, "complete trees"),
        ({"trees": TREES | {"masks": encode_array([], "u1")}}, "one inf per mask"),
        ({"inputs": [{"name": "area"}]}, "the trees read 2 inputs"),
        ({"inputs": [{"name": "area"}, {"name": "district"}]}, "another type of district"),
    ],
)
def test_an_invalid_model_is_rejected_at_load(changes, message):
    with pytest.raises(cbrkit.ConfigError, match=message):
        load_rents(MODEL | changes)


@pytest.mark.slow
@pytest.mark.parametrize("class_count", [1, 3])
def test_the_kernel_equals_lightgbm(class_count):
    import lightgbm

    rng = np.random.default_rng(0)
    features = np.column_stack([rng.normal(size=(2000, 2)), rng.integers(0, 20, 2000)]).astype(np.float32)
    labels = (features[:, 2] + (features[:, 0] * features[:, 1] > 0)) % 3
    objective = {"objective": "multiclass", "num_class": 3} if class_count == 3 else {}
    dataset = lightgbm.Dataset(features, labels, categorical_feature=[2])
    booster = lightgbm.train(TRAINING_PARAMETERS | objective, dataset, 20)
    features[:50, 2] = 21  # a level that no training row has
    expected = booster.predict(features, raw_score=True, num_threads=1).reshape(2000, -1)
    assert convert_booster(booster).compute_totals(features, class_count) == pytest.approx(expected, abs=1e-5)


@pytest.fixture(scope="module")
def tuned():
    return cbrkit.load({"problem": PROBLEM, "solution": {"y": "number"}}, cases=generate_cases(5000, 0)).tune()


@pytest.mark.slow
def test_tune_selects_trees_for_interactions(tuned):
    assert list_boosted_adapters(tuned.config.reuse)
    test = generate_cases(1000, 1)
    assert tuned.evaluate(test=test).figures.rmse < 0.36  # the noise is 0.3


@pytest.mark.slow
def test_the_saved_config_gives_the_same_answers(tuned, tmp_path):
    tuned.save(tmp_path / "tuned.yaml")
    queries = {name: values for name, values in generate_cases(50, 2).items() if name != "y"}
    loaded = cbrkit.load(tmp_path / "tuned.yaml")
    assert loaded.solve_many(queries).solutions["y"] == pytest.approx(tuned.solve_many(queries).solutions["y"])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gives_the_same_answer(tuned):
    query = {"a": 0.5, "b": 0.5, "c": 0.5, "shop": "shop 1"}
    expected = tuned.solve(query).solution
    if not (process_id := os.fork()):
        exit_code = 1
        try:
            exit_code = int(tuned.solve(query).solution != expected)
        finally:
            os._exit(exit_code)
    assert os.waitpid(process_id, 0)[1] == 0


@pytest.mark.slow
def test_calibration_reads_only_the_held_out_fold(tuned):
    (adapter,) = list_boosted_adapters(tuned.config.reuse)
    assert len(adapter.model.select_unseen_rows(tuned.cases.table, tuned.cases.rows)) == 715  # 5,000 / 7


@pytest.mark.slow
def test_intervals_cover_new_cases(tuned):
    test = generate_cases(1000, 3)
    y_true = test.pop("y")
    intervals = np.array([answer.plausible(0.9)["y"] for answer in tuned.solve_many(test)])
    assert ((intervals[:, 0] <= y_true) & (y_true <= intervals[:, 1])).mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.slow
def test_evaluate_does_not_use_trees_that_saw_the_queries():
    rng = np.random.default_rng(0)
    areas = np.arange(100.0)
    rents = rng.normal(size=100)
    # One stump per gap between areas, so that f(area) equals the case's rent up to a constant.
    leaves = np.column_stack([np.zeros(99), np.diff(rents)]).ravel()
    trees = {
        "features": encode_array([0] * 99 + [LEAF] * 198, "<i2"),
        "values": encode_array([*areas[:-1], *leaves], "<f4"),
        "masks": encode_array([], "u1"),
    }
    engine = load_rents(MODEL | {"trees": trees}, {"area": areas, "district": ["north"] * 100, "rent": rents})
    assert engine.evaluate(refit=False).score > 0.99
    assert engine.evaluate().score < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("key", ["group", "time"])
def test_the_held_out_cases_follow_the_evaluation_settings(key, monkeypatch):
    monkeypatch.setattr(boosting, "MIN_CASES", 1000)
    cases = generate_cases(2100, 0) | {"visit": np.arange(2100) // 10}
    config = {"problem": PROBLEM, "solution": {"y": "number"}, "evaluation": {key: "visit"}}
    engine = cbrkit.load(config, cases=cases).tune()
    (adapter,) = list_boosted_adapters(engine.config.reuse)
    visits = cases["visit"][adapter.model.select_unseen_rows(engine.cases.table, engine.cases.rows)]
    assert set(np.unique(visits, return_counts=True)[1]) == {10}
    assert (visits.min() == 180) == (key == "time")
    low, high = engine.solve({"a": 0.5, "b": 0.5, "c": 0.5, "shop": "shop 1"}).plausible(0.9)["y"]
    assert low < 5 < high
