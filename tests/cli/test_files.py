import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

import cbrkit
from cbrkit.cli import app, files

CARS = "vin;miles;sold;#note: x;price\nA;1,5;31.01.2024;a;100\nB;2,5;01.02.2024;b;200\nC;4;02.02.2024;a;400\n"
ARFF = "@relation r\n@attribute x numeric\n@attribute y {'=a', NO}\n@data\n1,'=a'\n2,NO\n"


@pytest.fixture(autouse=True)
def write_cases(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cars.csv").write_text(CARS)


def invoke_app(arguments):
    return CliRunner().invoke(app, arguments.split(), catch_exceptions=False)


def test_init_writes_paths_relative_to_config(tmp_path):
    Path("configs").mkdir()
    result = invoke_app("init cars.csv --solution price -o configs/cars.yaml")
    assert "3 cases" in result.stderr
    lines = Path("configs/cars.yaml").read_text().splitlines()
    assert len(lines) < 25
    assert {"cases: ../cars.csv", "id: vin", "  miles: number", "  sold: date"} <= set(lines)
    assert "properties" in json.loads(Path("configs", lines[0].partition("$schema=")[2]).read_text())
    answer = cbrkit.load(tmp_path / "configs/cars.yaml").solve({"miles": 2.5, "#note: x": "b"})
    assert answer.solution == {"price": 200}


def test_init_overwrites_only_with_force():
    Path("cars.yaml").write_text("existing")
    with pytest.raises(cbrkit.ConfigError, match="--force"):
        invoke_app("init cars.csv -o cars.yaml")
    with pytest.raises(cbrkit.ConfigError, match="input itself"):
        invoke_app("init cars.csv -o ./cars.csv --force")
    assert Path("cars.yaml").read_text() == "existing"
    assert Path("cars.csv").read_text() == CARS
    invoke_app("init cars.csv -o cars.yaml --force")
    assert len(cbrkit.load("cars.yaml").cases) == 3


def test_init_keeps_numeric_type_and_reports_invalid_cell(run_cli):
    Path("cars.csv").write_text(CARS.replace("2,5", "lots"))
    exit_code, _, stderr = run_cli("init", "cars.csv", "--solution", "price", "-o", "cars.yaml")
    assert exit_code == 2
    assert "miles: number" in Path("cars.yaml").read_text()
    assert "row 3, column 'miles': 'lots'" in stderr


def test_sparse_text_column_is_inferred_as_info():
    assert cbrkit.infer({"x": [1, 2, 3], "Notes": ["", "ring first", ""]})["info"] == ["Notes"]


def test_init_accepts_read_options_and_type_overrides():
    Path("cars.csv").write_bytes(
        (CARS.replace("31.01", "03.01").replace(";a;", ";é;") + "Total;8;;;700\n").encode("cp1252")
    )
    with pytest.raises(cbrkit.DataError, match="--read encoding=cp1252"):
        invoke_app("init cars.csv")
    options = "--encoding cp1252 --dates day_first --read skip_last=1 --type price=category --ignore miles"
    invoke_app(f"init cars.csv --solution price {options} -o cars.yaml")
    case = cbrkit.load("cars.yaml").cases["A"]
    assert str(case.problem.pop("sold")) == "2024-01-03"
    assert case.problem == {"#note: x": "é"}
    assert case.solution == {"price": "100"}
    with pytest.raises(cbrkit.ConfigError, match="did you mean 'category'"):
        invoke_app("init cars.csv --encoding cp1252 --type price=categry")


@pytest.mark.parametrize("max_inline_cells", [100, 1])
def test_import_writes_loadable_config(max_inline_cells, monkeypatch):
    monkeypatch.setattr(files, "MAX_INLINE_CELLS", max_inline_cells)
    Path("a.arff").write_text(ARFF)
    invoke_app("import a.arff -o cases.yaml")
    assert [case.solution["y"] for case in cbrkit.load("cases.yaml").cases.values()] == ["=a", "NO"]
    assert Path("cases.cases.csv").exists() == (max_inline_cells == 1)
    with pytest.raises(cbrkit.ConfigError, match="exists"):
        invoke_app("import a.arff -o cases.yaml")


def test_renamed_config_keeps_its_store():
    invoke_app("init cars.csv --solution price -o first.yaml")
    cbrkit.load("first.yaml").forget("B")
    assert list(cbrkit.load(Path("first.yaml").rename("second.yaml")).cases) == ["A", "C"]


def test_printed_config_names_its_store():
    assert "store: cars.learned.sqlite" in invoke_app("init cars.csv").stdout.splitlines()


def test_init_names_a_column_that_gives_the_solution_away():
    rows = (f"{index % 7},{index**2},{index**2 * 1.2}" for index in range(40))
    Path("sales.csv").write_text("\n".join(["size,net,gross", *rows]))
    assert "warning: gross gives net away" in invoke_app("init sales.csv --solution net").stderr


@pytest.mark.parametrize(("common", "rare"), [("good", "bad"), ("0", "1"), ("false", "true"), ("no", "yes")])
def test_init_suggests_valid_costs_for_a_rare_class(common, rare):
    rows = (f"{index * 7 % 13},{common if index % 10 else rare}" for index in range(100))
    Path("loans.csv").write_text("\n".join(["score,status", *rows]))
    assert f"rare class: {rare} (10%)" in invoke_app("init loans.csv --solution status -o loans.yaml").stderr
    config, _, suggestion = Path("loans.yaml").read_text().rpartition("# reuse:")
    Path("loans.yaml").write_text(config + "reuse:" + suggestion.replace("\n# ", "\n"))
    assert [list(costs.values()) for costs in cbrkit.load("loans.yaml").config.reuse.costs.values()] == [[9]]
