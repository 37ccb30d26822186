import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cbrkit

POINTS = np.random.default_rng(0).random((5000, 3))
QUERIES = dict(zip("abc", np.random.default_rng(1).random((3, 400)), strict=True))
CONFIG = {
    "cases": dict(zip("abcy", [*POINTS.T, POINTS.sum(axis=1)], strict=True)),
    "problem": {name: {"type": "number", "range": [0, 1]} for name in "abc"},
    "solution": {"y": "number"},
}
GAPS = np.column_stack(list(QUERIES.values()))[:, None] - POINTS
EXPECTED_DISTANCES = np.sort(np.sqrt((GAPS**2).mean(axis=2)), axis=1)[:, :5]
del GAPS


@pytest.fixture(autouse=True)
def use_three_threads():
    cbrkit.set_threads(3)
    yield
    cbrkit.set_threads(None)


def test_many_callers_share_a_fresh_engine():
    engine = cbrkit.load(CONFIG)

    def run_queries(row):
        matches = engine.retrieve({name: QUERIES[name][row] for name in QUERIES})
        assert [match.distance for match in matches] == pytest.approx(EXPECTED_DISTANCES[row])
        return np.allclose(engine.retrieve_many(QUERIES).distances, EXPECTED_DISTANCES)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(run_queries, range(24)))


def test_batch_sees_one_revision_during_concurrent_corrections():
    engine, query = cbrkit.load(CONFIG), dict.fromkeys("abc", 0.5)
    engine.learn(query, {"y": 0}, id="moving")
    with ThreadPoolExecutor(1) as pool:
        corrections = pool.submit(lambda: [engine.correct("moving", {"y": y}) for y in range(1, 300)])
        observed_values = []
        while not observed_values or not corrections.done():
            answers = engine.solve_many([query] * 200)
            (y,) = set(answers.solutions["y"])
            assert answers[-1].matches[0].case.solution == {"y": y}
            observed_values.append(y)
    assert len(corrections.result()) == 299
    assert observed_values == sorted(observed_values)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_child_can_use_the_parent_engine(tmp_path):
    engine = cbrkit.load(CONFIG, store=tmp_path / "learned.sqlite")
    engine.forget(engine.learn({"a": 0}, {"y": 0}).case.id)
    engine.retrieve_many(QUERIES)

    def run_queries():
        assert np.allclose(engine.retrieve_many(QUERIES).distances, EXPECTED_DISTANCES)
        engine.learn({"a": 1}, {"y": 1}, id="from the child")

    child = multiprocessing.get_context("fork").Process(target=run_queries, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0
    assert "from the child" in engine.cases
