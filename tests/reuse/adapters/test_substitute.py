import pytest

import cbrkit

FOODS = {"food": {"protein": {"meat": ["beef", "pork"], "pulse": ["lentils"]}, "starch": ["rice", "pasta"]}}
MEALS = {
    "cases": [{"guests": 2, "without": None, "pantry": None, "items": "beef; rice; salt"}],
    "problem": {"guests": "integer", "without": "set", "pantry": "set"},
    "solution": {"items": "set"},
}


def load_engine(**options):
    adapter = {"use": "substitute", "taxonomy": {"tree": FOODS}, "avoid": "without", "min_similarity": 0.4}
    return cbrkit.load(MEALS | {"reuse": {"weights": "uniform", "adapt": [adapter | options]}})


@pytest.mark.parametrize(
    ("restrictions", "expected_items"),
    [
        ({}, {"beef", "rice", "salt"}),
        ({"without": ["Beef"]}, {"pork", "rice", "salt"}),
        ({"without": ["meat", "rice"]}, {"lentils", "pasta", "salt"}),
        ({"pantry": ["lentils", "starch"]}, {"lentils", "rice", "salt"}),
    ],
)
def test_excluded_items_are_replaced(restrictions, expected_items):
    engine = load_engine(available="pantry")
    query = {"guests": 2, **restrictions}
    answer = engine.solve(query)
    assert answer.solution["items"] == expected_items
    assert engine.solve_many([query] * 2).solutions["items"][1] == expected_items
    adjustments = answer.proposal.adaptations[0].adjustments
    assert len(adjustments) == len(expected_items - {"beef", "rice", "salt"})
    if adjustments:
        assert adjustments[-1].value == expected_items


@pytest.mark.parametrize("excluded_concept", ["protein", "salt"])
def test_solution_with_an_irreplaceable_item_is_vetoed(excluded_concept):
    engine = load_engine()
    query = {"guests": 2, "without": [excluded_concept]}
    assert "nothing can take its place" in engine.solve(query).reason
    assert engine.solve_many([query, {"guests": 2}]).answered.tolist() == [False, True]
    engine.learn({"guests": 3}, {"items": "pasta"})
    assert engine.solve(query).solution["items"] == {"pasta"}
    assert engine.solve_many([query] * 2).solutions["items"][0] == {"pasta"}
