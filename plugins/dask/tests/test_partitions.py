"""A partition on a cluster equals that of a local engine."""

import cbrkit_dask
import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import cbrkit

pytestmark = pytest.mark.slow

CONFIG = {
    "id": "id",
    "partition_by": "tenant",
    "problem": {"x": "number", "kind": "category"},
    "solution": {"y": "number"},
}
QUERY = {"x": 0.5, "kind": "a"}


def create_table(row_count=300):
    generator = np.random.default_rng(0)
    is_acme = np.arange(row_count) % 3 == 0
    columns = {
        "id": np.arange(row_count) // 3 * 2 + (np.arange(row_count) % 3 == 2),
        "tenant": np.where(is_acme, "acme", "globex"),
        "x": generator.random(row_count) * np.where(is_acme, 1, 100),
        "kind": np.where(is_acme, "a", "A"),
        "y": generator.random(row_count),
    }
    return pa.table(columns)


@pytest.mark.parametrize("is_hive", [False, True])
def test_partitions_equal_local_ones(client, tmp_path, is_hive):
    path = tmp_path / ("cases" if is_hive else "cases.parquet")
    if is_hive:
        parquet.write_to_dataset(create_table(), path, partition_cols=["tenant"])
    else:
        parquet.write_table(create_table(), path, row_group_size=64)
    config = CONFIG | {"cases": path, "store": tmp_path / "store.sqlite"}
    engine, local = cbrkit_dask.load(config, client), cbrkit.load(config)
    assert engine.list_partitions() == ["acme", "globex"]
    with pytest.raises(cbrkit.PartitionError):
        engine.solve(QUERY)
    engine.get_partition("acme").forget("0")
    for key in ("acme", "globex", "initech"):
        partition = engine.get_partition(key)
        partition.learn({"x": 0.4, "kind": "a"}, {"y": 5}, id="new")
        actual, expected = partition.solve(QUERY), local.get_partition(key).solve(QUERY)
        assert actual.solution == pytest.approx(expected.solution)
        assert [match.case for match in actual.matches] == [match.case for match in expected.matches]


def test_parent_reloads_and_purges(client, tmp_path):
    parquet.write_table(create_table(), path := tmp_path / "cases.parquet")
    engine = cbrkit_dask.load(CONFIG, client, cases=path, store=tmp_path / "store.sqlite")
    engine.get_partition("acme").learn(QUERY, {"y": 5}, id="new")
    parquet.write_table(create_table(30), path)
    assert engine.reload().case_count == 31
    assert engine.purge("new").ids == ["new"]
    assert len(engine.get_partition("acme").cases) == 10
