"""The attributes that can be a chart axis. This needs no matplotlib."""

from cbrkit.cases import Attribute, Boolean, Category, Schema


def list_axis_attributes(schema: Schema) -> list[Attribute]:
    """Return the numeric, categorical and boolean problem attributes."""
    return [
        attribute for attribute in schema.problem if attribute.numeric or isinstance(attribute.type, Category | Boolean)
    ]
