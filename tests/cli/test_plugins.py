import json
from pathlib import Path

import pytest

import cbrkit

PLUGIN_SOURCE = '''
from pathlib import Path
from cbrkit import Measure

Path("imported").touch()

class Half(Measure):
    """Always a half."""

    name = "half"

    def similarity(self, query, case):
        return 0.5
'''
CONFIG = "plugins: [local.py]\ncases: [{x: a}]\nproblem: {x: {type: category, measure: half}}"


def create_config(measure):
    return {"cases": [{"x": "a"}], "problem": {"x": {"type": "category", "measure": measure}}}


@pytest.fixture
def install_plugin(tmp_path, monkeypatch):
    """Put a distribution with one measure on sys.path."""
    monkeypatch.syspath_prepend(tmp_path)

    def install_plugin(package, name, source):
        (tmp_path / f"{package}.py").write_text(source)
        metadata_directory = tmp_path / f"{package}-1.dist-info"
        metadata_directory.mkdir()
        (metadata_directory / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        (metadata_directory / "entry_points.txt").write_text(f"[cbrkit.measure]\n{name} = {package}:Half\n")
        monkeypatch.syspath_prepend(tmp_path)

    return install_plugin


def test_broken_plugin_affects_only_configs_that_use_it(run_cli, install_plugin):
    install_plugin("valid_package", "half", PLUGIN_SOURCE)
    install_plugin("broken_package", "broken", "raise RuntimeError('no licence')")
    assert cbrkit.load(create_config("equality")).retrieve({"x": "a"})[0].similarity == 1
    assert not Path("imported").exists()
    assert cbrkit.load(create_config("half")).retrieve({"x": "a"})[0].similarity == 0.5
    with pytest.raises(cbrkit.ConfigError, match=r"problem\.x\.measure: .*broken_package.*no licence"):
        cbrkit.load(create_config("broken"))

    exit_code, stdout, stderr = run_cli("plugins", "measure")
    lines = [line.split() for line in stdout.splitlines()]
    assert exit_code == 0
    assert "no licence" in stderr
    assert ["measure", "half", "valid_package"] in lines
    assert ["measure", "broken", "broken_package", "(broken)"] in lines
    assert '"half"' in run_cli("schema").stdout


def test_duplicate_plugin_name_is_an_error(run_cli, install_plugin):
    install_plugin("first_package", "half", PLUGIN_SOURCE)
    install_plugin("second_package", "half", PLUGIN_SOURCE)
    with pytest.raises(cbrkit.ConfigError, match=r"first_package.*second_package"):
        cbrkit.load(create_config("half"))


def test_local_plugin_runs_only_when_trusted(run_cli):
    Path("local.py").write_text(PLUGIN_SOURCE)
    Path("local.yaml").write_text(CONFIG)
    for arguments in (["retrieve", "local.yaml", "x=a"], ["plugins", "--config", "local.yaml"]):
        exit_code, _, stderr = run_cli(*arguments)
        assert exit_code == 2
        assert "--trust" in stderr
        assert not Path("imported").exists()
    retrieval = json.loads(run_cli("retrieve", "local.yaml", "x=a", "--trust", "--format", "json").stdout)
    assert retrieval["matches"][0]["similarity"] == 0.5
    assert "Always a half." in run_cli("plugins", "half", "--config", "local.yaml", "--trust").stdout
    with pytest.raises(cbrkit.ConfigError, match="unknown measure 'half'"):
        cbrkit.load(create_config("half"))


@pytest.mark.parametrize(
    ("source", "expected_text"),
    [(PLUGIN_SOURCE.replace('"half"', '"linear"'), "already a measure named 'linear'"), ("1 +", "local.py")],
)
def test_invalid_local_plugin_is_reported(run_cli, source, expected_text):
    Path("local.py").write_text(source)
    Path("local.yaml").write_text(CONFIG)
    exit_code, _, stderr = run_cli("retrieve", "local.yaml", "x=a", "--trust")
    assert exit_code == 2
    assert expected_text in stderr


def test_plugin_options_are_listed(run_cli):
    (entry,) = json.loads(run_cli("plugins", "minkowski", "--format", "json").stdout)
    assert [(option["name"], option["takes"], option["default"]) for option in entry["options"]] == [
        ("p", "number", None)
    ]
    assert "did you mean 'minkowski'" in run_cli("plugins", "minkovski").stderr


def test_schema_and_new_plugin_write_files(run_cli):
    assert run_cli("schema", "-o", "schema.json").exit_code == 0
    assert "problem" in json.loads(Path("schema.json").read_text())["properties"]
    assert run_cli("new-plugin", "cautious", "--kind", "reviser").stdout == "cbrkit-cautious\n"
    assert "class Cautious(Reviser)" in Path("cbrkit-cautious/cbrkit_cautious/__init__.py").read_text()
