"""Builds the index and loads the kernels before the first request."""

from contextlib import suppress

from cbrkit.core import Error
from cbrkit.engine import Engine, load
from cbrkit.retrieve.relative_search import SCANS_PER_BUILD
from cbrkit.server.metadata import find_example_problem

SCRATCH_CASE_COUNT = 2000
WARM_UP_QUERY_COUNT = SCANS_PER_BUILD + 1  # enough to build the tree of a relative filter


def warm_up_engine(engine: Engine) -> None:
    _warm_up_kernels()
    with suppress(Error):  # a plugin's error is reported to the request that triggers it
        _run_example_queries(engine)


def _warm_up_kernels() -> None:
    """Duplicates, filters and writes use separate kernels, which a scratch engine loads."""
    indices = range(SCRATCH_CASE_COUNT)
    cases = {
        "x": [index // 2 for index in indices],
        "c": ["ab"[index // 2 % 2] for index in indices],
        "y": list(indices),
    }
    engine = load({"problem": {"x": "number", "c": "category"}, "solution": {"y": "number"}, "cases": cases})
    _run_example_queries(engine)
    for where in (None, {"x": {"gt": 9}}):
        engine.solve({"x": 0.25}, where=where).explain()
    engine.learn({"x": 0.5, "c": "a"}, {"y": 1})
    engine.forget("2")
    _run_example_queries(engine)


def _run_example_queries(engine: Engine) -> None:
    query = find_example_problem(engine)
    if query is None:
        return
    engine.retrieve(query)
    engine.retrieve_many([query] * WARM_UP_QUERY_COUNT)
    if engine.schema.solution:
        engine.solve_many([query] * 2)
        engine.solve(query).explain().to_json()
