"""The result of normalizing locale-dependent text."""

from typing import NamedTuple

from cbrkit.io.arrays import Cell


class NormalizedValues(NamedTuple):
    values: list[Cell]
    """The values in the form that the attribute type parses. One that has an error is unchanged."""
    errors: dict[int, str]
    """The message for each ambiguous or invalid value, by index."""
