"""Formats attribute weights and tuned settings as sections of the YAML config."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from cbrkit.core import fold
from cbrkit.engine import Engine
from cbrkit.io import dump_yaml


def dump_weights_yaml(engine: Engine, weights: Mapping[str, float], profile: str | None) -> str:
    """Return the config's `problem` section, or the profile's section, with `weights` applied."""
    similarity = engine.context.get_cycle(profile).search.metric.similarity
    changed_weights = {
        name: _simplify_number(weight)
        for name, weight in similarity.reweighted(weights).weights.items()
        if weight != similarity.weights[name]
    }
    config_directory = engine.context.resolved_config.config_directory
    if profile is None:
        declarations = {name: declaration.to_config() for name, declaration in engine.config.problem.items()}
        return dump_yaml({"problem": _to_yaml_value(_apply_weights(declarations, changed_weights), config_directory)})
    profile_config = engine.config.profiles[profile].to_config()
    problem = {fold(name): options for name, options in profile_config.get("problem", {}).items()}
    for name, weight in changed_weights.items():
        problem[fold(name)] = {**problem.get(fold(name), {}), "weight": weight}
    return dump_yaml({"profiles": {profile: _to_yaml_value(profile_config | {"problem": problem}, config_directory)}})


def dump_tuned_yaml(engine: Engine) -> str:
    """Return the sections of the config that tuning writes."""
    config = engine.config
    sections = {
        "problem": {name: declaration.to_config() for name, declaration in config.problem.items()},
        "retrieve": config.retrieve.to_config(),
        "reuse": config.reuse.to_config(),
        "tuned": config.tuned and config.tuned.to_config(),
    }
    directory = engine.context.resolved_config.config_directory
    return dump_yaml({key: _to_yaml_value(section, directory) for key, section in sections.items()})


def _apply_weights(
    declarations: Mapping[str, object], weights: Mapping[str, float], prefix: str = ""
) -> dict[str, object]:
    section = {}
    for name, declaration in declarations.items():
        options: dict[str, Any] = dict(declaration) if isinstance(declaration, Mapping) else {"type": declaration}
        if "attributes" in options:
            options["attributes"] = _apply_weights(options["attributes"], weights, f"{prefix}{name}.")
        if prefix + name in weights:
            options["weight"] = weights[prefix + name]
        section[name] = options["type"] if options.keys() == {"type"} else options
    return section


def _simplify_number(weight: float) -> float:
    return int(weight) if weight.is_integer() and weight < 2**53 else weight


def _to_yaml_value(value: object, config_directory: Path) -> object:
    """Make paths relative to `config_directory`, and replace a Python object with its name."""
    if isinstance(value, Mapping):
        return {key: _to_yaml_value(item, config_directory) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_yaml_value(item, config_directory) for item in value]
    if isinstance(value, Path) or (isinstance(value, str) and value.startswith(f"{config_directory}{os.sep}")):
        return Path(os.path.relpath(config_directory / value, config_directory)).as_posix()
    return to_jsonable_python(value, fallback=lambda item: getattr(item, "__name__", type(item).__name__))
