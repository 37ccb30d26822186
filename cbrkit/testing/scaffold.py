"""Writes a new plugin package from a template."""

import keyword
import re
from importlib.resources import files
from pathlib import Path

from cbrkit.config.catalogue import get_base_class
from cbrkit.core import ConfigError, Registry, quote

PYPROJECT_TEMPLATE = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "{distribution}"
version = "0.1.0"
description = "The {kind} `{name}` for cbrkit"
readme = "README.md"
requires-python = ">=3.14"
dependencies = ["cbrkit-engine"]

[project.entry-points."cbrkit.{kind}"]
{name} = "{module}:{class_name}"

[tool.hatch.build.targets.wheel]
packages = ["{module}"]

[tool.pytest.ini_options]
pythonpath = ["."]
"""
TEST_TEMPLATE = """\
from cbrkit.testing import check_plugin

from {module} import {class_name}


def test_conforms():
    check_plugin({class_name})
"""
README_TEMPLATE = """\
# {distribution}

The {kind} `{name}` for cbrkit. Its code is in `{module}/__init__.py`. In an environment that has cbrkit:

```sh
pip install -e . pytest
pytest
cbrkit plugins {name}
```

It can then be used by its name:

```yaml
{usage}
```
"""
USAGE = {
    "type": "problem:\n  code: NAME",
    "measure": "problem:\n  code: {type: category, measure: NAME}",
    "aggregate": "retrieve: {aggregate: NAME}",
    "retriever": "retrieve: NAME",
    "reuser": "reuse: NAME",
    "adapter": "reuse: {use: vote, adapt: [NAME]}",
    "reviser": "revise: [NAME]",
    "policy": "retain: NAME",
    "reader": "cases: cases.NAME",
    "importer": "# cbrkit import cases.NAME -o cases.yaml\nname: imported",
    "store": "store: {use: NAME}",
}


def write_package(name: str, kind: str, output_directory: Path | None = None) -> Path:
    """Write a package with a working plugin and its test, into a directory that is new or empty."""
    base = get_base_class(kind)
    name = name.removeprefix("cbrkit-").removeprefix("cbrkit_")
    if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name):
        raise ConfigError(f"the name is {quote(name)}; write lower-case words, such as postcode or part_number")
    if name in Registry().names(base) or name == "engine":
        raise ConfigError(f"the name {quote(name)} is taken; choose another for your {kind}")
    distribution = f"cbrkit-{name.replace('_', '-')}"
    module = f"cbrkit_{name.replace('-', '_')}"
    output_directory = output_directory or Path(distribution)
    if output_directory.exists() and any(output_directory.iterdir()):
        raise ConfigError(f"{output_directory} is not empty; name another directory with -o")
    source = files("cbrkit.testing").joinpath("templates", f"{kind}.py").read_text(encoding="utf-8")
    class_name = "".join(word.title() for word in re.split("[-_]", name))
    if keyword.iskeyword(class_name) or re.search(rf"\b{class_name}\b", source):
        class_name += "Plugin"
    usage = USAGE[kind].replace("NAME", name)
    substitutions = {
        "name": name,
        "kind": kind,
        "distribution": distribution,
        "module": module,
        "class_name": class_name,
        "usage": usage,
    }
    contents = {
        "pyproject.toml": PYPROJECT_TEMPLATE.format(**substitutions),
        "README.md": README_TEMPLATE.format(**substitutions),
        f"{module}/__init__.py": source.replace("Starter", class_name).replace('"starter"', f'"{name}"'),
        f"{module}/py.typed": "",
        f"tests/test_{module}.py": TEST_TEMPLATE.format(**substitutions),
    }
    for path, content in contents.items():
        (output_directory / path).parent.mkdir(parents=True, exist_ok=True)
        (output_directory / path).write_text(content, encoding="utf-8")
    return output_directory
