"""Builds the schema of a config that may have derived attributes, adding their undeclared inputs to `info`."""

from collections.abc import Callable, Mapping, Sequence

from cbrkit.cases import AttributeType, Schema
from cbrkit.cases.attribute import Role
from cbrkit.cases.derived.derivation import Derivation
from cbrkit.cases.derived.derivations import Derivations
from cbrkit.cases.derived.inputs import Definition, select_input_type
from cbrkit.cases.types.base import JsonValue
from cbrkit.core import fold
from cbrkit.core.plugin import ConfigIssue

type AttributePath = tuple[str, ...]
type DeclaredAttribute = tuple[AttributePath, AttributeType, Role]


class DefinitionError(ValueError):
    """An invalid `source` or `expression`, with its location in the config."""

    def __init__(self, role: Role, path: AttributePath, definition: Definition, message: object) -> None:
        super().__init__(str(message))
        key = "source" if definition.expression is None else "expression"
        self.issue = ConfigIssue((role, *path, key), str(message))


def create_derived_schema(
    declared: Sequence[DeclaredAttribute],
    definitions: Mapping[AttributePath, Definition],
    create_schema: Callable[[Sequence[DeclaredAttribute]], Schema],
) -> Schema:
    """Return the schema of the `declared` attributes and their inputs, or raise DefinitionError."""
    schema = create_schema(declared)
    if not definitions:
        return schema
    schema = create_schema(_add_inputs(schema, definitions))
    derived_attributes = [attribute for attribute in schema.attributes if attribute.path in definitions]
    derivations = []
    for attribute in derived_attributes:
        try:
            derivations.append(Derivation(attribute, definitions[attribute.path], schema))
            schema.derivations = Derivations(derivations, schema)  # so that a cycle is reported where it closes
        except ValueError as error:
            raise DefinitionError(attribute.role, attribute.path, definitions[attribute.path], error) from None
    assert schema.derivations is not None
    for attribute in derived_attributes:
        inputs = schema.derivations.list_inputs([attribute]) if attribute.role == "problem" else ()
        if solution_inputs := [other.name for other in inputs if other.role == "solution"]:
            message = f"it is derived from the solution {solution_inputs[0]}, which a query does not have"
            raise DefinitionError(attribute.role, attribute.path, definitions[attribute.path], message)
    return schema


def _add_inputs(schema: Schema, definitions: Mapping[AttributePath, Definition]) -> list[DeclaredAttribute]:
    """Return the attributes, with a type for each input that is undeclared or listed under `info` without one."""
    paths = {fold(attribute.name): attribute.path for attribute in schema.attributes}
    input_types: dict[AttributePath, list[AttributeType | None]] = {}
    errors = {}
    for attribute in schema.attributes:
        if (definition := definitions.get(attribute.path)) is None:
            continue
        try:
            inputs = definition.infer_input_types(attribute.type)
        except ValueError as error:
            raise DefinitionError(attribute.role, attribute.path, definition, error) from None
        for name, input_type in inputs.items():
            other = schema.get(name)
            if other is None or (other.role == "info" and type(other.type) is JsonValue):
                path = other.path if other else paths.setdefault(fold(name), (name,))
                input_types.setdefault(path, []).append(input_type)
                message = f"the type of {name} does not follow from the expression; declare it under `info`"
                errors[path] = DefinitionError(attribute.role, attribute.path, definition, message)
    attributes = {attribute.path: (attribute.type, attribute.role) for attribute in schema.attributes}
    for path, candidates in input_types.items():
        if (input_type := select_input_type(candidates)) is None:
            raise errors[path]
        attributes[path] = (input_type, "info")
    return [(path, attribute_type, role) for path, (attribute_type, role) in attributes.items()]
