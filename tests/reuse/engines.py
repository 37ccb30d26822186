"""Builds one-dimensional engines for the reuser and adapter tests."""

import pytest

import cbrkit

NUMBER = {"y": "number"}
LABEL = {"y": "category"}


def load_engine(rows, solution, reuse, k=5, **overrides):
    """Each row has the value of `x`, then those of the solution attributes, then those of the `info` columns."""
    names = ["x", *solution, *overrides.get("info", [])]
    config = {
        "cases": [dict(zip(names, row, strict=True)) for row in rows],
        "problem": {"x": {"type": "number", "range": [0, 10]}},
        "solution": solution,
        "reuse": reuse,
        "retrieve": {"k": k},
    }
    return cbrkit.load(config | overrides)


def solve_and_compare_batch(engine, x):
    """Return the answer of `solve`, after asserting that `solve_many` agrees."""
    answer = engine.solve({"x": x})
    batch = engine.solve_many([{"x": x}, {"x": x}])
    if answer.solution is None:
        assert not batch.answered.any()
    else:
        for name, column in batch.solutions.items():
            assert column[1] == pytest.approx(answer.solution[name])
    return answer
