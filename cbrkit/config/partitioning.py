"""Applies `partition_by` to the declared attributes."""

from collections.abc import Mapping, Sequence

from cbrkit.cases import Attribute, AttributeType, Category, Integer, Role, String
from cbrkit.cases.types.base import JsonValue, Text
from cbrkit.core import fold

type Path = tuple[str, ...]
type DeclaredAttribute = tuple[Path, AttributeType, Role]

_KEY_TYPES = (Category, String, Text, Integer, JsonValue)


def declare_partition_attribute(
    attributes: list[DeclaredAttribute], aliases: Mapping[Path, Sequence[str]], name: str
) -> tuple[str, ...] | None:
    """Make the attribute `name` case-sensitive in `attributes`, or append it as an info column.

    Returns:
        The labels that it declares, if any.
    """
    for index, (path, attribute_type, role) in enumerate(attributes):
        if fold(name) not in map(fold, (".".join(path), *aliases.get(path, ()))):
            continue
        if type(attribute_type) in (Category, String):
            attributes[index] = path, attribute_type.model_validate({"case_sensitive": True}), role
        return getattr(attribute_type, "values", None)
    attributes.append(((name,), Category(case_sensitive=True), "info"))
    return None


def check_partition_attribute(attribute: Attribute) -> None:
    """Raise ValueError unless `attribute` can hold partition keys."""
    attribute_type = attribute.type
    if attribute.role == "solution":
        raise ValueError("it names a solution attribute; name a column of `info` or `problem`, or an undeclared one")
    if not isinstance(attribute_type, _KEY_TYPES) or attribute_type.declared():
        raise ValueError(f"a key needs the type category, string, text, integer or any, not {attribute_type.label}")
