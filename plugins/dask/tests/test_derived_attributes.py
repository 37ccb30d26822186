"""Derived attributes on a cluster, against one process on the same files."""

import cbrkit_dask
import numpy as np
import pandas as pd
import pytest

import cbrkit

pytestmark = pytest.mark.slow

PROBLEM = {
    "location": {"type": "place", "source": ["lat", "lon"]},
    "age": {"type": "number", "expression": "sold - built"},
}


def test_cluster_derives_the_same_values(client, tmp_path):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.uniform(0, 80, (420, 5)), columns=["lat", "lon", "sold", "built", "price"])
    frame[:200].to_parquet(tmp_path / "a.parquet")
    frame[200:400].to_parquet(tmp_path / "b.parquet")
    config = {"cases": str(tmp_path), "problem": PROBLEM, "solution": {"price": "number"}}
    engines = cbrkit.load(config), cbrkit_dask.load(config, client)
    for engine in engines:
        engine.correct("7", {"built": 1.5, "lat": 3})
        engine.learn(frame.iloc[400].to_dict(), id="new")
    local, cluster = engines
    assert cluster.cases["7"] == local.cases["7"]
    assert cluster.solve_many(frame[400:]).solutions["price"] == pytest.approx(
        local.solve_many(frame[400:]).solutions["price"]
    )
    query = frame.iloc[6].to_dict() | {"built": 1.5}
    assert cluster.solve(query).solution == pytest.approx(local.solve(query).solution)
