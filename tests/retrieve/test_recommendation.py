import itertools
import pickle

import numpy as np
import pytest

import cbrkit

COLOURS = ["red", "green", "blue", "black"]
GRADES = ["poor", "fair", "good", "new"]
CONFIG = {
    "problem": {
        "miles": {"type": "number", "weight": 2, "measure": {"use": "linear", "max": 100}},
        "colour": "category",
        "grade": {"type": "ordinal", "values": GRADES},
    },
    "solution": {"price": "number"},
    "info": {"dealer": "category"},
    "retrieve": {"aggregate": "mean"},
}


@pytest.fixture(scope="module")
def cars():
    generator = np.random.default_rng(0)
    return [
        {
            "miles": None if index % 17 == 0 else float(generator.uniform(0, 200)),
            "colour": str(generator.choice(COLOURS)),
            "grade": str(generator.choice(GRADES)),
            "price": int(generator.integers(10, 100)),
            "dealer": str(generator.choice(["north", "south"])),
        }
        for index in range(200)
    ]


@pytest.fixture
def engine(cars):
    return cbrkit.load(CONFIG, cases=cars)


def compute_similarity(car, low, high, colours, grades):
    miles = 0 if car["miles"] is None else max(1 - max(low - car["miles"], car["miles"] - high, 0) / 100, 0)
    grade = max(1 - abs(GRADES.index(grade) - GRADES.index(car["grade"])) / 3 for grade in grades)
    return (2 * miles + (car["colour"] in colours) + grade) / 4


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"miles": {"ge": 50, "le": 55}, "colour": ["RED", "teal"], "grade": "new"}, (50, 55, ["red"], ["new"])),
        ({"miles": "..5", "colour": "blue", "grade": ["poor", "new"]}, (-np.inf, 5, ["blue"], ["poor", "new"])),
        ({"miles": 70, "colour": {"in": COLOURS[:3]}, "grade": "good.."}, (70, 70, COLOURS[:3], GRADES[2:])),
    ],
)
@pytest.mark.parametrize("k", [1, 20, 300])
def test_preferences_equal_a_scan(engine, cars, query, expected, k):
    engine.forget("2")
    similarities = {str(row): compute_similarity(car, *expected) for row, car in enumerate(cars, 1) if row != 2}
    eligible = [value for id, value in similarities.items() if cars[int(id) - 1]["price"] < 80]
    matches = engine.retrieve(query, k, where={"price": {"lt": 80}})
    assert [match.similarity for match in matches] == pytest.approx(sorted(eligible, reverse=True)[:k])
    assert [similarities[match.case.id] for match in matches] == pytest.approx([match.similarity for match in matches])
    assert [sum(match.parts.values()) for match in matches] == pytest.approx([match.distance for match in matches])


def test_every_case_within_a_range_votes(engine, cars):
    answer = engine.solve({"miles": {"ge": 50, "le": 100}})
    prices = [car["price"] for car in cars if car["miles"] is not None and 50 <= car["miles"] <= 100]
    assert answer.solution["price"] == pytest.approx(np.mean(prices))
    assert answer.notices == []
    assert "50 to 100" in str(answer.explain())
    assert "where the query has 50 to 100" in str(answer.compare(answer.matches[0], "1"))
    assert answer.rival() is not None
    assert pickle.loads(pickle.dumps(answer)).solution == answer.solution


@pytest.mark.parametrize("method_name", ["record", "confirm", "reject", "learn"])
def test_answer_to_a_preference_is_not_stored(engine, method_name):
    with pytest.raises(cbrkit.DataError, match="range or several values for miles"):
        getattr(engine, method_name)(engine.solve({"miles": "1..9", "colour": "red"}))
    assert engine.history() == []


def test_cyclic_measure_uses_the_nearer_bound():
    config = {"problem": {"hour": {"type": "number", "measure": {"use": "cyclic", "period": 24}}}}
    engine = cbrkit.load(config, cases={"hour": [23]})
    assert engine.retrieve({"hour": "1..9"})[0].similarity == engine.retrieve({"hour": 1})[0].similarity


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"miles": {"lt": 5}}, "belong in `where`"),
        ({"miles": "9..5"}, "lower bound first"),
        ({"miles": []}, "got 0 preferred values"),
        ({"miles": [1, 2, None]}, "missing value"),
        ({"miles": [1, 9]}, "is ambiguous; write"),
        ({"colour": {"ge": "red"}}, "has no order"),
        ({"grade": ["new", "mint"]}, "unknown value 'mint'"),
        ({"miles": "1..2", "color": "red"}, "did you mean 'colour'"),
    ],
)
def test_invalid_preference_is_rejected(engine, query, message):
    with pytest.raises(cbrkit.QueryError, match=message):
        engine.retrieve(query)


def test_similar_cases_exclude_only_the_reference_case(engine):
    problem = engine.cases["5"].problem
    engine.learn(problem, {"price": 1}, id="duplicate")
    expected = [match for match in engine.retrieve(problem, 6) if match.case.id != "5"]
    assert engine.retrieve_similar("5", 5) == expected


def test_query_replaces_values_of_the_reference_case(engine):
    changes = {"colour": ["green", "black"], "grade": "new"}
    expected = [match for match in engine.retrieve(engine.cases["5"].problem | changes, 6) if match.case.id != "5"]
    assert engine.retrieve_similar(5, 5, query=changes) == expected[:5]


def test_unknown_reference_case_is_rejected(engine):
    with pytest.raises(KeyError):
        engine.retrieve_similar("absent")


def test_relaxations_equal_an_exhaustive_search(engine, cars):
    where = {"miles": {"lt": 8}, "colour": "red", "grade": "new", "price": {"lt": 15}, "dealer": "north"}
    predicates = {
        "miles < 8": lambda car: car["miles"] is not None and car["miles"] < 8,
        "colour = red": lambda car: car["colour"] == "red",
        "grade = new": lambda car: car["grade"] == "new",
        "price < 15": lambda car: car["price"] < 15,
        "dealer = north": lambda car: car["dealer"] == "north",
    }
    expected = {}
    for size in range(len(predicates) + 1):
        for dropped in itertools.combinations(predicates, size):
            count = sum(all(test(car) for name, test in predicates.items() if name not in dropped) for car in cars)
            if count and not any(set(smaller) < set(dropped) for smaller in expected):
                expected[dropped] = count
    relaxations = engine.suggest_relaxations({"miles": 5}, where=where)
    assert len(expected) > 1
    assert {relaxation.conditions: relaxation.case_count for relaxation in relaxations} == expected
    for relaxation in relaxations:
        assert len(engine.retrieve({"miles": 5}, 200, where=relaxation.where)) == relaxation.case_count


def test_satisfiable_filter_needs_no_relaxation(engine):
    assert engine.suggest_relaxations({"miles": 5}, where={"colour": "red"}) == []


def test_filter_reads_the_solution_and_info_of_the_reference_case(engine, cars):
    reference, where = cars[4], "case.price < query.price and case.dealer == query.dealer"
    expected = {
        str(row)
        for row, car in enumerate(cars, 1)
        if car["price"] < reference["price"] and car["dealer"] == reference["dealer"]
    }
    assert expected
    assert {match.case.id for match in engine.retrieve_similar("5", 200, where=where)} == expected
    assert {
        match.case.id for match in engine.retrieve_similar("5", 200, query={"miles": "..9"}, where=where)
    } == expected
    relaxations = engine.suggest_relaxations(like="5", where=[where, {"miles": {"lt": 0}}])
    assert [(relaxation.conditions, relaxation.case_count) for relaxation in relaxations] == [
        (("miles < 0",), len(expected))
    ]
