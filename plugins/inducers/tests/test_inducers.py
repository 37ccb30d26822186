import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from cbrkit_inducers import C45, ID3, NaiveBayes, tree_of
from cbrkit_inducers.command import main
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import cbrkit
from cbrkit.testing import check_plugin

PLUGIN_DIRECTORY = Path(__file__).parents[1]
TENNIS_CONFIG_PATH = PLUGIN_DIRECTORY / "example/tennis.yaml"
TEXTBOOK_RULES = [
    "if outlook = sunny and humidity = high then play = no (3 of 3)",
    "if outlook = sunny and humidity = normal then play = yes (2 of 2)",
    "if outlook = overcast then play = yes (4 of 4)",
    "if outlook = rain and wind = weak then play = yes (3 of 3)",
    "if outlook = rain and wind = strong then play = no (2 of 2)",
]
QUERY = {"outlook": "sunny", "temperature": "cool", "humidity": "high", "wind": "strong"}


def load_tennis_engine(**overrides):
    return cbrkit.load(
        yaml.safe_load(TENNIS_CONFIG_PATH.read_text()) | overrides, cases=TENNIS_CONFIG_PATH.with_suffix(".csv")
    )


def load_engine(columns, reuse, **overrides):
    types = {name: "category" if isinstance(values[0], str) else "number" for name, values in columns.items()}
    solution = {"y": types.pop("y")}
    return cbrkit.load({"problem": types, "solution": solution, "reuse": reuse, **overrides}, cases=columns)


@pytest.mark.parametrize("options", [[], ["--use", "c45"]])
def test_command_prints_the_textbook_rules(capsys, options):
    main([str(TENNIS_CONFIG_PATH), *options])
    assert capsys.readouterr().out.splitlines() == TEXTBOOK_RULES


def test_readme_example_runs(monkeypatch, capsys):
    text = (PLUGIN_DIRECTORY / "README.md").read_text()
    monkeypatch.chdir(PLUGIN_DIRECTORY.parents[1])
    exec(re.search(r"```python[^\n]*\n(.*?)```", text, re.DOTALL)[1], {})
    assert "\n".join(TEXTBOOK_RULES) in text
    assert "play = yes" in capsys.readouterr().out


def test_missing_config_exits_with_status_2(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["no such.yaml"])
    assert "no such.yaml" in capsys.readouterr().err


def test_explanation_contains_the_rule():
    assert f"the tree says: {TEXTBOOK_RULES[0]}" in str(load_tennis_engine().solve(QUERY).explain())


def test_missing_query_value_follows_every_branch():
    answer = load_tennis_engine().solve({"humidity": "high", "wind": "weak"})
    assert answer.votes["play"] == pytest.approx({"yes": 9 / 14, "no": 5 / 14})
    assert answer.proposal.remarks[0].startswith("without outlook")


def test_unseen_value_gets_the_class_distribution_of_its_node():
    assert load_tennis_engine().solve(QUERY | {"humidity": "soaking"}).votes["play"] == pytest.approx(
        {"no": 0.6, "yes": 0.4}
    )


def test_case_with_a_missing_value_is_divided_among_branches():
    columns = {"x": [1.0, 2, 3, 7, None], "y": list("aaabb")}
    rule = tree_of(load_engine(columns, "id3")).rules[-1]
    assert rule.cases == 1.25
    assert rule.right == 1.25


def test_tree_is_refitted_after_learn():
    engine = load_tennis_engine()
    engine.solve(QUERY)
    engine.learn(QUERY, {"play": "maybe"})
    assert engine.solve(QUERY).solution == {"play": "maybe"}


def test_local_model_applies_where():
    engine = load_tennis_engine(reuse={"use": "id3", "over": "neighbours"}, retrieve={"k": 14})
    assert TEXTBOOK_RULES[0] in engine.solve(QUERY).proposal.remarks[0]
    assert engine.solve(QUERY, where={"outlook": "overcast"}).proposal.remarks == (
        "the tree says: always play = yes (4 of 4)",
    )


def test_id3_continues_after_a_split_without_gain():
    columns = {"a": list("0011"), "b": list("0101"), "y": list("0110")}
    assert list(load_engine(columns, "id3").solve_many(columns).solutions["y"]) == columns["y"]


