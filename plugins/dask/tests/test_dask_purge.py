"""Purging and compaction on a cluster."""

import cbrkit_dask
import pandas as pd
import pytest

import cbrkit

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("id_config", [{}, {"id": "key"}])
def test_cluster_and_one_process_see_each_others_purges(client, tmp_path, id_config):
    numbers = range(1, 41)
    frame = pd.DataFrame({"key": map(str, numbers), "x": numbers, "y": [f"label-{number}-" for number in numbers]})
    frame.to_parquet(tmp_path / "cases.parquet", row_group_size=10)
    config = {"cases": str(tmp_path / "cases.parquet"), "problem": {"x": "number"}, "solution": {"y": "category"}}
    store = tmp_path / "store.sqlite"
    cluster_engine = cbrkit_dask.load(config | id_config | {"retrieve": {"k": 1}}, client, store=store, shards=2)
    engine = cbrkit.load(config | id_config, store=store)
    cluster_engine.learn({"x": 99}, {"y": "confidential"}, id="new")
    cluster_engine.learn({"x": 0}, {"y": "kept"}, id="kept")
    cluster_engine.correct("40", {"x": 50})
    assert cluster_engine.solve({"x": 99}).solution == {"y": "confidential"}
    assert cluster_engine.purge(where={"x": {"ge": 40}}).ids == ["new", "40"]
    engine.purge("39")
    cluster_engine.compact(keep_revisions=1)
    assert list(cluster_engine.cases) == list(engine.cases) == [*map(str, range(1, 39)), "kept"]
    assert [cluster_engine.solve({"x": x}).solution["y"] for x in (99, 0)] == ["label-38-", "kept"]
    assert [text for text in (b"confidential", b"label-40-", b"label-39-") if text in store.read_bytes()] == []
