"""Creates an engine from a config."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NotRequired, TypedDict, cast, overload

from pydantic import BaseModel, ValidationError

from cbrkit.config import ResolvedConfig, read_config
from cbrkit.core import ConfigError
from cbrkit.core.logs import log_duration
from cbrkit.core.plugin import extract_config_issues
from cbrkit.engine.ambiguous_store import AmbiguousStore
from cbrkit.engine.context import EngineContext
from cbrkit.engine.engine import Engine
from cbrkit.engine.label_validation import validate_config_labels
from cbrkit.engine.partitioned_engine import PartitionedEngine
from cbrkit.engine.partitions import PartitionedContext, check_store_is_unpartitioned
from cbrkit.store import Store
from cbrkit.store.backends.sqlite import SQLite

type ConfigSource = str | os.PathLike[str] | Mapping[str, Any]


class ModelTypes[Problem: BaseModel = Any, Solution: BaseModel = Any](TypedDict, total=False):
    """The `models` argument of `load`: the application's pydantic models, by role."""

    problem: type[Problem]
    solution: type[Solution]


class ModelConfig[Problem: BaseModel = Any, Solution: BaseModel = Any](TypedDict):
    """A config mapping, as a type checker sees it in order to infer the engine's models."""

    problem: type[Problem] | Mapping[str, object]
    solution: NotRequired[type[Solution] | Mapping[str, object]]
    name: NotRequired[str]
    cases: NotRequired[object]
    read: NotRequired[object]
    id: NotRequired[str]
    partition_by: NotRequired[str]
    info: NotRequired[object]
    retrieve: NotRequired[object]
    reuse: NotRequired[object]
    revise: NotRequired[object]
    retain: NotRequired[object]
    profiles: NotRequired[object]
    expect: NotRequired[object]
    tuned: NotRequired[object]
    store: NotRequired[object]
    plugins: NotRequired[object]


@overload
def load[Problem: BaseModel = Any, Solution: BaseModel = Any](
    config: ModelConfig[Problem, Solution],
    *,
    cases: object = None,
    store: ConfigSource | Store | None = None,
    trust: bool = False,
) -> Engine[Problem, Solution]: ...
@overload
def load[Problem: BaseModel = Any, Solution: BaseModel = Any](
    config: ConfigSource,
    *,
    cases: object = None,
    store: ConfigSource | Store | None = None,
    trust: bool = False,
    models: ModelTypes[Problem, Solution] | None = None,
) -> Engine[Problem, Solution]: ...
@overload
def load(
    config: ConfigSource,
    *,
    cases: object = None,
    store: ConfigSource | Store | None = None,
    trust: bool = False,
    models: Mapping[str, type[BaseModel]] | None,
) -> Engine: ...
def load(
    config: ConfigSource,
    *,
    cases: object = None,
    store: ConfigSource | Store | None = None,
    trust: bool = False,
    models: Mapping[str, object] | None = None,
) -> Engine:
    """Create an engine from a YAML file or a mapping.

    Args:
        config: The path of a YAML file, or a mapping with the same keys.
        cases: A table or a path that replaces the config's `cases`. A mapping's `store` is still used. A YAML
            file's is not, and if it declares one, a write needs `store`.
        store: A path, URL, mapping or `Store` that replaces the config's `store`.
        trust: Whether to run the local Python files that the config lists under `plugins`.
        models: The pydantic models in which `problem` and `solution` are returned.

    Returns:
        The engine, with its cases read and its stored changes applied.

    Raises:
        ConfigError: The config is invalid. The message lists every invalid key.
        DataError: The cases do not fit the config.
        StoreError: The store cannot be opened.

    Example:
        >>> config = {"problem": {"area": "number"}, "solution": {"price": "number"}}
        >>> load(config, cases=[{"area": 50, "price": 200}, {"area": 90, "price": 320}])
        <Engine of 2 cases>
    """
    model_types = cast("Mapping[str, type[BaseModel]] | None", models)
    resolved_config = resolve_config(config, cases=cases, store=store, trust=trust, models=model_types)
    with log_duration("engine", "Loaded %s", resolved_config.path or resolved_config.config.name or "a config mapping"):
        if resolved_config.config.partition_by:
            return PartitionedEngine(PartitionedContext.open(resolved_config))
        check_store_is_unpartitioned(resolved_config)
        engine: Engine = Engine(EngineContext.open(resolved_config))
        validate_config_labels(resolved_config, engine.context.repository.cases)
        return engine


def resolve_config(
    config: ConfigSource,
    *,
    cases: object = None,
    store: ConfigSource | Store | None = None,
    trust: bool = False,
    models: Mapping[str, type[BaseModel]] | None = None,
) -> ResolvedConfig:
    """Validate a config and choose its cases and its store, without reading either.

    Args:
        config: As for `load`, like the other arguments.

    Returns:
        The config that `load` would use.

    Raises:
        ConfigError: The config or `store` is invalid.

    Example:
        >>> resolve_config({"problem": {"area": "number"}}).schema.problem[0].name
        'area'
    """
    resolved_config = read_config(config, trust=trust, models=models)
    overrides: dict[str, object] = {}
    if cases is not None:
        overrides["cases"] = _make_paths_absolute(cases)
        declared_store = resolved_config.config.store
        if resolved_config.path and declared_store and declared_store.is_persistent:
            overrides["store"] = AmbiguousStore(config_path=resolved_config.path)
    elif resolved_config.path and not resolved_config.config.store:
        overrides["store"] = SQLite(path=resolved_config.path.with_suffix(".sqlite"))
    if store is not None:
        try:
            overrides["store"] = Store.model_validate(store, context={"registry": resolved_config.registry})
        except ValidationError as error:
            raise ConfigError("; ".join(f"store: {message}" for _, message in extract_config_issues(error))) from None
    return replace(resolved_config, config=resolved_config.config.model_copy(update=overrides))


def _make_paths_absolute(table: object) -> object:
    """A path in a call is relative to the working directory, not to the config's directory."""
    if isinstance(table, list | tuple) and all(isinstance(item, str | os.PathLike) for item in table):
        return [_make_paths_absolute(item) for item in table]
    if isinstance(table, str | os.PathLike) and "://" not in str(table):
        return os.path.abspath(table)
    return table
