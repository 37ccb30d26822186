"""JSON Schemas derived from the case schema, for the OpenAPI document and the MCP tools."""

from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from cbrkit.cases import Attribute, AttributeType, Ordinal, Quantity, Schema
from cbrkit.cases.filters import ORDERING_OPERATORS
from cbrkit.cases.types.collections import Collection
from cbrkit.io.parsing.derived_columns import add_inputs

type JsonSchema = dict[str, Any]

MAX_INLINE_DEPTH = 24
MAX_SAFE_INTEGER = 2**53 - 1


def build_standalone_schema(model: Any, case_definitions: JsonSchema) -> JsonSchema:
    """Return the schema of a request or response model, without references."""
    schema = TypeAdapter(model).json_schema()
    definitions = schema.pop("$defs", {})
    return _inline_references(schema, definitions | case_definitions)


def build_value_schema(attribute_type: AttributeType) -> JsonSchema:
    """Return the schema of a type's JSON values. It is empty if pydantic cannot describe the `python_type`."""
    try:
        schema = build_standalone_schema(attribute_type.python_type, {})
    except PydanticUserError:
        return {}
    if schema.get("format") in ("date-time", "time", "duration"):
        del schema["format"]  # these formats require a time zone, or exclude negative durations
    if attribute_type.declared() and schema.get("type") == "string":
        schema["enum"] = [attribute_type.plain(value) for value in attribute_type.declared()]
    is_number = attribute_type.python_type in (int, float)
    if is_number and isinstance(attribute_type, Quantity) and (limits := attribute_type.limits()):
        for keyword, limit in zip(("minimum", "maximum"), limits, strict=True):
            if abs(limit) < MAX_SAFE_INTEGER:
                schema[keyword] = limit
    return schema


def build_case_definitions(schema: Schema, filter_inputs: Sequence[Attribute]) -> JsonSchema:
    """Return the definitions that replace the placeholder aliases in `requests.py`."""
    weight_schemas = {
        ".".join(attribute.path[:length]): {"type": "number", "minimum": 0}
        for attribute in schema.problem
        for length in range(1, len(attribute.path) + 1)
    }
    query_attributes = add_inputs(schema, (*schema.problem, *filter_inputs))
    return {
        "Problem": _build_record_schema(schema, query_attributes),
        "Query": _build_record_schema(schema, query_attributes, accepts_preferences=True),
        "Solution": _build_record_schema(schema, add_inputs(schema, schema.solution)),
        "Info": _build_record_schema(schema, schema.info),
        "Values": _build_record_schema(schema, schema.attributes),
        "CaseRecord": _build_case_record_schema(schema),
        "Weights": _build_object_schema(weight_schemas),
        "Where": _build_where_schema(schema),
    }


def _build_case_record_schema(schema: Schema) -> JsonSchema:
    """Return the schema of a table's row: the values, the id, and any other columns, which are ignored."""
    properties = _build_record_schema(schema, schema.attributes)["properties"]
    return {"type": "object", "properties": {schema.id or "id": {"type": ["string", "integer"]}} | properties}


def _inline_references(schema: JsonSchema, definitions: JsonSchema, depth: int = 0) -> JsonSchema:
    """Replace each `$ref` with its definition. A recursive type is truncated at MAX_INLINE_DEPTH."""
    if isinstance(reference := schema.get("$ref"), str):
        definition = definitions[reference.rpartition("/")[2]] if depth < MAX_INLINE_DEPTH else {}
        siblings = {key: value for key, value in schema.items() if key != "$ref"}
        return _inline_references(definition | siblings, definitions, depth + 1)
    return {key: _inline_value(value, definitions, depth + 1) for key, value in schema.items()}


def _inline_value(value: object, definitions: JsonSchema, depth: int) -> object:
    if isinstance(value, list):
        return [_inline_value(item, definitions, depth + 1) for item in value]
    return _inline_references(value, definitions, depth) if isinstance(value, dict) else value


def _build_object_schema(properties: JsonSchema) -> JsonSchema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _build_record_schema(
    schema: Schema, attributes: Iterable[Attribute], *, accepts_preferences: bool = False
) -> JsonSchema:
    record_schema = _build_object_schema({})
    for attribute in attributes:
        parent_schema = record_schema
        for parent_name in attribute.path[:-1]:
            parent_schema = parent_schema["properties"].setdefault(parent_name, _build_object_schema({}))
        preference_schemas = [_build_preference_schema(attribute)] if accepts_preferences else []
        parent_schema["properties"][attribute.path[-1]] = {
            "anyOf": [build_value_schema(attribute.type), {"type": "null"}, *preference_schemas],
            "description": _describe_attribute(schema, attribute),
        }
    return record_schema


def _describe_attribute(schema: Schema, attribute: Attribute) -> str:
    description = (type(attribute.type).__doc__ or "").strip().partition("\n")[0]
    if input_names := [other.name for other in add_inputs(schema, [attribute])[1:]]:
        description += f" Derived from {', '.join(input_names)}: give those, and omit this."
    return description


def _build_preference_schema(attribute: Attribute) -> JsonSchema:
    value_schema = build_value_schema(attribute.type)
    bound_names = ("ge", "le") if isinstance(attribute.type, Quantity | Ordinal) else ()
    properties = {"in": {"type": "array", "items": value_schema}} | dict.fromkeys(bound_names, value_schema)
    return _build_object_schema(properties) | {"description": "Several preferred values, or a preferred range."}


def _build_where_schema(schema: Schema) -> JsonSchema:
    # A nested filter is not described in detail, because MCP clients need a schema without recursion.
    nested_schema = {"anyOf": [{"type": "object"}, {"type": "string"}]}
    list_schema = {"type": "array", "items": nested_schema}
    properties: JsonSchema = {
        "any": list_schema | {"minItems": 1, "description": "Filters, of which at least one must hold."},
        "not": nested_schema | {"description": "A filter that must not hold."},
    }
    properties |= {attribute.name: _build_condition_schema(attribute) for attribute in schema.attributes}
    return {"anyOf": [_build_object_schema(properties), {"type": "string"}, list_schema]}


def _build_condition_schema(attribute: Attribute) -> JsonSchema:
    value_schema = build_value_schema(attribute.type)
    for keyword in ("minimum", "maximum"):  # an operand may lie outside the attribute's range
        value_schema.pop(keyword, None)
    operators = ["eq", "ne"]
    if isinstance(attribute.type, Collection):
        value_schema = {"anyOf": [build_value_schema(attribute.type.of), value_schema]}
        operators += ["contains", "not_contains"]
    if isinstance(attribute.type, Quantity | Ordinal) or not value_schema:
        operators += ORDERING_OPERATORS
    array_schema = {"type": "array", "items": value_schema}
    operand_schemas = dict.fromkeys(operators, value_schema) | {"in": array_schema, "not_in": array_schema}
    if not value_schema or (attribute.type.python_type is str and not attribute.numeric):
        operand_schemas |= {"contains": {"type": "string"}, "not_contains": {"type": "string"}}
    return {"anyOf": [value_schema, _build_object_schema(operand_schemas | {"missing": {"type": "boolean"}})]}
