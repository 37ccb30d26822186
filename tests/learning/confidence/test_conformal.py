import numpy as np
import pytest

import cbrkit
from tests.learning import samples

TEST_CARS = samples.generate_cars(500, seed=1)
TEST_QUERIES = samples.to_queries(TEST_CARS)


def measure_coverage(engine, target, level, attribute_names=tuple(samples.PROBLEM)):
    hits = []
    for query, true_value in zip(TEST_QUERIES, TEST_CARS[target], strict=True):
        prediction_set = engine.solve({name: query[name] for name in attribute_names}).plausible(level)[target]
        if target == "verdict":
            hits.append(true_value in prediction_set)
        else:
            low, high = prediction_set
            hits.append(low <= true_value <= high)
    return np.mean(hits)


@pytest.mark.parametrize("target", ["price", "verdict"])
@pytest.mark.parametrize("is_tuned", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_coverage_matches_level(target, is_tuned):
    engine = samples.load_car_engine(600, target)
    if is_tuned:
        engine = engine.tune()
    is_interval = target == "price"  # a set is never empty, so it covers at least as often as the answer is correct
    assert 0.86 < measure_coverage(engine, target, 0.9) <= (0.95 if is_interval else 1)
    assert 0.4 < measure_coverage(engine, target, 0.5) <= (0.62 if is_interval else 1)


def test_partial_query_has_its_own_calibration():
    assert 0.86 < measure_coverage(samples.load_car_engine(600), "price", 0.9, attribute_names=["miles"]) < 0.95


def test_abstention_gives_all_classes():
    engine = samples.load_car_engine(50, "verdict")
    assert engine.solve({"fuel": "steam"}).plausible() == {"verdict": {"cheap", "dear"}}


@pytest.mark.parametrize(
    ("level", "message"), [(90, "between 0 and 1"), ("high", "between 0 and 1"), (0.99, "needs 99")]
)
def test_invalid_level_raises(level, message):
    with pytest.raises(cbrkit.Error, match=message):
        samples.load_car_engine(50).solve({"year": 2010}).plausible(level)


def test_interval_after_many_changes_equals_that_of_a_new_engine():
    cars = samples.generate_cars(106)
    records = samples.to_records(cars)
    query = TEST_QUERIES[0]
    engine = cbrkit.load(samples.build_car_config(), cases=records[:100])
    previous = engine.solve(query).plausible()
    for problem, record in zip(samples.to_queries(cars)[100:], records[100:], strict=True):
        engine.learn(problem, {"price": record["price"]})
    expected = cbrkit.load(samples.build_car_config(), cases=records).solve(query).plausible()
    assert engine.solve(query).plausible()["price"] == pytest.approx(expected["price"], rel=1e-9)
    assert expected != previous


def test_calibration_is_recomputed_when_stale():
    config = {"problem": {"x": "number"}, "solution": {"y": "number"}, "reuse": {"adapt": ["additive"]}}
    engine = cbrkit.load(config, cases={"x": np.arange(60), "y": np.arange(60)})
    initial_width = np.ptp(engine.solve({"x": 30.5}).plausible()["y"])
    for x in range(60, 90):
        engine.learn({"x": x}, {"y": 1000 * (x % 2)})
    assert np.ptp(engine.solve({"x": 30.5}).plausible()["y"]) > 10 * initial_width


@pytest.mark.parametrize("level", [0.01, 0.5, 0.9])
def test_set_has_the_most_probable_classes_up_to_the_level(level):
    for answer in samples.load_car_engine(300, "verdict").solve_many(TEST_QUERIES[:100]):
        labels, probabilities = answer.plausible(level)["verdict"], answer.probabilities["verdict"]
        assert labels == set(list(probabilities)[: len(labels)])
        assert sum(probabilities[label] for label in labels) >= level


def test_interval_of_nonnegative_attribute_starts_at_zero():
    cases = {"x": np.arange(60), "y": np.arange(60) % 4 // 3 * 50}
    engine = cbrkit.load({"problem": {"x": "number"}, "solution": {"y": "number"}}, cases=cases)
    assert engine.solve({"x": 4.5}).plausible()["y"][0] == 0
