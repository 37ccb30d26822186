import pytest

import cbrkit
from cbrkit.io import Reading
from cbrkit.io.parsing.filters import normalize_where
from cbrkit.io.parsing.user_input import normalize_record

CONFIG = {
    "problem": {"size": "number", "price": "number", "sold": "date", "code": "category"},
    "cases": [{"size": 0.5, "price": 90_000}, {"size": 3000, "price": 400_000}],
}


@pytest.mark.parametrize(
    ("name", "text", "read_options", "expected"),
    [
        ("size", "12,5", {}, "12.5"),
        ("size", "9.125", {}, "9.125"),
        ("size", "1,250.5", {}, "1250.5"),
        ("size", "1,250", {"decimal": "."}, "1250"),
        ("size", "1,250", {"decimal": ","}, "1.2500"),
        ("size", "1.5", {"decimal": ","}, "1.5"),
        ("size", "1.2500", {"decimal": ","}, "1.2500"),
        ("price", "250.000", {"decimal": ","}, "250000"),
        ("size", "-999", {"missing": "-999"}, None),
        ("size", "lots", {}, "lots"),
        ("Price", "250.000 €", {"decimal": ",", "units": "€"}, "250000"),
        ("sold", "31.01.2024", {}, "2024-01-31"),
        ("sold", "03/04/2024", {"dates": "day_first"}, "2024-04-03"),
        ("code", "1,5", {}, "1,5"),
    ],
)
def test_user_input_is_normalized_like_a_cell(name, text, read_options, expected):
    assert normalize_record({name: text}, cbrkit.load(CONFIG).cases, Reading(**read_options)) == {name: expected}


@pytest.mark.parametrize(
    ("name", "text", "read_options"),
    [
        ("size", "1,250", {}),
        ("size", "1.125", {}),
        ("size", "1.250", {"decimal": ","}),
        ("price", "250.000", {}),
        ("sold", "3/4/2024", {}),
        ("price", "250,000", {"decimal": ","}),
    ],
)
def test_ambiguous_input_is_rejected(name, text, read_options):
    with pytest.raises(cbrkit.QueryError, match=f"{name}: '{text}' is ambiguous"):
        normalize_record({name: text}, cbrkit.load(CONFIG).cases, Reading(**read_options))


def test_filter_operands_are_normalized():
    where = {"size": {"le": "2,5", "in": ["1,5", 2]}, "code": "1,5"}
    assert normalize_where(where, cbrkit.load(CONFIG).cases, Reading()) == {
        "size": {"le": "2.5", "in": ["1.5", 2]},
        "code": "1,5",
    }
