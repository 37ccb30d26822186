"""Converts records to values and cells, with the fast path for plain values.

A plain value needs no parsing: a Python number within its attribute's limits, or a string that is already known.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from cbrkit.cases.attribute import Attribute
from cbrkit.cases.types.base import MAX_EXACT_INTEGER, MAX_MAGNITUDE, Value
from cbrkit.cases.types.scalars import Category, Integer, Number
from cbrkit.cases.vocabulary import Vocabulary

MAX_CACHED_LABELS = 4096

type AttributeFinder = Callable[[object, Sequence[Attribute] | None], Attribute]
"""The signature of `Schema.find`."""


@dataclass(frozen=True, slots=True)
class PlainValueSpec:
    """The inputs of one attribute that may be plain: their exact class and, for numbers, their limits."""

    slot: int
    python_type: type | None
    low: float = 0
    high: float = 0


_NEVER_PLAIN = PlainValueSpec(0, None)


def _create_spec(attribute: Attribute) -> PlainValueSpec | None:
    attribute_type = attribute.type
    if not attribute.numeric:
        return PlainValueSpec(attribute.slot, str)
    if type(attribute_type) is not Number and type(attribute_type) is not Integer:  # a subclass may parse differently
        return None
    max_magnitude = MAX_MAGNITUDE if type(attribute_type) is Number else MAX_EXACT_INTEGER
    low, high = attribute_type.limits() or (-max_magnitude, max_magnitude)
    return PlainValueSpec(attribute.slot, attribute_type.python_type, low, high)


class RecordCodec:
    """Parses and encodes the flat records of one schema."""

    def __init__(self, attributes: Sequence[Attribute]) -> None:
        self._attributes = {attribute.name: attribute for attribute in attributes}
        self._solution_names = [attribute.name for attribute in attributes if attribute.role == "solution"]
        self.specs = {attribute.name: spec for attribute in attributes if (spec := _create_spec(attribute))}
        self.problem_specs = {
            name: spec for name, spec in self.specs.items() if self._attributes[name].role == "problem"
        }
        self._solution_specs = {name: spec for name, spec in self.specs.items() if name in self._solution_names}
        self._known_labels: dict[str, set[str]] = {
            name: set() for name in self._solution_names if type(self._attributes[name].type) is Category
        }
        """For each categorical solution attribute, labels that are known to parse to themselves."""

    def encode_plain_values(
        self,
        cells: list[float],
        record: Mapping[str, Value],
        specs: Mapping[str, PlainValueSpec],
        vocabularies: Sequence[Vocabulary],
    ) -> list[tuple[str, Value]]:
        """Write the plain values of `record` into `cells`, and return the remaining names and values."""
        remaining_items = []
        items = iter(record.items())
        for name, value in items:
            spec = specs.get(name, _NEVER_PLAIN)
            value_type = type(value)
            if value_type is spec.python_type or (value_type is int and spec.python_type is float):
                if value_type is str:
                    if (code := vocabularies[spec.slot].spellings.get(value)) is not None:
                        cells[spec.slot] = code
                        continue
                elif spec.low <= value <= spec.high:
                    cells[spec.slot] = value
                    continue
            remaining_items.append((name, value))
            if name not in self._attributes:  # possibly an alias of a later name, so preserve the order from here
                remaining_items += items
        return remaining_items

    def parse_values(
        self,
        items: Iterable[tuple[str, Value]],
        allowed_attributes: Sequence[Attribute] | None,
        find_attribute: AttributeFinder,
    ) -> dict[str, Value]:
        """Implement `Schema.read` for the names and values of a flattened record."""
        values: dict[str, Value] = {}
        for name, raw_value in items:
            attribute = self._attributes.get(name)
            if attribute is None or (allowed_attributes is not None and attribute not in allowed_attributes):
                attribute = find_attribute(name, allowed_attributes)
            if attribute.name in values:
                raise ValueError(f"{attribute.name} is given twice")
            spec = self.specs.get(name, _NEVER_PLAIN)
            is_plain_type = attribute.numeric and type(raw_value) is spec.python_type
            if is_plain_type and spec.low <= raw_value <= spec.high:
                values[attribute.name] = raw_value
                continue
            try:
                values[attribute.name] = attribute.read(raw_value)
            except ValueError as error:
                raise ValueError(f"{attribute.name}: {error}") from None
        return values

    def copy_plain_solution(self, record: object) -> dict[str, Value] | None:
        """Return a copy of `record` if it is a complete solution of plain values, else None."""
        if type(record) is not dict or len(record) != len(self._solution_names):
            return None
        for name, value in record.items():
            spec = self._solution_specs.get(name, _NEVER_PLAIN)
            value_type = type(value)
            if value_type is not spec.python_type:
                return None
            is_plain = (
                value in self._known_labels.get(name, ()) if value_type is str else spec.low <= value <= spec.high
            )
            if not is_plain:
                return None
        return record.copy()

    def register_solution(self, values: dict[str, Value]) -> None:
        """Add the blank attributes to a parsed solution, and cache its labels. Raise ValueError if all are blank."""
        has_value = not self._solution_names
        for name in self._solution_names:
            if (value := values.setdefault(name, None)) is not None:
                has_value = True
                labels = self._known_labels.get(name)
                if labels is not None and len(labels) < MAX_CACHED_LABELS:
                    labels.add(value)
        if not has_value:
            raise ValueError(f"the solution has no {' or '.join(self._solution_names)}")
