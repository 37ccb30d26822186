"""Engines for the explanation tests."""

import numpy as np

import cbrkit

PLANE_CONFIG = {
    "problem": {"x": {"type": "number", "range": [0, 10]}, "y": {"type": "number", "range": [0, 10]}},
    "solution": {"side": "category"},
    "retrieve": {"k": 3},
    "cases": [{"x": 3, "y": 4, "side": "left"}, {"x": 0, "y": 10, "side": "left"}, {"x": 6, "y": 8, "side": "right"}],
}


def generate_engine_and_query(seed, solution_type="category", **overrides):
    rng = np.random.default_rng(seed)
    columns = {
        "a": rng.random(200),
        "b": rng.random(200) * 1000,
        "n": rng.integers(0, 9, 200),
        "c": rng.choice(list("pqr"), 200),
    }
    scores = columns["a"] + columns["b"] / 1000 + (columns["c"] == "p") / 2
    columns["t"] = scores if solution_type == "number" else np.where(scores > 1.1, "hi", "lo")
    problem = {"a": "number", "b": {"type": "number", "weight": 2}, "n": "integer", "c": "category"}
    engine = cbrkit.load({"problem": problem, "solution": {"t": solution_type}, "cases": columns, **overrides})
    return engine, {"a": rng.random(), "b": rng.random() * 1000, "n": 4, "c": "q"}
