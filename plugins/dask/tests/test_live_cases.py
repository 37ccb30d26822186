"""Bulk learning and source updates on a cluster, against one process on the changed file."""

import cbrkit_dask
import numpy as np
import pandas as pd
import pytest

import cbrkit

pytestmark = pytest.mark.slow

CONFIG = {"id": "id", "problem": {"x": "number", "note": "text"}, "solution": {"y": "category"}}


def generate_rows(prefix, count, seed):
    rng = np.random.default_rng(seed)
    return [
        {"id": f"{prefix}{number}", "x": int(x), "note": f"word{x % 7} word{x % 3}", "y": ("low", "high")[int(x > 15)]}
        for number, x in enumerate(rng.integers(0, 30, count))
    ]


def describe_engine(engine):
    matches = [engine.retrieve({"x": x, "note": "word1"}, k=20) for x in (0, 14, 99)]
    rankings = [[(match.case, round(match.similarity, 9)) for match in ranking] for ranking in matches]
    return list(engine.cases), rankings


@pytest.mark.parametrize("policy", ["always", "on_error"])
def test_learn_many(client, tmp_path, policy):
    pd.DataFrame(generate_rows("r", 12, 0)).to_parquet(tmp_path / "cases.parquet")
    config = CONFIG | {"cases": str(tmp_path / "cases.parquet"), "retain": policy}
    expected, engine = cbrkit.load(config), cbrkit_dask.load(config, client, shards=2)
    for candidate in (expected, engine):
        candidate.learn_many(generate_rows("r", 3, 1) + generate_rows("n", 70, 2), on_conflict="update")
    assert describe_engine(engine) == describe_engine(expected)


@pytest.mark.parametrize("store", ["memory", "store.sqlite"])
def test_update_source_and_reload(client, tmp_path, monkeypatch, store):
    monkeypatch.chdir(tmp_path)
    rows = {row["id"]: row for row in generate_rows("r", 40, 0)}
    pd.DataFrame(rows.values()).to_parquet("cases.parquet")
    config = CONFIG | {"cases": str(tmp_path / "cases.parquet")}
    engine = cbrkit_dask.load(config, client, store=store, shards=2)
    engine.correct("r1", {"y": "fixed"})
    for upserts, deletes in [([rows["r1"] | {"x": 1}, *generate_rows("n", 3, 2)], ["r5"]), ([rows["r5"]], ["n1"])]:
        engine.update_source(upserts, deletes)
        rows = {id: row for id, row in rows.items() if id not in deletes} | {row["id"]: row for row in upserts}
    engine.correct("n2", {"x": 99})
    expected = cbrkit.load(CONFIG, cases=list(rows.values()))
    expected.correct("r1", {"y": "fixed"})
    expected.correct("n2", {"x": 99})
    assert describe_engine(engine) == describe_engine(expected)
    pd.DataFrame(rows.values()).to_parquet("cases.parquet")
    engine.reload()
    assert describe_engine(engine) == describe_engine(expected)