def test_id3_thresholds_match_scikit_learn():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 10**5, 300) / 8
    queries = rng.uniform(0, 12500, 500)
    y = np.array(list("abc"))[(x // 900 + (rng.random(300) < 0.2)).astype(int) % 3]
    reference = DecisionTreeClassifier(criterion="entropy").fit(x[:, None], y)
    engine = load_engine({"x": x, "y": y}, "id3")
    assert list(engine.solve_many({"x": queries}).solutions["y"]) == list(reference.predict(queries[:, None]))


def test_gain_ratio_penalizes_high_cardinality():
    columns = {"pair": list("aabbccddeeff"), "side": list("llllllrrrrrr"), "y": list("nnnnnnyyyyyy")}
    engine = load_engine(columns, "vote")
    assert len(tree_of(engine, ID3()).rules) == 6
    assert len(tree_of(engine).rules) == 2


def test_pruning_removes_noise():
    rng = np.random.default_rng(0)
    x = rng.choice(["p", "q"], 400)
    noise = {f"n{index}": rng.choice(list("abcd"), 400) for index in range(4)}
    engine = load_engine({"x": x, **noise, "y": np.where((x == "p") ^ (rng.random(400) < 0.15), "yes", "no")}, "c45")
    assert sorted(rule.conditions for rule in tree_of(engine).rules) == [("x = p",), ("x = q",)]
    assert len(tree_of(engine, C45(prune=False)).rules) > 10


def test_ordinal_threshold_is_decoded():
    problem = {"size": {"type": "ordinal", "values": ["s", "m", "l", "xl"]}}
    cases = {"size": ["s", "m", "l", "xl"] * 4, "y": list("aabb") * 4}
    engine = cbrkit.load({"problem": problem, "solution": {"y": "category"}}, cases=cases)
    assert str(tree_of(engine)) == "if size <= m then y = a (8 of 8)\nif size > m then y = b (8 of 8)"


def test_deep_tree_does_not_exceed_the_recursion_limit():
    columns = {"x": np.arange(1500.0), "y": ["a", "b"] * 750}
    assert list(load_engine(columns, "id3").solve_many(columns).solutions["y"]) == columns["y"]


def test_naive_bayes_matches_the_worked_example():
    no = 5 / 14 * 3 / 5 * 1 / 5 * 4 / 5 * 3 / 5
    yes = 9 / 14 * 2 / 9 * 3 / 9 * 3 / 9 * 3 / 9
    answer = load_tennis_engine(reuse={"use": "naive_bayes", "smoothing": 1e-12}).solve(QUERY)
    assert answer.votes["play"]["no"] == pytest.approx(no / (no + yes))
    assert answer.proposal.remarks[0].startswith("the odds of no to yes: ×2.7 from outlook sunny, ×2.4 from humidity")


def test_naive_bayes_ignores_an_unseen_value():
    answer = load_tennis_engine(reuse="naive_bayes").solve({"outlook": "fog", "wind": "weak"})
    assert answer.votes["play"]["yes"] == pytest.approx(9 * 7 / 11 / (9 * 7 / 11 + 5 * 3 / 7))


def test_naive_bayes_on_numbers_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 300)
    x = rng.normal(y[:, None], 1 + y[:, None], (300, 2))
    votes = (
        load_engine({"a": x[:, 0], "b": x[:, 1], "y": y.astype(str)}, "naive_bayes").solve({"a": 1, "b": 2}).votes["y"]
    )
    assert [votes[label] for label in "012"] == pytest.approx(GaussianNB().fit(x, y).predict_proba([[1, 2]])[0])


@pytest.mark.parametrize("use", ["id3", "c45", "naive_bayes"])
def test_single_case_can_be_fitted(use):
    assert load_engine({"x": [1.0], "y": ["a"]}, use).solve({"x": 1}).solution == {"y": "a"}


def test_numeric_solution_raises_at_load():
    with pytest.raises(cbrkit.ConfigError, match="c45 predicts a class"):
        load_engine({"x": [1.0], "y": [2.0]}, "c45")


def test_global_model_rejects_where():
    cases = [{"x": 1, "y": "a", "tenant": "north"}, {"x": 2, "y": "b", "tenant": "south"}]
    config = {"problem": {"x": "number"}, "solution": {"y": "category"}, "info": ["tenant"], "cases": cases}
    with pytest.raises(cbrkit.QueryError, match="all the cases"):
        cbrkit.load(config | {"reuse": "c45"}).solve({"x": 2}, where={"tenant": "north"})
    engine = cbrkit.load(config | {"reuse": {"use": "c45", "over": "neighbours"}})
    assert engine.solve({"x": 1.9}, where={"tenant": "north"}).solution == {"y": "a"}


@pytest.mark.parametrize("plugin", [ID3, C45, NaiveBayes])
def test_plugin_passes_the_conformance_checks(plugin):
    check_plugin(plugin)
