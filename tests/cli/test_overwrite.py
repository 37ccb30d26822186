import ntpath
from pathlib import Path

import pytest

COMMANDS = [
    ["export", "flats.yaml", "output.xlsx"],
    ["schema", "-o", "output.json"],
    ["solve", "flats.yaml", "--queries", "flats.csv", "-o", "output.csv"],
    ["init", "flats.csv", "-o", "output.yaml"],
    pytest.param(["tune", "flats.yaml", "-o", "output.yaml"], marks=pytest.mark.slow),
    pytest.param(["report", "flats.yaml", "-o", "output.html"], marks=pytest.mark.slow),
]


@pytest.fixture(autouse=True)
def write_case_base(run_cli):
    Path("flats.csv").write_text("area,price\n" + "".join(f"{area},{3 * area}\n" for area in range(30, 90)))
    Path("flats.yaml").write_text("cases: flats.csv\nproblem: {area: number}\nsolution: {price: number}\n")


@pytest.mark.parametrize("arguments", COMMANDS, ids=lambda arguments: arguments[0])
def test_existing_file_is_replaced_only_with_force(run_cli, arguments):
    output_path = Path(arguments[-1])
    original = b"# Tuned by `cbrkit tune`, then edited"
    output_path.write_bytes(original)
    assert "--force" in run_cli(*arguments).stderr
    assert output_path.read_bytes() == original
    assert run_cli(*arguments, "--force").exit_code == 0
    assert output_path.read_bytes() != original


def test_init_writes_an_absolute_path_across_windows_drives(run_cli, monkeypatch):
    monkeypatch.setattr("os.path.relpath", lambda path, start: ntpath.relpath(f"C:{path}", f"D:{start}"))
    run_cli("init", "flats.csv", "-o", "output.yaml")
    assert Path("flats.csv").resolve().as_posix() in Path("output.yaml").read_text()
