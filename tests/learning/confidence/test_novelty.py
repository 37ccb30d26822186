import numpy as np
import pytest

import cbrkit
from tests.learning import samples


def has_novelty_notice(engine, query):
    return any("unlike any case" in notice for notice in engine.solve(query).notices)


@pytest.mark.parametrize("is_tuned", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_outlier_gets_a_notice_and_typical_queries_rarely_do(is_tuned):
    engine = samples.load_car_engine(500)
    if is_tuned:
        engine = engine.tune()
    queries = samples.to_queries(samples.generate_cars(500, seed=1))
    assert np.mean([has_novelty_notice(engine, query) for query in queries]) < 0.02
    assert has_novelty_notice(engine, queries[0] | {"miles": 9e6})


def test_combination_is_novel_until_it_is_learned():
    x = np.linspace(0, 1, 200)
    config = {"problem": {"a": "number", "b": "number"}, "solution": {"y": "number"}}
    engine = cbrkit.load(config, cases={"a": x, "b": x, "y": x})
    assert has_novelty_notice(engine, {"a": 0.1, "b": 0.9})
    assert not has_novelty_notice(engine, {"a": 0.1})
    engine.learn({"a": 0.1, "b": 0.901}, {"y": 1})
    assert not has_novelty_notice(engine, {"a": 0.1, "b": 0.9})
