"""The listed voters of a tie, and its summary."""

from collections import Counter

import cbrkit

CONFIG = {"problem": {"x": "number"}, "solution": {"y": "category"}}
CASES = {"x": [1] * 83 + [9], "y": ["Adelie"] * 22 + ["Gentoo"] * 62}
SUMMARY = "83 equally similar cases: 61 Gentoo, 22 Adelie"


def count_listed_labels(answer):
    return Counter(match["solution"]["y"] for match in answer.to_json()["matches"])


def test_listed_matches_are_proportional_to_the_vote():
    assert count_listed_labels(cbrkit.load(CONFIG, cases=CASES).solve({"x": 1})) == {"Gentoo": 4, "Adelie": 1}


def test_nearer_cases_are_listed_before_the_tie():
    answer = cbrkit.load(CONFIG, cases=CASES).solve({"x": 6})
    assert [match["id"] for match in answer.to_json()["matches"]] == ["84", "1", "23", "24", "25"]


def test_tie_is_summarised():
    answer = cbrkit.load(CONFIG, cases=CASES).solve({"x": 1})
    groups = [{"solution": {"y": "Gentoo"}, "count": 61}, {"solution": {"y": "Adelie"}, "count": 22}]
    assert answer.to_json()["tie"] == {"count": 83, "similarity": 1, "groups": groups, "text": SUMMARY}
    assert SUMMARY in answer.explain()


def test_table_of_ten_represents_a_larger_k():
    explanation = cbrkit.load(CONFIG, cases=CASES).solve({"x": 1}, k=50).explain()
    assert sum(line.count("Gentoo") for line in explanation.splitlines() if line.startswith("y ")) == 7


def test_copied_case_is_listed():
    answer = cbrkit.load(CONFIG | {"reuse": "nearest"}, cases=CASES).solve({"x": 1}, k=1)
    assert count_listed_labels(answer) == {"Adelie": 1}


def test_numeric_tie_lists_a_case_per_quantile():
    engine = cbrkit.load(CONFIG | {"solution": {"y": "number"}}, cases={"x": [1] * 100, "y": list(range(100))})
    answer = engine.solve({"x": 1})
    assert sorted(value // 20 for value in count_listed_labels(answer)) == [0, 1, 2, 3, 4]
    assert answer.to_json()["tie"]["text"] == "100 equally similar cases: y from 0 to 99"
