"""Reads and validates a config, reporting all errors at once, and builds the components that it describes."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from cbrkit.cases import CaseBase, Role, Schema
from cbrkit.cases.filters.parser import parse_clauses
from cbrkit.cases.partition import Partitioning
from cbrkit.config.attributes import Declaration, SimilarityOptions, iter_declarations, validate_names
from cbrkit.config.derived_attributes import DefinitionError, create_derived_schema
from cbrkit.config.model import Config, Profile
from cbrkit.config.partitioning import check_partition_attribute, declare_partition_attribute
from cbrkit.config.pydantic_models import adapt_type_to_field, has_field, is_application_model
from cbrkit.config.taxonomy_files import read_taxonomy
from cbrkit.config.taxonomy_lookup import create_subtree_lookup
from cbrkit.core import ConfigError, Registry, fold, quote, unknown
from cbrkit.core.plugin import ConfigIssue, KeyPath, extract_config_issues
from cbrkit.cycle import Cycle, Phases
from cbrkit.io.parsing.filters import normalize_untyped_values
from cbrkit.io.yaml_text import Document, read_yaml
from cbrkit.retrieve import Retriever, Search
from cbrkit.retrieve.retriever import NearestCases
from cbrkit.revise.revisers.exclusion import get_implied_revisers
from cbrkit.revise.revisers.model_check import get_model_revisers
from cbrkit.similarity import Criterion, Measure, Metric, Similarity

type Models = Mapping[str, type[BaseModel]]
"""The application's pydantic models, by role."""

ROLES: tuple[Role, ...] = ("problem", "solution", "info")
_COMMON_RETRIEVER_OPTIONS = ("k", "aggregate", "min_similarity", "where")


@dataclass(frozen=True)
class ResolvedConfig:
    """A validated config with its location, plugins and models. `read_config` creates it.

    Example:
        >>> resolved = read_config({"problem": {"area": "number"}, "retrieve": {"k": 2}})
        >>> resolved.build_phases().retriever.k
        2
    """

    config: Config
    path: Path | None
    """The YAML file, or None if the config was a mapping."""
    config_directory: Path
    """The base of the config's relative paths."""
    registry: Registry
    models: Models

    @cached_property
    def schema(self) -> Schema:
        """The schema of the declared attributes."""
        attributes = []
        aliases = {}
        taxonomies = {}
        definitions = {}
        for role in ROLES:
            for path, declaration in iter_declarations(getattr(self.config, role)):
                aliases[path] = declaration.aliases
                if declaration.type:
                    attributes.append((path, declaration.type, role))
                if definition := declaration.definition:
                    definitions[path] = definition
                if lookup := create_subtree_lookup(declaration):
                    taxonomies[".".join(path)] = lookup
        key_name = self.config.partition_by
        allowed_keys = declare_partition_attribute(attributes, aliases, key_name) if key_name else None
        attributes = [
            (path, adapt_type_to_field(attribute_type, self.models.get(role), path), role)
            for path, attribute_type, role in attributes
        ]
        create_schema = partial(Schema, id=self.config.id, models=self.models, aliases=aliases)
        schema = create_derived_schema(attributes, definitions, create_schema)
        schema.partitioning = Partitioning(schema.find(key_name), allowed_keys) if key_name else None
        schema.taxonomies = taxonomies
        schema.normalize_values = partial(normalize_untyped_values, reading=self.config.read)
        return schema

    def build_similarity(self, profile: str | None = None) -> Similarity:
        """Return the similarity model of the named `profile`, or of the main config."""
        overrides = {fold(name): options for name, options in self._get_profile(profile).problem.items()}
        criteria = []
        weights = {}
        for path, declaration in iter_declarations(self.config.problem):
            name = ".".join(path)
            declaration = _apply_overrides(declaration, overrides.get(fold(name)))
            weights[name] = declaration.weight
            if declaration.type:
                measure = declaration.measure or self.registry.find(Measure, declaration.type.default_measure)()
                assert isinstance(measure, Measure)
                criteria.append(Criterion(self.schema.by_name[name], measure, declaration.missing))
        return Similarity(self.schema, tuple(criteria), self._build_retriever(profile).aggregate, weights)

    def build_cycle(self, cases: CaseBase, profile: str | None = None) -> Cycle:
        """Return the phases of `profile`, bound to `cases`."""
        similarity = replace(self.build_similarity(profile), schema=cases.schema)
        return Cycle(self.build_phases(profile), Search(Metric(similarity, cases)))

    def build_phases(self, profile: str | None = None) -> Phases:
        """Return the plugins of the four phases for the named `profile`, or for the main config."""
        config = self.config
        revisers = (*get_implied_revisers(config.reuse), *config.revise, *get_model_revisers(self.schema))
        return Phases(self._build_retriever(profile), config.reuse, revisers, config.retain)

    def _build_retriever(self, profile: str | None) -> Retriever:
        main_retriever = self.config.retrieve
        override = self._get_profile(profile).retrieve
        if override is None:
            return main_retriever
        retriever = main_retriever if type(override) is NearestCases else override
        options = {key: getattr(main_retriever, key) for key in _COMMON_RETRIEVER_OPTIONS}
        options |= {key: getattr(override, key) for key in override.model_fields_set}
        return retriever.model_copy(update=options)

    def _get_profile(self, name: str | None) -> Profile:
        return Profile.model_construct() if name is None else self.config.profiles[name]


