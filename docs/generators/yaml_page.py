"""The YAML reference, from the pydantic models of the config and the built-in plugins."""

import json
from collections.abc import Iterator
from typing import get_args, get_origin

from cbrkit.config import Config
from cbrkit.config.catalogue import BUILT_IN, KINDS, OptionDescription, describe_options, list_plugins
from cbrkit.core import Options, Plugin
from cbrkit.testing.plugins import EXAMPLE_SETTING_KEYS
from docs.generators.markdown import (
    GENERATED_NOTE,
    format_code_list,
    format_table,
    get_description,
    get_description_line,
)

type KeyPaths = dict[type[Options], str]
"""Each group of keys that is not a plugin, with the key path at which it first occurs."""


def iter_yaml_blocks() -> Iterator[str]:
    yield "# YAML reference"
    yield (
        f"{GENERATED_NOTE} A plugin is given as its name, or as `{{use: name, option: ...}}`. "
        "An unknown key is an error."
    )
    yield "Built-in plugins: " + ", ".join(f"[{kind}](#kind-{kind})" for kind in KINDS) + "."
    key_paths: KeyPaths = {}
    _collect_groups(Config, "", key_paths)
    for model, key_path in key_paths.items():
        yield f"## `{key_path}`" if key_path else "## The config"
        yield get_description(model.__doc__)
        yield _format_options(model, "", {})
    for kind in KINDS:
        yield f"## Kind: {kind}"
        yield from _iter_plugin_blocks(kind, key_paths)


def _iter_plugin_blocks(kind: str, key_paths: KeyPaths) -> Iterator[str]:
    names_by_plugin: dict[type[Plugin], list[str]] = {}
    for entry in list_plugins(kind=kind):
        if entry.source == BUILT_IN:
            assert entry.plugin, entry.error
            names_by_plugin.setdefault(entry.plugin, []).append(entry.name)
    first_plugin_by_option: dict[OptionDescription, str] = {}
    for plugin, names in names_by_plugin.items():
        heading = f"**{format_code_list(names)}**: {get_description_line(plugin.__doc__)}"
        if options := {key: value for key, value in plugin.examples[0].items() if key not in EXAMPLE_SETTING_KEYS}:
            example = {"type" if kind == "type" else "use": plugin.name, **options}
            heading += f" Example: `{json.dumps(example, ensure_ascii=False)}`"
        yield heading
        yield _format_options(plugin, plugin.name, first_plugin_by_option)
        documented_count = len(key_paths)
        for name, field in plugin.model_fields.items():
            _collect_groups(field.annotation, field.alias or name, key_paths)
        for model, key_path in list(key_paths.items())[documented_count:]:
            yield f"`{key_path}`: {get_description(model.__doc__)}"
            yield _format_options(model, "", {})


def _format_options(
    model: type[Options], plugin_name: str, first_plugin_by_option: dict[OptionDescription, str]
) -> str:
    """Return a table of options. One that an earlier plugin has too only refers to that plugin."""
    rows = []
    shared_options: dict[str, list[str]] = {}
    for option in describe_options(model):
        first_plugin = first_plugin_by_option.setdefault(option, plugin_name)
        if first_plugin != plugin_name:
            shared_options.setdefault(first_plugin, []).append(option.name)
        else:
            default = {None: "required", "null": ""}.get(option.default, f"`{option.default}`")
            rows.append((f"`{option.name}`", option.type_description, default, option.description))
    references = "; ".join(f"{format_code_list(names)} as in `{name}`" for name, names in shared_options.items())
    table = format_table(("Key", "Takes", "Default", "Meaning"), rows)
    return "\n\n".join(filter(None, [references and f"Takes {references}.", table]))


def _collect_groups(annotation: object, key_path: str, key_paths: KeyPaths) -> None:
    is_group = isinstance(annotation, type) and issubclass(annotation, Options) and not issubclass(annotation, Plugin)
    if is_group and annotation not in key_paths:
        key_paths[annotation] = key_path
        annotation.model_rebuild()
        for name, field in annotation.model_fields.items():
            _collect_groups(field.annotation, f"{key_path}.{field.alias or name}".lstrip("."), key_paths)
    for argument in get_args(annotation):
        _collect_groups(argument, f"{key_path}.NAME" if get_origin(annotation) is dict else key_path, key_paths)
