"""Each value of `evaluation.metric` against scikit-learn, and the score against the share answered."""

import numpy as np
import pytest
from sklearn import metrics

import cbrkit

CLASSES = {"problem": {"x": "number"}, "solution": {"y": "category"}}
NUMBERS = {"problem": {"x": "number"}, "solution": {"y": "number"}}


def generate_classes(count, seed, labels=("bad", "good")):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=count)
    return {"x": x, "y": np.array(labels)[np.digitize(x + rng.normal(size=count), [-1.5, 0.5][: len(labels) - 1])]}


def generate_numbers(count, seed):
    rng = np.random.default_rng(seed)
    x = rng.random(count)
    return {"x": x, "y": 10 + x + rng.normal(size=count) * x**2}


def predict_values(engine, test):
    return [answer.solution["y"] for answer in engine.solve_many({"x": test["x"]})]


@pytest.mark.parametrize(
    ("metric", "reference", "options"),
    [
        ("accuracy", metrics.accuracy_score, {}),
        ("balanced_accuracy", metrics.balanced_accuracy_score, {}),
        ("f1", metrics.f1_score, {"average": "macro"}),
    ],
)
def test_class_metrics_and_baselines_equal_scikit_learn(metric, reference, options):
    engine = cbrkit.load(CLASSES | {"evaluation": {"metric": metric}}, cases=generate_classes(300, 0))
    test = generate_classes(200, 1)
    evaluation = engine.evaluate(test)
    assert evaluation.metric == metric
    assert evaluation.score == pytest.approx(reference(test["y"], predict_values(engine, test), **options))
    assert evaluation.baseline == pytest.approx(reference(test["y"], ["good"] * 200, **options))


@pytest.mark.parametrize(
    ("metric", "reference"),
    [("r2", metrics.r2_score), ("mae", metrics.mean_absolute_error), ("mape", metrics.mean_absolute_percentage_error)],
)
def test_number_metrics_and_baselines_equal_scikit_learn(metric, reference):
    engine, test = cbrkit.load(NUMBERS, cases=generate_numbers(300, 0)), generate_numbers(200, 1)
    evaluation, predictions = engine.evaluate(test, metric=metric), predict_values(engine, test)
    assert evaluation.score == pytest.approx(reference(test["y"], predictions))
    assert evaluation.baseline == pytest.approx(reference(test["y"], [test["y"].mean()] * 200))
    assert evaluation.figures.bias == pytest.approx(np.mean(predictions - test["y"]))


def test_choose_k_minimises_a_loss():
    engine = cbrkit.load(NUMBERS, cases=generate_numbers(300, 0))
    choice = engine.choose_k([1, 20], metric="mae")
    assert choice.scores[1] == pytest.approx(engine.evaluate(k=1).figures.mae)
    assert choice.k == 20


def test_metric_for_another_type_of_solution_raises():
    with pytest.raises(cbrkit.QueryError, match="metric: auc needs a categorical solution"):
        cbrkit.load(NUMBERS, cases=generate_numbers(10, 0)).evaluate(metric="auc")


def test_accuracy_rises_as_fewer_cases_are_answered():
    evaluation = cbrkit.load(CLASSES | {"retrieve": {"k": 30}}, cases=generate_classes(1000, 0)).evaluate()
    first, middle = evaluation.coverage[0], evaluation.coverage[5]
    assert (first.answered, first.score) == (1, pytest.approx(evaluation.score))
    assert middle.answered == pytest.approx(0.5, abs=0.05)
    assert middle.score > first.score + 0.08


def test_mae_falls_as_fewer_cases_are_answered():
    evaluation = cbrkit.load(NUMBERS, cases=generate_numbers(500, 0)).evaluate()
    assert evaluation.coverage[0].score == pytest.approx(evaluation.figures.mae)
    assert evaluation.coverage[5].score < evaluation.figures.mae / 2


