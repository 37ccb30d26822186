"""Which cases vote: those with blanks in their solution do, and those without a compared value do not."""

import numpy as np
import pytest

import cbrkit

CLAIM_CONFIG = {"problem": {"x": "number"}, "solution": {"reason": "category", "route": "category", "fine": "number"}}
PAID = {"reason": None, "route": "pay", "fine": None}
DENIED = {"reason": "late", "route": "deny", "fine": 50.0}
CLAIMS = [{"x": x} | PAID for x in range(30)] + [{"x": 100 + x} | DENIED for x in range(30)]
REUSERS = [
    "vote",
    "nearest",
    "suggest",
    "kriging",
    {"use": "vote", "joint": False},
    {"use": "vote", "balance": True, "average": "median"},
    {"use": "vote", "adapt": "additive"},
    {"use": "vote", "adapt": "additive", "joint": False},
    {"use": "vote", "adapt": {"when": "query.x > 1000", "add": {"fine": 5}}},
]


def load_claims(**config):
    return cbrkit.load(CLAIM_CONFIG | config, cases=CLAIMS)


def load_numbers(cases, reuse="vote"):
    config = {"problem": {"x": "number"}, "solution": dict.fromkeys(list(cases)[1:], "number"), "reuse": reuse}
    return cbrkit.load(config, cases=cases)


@pytest.mark.parametrize("reuse", REUSERS)
def test_blank_wins_in_single_and_batch_solving(reuse):
    engine = load_claims(reuse=reuse)
    assert engine.solve({"x": 3.5}).explain().to_json()["solution"] == PAID
    answers = engine.solve_many({"x": [3.5, 110.5]})
    assert answers.answered.tolist() == [True, True]
    assert answers.solutions["reason"].tolist() == [None, "late"]
    assert [answer.solution for answer in answers] == [PAID, DENIED]


def test_blank_has_a_vote_share():
    assert load_claims().solve({"x": 3.5}).votes["reason"] == pytest.approx({None: 1})


@pytest.mark.parametrize("average", ["mean", "median"])
@pytest.mark.parametrize(("values", "expected"), [([None, 10, 30], 20), ([None, None, 30], None), ([None, 30], 30)])
def test_number_is_blank_only_if_blanks_have_most_of_the_weight(values, expected, average):
    cases = {"x": [1] * len(values), "a": [7] * len(values), "b": values}
    engine = load_numbers(cases, {"use": "vote", "average": average})
    assert engine.solve({"x": 1}).solution == {"a": 7, "b": expected}


def test_solution_is_never_entirely_blank():
    engine = load_numbers({"x": [1, 1, 1], "a": [1, None, None], "b": [None, 2, None], "c": [None, None, 3]})
    assert engine.solve({"x": 1}).solution == {"a": 1, "b": None, "c": None}


def test_local_linear_ignores_blanks():
    engine = load_numbers({"x": [1, 2, 3, 4], "a": [1, 2, 3, 4], "b": [5, None, 5, 5]}, "local_linear")
    assert engine.solve({"x": 3.5}).solution["b"] == pytest.approx(5)


def test_reviser_accepts_a_blank():
    answers = load_claims(revise=[{"use": "bounds", "max": 20}]).solve_many({"x": [3.5, 110.5]})
    np.testing.assert_equal(answers.solutions["fine"], [np.nan, 20])


def test_case_without_any_solution_value_is_not_learned():
    with pytest.raises(cbrkit.DataError, match="no reason or route or fine"):
        load_claims().learn({"x": 1}, {"route": None})


def test_answer_with_blanks_can_be_confirmed():
    engine = load_claims()
    answer = engine.solve({"x": 3.5})
    engine.confirm(answer, {"route": "pay"})
    assert engine.recorded(answer.id).status == "confirmed"


def test_answer_with_blanks_can_be_rejected():
    engine = load_claims()
    engine.reject(engine.solve({"x": 40}))
    assert engine.solve({"x": 40}).solution == DENIED


def test_on_error_policy_compares_blanks():
    assert not load_claims(retain="on_error").learn({"x": 3.5}, {"route": "pay"}).retained


@pytest.mark.parametrize("options", [{}, {"folds": 3}, {"test": CLAIMS}])
def test_evaluation_scores_a_blank_as_a_class(options):
    evaluation = load_claims().evaluate(**options)
    assert evaluation.answered == 1
    assert evaluation.figures.confusion == {"(blank)": {"(blank)": 30}, "late": {"late": 30}}


@pytest.mark.slow
def test_tuning_accepts_blanks():
    assert load_claims().tune().solve({"x": 3.5}).solution == PAID


def test_maintenance_treats_a_blank_as_a_label():
    engine = load_claims()
    assert all(is_solved for _, is_solved in engine.competence().nodes(data="solved"))
    assert not list(engine.check())


def test_plausible_values_include_a_blank():
    assert load_claims().solve({"x": 3.5}).plausible(0.8)["reason"] == {None}


@pytest.mark.parametrize(("missing", "expected"), [(0, 15), (0.5, 40)])
def test_case_without_a_compared_value_votes_only_with_a_missing_similarity(missing, expected):
    config = {
        "problem": {"a": {"type": "number", "missing": missing}, "b": "number"},
        "solution": {"y": "number"},
        "reuse": {"use": "vote", "weights": "uniform"},
    }
    engine = cbrkit.load(config, cases=[{"a": 1, "y": 10}, {"b": 5, "y": 90}, {"a": 9, "y": 20}])
    assert engine.solve({"a": 1}).solution["y"] == pytest.approx(expected)
    assert engine.solve_many([{"a": 1}, {"b": 5}]).solutions["y"].tolist() == pytest.approx([expected, 90])
    assert len(engine.retrieve({"a": 1})) == 3


def test_competence_uses_triangular_weights():
    rng = np.random.default_rng(0)
    cases = {"x": rng.random(200), "y": rng.choice(["a", "b"], 200)}
    config = {"problem": {"x": "number"}, "solution": {"y": "category"}}
    graph = cbrkit.load(config | {"reuse": {"use": "vote", "weights": "triangular"}}, cases=cases).competence()
    expected = []
    for x, label in zip(cases["x"], cases["y"], strict=True):
        distances = np.abs(cases["x"] - x)
        *voters, next_case = np.argsort(distances)[1:7]
        weights = distances[next_case] - distances[voters]
        expected.append(weights[cases["y"][voters] == label].sum() > weights.sum() / 2)
    assert [is_solved for _, is_solved in graph.nodes(data="solved")] == expected
