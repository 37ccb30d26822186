"""The lifetimes and the bounds of the query-plan cache."""

from itertools import combinations

import numpy as np

import cbrkit
from cbrkit.index import manager, plan_cache


def load_engine():
    columns = {name: np.random.default_rng(seed).random(200) for seed, name in enumerate("abcd")}
    return cbrkit.load(
        {"problem": {name: {"type": "number", "range": [0, 1]} for name in columns}}, cases=columns
    ), columns


def get_index(engine):
    return engine.context.get_cycle().search._index


def test_plan_is_reused_by_the_next_revision():
    engine, _ = load_engine()
    engine.retrieve({"a": 0.5})
    plan, view = get_index(engine).get_plan((0,), None)
    engine.learn({"a": 0.5}, {})
    next_plan, next_view = get_index(engine).get_plan((0,), None)
    assert next_plan is plan
    assert next_view.point_count == view.point_count + 1


def test_results_stay_exact_after_plans_are_evicted(monkeypatch):
    monkeypatch.setattr(plan_cache, "MAX_CACHED_PLANS", 2)
    monkeypatch.setattr(plan_cache, "MAX_CACHED_MASKS", 2)
    monkeypatch.setattr(manager, "MAX_CACHED_PLANS", 2)
    engine, columns = load_engine()
    for names in 2 * list(combinations("abcd", 2)):
        expected_row = np.argmin(sum((columns[name] - 0.5) ** 2 for name in names))
        assert engine.retrieve(dict.fromkeys(names, 0.5))[0].case.id == str(expected_row + 1)
    assert len(get_index(engine).plan_cache.entries) == 2
    assert len(get_index(engine).plan_cache.attributes_by_mask) == 2
