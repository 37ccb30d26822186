"""Each CSV dialect yields the same cases as the clean file, or an error that names the cause."""

import random
import re
from pathlib import Path

import pytest

import cbrkit
from cbrkit.io import Reading, read_sheets

CONFIG = {
    "problem": {"make": "category", "miles": "number", "doors": "integer", "sold": "date", "garage": "boolean"},
    "solution": {"price": "number"},
}
QUERY = {"doors": 4}
HEADER = ["make", "miles", "doors", "sold", "garage", "price"]
ROWS = [
    ["Škoda", "60000.5", "4", "2024-01-31", "yes", "9100"],
    ["Ford", "1250", "2", "2023-11-05", "no", "4200"],
    ["Opel", "", "5", "2022-03-04", "no", "15300"],
    ["Fiat", "980.25", "3", "2021-12-24", "yes", "800"],
]
CASES = {
    "1": {"make": "Škoda", "miles": 60000.5, "doors": 4, "sold": "2024-01-31", "garage": True, "price": 9100},
    "2": {"make": "Ford", "miles": 1250, "doors": 2, "sold": "2023-11-05", "garage": False, "price": 4200},
    "3": {"make": "Opel", "miles": None, "doors": 5, "sold": "2022-03-04", "garage": False, "price": 15300},
    "4": {"make": "Fiat", "miles": 980.25, "doors": 3, "sold": "2021-12-24", "garage": True, "price": 800},
}


def format_csv(rows=None, delimiter=",", line_end="\n", cell="{}", **columns):
    rows = [list(row) for row in rows or [HEADER, *ROWS]]
    for name, values in columns.items():
        for row, value in zip(rows[1:], values, strict=True):
            row[HEADER.index(name)] = value
    return "".join(delimiter.join(map(cell.format, row)) + line_end for row in rows)


