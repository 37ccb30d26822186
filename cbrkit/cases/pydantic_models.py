"""Introspection of the application's pydantic models, and their construction from stored values."""

import enum
import types
import typing
from collections import abc
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import MAX_PREC, Context, Decimal
from typing import Annotated, Any, Literal, NamedTuple, TypeGuard

import numpy as np
from pydantic import AliasChoices, BaseModel, PydanticUserError, TypeAdapter
from pydantic.fields import FieldInfo

from cbrkit.cases.types.base import Value, to_text

type Annotation = Any
"""A type expression at run time: a class, a generic alias, a union or another special form."""
type Converter = Callable[[Value], object]

CONTAINER_TYPES: dict[type, type] = {
    **dict.fromkeys((set, abc.MutableSet), set),
    **dict.fromkeys((frozenset, abc.Set), frozenset),
    **dict.fromkeys((list, abc.Sequence, abc.MutableSequence), list),
    tuple: tuple,
}
"""For each container annotation, the class of its values."""


class UnwrappedAnnotation(NamedTuple):
    """An annotation without its type aliases, `None` and `Annotated`."""

    base_type: Annotation
    metadata: list[object]
    """The metadata of `Annotated`."""
    is_optional: bool


def get_origin(annotation: Annotation) -> Annotation:
    """Call `typing.get_origin`, whose overloads mypy resolves to ParamSpec for an aliased Any."""
    return typing.get_origin(annotation)


def is_model(value: object) -> TypeGuard[type[BaseModel]]:
    return isinstance(value, type) and issubclass(value, BaseModel)


def unwrap_annotation(annotation: Annotation) -> UnwrappedAnnotation:
    """Separate an annotation into its base type, its metadata and whether it allows None."""
    origin = get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin is Annotated:
        inner = unwrap_annotation(arguments[0])
        # A `Field(...)` holds its constraints in its own `metadata`.
        metadata = [item for argument in arguments[1:] for item in getattr(argument, "metadata", [argument])]
        return inner._replace(metadata=inner.metadata + metadata)
    if origin is typing.Union:
        members = [unwrap_annotation(argument) for argument in arguments if argument is not types.NoneType]
        is_optional = len(members) < len(arguments)
        if len(members) == 1:
            return members[0]._replace(is_optional=is_optional or members[0].is_optional)
        return UnwrappedAnnotation(_merge_types([member.base_type for member in members]), [], is_optional)
    if isinstance(origin, typing.TypeAliasType):
        return unwrap_annotation(_substitute_parameters(origin, arguments))
    aliased_type = getattr(annotation, "__supertype__", None) or getattr(annotation, "__value__", None)
    return unwrap_annotation(aliased_type) if aliased_type else UnwrappedAnnotation(annotation, [], False)


def _substitute_parameters(alias: typing.TypeAliasType, arguments: Sequence[Annotation]) -> Annotation:
    """Return the value of a generic alias, such as `type Maybe[T] = T | None`, for its type `arguments`."""
    argument_by_parameter = dict(zip(alias.__type_params__, arguments, strict=False))
    value = alias.__value__
    if isinstance(value, typing.TypeVar):
        return argument_by_parameter.get(value, Any)
    parameters = getattr(value, "__parameters__", ())
    return value[tuple(argument_by_parameter.get(parameter, Any) for parameter in parameters)] if parameters else value


def _merge_types(members: Sequence[Annotation]) -> Annotation:
    """Return one type that can represent the members of a union."""
    if all(map(get_literal_values, members)):
        return Literal[tuple(value for member in members for value in get_literal_values(member))]
    if all(member in (int, float, Decimal) for member in members):
        return float
    return str if str in members else Any


def get_literal_values(annotation: Annotation) -> list[object]:
    """Return the values of a Literal or the members of an Enum, without None. Other types have none."""
    if isinstance(annotation, enum.EnumType):
        return list(annotation)
    if get_origin(annotation) is Literal:
        return [value for value in typing.get_args(annotation) if value is not None]
    return []


def get_item_type(annotation: Annotation) -> Annotation:
    """Return the item type of a homogeneous container, else Any."""
    item_types = [argument for argument in typing.get_args(annotation) if argument is not Ellipsis]
    is_homogeneous = item_types and item_types.count(item_types[0]) == len(item_types)
    return item_types[0] if is_homogeneous else Any


