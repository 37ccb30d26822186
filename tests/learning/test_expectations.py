import pytest

import cbrkit

CASES = [{"x": 0, "y": "a", "cost": 0.1}, {"x": 2, "y": "a", "cost": 0.2}, {"x": 10, "y": "b", "cost": 9}]
CONFIG = {"problem": {"x": "number"}, "solution": {"y": "category", "cost": "number"}, "retrieve": {"k": 2}}


@pytest.mark.parametrize(
    ("assertions", "expected_failure"),
    [
        ({"solution": {"y": "A", "cost": "0.15"}}, None),
        ({"solution": {"cost": {"ge": 0, "lt": 1}}}, None),
        ({"solution": {"y": "b"}, "where": {"x": {"gt": 5}}}, None),
        ({"nearest": 1, "order": [2, 3]}, None),
        ({"abstains": True, "where": {"x": 7}}, None),
        ({"solution": {"y": "b"}}, "y is 'a', not 'b'"),
        ({"solution": {"y": "a"}, "where": {"x": 7}}, "there is no solution"),
        ({"abstains": True}, "none was expected"),
        ({"nearest": 3}, "the nearest case is '1'"),
        ({"order": [1, 2]}, "does not rank above '2'"),
        ({"order": [1, 9]}, "no case has the id '9'"),
        ({"solution": {"why": "a"}}, "unknown attribute 'why'"),
        ({"nearest": 1, "profile": "other"}, "unknown profile"),
    ],
)
def test_verdict_reports_failed_assertions(assertions, expected_failure):
    (verdict,) = cbrkit.load(CONFIG | {"cases": CASES, "expect": [{"query": {"x": 1}, **assertions}]}).expectations()
    assert verdict.holds == (expected_failure is None), verdict
    assert (expected_failure or "holds") in str(verdict)


def test_expectation_without_assertions_raises():
    with pytest.raises(cbrkit.ConfigError, match="expects nothing"):
        cbrkit.load(CONFIG | {"expect": [{"query": {"x": 1}}]})
