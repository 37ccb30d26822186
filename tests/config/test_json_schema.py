from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from cbrkit.config.catalogue import BUILT_IN, list_plugins
from cbrkit.config.json_schema import build_json_schema
from cbrkit.testing.plugins import EXAMPLE_SETTING_KEYS

ROOT = Path(__file__).parents[2]
CONFIG_BUILDERS = {
    "type": lambda keys: {"problem": {"x": {"type": keys.pop("use"), **keys}}},
    "measure": lambda keys: {"problem": {"x": {"type": "number", "measure": keys}}},
    "aggregate": lambda keys: {"retrieve": {"aggregate": keys}},
    "retriever": lambda keys: {"retrieve": keys},
    "reuser": lambda keys: {"reuse": keys},
    "adapter": lambda keys: {"reuse": {"adapt": [keys]}},
    "reviser": lambda keys: {"revise": [keys]},
    "policy": lambda keys: {"retain": keys},
    "store": lambda keys: {"store": keys},
}


@pytest.fixture(scope="module")
def is_valid():
    schema = build_json_schema()
    Draft202012Validator.check_schema(schema)
    return lambda keys: Draft202012Validator(schema).is_valid({"problem": {"x": "number"}} | keys)


@pytest.mark.slow
def test_every_config_of_the_project_is_valid(is_valid):
    configs = [example["config"] for example in yaml.safe_load((ROOT / "tests/integration/contract.yaml").read_text())]
    documents = (yaml.safe_load(path.read_text(encoding="utf-8")) for path in ROOT.glob("examples/*/*.yaml"))
    configs += [keys for keys in documents if isinstance(keys, dict) and "problem" in keys]
    assert [config for config in configs if not is_valid(config)] == []


@pytest.mark.slow
def test_every_example_of_a_built_in_is_valid(is_valid):
    entries = [entry for entry in list_plugins() if entry.source == BUILT_IN and entry.kind in CONFIG_BUILDERS]
    for entry in entries:
        for example in entry.plugin.examples:
            keys = {"use": entry.name} | {key: example[key] for key in example if key not in EXAMPLE_SETTING_KEYS}
            assert is_valid(yaml.safe_load(yaml.safe_dump(CONFIG_BUILDERS[entry.kind](keys)))), (entry.name, example)


@pytest.mark.parametrize(
    "text",
    [
        "problem: {a: {attributes: {b: number}, weight: 2}, c: {type: ordinal, values: [1, 2]}}",
        "info: [dealer, 2020]",
        "info: {listed: date}",
        "retrieve: {k: 3}",
        "retrieve: diverse",
        "revise: {use: bounds, min: 0}",
        "retain: [always, never]",
        "store: learned.sqlite",
        "plugins: mine.py",
        "profiles: {cheap: {problem: {x: 3, y: {measure: linear}}}}",
    ],
)
def test_short_forms_are_valid(is_valid, text):
    assert is_valid(yaml.safe_load(text))


@pytest.mark.parametrize(
    "text",
    [
        "problme: {}",
        "problem: {x: nubmer}",
        "problem: {x: ordinal}",
        "problem: {x: {type: number, values: [a]}}",
        "problem: {x: {type: number, weight: -1}}",
        "problem: {x: {type: number, measure: {use: linear, maks: 3}}}",
        "retrieve: {k: 0}",
        "retrieve: {bound: 2}",
        "retrieve: {aggregate: minkowski}",
        "reuse: {weights: heavy}",
        "revise: [bonds]",
    ],
)
def test_invalid_config_is_rejected(is_valid, text):
    assert not is_valid(yaml.safe_load(text))


def test_descriptions_omit_doctests():
    assert ">>>" not in str(build_json_schema())
