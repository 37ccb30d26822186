"""A range or several values in place of one value of a query."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cbrkit.cases.attribute import Attribute
from cbrkit.cases.schema import Schema
from cbrkit.cases.table import Query, Table
from cbrkit.cases.types.collections import Collection
from cbrkit.cases.types.scalars import Ordinal
from cbrkit.core import Bools, DataError, Floats, Ints, QueryError, quote

RANGE_SEPARATOR = ".."
MAX_PREFERRED_VALUES = 100
_BOUND_NAMES = ("ge", "le")


@dataclass(frozen=True)
class Preference:
    """The values that a query accepts equally. A case is compared with the one that it is most similar to."""

    cells: tuple[float, ...]
    """The encoded values, or the finite bounds of a range."""
    bounds: tuple[float, float] | None
    """The bounds of a range, which may be infinite. None for a list of values."""
    text: str

    def list_alternatives(self, case_cells: Floats) -> list[Floats | float]:
        """Return the query cells among which each case has its best. A cyclic measure may favour either bound."""
        if self.bounds is None:
            return [*self.cells]
        return [np.clip(np.nan_to_num(case_cells, nan=self.cells[0]), *self.bounds), *self.cells]


class PreferenceTable(Table):
    """One query with preferences. Their cells are missing, so that only retrieval uses them, and no adapter does."""

    __slots__ = ("preferences",)

    def __init__(self, table: Table, preferences: Mapping[int, Preference]) -> None:
        super().__init__(table.schema, table.cells, table.vocabularies, table.unseen_values)
        self.preferences = preferences
        """The preferences by slot."""

    def take(self, rows: Ints | Bools | slice) -> Table:
        return PreferenceTable(super().take(rows), self.preferences)

    def iter_alternatives(self, case_cells: Floats) -> Iterator[Table]:
        """Yield ordinary queries with a row per case. Only the first has the attributes that are no preferences."""
        alternatives = {slot: item.list_alternatives(case_cells[:, slot]) for slot, item in self.preferences.items()}
        for index in range(max(map(len, alternatives.values()))):
            cells = np.full(case_cells.shape, self.cells if index == 0 else np.nan)
            for slot, slot_alternatives in alternatives.items():
                cells[:, slot] = slot_alternatives[index % len(slot_alternatives)]
            yield Table(self.schema, cells, self.vocabularies, self.unseen_values)


def get_preferences(query: Query) -> Mapping[int, Preference]:
    """Return the preferences of `query` by slot."""
    return query.table.preferences if isinstance(query.table, PreferenceTable) else {}


def validate_storable(query: object) -> None:
    """Raise DataError if `query` has preferences, because a stored problem has one value per attribute."""
    if isinstance(query, Query) and (preferences := get_preferences(query)):
        names = ", ".join(query.table.schema.attributes[slot].name for slot in preferences)
        raise DataError(f"the query has a range or several values for {names}, so its answer cannot be stored")


def parse_preference_query(schema: Schema, given: object, parse_values: Callable[[object], Query]) -> Query | None:
    """Parse a query that has preferences, or return None if it has none. `parse_values` parses its other values."""
    try:
        values = dict(schema.flatten(given))
    except ValueError:
        return None
    constraints = {}
    for name, value in list(values.items()):
        attribute = schema.get(name)
        if attribute and attribute.role == "problem" and (constraint := _to_constraint(attribute, value)) is not None:
            constraints[attribute] = constraint
            del values[name]
    if not constraints:
        return None
    query, preferences = parse_values(values), {}
    for attribute, constraint in constraints.items():
        try:
            if not math.isnan(query.table.cells[0, attribute.slot]):
                raise ValueError("it is given twice")
            operands = _list_operands(constraint)
            preferences[attribute.slot] = _encode_preference(query.table, attribute, constraint, operands)
        except ValueError as error:
            raise QueryError(f"{attribute.name}: {error}") from None
        query.number_texts = [*query.number_texts, *((attribute, item) for item in operands if isinstance(item, str))]
    query.table = PreferenceTable(query.table, preferences)
    return query


def split_range(attribute: Attribute, text: str) -> tuple[str, str] | None:
    """Return the bounds of LOW..HIGH, of which one may be empty. None unless `text` is a range of the attribute."""
    low, separator, high = text.partition(RANGE_SEPARATOR)
    is_range = separator and _is_ordered(attribute) and (low + high).strip() and not high.startswith(".")
    return (low.strip(), high.strip()) if is_range and text not in attribute.type.declared() else None


def _is_ordered(attribute: Attribute) -> bool:
    return attribute.numeric or isinstance(attribute.type, Ordinal)


def _to_constraint(attribute: Attribute, value: object) -> Mapping[str, object] | None:
    """Return a preference as a mapping from operator to operand, or None if `value` is an ordinary value."""
    if isinstance(value, str):
        bounds = split_range(attribute, value)
        return bounds and {name: bound for name, bound in zip(_BOUND_NAMES, bounds, strict=True) if bound}
    has_scalar_values = attribute.numeric or attribute.type.python_type in (str, bool)
    if isinstance(value, Mapping):
        return value if has_scalar_values or value.keys() == {"in"} else None
    is_list = isinstance(value, list | tuple | set | frozenset) and not isinstance(attribute.type, Collection)
    if not (is_list and has_scalar_values):
        return None
    if attribute.numeric and isinstance(value, list | tuple) and len(value) == 2:
        first, second = map(quote, value)
        raise QueryError(
            f"{attribute.name}: {quote(value)} is ambiguous; write {{'ge': {first}, 'le': {second}}} for a range, "
            f"or {{'in': [{first}, {second}]}} for two values"
        )
    return {"in": value}


def _list_operands(constraint: Mapping[str, object]) -> Sequence[object]:
    values = constraint.get("in")
    if constraint.keys() == {"in"} and isinstance(values, list | tuple | set | frozenset):
        if not 0 < len(values) <= MAX_PREFERRED_VALUES:
            raise ValueError(f"got {len(values)} preferred values; allowed: 1 to {MAX_PREFERRED_VALUES}")
        return values if isinstance(values, list | tuple) else sorted(values, key=str)
    if constraint and constraint.keys() <= {*_BOUND_NAMES}:
        return [constraint[name] for name in _BOUND_NAMES if name in constraint]
    raise ValueError(
        f"got {quote(constraint)}; a preference is a list of values, or a range with `ge`, `le` or both. "
        "Other conditions belong in `where`"
    )


def _encode_preference(
    table: Table, attribute: Attribute, constraint: Mapping[str, object], operands: Sequence[object]
) -> Preference:
    if "in" not in constraint and not _is_ordered(attribute):
        raise ValueError(f"a {attribute.type.name} has no order, so it takes a list of values but no range")
    cells = tuple(float(table.encode(attribute, operand)) for operand in operands)
    if any(map(math.isnan, cells)):
        raise ValueError(f"the preference {quote(operands)} has a missing value")
    values = (attribute.type.plain(table.decode(attribute, cell)) for cell in cells)
    texts = [f"{value:.15g}" if isinstance(value, float) else str(value) for value in values]
    if "in" in constraint:
        return Preference(cells, None, " or ".join(texts))
    if "ge" not in constraint:
        return Preference(cells, (-math.inf, cells[0]), f"at most {texts[0]}")
    if "le" not in constraint:
        return Preference(cells, (cells[0], math.inf), f"at least {texts[0]}")
    if cells[0] > cells[1]:
        raise ValueError(f"the range {' to '.join(texts)} is empty; write the lower bound first")
    return Preference(cells, (cells[0], cells[1]), " to ".join(texts))
