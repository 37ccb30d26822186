"""The expected similarities are derived from myCBR's definitions."""

import math
import zipfile

import pytest
from cbrkit_mycbr import MyCBR
from typer.testing import CliRunner

import cbrkit
from cbrkit.cli import app
from cbrkit.testing import check_plugin

SET_OPTIONS = 'mt="PARTNER_QUERY" r="REUSE" t="MAX"'


def write_project(path, concepts, instances, extra=""):
    groups = ""
    for concept, values_by_id in instances.items():
        rows = (
            f'<instance id="{id}">'
            + "".join(f'<att name="{name}" value="{value}"/>' for name, value in values.items())
            + "</instance>"
            for id, values in values_by_id.items()
        )
        groups += f'<instances name="{concept}">{"".join(rows)}</instances>'
    header = '<?xml version="1.0" encoding="ISO-8859-1"?><Project name="shop">'
    with zipfile.ZipFile(path := path / "shop.prj", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("shop.myCBR", f"{header}{extra}<model>{concepts}</model></Project>".encode("latin-1"))
        archive.writestr("shop.myCB", f"{header}{groups}</Project>".encode("latin-1"))
    return path


def format_amalgamation(name, active, kind="WEIGHTED_SUM", **entries):
    rows = (
        f'<entry name="{name}" active="{weight > 0}" fct="{function}" weight="{weight or 1}"/>'
        for name, (weight, function) in entries.items()
    )
    return f'<amalgam name="{name}" type="{kind}" active="{active}">{"".join(rows)}</amalgam>'


def format_numeric_attribute(function, points=()):
    children = "".join(f'<point x="{x}" y="{y}"/>' for x, y in points)
    return f'<desc name="x" type="Integer" min="1" max="101"><fct name="f" {function}>{children}</fct></desc>'


def format_sides_attribute(left, left_parameter, right, right_parameter, mode="DIFFERENCE"):
    return format_numeric_attribute(
        f'type="Integer" ltype="{left}" lparam="{left_parameter}" '
        f'rtype="{right}" rparam="{right_parameter}" mode="{mode}"'
    )


def format_symbol_attribute(function, children, is_multiple=False):
    symbols = "".join(f'<symbol value="{name}"/>' for name in ("blue", "navy", "sky", "röd"))
    return (
        f'<desc name="x" type="Symbol" mult="{is_multiple}">{symbols}<fct name="f" {function}>{children}</fct></desc>'
    )


def format_taxonomy_attribute(query, case, blue=0.6, set_options=None):
    nodes = [("blue", blue, "x"), ("navy", 1, "blue"), ("sky", 1, "blue"), ("röd", 1, "x")]
    children = "".join(f'<node name="{name}" sim="{sim}" parent="{parent}"/>' for name, sim, parent in nodes)
    options = f'type="Taxonomy" top="x" sim="0.1" qconfig="INNER_NODES_{query}" cconfig="INNER_NODES_{case}"'
    return format_symbol_attribute(f"{options} {set_options or SET_OPTIONS}", children, bool(set_options))


def format_string_attribute(config):
    return f'<desc name="x" type="String"><fct name="f" type="String" config="{config}" n="2"/></desc>'


SIMILARITY_TABLE = '<qsym name="navy"><csym name="sky" sim="0.7"/><csym name="navy" sim="0.9"/></qsym>'
LOCAL_SIMILARITY_CASES = [
    (format_sides_attribute("CONSTANT", 0.3, "POLYNOMIAL_WITH", 2), 50, {10: 0.3, 50: 1, 70: 0.64}),
    (format_sides_attribute("POLYNOMIAL_WITH", 1, "POLYNOMIAL_WITH", 1), 50, {10: 0.6, 70: 0.8}),
    (format_sides_attribute("STEP_AT", -5, "STEP_AT", 20), 50, {44: 0, 45: 1, 70: 1, 71: 0}),
    (
        format_sides_attribute("STEP_AT", 0, "SMOOTH_STEP_AT", 20),
        50,
        {49: 0, 50: 1, 70: 0.5, 72: 1 / (1 + math.exp(2))},
    ),
    (format_sides_attribute("STEP_AT", 0.5, "STEP_AT", 1.5, "QUOTIENT"), 50, {24: 0, 25: 1, 75: 1, 76: 0}),
    (
        format_numeric_attribute('type="AdvancedInteger"', [(-100, 0.5), (0, 1), (10, 0.9)]),
        50,
        {10: 0.8, 55: 0.95, 100: 0.5},
    ),
    (
        format_numeric_attribute(
            'type="AdvancedInteger" mode="QUOTIENT" maxForQuotient="3"', [(0.5, 0.2), (1, 1), (2, 0.5)]
        ),
        20,
        {15: 0.6, 30: 0.75, 60: 0},
    ),
    (format_symbol_attribute('type="Symbol"', SIMILARITY_TABLE), "navy", {"sky": 0.7, "navy": 0.9, "röd": 0}),
    (format_symbol_attribute('type="OrderedSymbol"', SIMILARITY_TABLE), "sky", {"sky": 1, "navy": 0}),
    (format_taxonomy_attribute("ANY", "ANY"), "navy", {"navy": 1, "sky": 0.6, "blue": 1, "röd": 0.1}),
    (format_taxonomy_attribute("ANY", "PESSIMISTIC"), "navy", {"blue": 0.6}),
    (format_taxonomy_attribute("AVERAGE", "AVERAGE"), "blue", {"navy": 0.8, "blue": 1, "röd": 0.1}),
    (format_taxonomy_attribute("ANY", "ANY", blue=0.05), "navy", {"sky": 0.05, "röd": 0.1}),
    (format_taxonomy_attribute("ANY", "ANY", set_options=SET_OPTIONS), ["navy", "röd"], {"sky;": 0.6, "sky;röd;": 1}),
    (
        format_taxonomy_attribute("ANY", "ANY", set_options=SET_OPTIONS.replace("MAX", "AVG")),
        ["navy", "röd"],
        {"sky;": 0.35, "sky;röd;": 0.8},
    ),
    (format_string_attribute("LEVENSHTEIN"), "kitten", {"sitting": 4 / 7}),
    (format_string_attribute("NGRAM"), "abcd", {"abce": 0.5}),
    (format_string_attribute("EQUALITY"), "a", {"a": 1, "b": 0}),
]


@pytest.mark.parametrize(
    ("description", "query", "expected"), LOCAL_SIMILARITY_CASES, ids=range(len(LOCAL_SIMILARITY_CASES))
)
def test_local_similarities(description, query, expected, tmp_path):
    concept = f'<concept name="Thing">{description}{format_amalgamation("all", True, x=(1, "f"))}</concept>'
    path = write_project(tmp_path, concept, {"Thing": {value: {"x": value} for value in expected}})
    matches = cbrkit.load(cbrkit.import_file(path).config).retrieve({"x": query}, k=9)
    similarities = {match.case.id: match.similarity for match in matches}
    assert similarities == pytest.approx({str(value): similarity for value, similarity in expected.items()})


@pytest.fixture
def shop_project(tmp_path):
    size = format_sides_attribute("POLYNOMIAL_WITH", 1, "POLYNOMIAL_WITH", 1)
    colour = format_symbol_attribute('type="Symbol"', SIMILARITY_TABLE).replace('name="x"', 'name="colour"')
    concepts = (
        f'<concept name="Item">{colour}<concept name="Coat">{size}'
        '<desc name="box" type="Concept" concept="Box"/><desc name="spares" type="Concept" concept="Box" mult="true"/>'
        '<desc name="made" type="Date" format="dd.MM.yyyy"><fct name="f" type="Date"/></desc>'
        + format_amalgamation("size", False, "MAXIMUM", x=(1, "f"), colour=(0, "f"), box=(0, "all"), made=(0, "f"))
        + format_amalgamation("all", True, x=(3, "f"), colour=(1, "f"), box=(1, "all"), made=(0, "f"))
        + f'</concept></concept><concept name="Box">{size}{format_amalgamation("all", True, x=(1, "f"))}</concept>'
    )
    coats = {
        "a": {"x": 40, "colour": "sky", "box": "small", "made": "03.04.2020"},
        "b": {"x": 50, "colour": "_unknown_", "box": "_undefined_"},
    }
    special = '<svs><fct name="f"><qsym name="_others_"><csym name="_unknown_" sim="0.2"/></qsym></fct></svs>'
    return write_project(tmp_path, concepts, {"Coat": coats, "Box": {"small": {"x": 1}}}, special)


def test_import_command_converts_project(shop_project):
    result = CliRunner().invoke(
        app, ["import", str(shop_project), "-o", str(output := shop_project.with_suffix(".yaml"))]
    )
    assert result.exit_code == 0, result.exception
    engine = cbrkit.load(output)
    query = {"x": 50, "colour": "navy", "box": {"x": 51}}
    similarities = {match.case.id: match.similarity for match in engine.retrieve(query)}
    assert similarities == pytest.approx({"a": (3 * 0.9 + 0.7 + 0.5) / 5, "b": (3 + 0.2 + 0.2) / 5})
    assert [match.similarity for match in engine.retrieve(query, profile="size")] == pytest.approx([1, 0.9])
    assert engine.cases["a"].problem["made"].month == 4
    for warning in ("spares: it is left out", "MAXIMUM", "Item: this concept", "made: myCBR compares", "_undefined_"):
        assert warning in result.stderr
        assert warning in output.read_text()


def test_an_attribute_can_become_the_solution(shop_project):
    assert cbrkit.load(cbrkit.import_file(shop_project, "Colour").config).solve({"x": 45}).solution == {"colour": "sky"}


@pytest.mark.parametrize(
    ("description", "message"),
    [
        (format_sides_attribute("WAVY", 1, "CONSTANT", 1), "x: unknown shape 'WAVY'"),
        (format_sides_attribute("CONSTANT", "much", "CONSTANT", 1), "lparam .* 'much'"),
        (
            format_taxonomy_attribute("ANY", "ANY").replace('sim="0.6" parent="x"', 'sim="0.6" parent="sky"'),
            "under itself",
        ),
        ("<desc", "not XML"),
    ],
)
def test_invalid_project_is_rejected(description, message, tmp_path):
    with pytest.raises(cbrkit.DataError, match=f"shop.prj.*{message}"):
        cbrkit.import_file(write_project(tmp_path, f'<concept name="Thing">{description}</concept>', {}))


def test_other_format_is_rejected(tmp_path):
    (path := tmp_path / "map.prj").write_text("GEOGCS[]")
    with pytest.raises(cbrkit.DataError, match="of another format"):
        cbrkit.import_file(path)


def test_oversized_archive_is_rejected(tmp_path):
    with pytest.raises(cbrkit.DataError, match="would expand"):
        cbrkit.import_file(write_project(tmp_path, " " * 20 * 2**20, {}))


def test_plugin_conforms():
    check_plugin(MyCBR)