def get_field_aliases(name: str, field: FieldInfo) -> list[str]:
    """Return the serialization and validation aliases of the field `name`."""
    validation_alias = field.validation_alias
    choices = validation_alias.choices if isinstance(validation_alias, AliasChoices) else [validation_alias]
    aliases = [field.serialization_alias, *choices]
    return list(dict.fromkeys(alias for alias in aliases if isinstance(alias, str) and alias != name))


def iter_computed_paths(model: Annotation) -> Iterator[tuple[str, ...]]:
    """Yield the paths of the computed fields, which `model_dump` includes although they are not attributes."""
    if not is_model(model):
        return
    for name, computed_field in model.model_computed_fields.items():
        yield from {(name,), (computed_field.alias or name,)}
    for name, field in model.model_fields.items():
        for nested_path in iter_computed_paths(unwrap_annotation(field.annotation).base_type):
            for field_name in (name, *get_field_aliases(name, field)):
                yield (field_name, *nested_path)


def create_model_factory(model: type[BaseModel]) -> Converter:
    """Return a function that constructs `model` from a nested record of stored values.

    Validators do not run: they did when the values entered the engine, and would convert them twice.
    """
    converters = create_field_converters(model)

    def construct_model(record: dict[str, Value]) -> BaseModel:
        values: dict[str, Value] = {
            name: None if value is None else converters[name](value) for name, value in record.items()
        }
        return model.model_construct(**values)

    return construct_model


def create_field_converters(model: type[BaseModel]) -> dict[str, Converter]:
    """Return, by field name, the function that converts a parsed value to the field's type."""
    use_enum_values = bool(model.model_config.get("use_enum_values"))
    return {
        name: _create_converter(field.rebuild_annotation(), use_enum_values)
        for name, field in model.model_fields.items()
    }


def _create_converter(annotation: Annotation, use_enum_values: bool) -> Converter:
    """Return a function that converts a stored value to a field's type, or returns it unchanged if that fails."""
    base_type, metadata, is_optional = unwrap_annotation(annotation)
    if base_type in (Any, bool, str):
        return lambda value: value
    if choices := get_literal_values(base_type):
        choice_by_label = {
            to_text(choice): choice.value if use_enum_values and isinstance(choice, enum.Enum) else choice
            for choice in choices
        }
        return lambda value: choice_by_label.get(value, value)
    if base_type is Decimal:
        digit_count = _get_decimal_digit_count(metadata)
        return lambda value: _convert_to_decimal(value, digit_count)
    if container_type := CONTAINER_TYPES.get(get_origin(base_type) or base_type):
        convert_item = _create_converter(get_item_type(base_type), use_enum_values)
        return lambda value: container_type(
            map(convert_item, value.tolist() if isinstance(value, np.ndarray) else value)
        )
    try:
        adapter = TypeAdapter(base_type)
    except PydanticUserError:
        return lambda value: value
    construct_model = create_model_factory(base_type) if is_model(base_type) else None

    def convert_value(value: Value) -> object:
        if construct_model and isinstance(value, dict) and value.keys() <= base_type.model_fields.keys():
            return None if is_optional and _is_empty(value) else construct_model(value)
        with suppress(ValueError):
            return adapter.validate_python(value, strict=False)
        return value

    return convert_value


def _convert_to_decimal(value: Value, digit_count: int | None) -> Decimal:
    """`digit_count` is the field's `decimal_places`, to which a computed mean is rounded."""
    decimal: Decimal = getattr(value, "decimal", None) or Decimal(str(value))
    if digit_count is None:
        return decimal
    return decimal.quantize(Decimal(1).scaleb(-digit_count), context=Context(prec=MAX_PREC))


def _get_decimal_digit_count(metadata: Sequence[object]) -> int | None:
    digit_counts = (getattr(item, "decimal_places", None) for item in metadata)
    return next((count for count in digit_counts if count is not None), None)


def _is_empty(value: object) -> bool:
    return all(map(_is_empty, value.values())) if isinstance(value, dict) else value is None
