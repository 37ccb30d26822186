"""The `confidence` reviser."""

import numpy as np
import pytest

import cbrkit

RNG = np.random.default_rng(0)
X = RNG.random(600)
CASES = {"x": X, "label": np.where(RNG.random(600) < X, "a", "b"), "amount": RNG.normal(0, 1, 600) * X}
QUERIES = {"x": np.linspace(0.01, 0.99, 60)}


def load_engine(name, *revisers):
    solution = {name: "category" if name == "label" else "number"}
    config = {"problem": {"x": "number"}, "solution": solution, "retrieve": {"k": 20}, "revise": list(revisers)}
    return cbrkit.load(config, cases={"x": X, name: CASES[name]})


def assert_answered(engine, expected):
    assert set(expected) == {True, False}
    assert engine.solve_many(QUERIES).answered.tolist() == expected
    assert [engine.solve({"x": x}).solution is not None for x in QUERIES["x"]] == expected


def test_abstains_below_min_probability():
    probabilities = load_engine("label").solve_many(QUERIES).solution_probabilities["label"]
    assert_answered(
        load_engine("label", {"use": "confidence", "min_probability": 0.8}), (probabilities >= 0.8).tolist()
    )


def test_abstains_above_max_width():
    widths = [np.ptp(answer.plausible(0.8)["amount"]) for answer in load_engine("amount").solve_many(QUERIES)]
    engine = load_engine("amount", {"use": "confidence", "max_width": 1.5, "level": 0.8})
    assert_answered(engine, [bool(width <= 1.5) for width in widths])


def test_abstention_keeps_its_evidence():
    answer = load_engine("label", {"use": "confidence", "min_probability": 0.99}).solve_many({"x": [0.5]})[0]
    assert "below min_probability 0.99" in answer.reason
    assert answer.to_json()["probabilities"] == load_engine("label").solve({"x": 0.5}).probabilities


@pytest.mark.parametrize("step", [1, -1])
def test_repaired_solution_is_checked(step):
    revisers = [
        {"require": "solution.label == 'b'", "repair": {"label": "'b'"}},
        {"use": "confidence", "min_probability": 0.7},
    ]
    answers = load_engine("label", *revisers[::step]).solve_many({"x": [0.02, 0.98]})
    assert answers.answered.tolist() == [True, False]


def test_evaluation_reports_the_share_answered():
    evaluation = load_engine("label", {"use": "confidence", "min_probability": 0.8}).evaluate()
    assert 0.1 < evaluation.answered < 0.7


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("label", {}, "or both"),
        ("label", {"max_width": 1}, "numeric"),
        ("amount", {"min_probability": 0.5}, "categorical"),
    ],
)
def test_unsuitable_options_raise(name, options, message):
    with pytest.raises(cbrkit.ConfigError, match=message):
        load_engine(name, {"use": "confidence"} | options)