CLEAN_CSV = format_csv()
EQUIVALENT_FILES = {
    "clean": CLEAN_CSV,
    "byte-order mark": "\ufeff" + CLEAN_CSV,
    "byte-order mark, then a quote": "\ufeff" + format_csv(cell='"{}"'),
    "CRLF": format_csv(line_end="\r\n"),
    "CR": format_csv(line_end="\r"),
    "no last line end": CLEAN_CSV.rstrip(),
    "semicolons": format_csv(delimiter=";"),
    "tabs": format_csv(delimiter="\t"),
    "bars": format_csv(delimiter="|"),
    "all quoted": format_csv(cell='"{}"'),
    "spaces": format_csv(cell=" {} "),
    "spaces round quotes": format_csv(cell=' "{}" '),
    "blank rows": "\n" + format_csv(line_end="\n\n") + "  \n",
    "separator rows": format_csv(line_end="\n,,,,,\n") + " , , , , , \n",
    "short separator rows": CLEAN_CSV + ",,\n",
    "trailing separator": format_csv(line_end=",\n"),
    "trailing separator below the header": CLEAN_CSV.replace("\n", ",\n").replace(",\n", "\n", 1),
    "other order": format_csv([row[::-1] for row in [HEADER, *ROWS]]),
    "other case": format_csv([[name.upper() for name in HEADER], *ROWS]),
    "extra column": format_csv([["note", *HEADER], *(['"a, b\nc"', *row] for row in ROWS)]),
    "nameless index": format_csv([["", *HEADER], *([str(index), *row] for index, row in enumerate(ROWS))]),
    "inch mark": format_csv([[*HEADER, "note"], *([*row, '12" pipe'] for row in ROWS)]),
    "title": "Used cars\n\n" + CLEAN_CSV,
    "padded title": "Used cars,,,,,\nExported,2024-02-01,,,,\n" + CLEAN_CSV,
    "title with a comma": "Used cars, spring\n" + format_csv(delimiter=";"),
    "title of several fields": "Used cars, spring, north, sold\n" + CLEAN_CSV,
    "title as wide as the table": "a,b,c,d,e,f\n\n" + CLEAN_CSV,
    "sep line": "sep=;\r\n" + format_csv(delimiter=";", line_end="\r\n"),
    "whole numbers with a point": format_csv(
        doors=["4.0", "2.00", "5e0", "+3"], price=["9.1e3", "42E2", "15300.", "800"]
    ),
    "booleans": format_csv(garage=["TRUE", "N", "False", "y"]),
    **{
        f"missing as {marker}": format_csv(miles=["60000.5", "1250", marker, "980.25"])
        for marker in ("n/a", "?", "#N/A", "NA")
    },
    "decimal commas": format_csv(delimiter=";", miles=["60000,5", "1250", "", "980,25"]),
    "quoted decimal commas": format_csv(miles=['"60000,5"', "1250", "", '"980,25"']),
    "thousands commas": format_csv(delimiter=";", miles=["60,000.5", "1,250", "", "980.25"]),
    "thousands points": format_csv(delimiter=";", miles=["60.000,5", "1.250", "", "980,25"]),
    "thousands spaces": format_csv(delimiter=";", miles=["60\u00a0000,5", "1 250", "", "980,25"]),
    "thousands apostrophes": format_csv(miles=["60'000.5", "1'250", "", "980.25"]),
    "day first": format_csv(sold=["31.01.2024", "05.11.2023", "4.3.2022", "24.12.2021"]),
    "month first": format_csv(sold=["1/31/2024", "11/5/2023", "03/04/2022", "12/24/2021 0:00"]),
    "month names": format_csv(sold=["31 Jan 2024", "5-NOV-2023", '"March 4th, 2022"', "Fri 24 December 2021"]),
    "year first": format_csv(sold=["2024/01/31", "2023.11.5", "2022-03-04T00:00:00", "2021-12-24"]),
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_equivalent_file_yields_the_same_cases(load_cases, name):
    assert load_cases(EQUIVALENT_FILES[name], CONFIG, QUERY) == CASES


@pytest.mark.parametrize("name", ["CARS.CSV", "cars[1].csv", "cars (copy).tsv", "cars.txt"])
def test_file_name_does_not_affect_the_cases(load_cases, name):
    assert load_cases(CLEAN_CSV, CONFIG, QUERY, name) == CASES


def test_labels_are_preserved_verbatim(load_cases):
    loaded_cases = load_cases(format_csv(make=["007", "NO", "NA", "7"]), CONFIG, QUERY)
    assert [loaded_cases[id]["make"] for id in "1234"] == ["007", "NO", "NA", "7"]


def replace_attribute(name, values):
    return {id: case | {name: value} for (id, case), value in zip(CASES.items(), values, strict=True)}


AMBIGUOUS_DATES = format_csv(sold=["03/04/2024"] * 4)
AMBIGUOUS_COMMAS = format_csv(delimiter=";", miles=["1,250", "2,500", "", "980"])
AMBIGUOUS_POINTS = format_csv(delimiter=";", miles=["1.250", "2.500", "", "980"])
FILES_REQUIRING_OPTIONS = [
    (AMBIGUOUS_DATES, "03/04/2024.*ambiguous", {"dates": "day_first"}, replace_attribute("sold", ["2024-04-03"] * 4)),
    (AMBIGUOUS_DATES, "row 2, column 'sold'", {"dates": "month_first"}, replace_attribute("sold", ["2024-03-04"] * 4)),
    (format_csv(sold=["31/01/24", "05/11/23", "4/3/22", "24/12/21"]), "two-digit", {"dates": "%d/%m/%y"}, CASES),
    (AMBIGUOUS_COMMAS, "1,250.*ambiguous", {"decimal": "."}, replace_attribute("miles", [1250, 2500, None, 980])),
    (AMBIGUOUS_COMMAS, "row 2, column 'miles'", {"decimal": ","}, replace_attribute("miles", [1.25, 2.5, None, 980])),
    (AMBIGUOUS_POINTS, "1.250.*ambiguous", {"decimal": ","}, replace_attribute("miles", [1250, 2500, None, 980])),
    (CLEAN_CSV.encode("cp1252"), "line 2.*not UTF-8", {"encoding": "cp1252"}, CASES),
    (CLEAN_CSV.encode("utf-16"), "not UTF-8", {"encoding": "utf-16"}, CASES),
    (format_csv(price=["$9100", "$4200", "$15300", "$800"]), "9100.*not a number", {"units": ["$"]}, CASES),
    (CLEAN_CSV + "Total,62230.75,14,,,29400\n", "row 6.*totals.*'Total'.*'make'", {"skip_last": 1}, CASES),
    (CLEAN_CSV + ",62230.75,,,,29400\n", "row 6.*totals", {"skip_last": 1}, CASES),
    (CLEAN_CSV + "Average,,3.5,,,7350\n", "row 6.*means", {"skip_last": 1}, CASES),
    (CLEAN_CSV + "Source: the dealer's books,,,,,\n", "row 6.*footnote", {"skip_last": 1}, CASES),
    (
        format_csv([HEADER, ["", "km", "", "", "", "EUR"], *ROWS]),
        "row 2, column 'miles': 'km'",
        {"skip_first": 1},
        CASES,
    ),
    ("a,b,c,d,e,f\n" + CLEAN_CSV, "no column", {"header_row": 2}, CASES),
]


@pytest.mark.parametrize(
    ("content", "cause", "read_options", "cases"),
    FILES_REQUIRING_OPTIONS,
    ids=[scenario[1] for scenario in FILES_REQUIRING_OPTIONS],
)
def test_error_names_the_option_that_resolves_it(load_cases, content, cause, read_options, cases):
    with pytest.raises(cbrkit.DataError, match=rf"(?s)cases\.csv.*{cause}.*read: {{{next(iter(read_options))}"):
        load_cases(content, CONFIG, QUERY)
    assert load_cases(content, CONFIG, QUERY, **read_options) == cases


INVALID_FILES = {
    "row 3, column 'miles': 'lots' is not a number": format_csv(miles=["1", "lots", "2", "3"]),
    "row 4, column 'miles': 'inf' is not a finite": format_csv(miles=["1", "2", "inf", "3"]),
    "row 2, column 'miles': '1_000' is not a number": format_csv(miles=["1_000", "2", "3", "4"]),
    "row 2, column 'doors': '4.5' is not a whole": format_csv(doors=["4.5", "2", "5", "3"]),
    "row 4, column 'miles': '3,5' has a decimal comma": format_csv(delimiter=";", miles=["1.5", "2.5", "3,5", "4"]),
    "row 4, column 'sold': '12/24/2021' does not fit": format_csv(sold=["31/01/2024", "30/01/2024", "12/24/2021", ""]),
    "row 2, column 'sold': '31.02.2024' is not a date": format_csv(sold=["31.02.2024", "", "", ""]),
    "row 2, column 'sold': '45322' is a number": format_csv(sold=["45322", "", "", ""]),
    "row 3, column 'make': .*Ford.* stray quote": CLEAN_CSV.replace("Ford", '"Ford'),
    "row 2, column 'price': .*9100.* stray quote": CLEAN_CSV.replace("9100", '"9100'),
    "row 3, column 'make': .* run together": CLEAN_CSV.replace("Ford", '"Ford').replace("Opel", 'Opel"'),
    "row 3: it has 5 fields, but the header in row 1 has 6: 'Ford,2,": CLEAN_CSV.replace("1250,", ""),
    "row 3: it has 7 fields": CLEAN_CSV.replace("1250", "1,250"),
    "row 5: it has 7 fields": CLEAN_CSV.replace("980.25", "980,25").replace(",800", ","),
    "row 3: it has 6 fields": format_csv(line_end=",\n").replace("1250,", ""),
    "row 6: it repeats the header": CLEAN_CSV + CLEAN_CSV,
    "'miles' twice, as columns 2 and 3": CLEAN_CSV.replace("doors", "miles"),
    "'MILES' is there twice": format_csv([[*HEADER, "MILES"], *([*row, "1"] for row in ROWS)]),
    r"no column 'miles' \(did you mean 'mils'": CLEAN_CSV.replace("miles", "mils"),
    "is empty": "\n",
    "no column 'make'": ",".join(ROWS[0]),
    "row 2: it has 8 fields": format_csv([HEADER, [*"abcdefgh"], ROWS[0]]),
}


@pytest.mark.parametrize("message", INVALID_FILES)
def test_error_names_the_location_and_the_cause(load_cases, message):
    with pytest.raises(cbrkit.DataError, match=rf"(?s)cases\.csv.*{message}"):
        load_cases(INVALID_FILES[message], CONFIG, QUERY)


def test_report_lists_the_first_errors_and_a_count(load_cases):
    rows = [HEADER, *(["Ford", f"about {index}", "4", "", "", "1"] for index in range(40))]
    with pytest.raises(cbrkit.DataError, match="35 more rows, 40 in all") as error_info:
        load_cases("Title\n\n" + format_csv(rows), CONFIG, QUERY)
    assert re.findall(r"row (\d+), column", str(error_info.value)) == ["4", "5", "6", "7", "8"]


@pytest.mark.parametrize(
    ("makes", "message"), [("aba ", "row 4, column 'make': the id 'a' is also that of row 2"), ("ab c", "row 4.*empty")]
)
def test_ids_must_be_present_and_unique(load_cases, makes, message):
    with pytest.raises(cbrkit.DataError, match=message):
        load_cases(format_csv(make=makes), CONFIG | {"id": "make"}, QUERY)


def test_a_case_may_be_labelled_total(load_cases):
    assert load_cases(format_csv(make=["Shell", "Esso", "BP", "Total"]), CONFIG, QUERY)["4"]["make"] == "Total"
    assert len(load_cases(CLEAN_CSV + "Total,62230.75,14,,,29400\n", CONFIG, QUERY, odd_rows="keep")) == 5


@pytest.mark.parametrize(
    "rows",
    [
        "a,0,0 b,1,10 c,2,20 d,3,30",
        "a,0,0 b,1,10 c,2,20 ,3,30",
        "poor,1,1 good,3,3 average,2,2",
        "a,1,1 b,7,2 total-loss,,5",
    ],
)
def test_a_coincidental_sum_is_a_case(load_cases, rows):
    config = {"problem": {"name": "category", "x": "number", "y": "number"}}
    content = "\n".join(["name,x,y", *rows.split()]).replace("-", " ")
    assert len(load_cases(content, config, {"y": 1})) == len(rows.split())


def test_custom_missing_markers(load_cases):
    content = format_csv(miles=["60000.5", "1250", "-999", "980.25"], make=["Škoda", "Ford", "Unknown", "Fiat"])
    loaded_cases = load_cases(content, CONFIG, QUERY, missing=["-999", "unknown"])
    assert loaded_cases == replace_attribute("make", ["Škoda", "Ford", None, "Fiat"])


def test_legacy_encoding_is_rejected_for_utf8_text(load_cases):
    with pytest.raises(cbrkit.DataError, match="is UTF-8"):
        load_cases(CLEAN_CSV, CONFIG, QUERY, encoding="cp1252")


def test_one_typo_does_not_rescale_a_column(load_cases):
    content = "x;y\n" + "".join(f"1.{index}25;1\n" for index in range(10)) + "1,5;1\n"
    with pytest.raises(cbrkit.DataError, match="ambiguous"):
        load_cases(content, {"problem": {"x": "number"}}, {"x": 1})


@pytest.mark.parametrize("delimiter", [",", "\t", ";"])
def test_point_before_three_digits_is_decimal_by_default(load_cases, delimiter):
    content = format_csv([["x", "y"], ["1.250", "0.5"], ["2.125", "1"]], delimiter)
    assert load_cases(content, {"problem": {"x": "number"}}, {"x": 1}) == {"1": {"x": 1.25}, "2": {"x": 2.125}}


def read_sheet_or_error(path, **read_options):
    try:
        (sheet,) = read_sheets(path, Reading(**read_options))
    except cbrkit.DataError as error:
        return str(error)
    cells = {name: [(cell or "").strip() for cell in sheet.values(name)] for name in sheet.columns}
    return cells, dict(sheet.faults), list(map(sheet.row_name, range(sheet.rows)))


@pytest.mark.slow
def test_both_parsers_agree_on_damaged_files(tmp_path, monkeypatch):
    rng = random.Random(0)
    path = tmp_path / "cases.csv"
    for _ in range(400):
        content = list(rng.choice(list(EQUIVALENT_FILES.values())))
        for _ in range(rng.randrange(3)):
            index = rng.randrange(len(content))
            content[index : index + rng.randrange(2)] = rng.choice(['"', ",", "\n", "\r", " ", ";", '""', ""])
        path.write_bytes("".join(content).encode())
        monkeypatch.setattr("cbrkit.io.formats.csv.MIN_ARROW_BYTES", 10**9)
        skip_last = rng.randrange(3)
        expected = read_sheet_or_error(path, skip_last=skip_last)
        monkeypatch.setattr("cbrkit.io.formats.csv.MIN_ARROW_BYTES", 0)
        assert read_sheet_or_error(path, skip_last=skip_last) == expected, "".join(content)


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[3].glob("examples/*/*.csv")), ids=lambda path: path.name)
@pytest.mark.slow
def test_example_files_load_equally_in_other_styles(path, tmp_path):
    (sheet,) = read_sheets(path, Reading())
    rows = [list(sheet.columns), *zip(*(sheet.values(name)[:60] for name in sheet.columns), strict=True)]
    quoted = [[f'"{(cell or "").replace(chr(34), 2 * chr(34))}"' for cell in row] for row in rows]
    commas = [[re.sub(r'^("-?\d+)\.(\d\d?")$', r"\1,\2", cell) for cell in row] for row in quoted]
    styles = [
        format_csv(quoted),
        "\ufeffA title\r\n" + format_csv(quoted, "\t", "\t\r\n"),
        format_csv(commas, ";", "\r", " {} "),
    ]
    loaded_cases = []
    for style in styles:
        (copy_path := tmp_path / "copy.csv").write_bytes(style.encode())
        loaded_cases.append(repr(list(cbrkit.load(cbrkit.infer(copy_path)).cases.values())))
    assert loaded_cases[1] == loaded_cases[0]
    assert loaded_cases[2] == loaded_cases[0]