def read_config(
    source: str | os.PathLike[str] | Mapping[str, Any], *, trust: bool = False, models: Models | None = None
) -> ResolvedConfig:
    """Read and validate a config. It reads no cases, and runs only the code of installed or trusted plugins.

    Args:
        source: The path of a YAML file, or a mapping with the same keys.
        trust: Whether to execute the Python files listed under `plugins`.
        models: The application's pydantic models, by role.

    Returns:
        The validated config.

    Raises:
        ConfigError: The config is invalid. The message has one line for each error, with its location.
        PluginError: A plugin file failed.

    Example:
        >>> list(read_config({"problem": {"area": "number"}}).schema.by_name)
        ['area']
    """
    document = read_yaml(Path(source)) if isinstance(source, str | os.PathLike) else None
    content = document.content if document else source
    if not isinstance(content, Mapping):
        message = f"got {quote(content)}; a config is a mapping with keys such as `cases` and `problem`"
        raise _create_config_error(document, [ConfigIssue((), message)])
    path = document.path.absolute() if document else None
    config_directory = path.parent if path else Path.cwd()

    registry = Registry()
    plugin_files = content.get("plugins") or []
    if not isinstance(plugin_files, list | tuple):
        plugin_files = [plugin_files]
    for file in plugin_files:
        if not trust:
            message = f"this would run the code in {quote(str(file))}. If you trust it, pass --trust or trust=True"
            raise _create_config_error(document, [ConfigIssue(("plugins",), message)])
        registry.add_file(config_directory / str(file))

    context = {
        "folder": config_directory,
        "registry": registry,
        "read_tree": partial(read_taxonomy, registry=registry, read_options=content.get("read")),
    }
    try:
        config = Config.model_validate(dict(content), context=context)
    except ValidationError as error:
        raise _create_config_error(document, extract_config_issues(error)) from None
    if not isinstance(models or {}, Mapping):
        raise ConfigError(f"models: got {quote(models)}; give a mapping such as {{'problem': Car, 'solution': Offer}}")
    inline_models = {role: content[role] for role in ROLES if is_application_model(content.get(role))}
    resolved = ResolvedConfig(config, path, config_directory, registry, inline_models | dict(models or {}))
    resolved = _keep_evaluation_columns(resolved)
    if issues := _check_consistency(resolved):
        raise _create_config_error(document, issues)
    return resolved


def _keep_evaluation_columns(resolved: ResolvedConfig) -> ResolvedConfig:
    """Add the columns that only `evaluation` names to `info`."""
    config = resolved.config
    names = [name for name in (config.evaluation.group, config.evaluation.time) if name]
    undeclared = {name: Declaration.model_validate("any") for name in names if resolved.schema.get(name) is None}
    if not undeclared:
        return resolved
    return replace(resolved, config=config.model_copy(update={"info": config.info | undeclared}))


