"""A single filtered query on many cases post-filters the nearest ones. It must still equal a scan."""

import numpy as np
import pytest

import cbrkit
from tests.support import oracle

CASE_COUNT = 40_000
RNG = np.random.default_rng(0)
COLUMNS = {
    "x": RNG.integers(0, 9000, CASE_COUNT),
    "y": RNG.random(CASE_COUNT),
    "stock": RNG.integers(0, 1000, CASE_COUNT),
}


@pytest.mark.parametrize("max_stock", [0, 20, 300, 999])
def test_filtered_query_equals_a_scan(max_stock):
    config = {"problem": {"x": "number"}, "solution": {"y": "number"}, "info": ["stock"]}
    engine = cbrkit.load(config, cases=COLUMNS)
    where = {"stock": {"le": max_stock}}
    passing_rows = np.flatnonzero(COLUMNS["stock"] <= max_stock)
    for x in RNG.integers(100, 8000, 6):
        distances = np.abs(COLUMNS["x"][passing_rows] - x) / np.ptp(COLUMNS["x"])
        scored = [
            (str(passing_rows[index] + 1), distances[index])
            for index in np.flatnonzero(distances <= np.sort(distances)[15])
        ]
        matches = engine.retrieve({"x": x}, k=3, where=where)
        assert [match.case.id for match in matches] == [id for id, _ in oracle.find_nearest(scored, 3)]
        voters = engine.solve({"x": x}, k=1, where=where).matches
        assert [match.case.id for match in voters] == [id for id, _, _ in oracle.find_voters(scored, 1)]


def test_weights_mapping_may_be_mutated_between_calls():
    engine = cbrkit.load({"problem": {"a": "number", "b": "number"}}, cases={"a": [0, 1], "b": [1, 0]})
    weights = {"a": 1, "b": 0}
    assert engine.retrieve({"a": 0, "b": 0}, weights=weights)[0].case.id == "1"
    weights.update(a=0, b=1)
    assert engine.retrieve({"a": 0, "b": 0}, weights=weights)[0].case.id == "2"
    with pytest.raises(cbrkit.QueryError, match="not a number"):
        engine.retrieve({"a": 0, "b": 0}, weights={"a": 0, "b": True})
