"""Derives attribute declarations from the application's pydantic models."""

import datetime
import typing
from collections.abc import Mapping, Sequence, Set
from decimal import Decimal
from typing import Any, TypeGuard

from pydantic import AwareDatetime, BaseModel, PydanticUserError, TypeAdapter
from pydantic.fields import FieldInfo

from cbrkit.cases import AttributeType
from cbrkit.cases.pydantic_models import (
    CONTAINER_TYPES,
    Annotation,
    get_field_aliases,
    get_item_type,
    get_literal_values,
    get_origin,
    is_model,
    unwrap_annotation,
)
from cbrkit.cases.types.base import to_text
from cbrkit.cases.types.scalars import BOUND_OPERATORS
from cbrkit.cases.types.verbatim import to_verbatim_type
from cbrkit.core import Plugin, fold
from cbrkit.similarity import Measure

type DeclarationKeys = dict[str, Any]

TYPE_NAMES: Mapping[type, str] = {
    bool: "boolean",
    int: "integer",
    float: "number",
    Decimal: "number",
    str: "category",
    datetime.datetime: "datetime",
    datetime.date: "date",
    datetime.time: "time",
    datetime.timedelta: "duration",
    **{annotation: "set" if issubclass(cls, Set) else "sequence" for annotation, cls in CONTAINER_TYPES.items()},
    dict: "any",
    Mapping: "any",
}
# A type that is a string in JSON Schema, such as UUID or EmailStr, is a category unless its format is listed here.
TYPE_NAMES_BY_FORMAT = {"date": "date", "date-time": "datetime", "binary": None, "password": None}
# The inferred option that still applies when `Annotated` overrides the type, by the new type's name.
INHERITED_OPTIONS = {"category": "values", "ordinal": "values", "set": "of", "sequence": "of", "interval": "of"}


def is_application_model(value: object) -> TypeGuard[type[BaseModel]]:
    """Return whether `value` is a pydantic model class other than a plugin."""
    return is_model(value) and not issubclass(value, Plugin)


def expand_model(value: object, enclosing_models: Sequence[type] = ()) -> object:
    """Return the fields of an application model as declarations, and any other value unchanged.

    A mapping in `Annotated` adds YAML keys, as in `Annotated[float, {"weight": 2}]`. So does a Measure or a type.
    """
    if not is_application_model(value):
        return value
    if value in enclosing_models:
        raise ValueError(f"{value.__name__} contains itself, so it has no fixed attributes")
    value.model_rebuild(raise_errors=False)
    return {name: _declare_field(name, field, [*enclosing_models, value]) for name, field in value.model_fields.items()}


def has_field(model: Annotation, path: Sequence[str]) -> bool:
    """Return whether `model` has a field, possibly nested, at `path`."""
    return _find_field_type(model, path) is not None


def adapt_type_to_field(attribute_type: AttributeType, model: Annotation, path: Sequence[str]) -> AttributeType:
    """Return the variant of `attribute_type` in which the values of the field at `path` come back equal."""
    field_type = _find_field_type(model, path)
    if field_type is None:
        return attribute_type
    while get_origin(field_type) in CONTAINER_TYPES:
        field_type = unwrap_annotation(get_item_type(field_type)).base_type
    return to_verbatim_type(attribute_type, field_type)


def _find_field_type(model: Annotation, path: Sequence[str]) -> Annotation | None:
    field = model.model_fields.get(path[0]) if is_model(model) else None
    if field is None:
        return None
    base_type = unwrap_annotation(field.annotation).base_type
    return base_type if len(path) == 1 else _find_field_type(base_type, path[1:])


def _declare_field(name: str, field: FieldInfo, enclosing_models: Sequence[type]) -> DeclarationKeys:
    base_type, metadata, _ = unwrap_annotation(field.rebuild_annotation())
    explicit_keys: DeclarationKeys = {}
    if aliases := get_field_aliases(name, field):
        explicit_keys["aliases"] = aliases
    for item in metadata:
        if isinstance(item, Mapping):
            explicit_keys |= item
        elif isinstance(item, Measure):
            explicit_keys["measure"] = item
        elif isinstance(item, AttributeType):
            explicit_keys["type"] = item
    if is_application_model(base_type) and explicit_keys.get("type", "object") == "object":
        return {"attributes": expand_model(base_type, enclosing_models)} | explicit_keys

    inferred_keys = _infer_type_keys(base_type)
    attribute_type = explicit_keys.get("type", inferred_keys["type"])
    if attribute_type is None:
        raise ValueError(f"{name}: no attribute type goes with {base_type}; name one: Annotated[..., {{'type': ...}}]")
    if attribute_type != inferred_keys["type"]:
        inherited_key = INHERITED_OPTIONS.get(attribute_type) if isinstance(attribute_type, str) else None
        inferred_keys = {key: value for key, value in inferred_keys.items() if key == inherited_key}
    if attribute_type in ("number", "integer"):
        for item in metadata:
            inferred_keys |= {key: bound for key in BOUND_OPERATORS if (bound := getattr(item, key, None)) is not None}
    return inferred_keys | explicit_keys


def _infer_type_keys(annotation: Annotation) -> DeclarationKeys:
    """Return `type`, which is None if no attribute type matches, and the type's options."""
    if labels := list(dict.fromkeys(map(to_text, get_literal_values(annotation)))):
        keys: DeclarationKeys = {"type": "category", "values": labels}
        if len(set(map(fold, labels))) < len(labels):
            keys["case_sensitive"] = True
        return keys
    type_name = TYPE_NAMES.get(get_origin(annotation) or annotation)
    if type_name in ("set", "sequence") and typing.get_args(annotation):
        item_keys = _infer_type_keys(unwrap_annotation(get_item_type(annotation)).base_type)
        return {"type": type_name, "of": {"use": item_keys.pop("type") or "any", **item_keys}}
    if type_name is None and not is_model(annotation):
        type_name = _infer_type_from_json_schema(annotation)
    return {"type": type_name, "zone": "UTC"} if annotation is AwareDatetime else {"type": type_name}


def _infer_type_from_json_schema(annotation: Annotation) -> str | None:
    try:
        schema = TypeAdapter(annotation).json_schema()
    except PydanticUserError:
        return None
    return TYPE_NAMES_BY_FORMAT.get(schema.get("format", ""), "category") if schema.get("type") == "string" else None
