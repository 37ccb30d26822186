import numpy as np
import pytest

import cbrkit


def load_linear_engine(options, missing_rate=0.0):
    rng = np.random.default_rng(1)
    a = rng.uniform(0, 1e6, 200)
    b = rng.uniform(0, 1, 200)
    kind = rng.choice(["p", "q"], 200)
    y = a / 1e5 - 7 * b + 3 * (kind == "q")
    cases = {"a": a, "b": np.where(rng.random(200) < missing_rate, np.nan, b), "kind": kind, "y": y}
    config = {
        "problem": {"a": "number", "b": "number", "kind": "category"},
        "solution": {"y": "number"},
        "retrieve": {"k": 150},
        "reuse": {"use": "local_linear", **options},
    }
    return cbrkit.load(config, cases=cases)


def test_linear_function_is_extrapolated():
    answer = load_linear_engine({"ridge": 1e-9}).solve({"a": 1.2e6, "b": 0.5, "kind": "q"})
    assert answer.solution["y"] == pytest.approx(12 - 3.5 + 3)


def test_prediction_matches_weighted_least_squares():
    answer = load_linear_engine({"ridge": 1e-9, "attributes": ["b"]}).solve({"a": 5e5, "b": 0.1, "kind": "p"})
    b = [match.case.problem["b"] for match in answer.matches]
    y = [match.case.solution["y"] for match in answer.matches]
    distances = np.array([match.distance for match in answer.matches])
    assert answer.solution["y"] == pytest.approx(np.polyval(np.polyfit(b, y, 1, w=distances**-0.5), 0.1))


def test_adjustments_sum_to_the_shift_and_batches_agree():
    engine = load_linear_engine({}, missing_rate=0.2)
    queries = [{"a": 3e5, "b": 0.2, "kind": "p"}, {"b": 0.9}, {"kind": "q"}, {"a": 1.0, "kind": "new"}]
    for query, batch_prediction in zip(queries, engine.solve_many(queries).solutions["y"], strict=True):
        answer = engine.solve(query)
        assert answer.solution["y"] == pytest.approx(batch_prediction)
        for match, adaptation in zip(answer.matches, answer.proposal.adaptations, strict=True):
            shift = sum(adjustment.amount for adjustment in adaptation.adjustments)
            assert match.case.solution["y"] + shift == pytest.approx(adaptation.solution["y"])