@pytest.mark.parametrize("arguments", [{}, {"folds": 5}, {"stream": True}])
def test_configured_filter_applies(arguments):
    """Only the cases of the query's own shop predict its class."""
    shops = np.arange(200) % 4
    cases = {"x": np.random.default_rng(0).random(200), "shop": shops, "y": np.array(list("abcd"))[shops]}
    config = CLASSES | {"info": ["shop"], "retrieve": {"where": "case.shop == query.shop"}}
    assert cbrkit.load(config, cases=cases).evaluate(**arguments).score >= 0.98


def test_blank_among_several_solution_values_is_scored_as_a_value():
    cases = [{"x": x, "y": "deny" if x < 10 else "pay", "reason": "late" if x < 10 else None} for x in range(20)]
    config = {"problem": {"x": "number"}, "solution": {"reason": "category", "y": "category"}}
    evaluation = cbrkit.load(
        config, cases=[case | {"x": case["x"] + 50 * (case["x"] > 9)} for case in cases]
    ).evaluate()
    assert (evaluation.answered, evaluation.score) == (1, 1)


@pytest.mark.parametrize("labels", [("bad", "good"), ("a", "b", "c")])
def test_probability_metrics_equal_scikit_learn(labels):
    engine = cbrkit.load(CLASSES | {"retrieve": {"k": 15}}, cases=generate_classes(400, 0, labels))
    test = generate_classes(300, 1, labels)
    probabilities = engine.solve_many({"x": test["x"]}).probabilities["y"]
    matrix = np.column_stack([probabilities[label] for label in labels])
    expected_auc = metrics.roc_auc_score(test["y"], matrix if len(labels) > 2 else matrix[:, 1], multi_class="ovr")
    assert engine.evaluate(test, metric="auc").score == pytest.approx(expected_auc, abs=1e-4)
    assert engine.evaluate(test, metric="log_loss").score == pytest.approx(metrics.log_loss(test["y"], matrix))


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [{}, {"group": "shop"}, {"time": "shop"}])
def test_probabilities_of_noise_score_no_better_than_the_baseline(arguments):
    rng = np.random.default_rng(0)
    cases = {"x": rng.random(600), "y": rng.choice(["a", "b"], 600), "shop": rng.integers(12, size=600)}
    evaluation = cbrkit.load(CLASSES | {"info": ["shop"]}, cases=cases).evaluate(metric="log_loss", **arguments)
    assert evaluation.baseline - 0.01 < evaluation.score < evaluation.baseline + 0.06
    assert evaluation.figures.auc == pytest.approx(0.5, abs=0.08)


def test_expected_cost_is_the_mean_cost_of_the_answers():
    config = CLASSES | {"retrieve": {"k": 30}, "reuse": {"costs": {"bad": {"good": 10}}}}
    engine, test = cbrkit.load(config, cases=generate_classes(400, 0)), generate_classes(300, 1)
    matrix = metrics.confusion_matrix(test["y"], predict_values(engine, test), labels=["bad", "good"])
    evaluation = engine.evaluate(test, metric="expected_cost")
    assert evaluation.score == pytest.approx((10 * matrix[0, 1] + matrix[1, 0]) / 300)
    assert evaluation.baseline == pytest.approx(min(10 * matrix[0].sum(), matrix[1].sum()) / 300)
    rival = engine.compare(["nearest"], test, metric="expected_cost")["nearest"]
    assert rival.baseline == evaluation.baseline
    assert rival.score > evaluation.score


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["auc", "log_loss", "expected_cost"])
def test_tuning_improves_the_configured_metric(metric):
    costs = {"bad": {"good": 10}} if metric == "expected_cost" else None
    config = CLASSES | {"reuse": {"costs": costs}, "evaluation": {"metric": metric}}
    tuned = cbrkit.load(config, cases=generate_classes(600, 0)).tune()
    assert tuned.config.reuse.costs == costs
    assert tuned.tuning.after.metric == metric
    assert "tuning did not improve on the original config" not in tuned.tuning.notices
