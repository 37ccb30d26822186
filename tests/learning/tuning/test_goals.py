"""Tuning under the config's `evaluation`, and under the goal that its reuser implies."""

import numpy as np
import pytest

import cbrkit

pytestmark = pytest.mark.slow

RISK = {"problem": {"x": "number"}, "solution": {"y": "category"}}


def generate_loans(count, seed):
    rng = np.random.default_rng(seed)
    risks = rng.normal(size=count)
    return {"x": risks, "y": np.where(rng.random(count) < 1 / (1 + np.exp(3.3 - 0.9 * risks)), "bad", "good")}


@pytest.mark.parametrize("goal", [{"reuse": {"balance": True}}, {"evaluation": {"metric": "balanced_accuracy"}}])
def test_tuning_finds_the_rare_class_if_that_is_the_goal(goal):
    tuned = cbrkit.load(RISK | goal, cases=generate_loans(2000, 0)).tune()
    assert tuned.evaluate(generate_loans(4000, 1)).figures.balanced_accuracy > 0.6


def test_tuning_does_not_reward_an_attribute_that_identifies_the_group():
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(150), 6)
    signal = rng.normal(size=900)
    cases = {
        "patient": patients,
        "fingerprint": rng.random(150)[patients],
        "signal": signal,
        "y": signal + 1.5 * rng.normal(size=150)[patients],
    }
    config = {"problem": {"fingerprint": "number", "signal": "number"}, "solution": {"y": "number"}}
    leaking = cbrkit.load(config, cases=cases).tune().config.problem
    grouped = cbrkit.load(config | {"evaluation": {"group": "patient"}}, cases=cases).tune()
    assert leaking["fingerprint"].weight > leaking["signal"].weight
    assert grouped.config.problem["fingerprint"].weight < grouped.config.problem["signal"].weight
    assert grouped.config.retrieve.k >= 15
    assert grouped.tuning.after.score < 0.4


def test_tuning_by_time_cannot_read_the_noise_of_the_same_day():
    rng = np.random.default_rng(0)
    days = np.repeat(np.arange(60), 8)
    cases = {"day": days, "x": rng.random(480), "y": rng.normal(size=60)[days]}
    config = {"problem": {"day": "number", "x": "number"}, "solution": {"y": "number"}, "evaluation": {"time": "day"}}
    tuned = cbrkit.load(config, cases=cases).tune()
    assert tuned.tuning.after.score < 0.1
    assert tuned.evaluate().score < 0.1


def test_learned_scale_distinguishes_values_past_its_ends():
    config = {"problem": {"x": "number"}, "solution": {"y": "number"}}
    engine = cbrkit.load(config, cases={"x": np.arange(40), "y": np.arange(40) * 3}).tune()
    values = [-500, -20, -3, 45, 60, 900]
    for value in values:
        engine.learn({"x": value}, {"y": 3 * value})
    assert [engine.retrieve({"x": value + 1}, k=1)[0].case.problem["x"] for value in values] == values


def test_report_names_the_baseline_and_a_class_that_is_never_found():
    report = cbrkit.load(RISK, cases=generate_loans(1500, 0)).tune().tuning
    bad_count = report.after.figures.classes["bad"].cases
    assert f"the baseline is {1 - bad_count / 1500:.4f}" in str(report)
    assert "recall of 'bad'" in str(report)
    assert any(f"of the {bad_count} cases of 'bad'" in notice for notice in report.notices)


def test_tuning_for_mae_takes_the_median_of_skewed_noise():
    rng = np.random.default_rng(0)
    x = rng.random(1000)
    config = {"problem": {"x": "number"}, "solution": {"y": "number"}, "evaluation": {"metric": "mae"}}
    tuned = cbrkit.load(config, cases={"x": x, "y": x + 20 * (rng.random(1000) < 0.15)}).tune()
    assert tuned.config.reuse.average == "median"
    assert tuned.tuning.after.metric == "mae"
    assert tuned.tuning.after.score < tuned.tuning.before.score
