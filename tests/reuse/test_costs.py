"""The `costs` option, against expected costs worked out from the probabilities."""

import numpy as np
import pytest

import cbrkit

COSTS = {"bad": {"good": 10}}
CONFIG = {"problem": {"risk": "number"}, "solution": {"status": "category"}, "retrieve": {"k": 40}}
QUERIES = {"risk": np.linspace(0.01, 0.99, 50)}


def generate_loans(count=1500):
    rng = np.random.default_rng(0)
    risks = rng.random(count)
    return {"risk": risks, "status": np.where(rng.random(count) < 0.4 * risks**2, "bad", "good")}


def load_loans(costs=COSTS, use="vote", **config):
    return cbrkit.load(CONFIG | {"reuse": {"use": use, "costs": costs}} | config, cases=generate_loans())


@pytest.mark.parametrize("use", ["vote", "kriging"])
def test_answer_has_the_least_expected_cost(use):
    engine = load_loans(use=use)
    answers = engine.solve_many(QUERIES)
    expected = np.where(answers.probabilities["status"]["bad"] > 1 / 11, "bad", "good").tolist()
    assert set(expected) == {"bad", "good"}
    assert answers.solutions["status"].tolist() == expected
    assert [engine.solve({"risk": risk}).solution["status"] for risk in QUERIES["risk"]] == expected


def test_explanation_shows_the_sum():
    answer = load_loans().solve({"risk": 0.8})
    bad = answer.probabilities["status"]["bad"]
    assert answer.expected_costs == pytest.approx({"bad": 1 - bad, "good": 10 * bad})
    assert answer.to_json()["expected_costs"] == answer.expected_costs
    assert f"answering 'good': {bad:.4g} × 10 (if it is 'bad') = {10 * bad:.4g}." in answer.explain()


def test_votes_stay_raw():
    expected = cbrkit.load(CONFIG, cases=generate_loans()).solve({"risk": 0.8}).votes
    assert load_loans().solve({"risk": 0.8}).votes == expected


def test_rejected_class_is_not_chosen():
    engine = load_loans({"bad": {"good": 1000}})
    engine.reject(engine.solve({"risk": 0.9}))
    assert engine.solve({"risk": 0.9}).solution == {"status": "good"}


def test_other_attributes_come_from_voters_of_the_chosen_class():
    loans = generate_loans()
    loans["loss"] = (loans["status"] == "bad") * 100.0
    config = CONFIG | {"solution": {"status": "category", "loss": "number"}, "reuse": {"costs": COSTS}}
    assert cbrkit.load(config, cases=loans).solve_many({"risk": [0.9]})[0].solution == {"status": "bad", "loss": 100}


def test_boolean_classes_have_costs():
    loans = generate_loans()
    config = CONFIG | {"solution": {"status": "boolean"}, "reuse": {"costs": {True: {False: 10}}}}
    engine = cbrkit.load(config, cases=loans | {"status": loans["status"] == "bad"})
    assert engine.solve({"risk": 0.9}).solution == {"status": True}


def test_misspelt_class_raises():
    with pytest.raises(cbrkit.Error, match="did you mean 'good'"):
        load_loans({"bad": {"god": 10}}).solve({"risk": 0.5})


def test_numeric_solution_raises():
    with pytest.raises(cbrkit.ConfigError, match="categorical"):
        cbrkit.load(CONFIG | {"solution": {"status": "number"}, "reuse": {"costs": COSTS}})


def test_evaluation_uses_the_costs():
    evaluation = load_loans().evaluate()
    assert "cross-validation" in evaluation.method
    assert evaluation.figures.classes["bad"].recall > 0.7


@pytest.mark.slow
def test_tuning_keeps_the_costs(tmp_path):
    load_loans().tune().save(tmp_path / "tuned.yaml")
    tuned = cbrkit.load(tmp_path / "tuned.yaml")
    assert tuned.config.reuse.costs == COSTS
    assert tuned.solve({"risk": 0.8}).solution == {"status": "bad"}
