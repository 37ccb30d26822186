import numpy as np
import pytest

import cbrkit


def list_findings(cases, x_declaration="number", y_declaration="category"):
    config = {"problem": {"x": x_declaration, "z": "number"}, "solution": {"y": y_declaration}}
    return [(finding.kind, finding.ids) for finding in cbrkit.load(config, cases=cases).check()]


def generate_separable_cases(count=40):
    return [{"x": x + (x >= count / 2) * count / 4, "z": None, "y": "ab"[x >= count / 2]} for x in range(count)]


@pytest.mark.parametrize("count", [0, 2, 40])
def test_separable_cases_have_no_findings(count):
    assert list_findings(generate_separable_cases(count)) == []


def test_duplicates_contradictions_and_wrong_labels_are_reported():
    cases = [*generate_separable_cases(), {"x": 0, "y": "A"}, {"x": 40, "y": "a"}, {"x": 3}]
    expected = [("duplicate", ["1", "41"]), ("contradiction", ["31", "42"]), ("mislabelled", ["42"])]
    assert list_findings(cases) == expected


def test_number_far_from_its_neighbours_is_reported():
    rng = np.random.default_rng(0)
    cases = [{"x": x, "z": None, "y": 100 + x + rng.normal()} for x in range(300)]
    cases[50]["y"] *= 10
    assert list_findings(cases, y_declaration="number") == [("mislabelled", ["51"])]


@pytest.mark.parametrize(
    ("count", "outliers"), [(6, [999_999]), (40, [999_999, 999_999.5]), (2000, [999_999, 999_999.5])]
)
def test_outlier_is_reported_only_if_it_compresses_distances(count, outliers):
    cases = [{"x": x, "z": None, "y": "a"} for x in (*range(count), *outliers)]
    assert list_findings(cases) == [("outlier", [str(row + 1) for row in range(count, len(cases))])]
    assert list_findings(cases, {"type": "number", "measure": {"use": "linear", "max": 50}}) == []
