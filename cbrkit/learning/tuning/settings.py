"""Reading and replacing the config settings that tuning learns."""

from collections.abc import Mapping
from dataclasses import replace

from cbrkit.config import Config, ResolvedConfig
from cbrkit.config.attributes import Declaration, iter_declarations
from cbrkit.config.tuning_record import compute_checksum
from cbrkit.core.plugin import to_config_value

DEFAULT_SETTINGS = {"measure": None, "missing": 0.0, "weight": 1.0}

type AttributeSettings = Mapping[str, Mapping[str, object]]
"""The dotted name of an attribute or a nested object -> key -> value."""


def get_declarations(config: Config) -> dict[str, Declaration]:
    """Return the problem's attributes and nested objects by dotted name."""
    return {".".join(path): declaration for path, declaration in iter_declarations(config.problem)}


def replace_config_fields(resolved_config: ResolvedConfig, **fields: object) -> ResolvedConfig:
    """Return a copy with other top-level fields."""
    return replace(resolved_config, config=resolved_config.config.model_copy(update=fields))


def apply_attribute_settings(resolved_config: ResolvedConfig, settings: AttributeSettings) -> ResolvedConfig:
    """Return a copy with `settings`. A default value counts as unset, so that it is not saved."""

    def update_declarations(declarations: Mapping[str, Declaration], prefix: str) -> dict[str, Declaration]:
        copies = {}
        for name, declaration in declarations.items():
            changes = dict(settings.get(prefix + name, {}))
            unset_keys = [key for key, value in changes.items() if value == DEFAULT_SETTINGS[key]]
            if declaration.attributes:
                changes["attributes"] = update_declarations(declaration.attributes, f"{prefix}{name}.")
            copies[name] = declaration.model_copy(update=changes)
            copies[name].model_fields_set.difference_update(unset_keys)
        return copies

    return replace_config_fields(resolved_config, problem=update_declarations(resolved_config.config.problem, ""))


def remove_tuned_settings(resolved_config: ResolvedConfig) -> ResolvedConfig:
    """Reset the learned settings that the user has not edited, and remove the tuning record."""
    config = resolved_config.config
    defaults = {
        name: {key: value for key, value in DEFAULT_SETTINGS.items() if _is_learned(config, name, declaration, key)}
        for name, declaration in get_declarations(config).items()
    }
    return replace_config_fields(apply_attribute_settings(resolved_config, defaults), tuned=None)


def get_edited_settings(config: Config) -> AttributeSettings:
    """Return the weights that tuning did not write, and the learned settings that were edited afterwards."""
    checksums = config.tuned.learned if config.tuned else {}
    return {
        name: {
            key: getattr(declaration, key)
            for key in DEFAULT_SETTINGS
            if (key == "weight" or f"{name}.{key}" in checksums) and not _is_learned(config, name, declaration, key)
        }
        for name, declaration in get_declarations(config).items()
    }


def compute_reuse_checksum(config: Config) -> str:
    """Return the checksum of the `retrieve` and `reuse` sections."""
    return compute_checksum([config.retrieve.to_config(), config.reuse.to_config()])


def _is_learned(config: Config, name: str, declaration: Declaration, key: str) -> bool:
    """Return whether a setting is as tuning wrote it. A weight that is marked `fixed` belongs to the user."""
    checksum = config.tuned.learned.get(f"{name}.{key}") if config.tuned else None
    if checksum is None or (key == "weight" and declaration.fixed):
        return False
    return checksum == compute_checksum(to_config_value(getattr(declaration, key)))
