import datetime

import pytest

import cbrkit

ARFF = r"""% A comment
@RELATION 'the weather'

@attribute outlook { sunny, 'light rain', Sunny }
@ATTRIBUTE "air temp" REAL
@attribute humidity integer [0,100]
@attribute day date "dd.MM.yyyy"
@attribute note string
@attribute bag relational
  @attribute humidity numeric
@end bag
@attribute play{yes,no}

@data
Sunny, 21.5, 85, 03.04.2024, 'it\'s 100%, {hot}', "1\n2", no % a comment
'light rain'	?	90.5	?	"?"	?	yes, {2}
{1 -3, 6 no}
"""
NAMES = """| A comment
Play, Don't Play.

outlook: sunny, light
  rain\\, cold,
  over.cast.
temp: continuous
size: [ordered] s, m, l.
id: ignore.
town: discrete 5.
double := temp * 2.
""".replace("light\n ", "light")
DATA = "sunny, 21.5, s, 1, Ulm, Don't Play.\n\nlight rain\\, cold,?,l,2,St.Gallen,Play | a comment\n"


def import_cases(path, **options):
    imported = cbrkit.import_file(path, **options)
    return [(case.problem, case.solution) for case in cbrkit.load(imported.config).cases.values()], imported


def test_arff(tmp_path):
    (path := tmp_path / "a.ARFF").write_text(ARFF.replace("\n", "\r\n"))
    cases, imported = import_cases(path)
    names = ["outlook", "air temp", "humidity", "day", "note"]
    rows = [
        ["Sunny", 21.5, 85, datetime.date(2024, 4, 3), "it's 100%, {hot}"],
        ["light rain", None, 90.5, None, "?"],
        ["sunny", -3, 0, datetime.date(1970, 1, 1), None],
    ]
    assert [problem for problem, _ in cases] == [dict(zip(names, row, strict=True)) for row in rows]
    assert [solution["play"] for _, solution in cases] == ["no", "yes", "no"]
    assert "'bag' is left out" in imported.notes[0]
    assert "weights are left out" in imported.notes[1]
    cases, _ = import_cases(path, solution="air temp")
    _, solution = cases[0]
    assert solution == {"air temp": 21.5}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("21.5, ", "", "line 15: it has 6 values for 7"),
        ("21.5", "warm", "case 1, column 'air temp': 'warm'"),
        ("Sunny, 21", "foggy, 21", "unknown value 'foggy'"),
        ("{hot}'", "{hot}", "line 15: a quote is not closed"),
        ("03.04.2024", "2024-04-03", "line 15: day"),
        ("6 no", "7 no", "line 17: the index '7'"),
        ("REAL", "complex", "line 5.*'complex'"),
        ("@data", "", "line 15: got 'Sunny'"),
        ("note string", "Humidity string", "twice"),
    ],
)
def test_invalid_arff_is_rejected(old, new, message, tmp_path):
    (path := tmp_path / "a.arff").write_text(ARFF.replace(old, new))
    with pytest.raises(cbrkit.DataError, match=f"a.arff.*{message}"):
        cbrkit.import_file(path)


@pytest.mark.parametrize("suffix", ["names", "data"])
def test_c45(suffix, tmp_path):
    for name, text in {"golf.names": NAMES, "golf.data": DATA, "golf.test": DATA}.items():
        (tmp_path / name).write_text(text)
    cases, imported = import_cases(tmp_path / f"golf.{suffix}")
    assert cases == [
        ({"outlook": "sunny", "temp": 21.5, "size": "s", "town": "Ulm"}, {"class": "Don't Play"}),
        ({"outlook": "light rain, cold", "temp": None, "size": "l", "town": "St.Gallen"}, {"class": "Play"}),
    ]
    assert imported.config["problem"]["size"] == {"type": "ordinal", "values": ["s", "m", "l"]}
    ignored_note, formula_note, test_file_note = imported.notes
    assert "'id'" in ignored_note
    assert "'double'" in formula_note
    assert "golf.test" in test_file_note


def test_c50_names_its_target(tmp_path):
    (tmp_path / "a.names").write_text("price.\nprice: continuous.\nat: time.\nname: label.\n")
    (tmp_path / "a.data").write_text("9.5,10:30:00,first\n")
    assert import_cases(tmp_path / "a.names")[0] == [({"at": datetime.time(10, 30)}, {"price": 9.5})]


@pytest.mark.parametrize(
    ("names", "data", "message"),
    [
        (NAMES, "sunny, 1\n", "a.data, line 1: it has 2 values, not 6"),
        (NAMES, None, "a.data: No such file"),
        ("1. Title: Iris plants\n\nSome prose, as many such files have\n", DATA, "a.names, line 3"),
        ("", DATA, "must list the classes"),
    ],
)
def test_invalid_c45_files_are_rejected(names, data, message, tmp_path):
    (tmp_path / "a.names").write_text(names)
    if data:
        (tmp_path / "a.data").write_text(data)
    with pytest.raises(cbrkit.DataError, match=message):
        cbrkit.import_file(tmp_path / "a.names")


def test_error_names_the_required_plugin(monkeypatch):
    monkeypatch.setattr("importlib.metadata.entry_points", lambda **_: ())
    with pytest.raises(cbrkit.ConfigError, match=r"pip install \./plugins/mycbr"):
        cbrkit.import_file("cars.prj")
