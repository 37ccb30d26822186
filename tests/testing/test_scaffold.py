import runpy
import tomllib

import pytest
import yaml

import cbrkit
from cbrkit.config import read_config
from cbrkit.config.catalogue import KINDS
from cbrkit.testing.scaffold import USAGE, write_package


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_new_package_passes_its_test_and_can_be_named(kind, tmp_path, monkeypatch):
    directory = write_package(f"my-{kind}", kind, tmp_path / "new")
    monkeypatch.syspath_prepend(directory)
    runpy.run_path(str(directory / f"tests/test_cbrkit_my_{kind}.py"))["test_conforms"]()

    entry_points = tomllib.loads((directory / "pyproject.toml").read_text())["project"]["entry-points"]
    assert entry_points == {f"cbrkit.{kind}": {f"my-{kind}": f"cbrkit_my_{kind}:My{kind.title()}"}}
    keys = {
        "problem": {"x": "number"},
        "solution": {"y": "number"},
        "plugins": [directory / f"cbrkit_my_{kind}/__init__.py"],
    }
    resolved_config = read_config(keys | yaml.safe_load(USAGE[kind].replace("NAME", f"my-{kind}")), trust=True)
    assert (kind, f"my-{kind}") in resolved_config.registry.local


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [("linear", "measure", "taken"), ("../x", "measure", "lower-case"), ("x", "mesure", "did you mean 'measure'")],
)
def test_bad_arguments_write_nothing(name, kind, message, tmp_path):
    with pytest.raises(cbrkit.Error, match=message):
        write_package(name, kind, tmp_path / "new")
    assert not list(tmp_path.iterdir())


def test_nonempty_directory_is_not_modified(tmp_path):
    (tmp_path / "pyproject.toml").write_text("mine")
    with pytest.raises(cbrkit.Error, match="not empty"):
        write_package("x", "measure", tmp_path)
    assert (tmp_path / "pyproject.toml").read_text() == "mine"


def test_a_name_may_be_that_of_a_class_that_the_starter_imports(tmp_path):
    directory = write_package("field", "measure", tmp_path)
    assert runpy.run_path(str(directory / "cbrkit_field/__init__.py"))["FieldPlugin"].name == "field"
