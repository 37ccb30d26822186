import math
import random

import numpy as np
import pytest

import cbrkit
from cbrkit.cases.expressions.parser import Expression

CONFIG = {
    "problem": {
        "n": "number",
        "m": "number",
        "fuel": "category",
        "other": "category",
        "doors": "category",
        "state": {"type": "ordinal", "values": ["poor", "fair", "good"]},
        "new": "boolean",
        "sold": "date",
        "tags": "set",
        "more": "set",
        "note": "text",
        "odd name": "number",
    },
    "solution": {"y": "number"},
}
QUERY = {
    "n": 4,
    "fuel": "diesel",
    "other": "DIESEL",
    "doors": "4",
    "state": "fair",
    "new": "yes",
    "sold": "2024-03-01",
    "tags": "a; B",
    "more": "b; c",
    "note": "Runs Well",
    "odd name": 2,
}


@pytest.fixture(scope="module")
def cases():
    return cbrkit.load(CONFIG, cases=[dict.fromkeys(CONFIG["problem"]) | {"n": 1, "fuel": "Diesel", "y": 1}]).cases


def evaluate_expression(cases, text, query=QUERY, target=None):
    table = cases.table.query(query).table
    expression = Expression(text, cases.schema, ("query",), target and cases.schema.find(target))
    return expression.evaluate_cells(lambda _, attribute: table.column(attribute), table, 1).item()


@pytest.mark.parametrize(
    "text",
    [
        "1 < query.N <= 4",
        "query.fuel == 'DIESEL' and query.fuel == query.other and query.fuel != 'petrol'",
        "query.fuel in ['petrol', 'diesel'] and query.n not in (1, 2) and query.n not in []",
        "'poor' < query.state < 'good'",
        "query.new and query.new == true and query.new == 'yes' and query.new != False",
        "query.sold > '2024-02-29' and query.sold + '30d' == '2024-03-31' and query.sold - query.sold == 0",
        "'b' in query.tags and 'z' not in query.tags and len(query.tags) == 2 and overlaps(query.tags, query.more)",
        "'well' in query.note",
        "query.doors == 4 and query.doors in [2, 4]",
        "query['odd name'] == 2",
        "missing(query.m) and not missing(query.fuel) and missing(1 / 0) and missing(9 ** 9 ** 9 ** 9)",
        "query.m > 1 or query.n > 1",
        "not (query.m > 1 and query.n > 9)",
        "(query.fuel if query.n > 9 else 'petrol') == 'Petrol'",
        "(0 if missing(query.m) else query.m) == 0",
        "round(2.5) == 3 and round(1.26, 1) == 1.3 and max(1, 2, query.n) == 4 and sqrt(query.n) == abs(-2)",
        "query.n > 1\n and query.n < 9  # a comment",
    ],
)
def test_condition_is_true(cases, text):
    assert evaluate_expression(cases, text) == 1


@pytest.mark.parametrize("text", ["query.m > 1", "not query.m > 1", "query.m != 1", "query.m ** 0 == 1", "1 / 0 > 0"])
def test_condition_is_unknown(cases, text):
    assert math.isnan(evaluate_expression(cases, text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("query.fule == 'a'", "did you mean 'fuel'"),
        ("query.y > 1", "unknown attribute 'y'"),
        ("query.fuel == diesel", "put text in quotes"),
        ("case.n > 1", "unknown name 'case'"),
        ("query.state == 'god'", "did you mean 'good'"),
        ("query.fuel > 'a'", "has no order"),
        ("query.fuel == query.n", "number is needed in place of a category"),
        ("query.sold > 2024-11-21", "put a date in quotes"),
        ("query.n == 'many'", "'many' is not a number"),
        ("query.tags == query.fuel", "cannot be compared"),
        ("query.n", "condition is needed"),
        ("query.n = 3", "not an expression"),
        ("query.n is None", "not allowed"),
        ("'a' * 10 ** 9 == 'b'", "number is needed"),
        ("1 << 99999999 > 0", "not allowed"),
        ("[x for x in query.tags]", "not allowed"),
        ("open('file')", "unknown function 'open'"),
        ("query.fuel.upper() == 'A'", "not allowed"),
        ("query.__class__ == 1", "unknown attribute"),
        ("abs(1, 2) > 0", "wrong number of arguments"),
        ("1" + "0" * 400 + " > 1", "too large"),
        ("-" * 60 + "1 > 0", "more than 50 deep"),
        ("-" * 1990 + "1 > 0", "deep"),
        ("1 + " * 600 + "1 > 0", "at most 2,000"),
    ],
    ids=lambda text: text[:30],
)
def test_invalid_expression_raises_at_construction(cases, text, message):
    with pytest.raises(ValueError, match=message):
        Expression(text, cases.schema, ("query",))


def test_arithmetic_agrees_with_python(cases):
    rng = random.Random(0)

    def generate_formula(depth):
        if not depth:
            return rng.choice(["query.n", "query.m", "2.5", "-3"])
        templates = [
            "({} + {})",
            "({} - {})",
            "({} * {})",
            "({} % 7)",
            "({} // 3)",
            "min({}, {})",
            "({} if {} < {} else 1)",
        ]
        return rng.choice(templates).format(*(generate_formula(depth - 1) for _ in range(3)))

    for _ in range(100):
        text = generate_formula(3)
        query = {"n": rng.uniform(-9, 9), "m": rng.uniform(-9, 9)}
        expected = eval(text.replace("query.", ""), {}, query)
        assert np.isclose(evaluate_expression(cases, text, query, "y"), expected), text


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("query.new AND query.n > 1", "write `and`"),
        ("query.n ^ 2 > 1", "a power"),
        ("query.n is None", "missing"),
        ("query.sold > 2024-05-01", "date in quotes"),
        ("query.n > 10%", "as 0.1"),
    ],
)
def test_foreign_syntax_error_has_a_hint(text, hint, cases):
    with pytest.raises(ValueError, match=hint):
        Expression(text, cases.schema, ("query",))
