import pytest

import cbrkit

INVALID_CONFIG = """\
cases: absent.csv
problem:
  year: nubmer
  miles:
    type: number
    wieght: 2
    measure: {use: linaer}
  condition: {type: ordinal}
retrieve:
  k: 0
  aggregate: euclid
reuse: {weights: heavy}
retian: always
"""


def get_error_lines(tmp_path, text):
    path = tmp_path / "cars.yaml"
    path.write_text(text)
    with pytest.raises(cbrkit.ConfigError) as exception_info:
        cbrkit.load(path)
    return [line.removeprefix(f"{path}:") for line in str(exception_info.value).splitlines()]


def test_all_errors_are_reported_with_line_numbers_before_cases_are_read(tmp_path):
    expected = [
        ("3: problem.year", "did you mean 'number'?"),
        ("6: problem.miles.wieght", "did you mean 'weight'?"),
        ("7: problem.miles.measure", "did you mean 'linear'?"),
        ("8: problem.condition.values", "required"),
        ("10: retrieve.k", "greater than or equal to 1"),
        ("11: retrieve.aggregate", "did you mean 'euclidean'? Allowed: euclidean, mean"),
        ("12: reuse.weights", "'uniform'"),
        ("13: retian", "did you mean 'retain'?"),
    ]
    for line, (location, expected_text) in zip(get_error_lines(tmp_path, INVALID_CONFIG), expected, strict=True):
        assert line.startswith(location + ":")
        assert expected_text in line


@pytest.mark.parametrize(
    ("text", "location", "expected_text"),
    [
        ("problem:\n  x: number\n  x: category", "3", "twice"),
        ("problem:\n  x: number\nsolution:\n  X: number", "4: solution.X", "already declared in `problem`"),
        ("problem:\n  x:\n    type: category\n    measure: linear", "4: problem.x.measure", "order"),
        ("problem:\n  x: {type: number, range: [5, 1]}", "2: problem.x", "[low, high]"),
        ("problem: {x: number}\nsolution:\n  y: {type: number, weight: 2}", "3: solution.y.weight", "no use"),
        ("problem: {x: number}\nsolution: {y: category}\nrevise:\n  - {use: bounds, min: 0}", "4: revise.0", "number"),
        ("problem: {size: number}\nprofiles:\n  p:\n    problem: {sise: 2}", "4: profiles.p.problem.sise", "'size'?"),
        ("problem:\n  o:\n    attributes:\n      x: nubmer", "4: problem.o.attributes.x", "'number'?"),
        ("cases: []", "1: problem", "required"),
        ("- a", "1", "a config is a mapping"),
        ("", "1", "a config is a mapping"),
    ],
)
def test_error_has_line_number_and_key_path(tmp_path, text, location, expected_text):
    (line,) = get_error_lines(tmp_path, text)
    assert line.startswith(location + ":")
    assert expected_text in line


def test_errors_in_mapping_have_key_paths():
    with pytest.raises(cbrkit.ConfigError) as exception_info:
        cbrkit.load({"problem": {"x": {"type": "number", "weight": -1}}, "retrieve": {"kk": 3}})
    assert [line.split(":")[0] for line in str(exception_info.value).splitlines()] == [
        "problem.x.weight",
        "retrieve.kk",
    ]


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ({"ph": "number"}, "it needs a `type`, or `attributes`"),
        ("taxonomy", "is a measure, not a type"),
        ({"type": "date", "measure": {"use": "linear", "max": "3m"}}, "`mo` for months"),
        ({"type": "integer", "gt": 1, "lt": 2}, "no value is within"),
        ({"type": "set", "of": {"type": "category", "values": ["a", "A"]}}, "lists a label twice"),
    ],
)
def test_invalid_declaration_is_explained(declaration, message):
    with pytest.raises(cbrkit.ConfigError, match=message):
        cbrkit.load({"problem": {"x": declaration}})
