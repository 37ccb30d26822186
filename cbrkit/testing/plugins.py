"""Checks a plugin of any kind on its `examples`."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from cbrkit.cases import AttributeType
from cbrkit.config.catalogue import list_plugins
from cbrkit.config.taxonomy_files import read_taxonomy
from cbrkit.core import Plugin, Registry
from cbrkit.core.plugin import extract_config_issues
from cbrkit.similarity import Measure
from cbrkit.testing import phases, readers, similarity, stores
from cbrkit.testing.assertions import ConformanceError, assert_true, check_contract

CHECKS: Mapping[str, Callable[..., None]] = {
    "type": similarity.check_type,
    "measure": similarity.check_measure,
    "aggregate": similarity.check_aggregate,
    "retriever": phases.check_retriever,
    "reuser": phases.check_reuser,
    "adapter": phases.check_adapter,
    "reviser": phases.check_reviser,
    "policy": phases.check_policy,
    "reader": readers.check_reader,
    "importer": readers.check_importer,
    "store": stores.check_store,
}
EXAMPLE_SETTING_KEYS = ("type", "samples", "sample", "config")


def check_plugin(plugin: type[Plugin]) -> None:
    """Check a plugin class with each of its `examples`.

    An example is a mapping of options, as in YAML. Its keys `type`, `samples`, `sample` and `config` are arguments for
    the check of the plugin's kind instead.

    Args:
        plugin: The class, of any kind.

    Raises:
        ConformanceError: The plugin violates a contract.

    Example:
        >>> from cbrkit.testing.templates.reviser import Starter
        >>> check_plugin(Starter)
    """
    if not plugin.examples:
        raise ConformanceError(f"{plugin.__name__} must have at least one example")
    for example in plugin.examples:
        settings = {
            key: example[key] for key in EXAMPLE_SETTING_KEYS if key in example and key not in plugin.model_fields
        }
        options = {key: value for key, value in example.items() if key not in settings}
        with tempfile.TemporaryDirectory() as directory:
            context = {"folder": Path(directory), "read_tree": read_taxonomy}
            instance = _create_instance(plugin, options, context)
            _check_description(instance)
            _check_options_round_trip(instance, context)
            if isinstance(instance, Measure) and "type" not in settings:
                for type_settings in _iter_suitable_types(instance, settings.get("samples")):
                    CHECKS[plugin.kind](instance, **settings | type_settings)
            else:
                CHECKS[plugin.kind](instance, **settings)


def _create_instance(plugin: type[Plugin], options: Mapping[str, object], context: Mapping[str, object]) -> Plugin:
    try:
        return plugin.model_validate(options, context=context)
    except ValidationError as error:
        issues = (": ".join([*map(str, key_path), message]) for key_path, message in extract_config_issues(error))
        raise ConformanceError(
            f"{plugin.__name__} must list options that it takes in `examples`; but {'; '.join(issues)}"
        ) from None


def _check_description(instance: Plugin) -> None:
    plugin = type(instance)
    with check_contract(instance, "have a `name`, a docstring, and a description of each option"):
        assert_true(vars(plugin).get("name"), "it has no name of its own")
        assert_true(plugin.__doc__, "it has no docstring")
        undescribed_options = [name for name, field in plugin.model_fields.items() if not field.description]
        assert_true(not undescribed_options, f"there is none for {', '.join(undescribed_options)}")


def _check_options_round_trip(instance: Plugin, context: Mapping[str, object]) -> None:
    plugin, registry = type(instance), Registry()
    with check_contract(instance, "read the options that it writes"):
        registry.local[plugin.kind, plugin.name] = plugin
        serialized = instance.to_config()
        keys = {"use": serialized} if isinstance(serialized, str) else serialized
        parsed = plugin.base().model_validate(keys, context={**context, "registry": registry})
        assert_true(parsed.to_config() == serialized, f"{serialized!r:.300} came back changed")


def _iter_suitable_types(measure: Measure, samples: Sequence[object] | None) -> Iterator[dict[str, object]]:
    """Yield settings for each installed type that `measure.check` accepts; without a `check`, for categories."""
    suitable_type_count = 0
    for entry in list_plugins(kind="type"):
        if entry.plugin is None or (type(measure).check is Measure.check and entry.name != "category"):
            continue
        options = {key: value for key, value in entry.plugin.examples[0].items() if key not in EXAMPLE_SETTING_KEYS}
        with suppress(ValueError):
            candidate = entry.plugin.model_validate(options)
            assert isinstance(candidate, AttributeType)
            measure.check(candidate)
            values = samples or similarity.get_type_samples(candidate)
            for value in values:
                candidate.parse(value)
            suitable_type_count += 1
            yield {"type": candidate, "samples": values}
    if not suitable_type_count:
        raise ConformanceError(f"{measure.label} must suit some type; name one under `type` in `examples`")