def _apply_overrides(declaration: Declaration, overrides: SimilarityOptions | None) -> Declaration:
    if overrides is None:
        return declaration
    return declaration.model_copy(update={key: getattr(overrides, key) for key in overrides.model_fields_set})


def _check_consistency(resolved: ResolvedConfig) -> list[ConfigIssue]:
    """Return the conflicts between keys that are valid individually."""
    config = resolved.config
    if issues := validate_names({role: getattr(config, role) for role in ROLES}):
        return issues
    for role, model in resolved.models.items():
        if role not in ROLES or not is_application_model(model):
            message = f"got {quote({role: model})}; give pydantic models for `problem` and `solution`"
            return [ConfigIssue(("models",), message)]
        for path, _ in iter_declarations(getattr(config, role)):
            if not has_field(model, path):
                issues.append(ConfigIssue((role, *path), f"{model.__name__} has no such field"))

    try:
        _ = resolved.schema
    except DefinitionError as error:
        return [*issues, error.issue]
    if partitioning := resolved.schema.partitioning:
        issues += _run_check(("partition_by",), partial(check_partition_attribute, partitioning.attribute))
    issues += _run_check(("reuse",), partial(config.reuse.check, resolved.schema))
    for index, reviser in enumerate(config.revise):
        issues += _run_check(("revise", index), partial(reviser.check, resolved.schema))
    issues += _run_check(("retrieve", "where"), partial(_check_filter, resolved, config.retrieve))
    for name, profile in config.profiles.items():
        issues += _run_check(
            ("profiles", name, "retrieve", "where"), partial(_check_filter, resolved, profile.retrieve)
        )
    issues += _run_check(("retain",), partial(config.retain.check, resolved.schema))
    issues += _run_check(("evaluation",), partial(config.evaluation.check, resolved.schema))
    return [*issues, *_check_profiles(config), *_find_unused_similarity_options(config)]


def _run_check(key_path: KeyPath, check: Callable[[], None]) -> list[ConfigIssue]:
    try:
        check()
    except ValueError as error:
        return [ConfigIssue(key_path, str(error))]
    return []


def _check_filter(resolved: ResolvedConfig, retriever: Retriever | None) -> None:
    if retriever is None or retriever.where is None:
        return
    reuser = resolved.config.reuse
    if list(parse_clauses(retriever.where, resolved.schema)) and reuser.reads_all_cases:
        raise ValueError(f"{reuser.label} is fitted to all the cases, so it cannot honour a filter")


def _check_profiles(config: Config) -> Iterator[ConfigIssue]:
    declarations = {fold(".".join(path)): declaration for path, declaration in iter_declarations(config.problem)}
    for profile_name, profile in config.profiles.items():
        for name, overrides in profile.problem.items():
            key_path = ("profiles", profile_name, "problem", name)
            if fold(name) in declarations:
                yield from _run_check(key_path, _apply_overrides(declarations[fold(name)], overrides).check_measure)
            else:
                yield ConfigIssue(key_path, unknown("attribute", name, declarations))


def _find_unused_similarity_options(config: Config) -> Iterator[ConfigIssue]:
    for role in ("solution", "info"):
        for path, declaration in iter_declarations(getattr(config, role)):
            for key in sorted(declaration.model_fields_set & {*SimilarityOptions.model_fields, "fixed"}):
                yield ConfigIssue((role, *path, key), f"only the problem is compared, so `{key}` has no use here")


def _create_config_error(document: Document | None, issues: list[ConfigIssue]) -> ConfigError:
    if document:
        issues = sorted(issues, key=lambda issue: document.find_line_number(issue.key_path))
    lines = []
    for key_path, message in issues:
        locations = [f"{document.path}:{document.find_line_number(key_path)}"] if document else []
        if key_path:
            locations.append(".".join(map(str, key_path)))
        lines.append(": ".join([*locations, message]))
    return ConfigError("\n".join(lines))
