"""Descriptions of all available plugins, for listings, schemas and checks. Listing a plugin imports it."""

import inspect
import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, TypeAliasType, Union, get_args

from cbrkit.cases import AttributeType
from cbrkit.cases.pydantic_models import Annotation, get_origin
from cbrkit.core import ConfigError, Options, Plugin, Registry, unknown
from cbrkit.core.plugin import to_config_value
from cbrkit.io import Importer, Reader
from cbrkit.retain import Policy
from cbrkit.retrieve import Retriever
from cbrkit.reuse import Adapter, Reuser
from cbrkit.revise import Reviser
from cbrkit.similarity import Measure
from cbrkit.similarity.aggregates import Aggregate
from cbrkit.store import Store

KINDS: dict[str, type[Plugin]] = {
    base.kind: base
    for base in (
        AttributeType,
        Measure,
        Aggregate,
        Retriever,
        Reuser,
        Adapter,
        Reviser,
        Policy,
        Reader,
        Importer,
        Store,
    )
}
BUILT_IN = "built in"
LOCAL = "local file"
TYPE_DESCRIPTIONS: tuple[tuple[type | UnionType, str], ...] = (
    (bool, "boolean"),
    (int, "integer"),
    (float, "number"),
    (str, "text"),
    (Path, "path"),
    (Mapping | Options, "mapping"),
    (Collection, "list"),
)
_DOCTEST_SECTION_PATTERN = re.compile(r"\n\nExample:\n(?=.*>>>).*", re.DOTALL)


def remove_doctest(docstring: str) -> str:
    """Return a dedented docstring without its final `Example:` section, which is of no use in YAML."""
    return _DOCTEST_SECTION_PATTERN.sub("", inspect.cleandoc(docstring))


@dataclass(frozen=True)
class OptionDescription:
    """The documentation of one YAML key."""

    name: str
    type_description: str
    default: str | None
    """As YAML; None if the option is required."""
    description: str


def describe_options(model: type[Options]) -> list[OptionDescription]:
    """Describe the options of a plugin, or any other group of keys."""
    options = []
    for name, field in model.model_fields.items():
        default = None
        if not field.is_required():
            value = to_config_value(field.get_default(call_default_factory=True))
            default = value if isinstance(value, str) and value else json.dumps(value, default=str)
        options.append(
            OptionDescription(field.alias or name, _describe_type(field.annotation), default, field.description or "")
        )
    return options


def _describe_type(annotation: Annotation) -> str:
    if isinstance(annotation, TypeAliasType):
        return _describe_type(annotation.__value__)
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Annotated:
        return _describe_type(arguments[0])
    if origin is Literal:
        return " or ".join(
            str(argument).lower() if isinstance(argument, bool) else str(argument) for argument in arguments
        )
    if origin is Union:
        return " or ".join(
            dict.fromkeys(_describe_type(argument) for argument in arguments if argument is not NoneType)
        )
    option_class = origin or annotation
    if not isinstance(option_class, type):
        return "any"
    if issubclass(option_class, Plugin):
        return option_class.kind
    return next((description for base, description in TYPE_DESCRIPTIONS if issubclass(option_class, base)), "any")


@dataclass(frozen=True)
class CatalogueEntry:
    """One plugin, or the error that importing it raised."""

    kind: str
    name: str
    source: str
    """The distribution that provides it, BUILT_IN or LOCAL."""
    plugin: type[Plugin] | None
    error: str | None = None
    """The error message if `plugin` is None."""

    @property
    def description(self) -> str:
        return self.error or remove_doctest(self.plugin.__doc__ or "")

    @property
    def options(self) -> list[OptionDescription]:
        return describe_options(self.plugin) if self.plugin else []


def get_base_class(kind: str) -> type[Plugin]:
    """Return the base class of the plugins of `kind`, or raise ConfigError."""
    if kind not in KINDS:
        raise ConfigError(unknown("kind of plugin", kind, KINDS))
    return KINDS[kind]


def list_plugins(registry: Registry | None = None, kind: str | None = None) -> Iterator[CatalogueEntry]:
    """Yield the plugins by kind and name. One that fails to import is listed with its error."""
    registry = registry or Registry()
    bases = list(KINDS.values()) if kind is None else [get_base_class(kind)]
    for base in bases:
        sources = {
            entry_point.name: entry_point.dist.name
            for entry_point in entry_points(group=f"cbrkit.{base.kind}")
            if entry_point.dist
        }
        for name in registry.names(base):
            source = BUILT_IN if name in base.built_ins else sources.get(name, LOCAL)
            try:
                plugin = registry.find(base, name)
                plugin.model_rebuild()
            except Exception as error:
                yield CatalogueEntry(base.kind, name, source, None, str(error))
            else:
                yield CatalogueEntry(base.kind, name, source, plugin)
