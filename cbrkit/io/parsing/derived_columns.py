"""Computes the derived attributes of a table, with the vectorised encoders for places and vectors."""

from collections.abc import Collection, Sequence
from functools import partial

from cbrkit.cases import Attribute, Schema, Table
from cbrkit.cases.derived.derivation import RowErrors
from cbrkit.io.parsing.collections import try_encode_collections


def derive_columns(
    table: Table, attributes: Collection[Attribute] | None = None, *, add: bool
) -> dict[Attribute, RowErrors]:
    """Write the cells of the derived `attributes` (by default all), and return the errors of invalid values."""
    derivations = table.schema.derivations
    if derivations is None:
        return {}
    encode_bulk = partial(try_encode_collections, table, add=add)
    return derivations.derive_table(table, attributes, add=add, encode_bulk=encode_bulk)


def add_inputs(schema: Schema, attributes: Sequence[Attribute]) -> Sequence[Attribute]:
    """Return `attributes`, followed by the other attributes from which they are derived."""
    if schema.derivations is None:
        return attributes
    return list(dict.fromkeys([*attributes, *schema.derivations.list_inputs(attributes)]))


def list_absent_attributes(
    schema: Schema, attributes: Sequence[Attribute], present: Collection[Attribute]
) -> list[Attribute]:
    """Return the `attributes` that need a column and have none.

    A derived attribute needs none, and an input under `info` needs none if all that derives from it has a column.
    """
    absent = [attribute for attribute in attributes if attribute not in present]
    if (derivations := schema.derivations) is None:
        return absent

    def needs_column(attribute: Attribute) -> bool:
        dependents = [other for other in derivations.list_dependents([attribute]) if other in attributes]
        return attribute.role != "info" or not dependents or any(other not in present for other in dependents)

    return [attribute for attribute in absent if attribute not in derivations and needs_column(attribute)]
