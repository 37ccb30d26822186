"""The attributes of a case, their lookup by name, and the conversion between nested and flat records."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cached_property
from itertools import product
from typing import Any

from pydantic import BaseModel

from cbrkit.cases.attribute import Attribute, Role
from cbrkit.cases.bound_model import BoundModel
from cbrkit.cases.codec import RecordCodec
from cbrkit.cases.derived.protocol import DerivationRules
from cbrkit.cases.partition import Partitioning
from cbrkit.cases.pydantic_models import Converter, create_model_factory, iter_computed_paths
from cbrkit.cases.types.base import AttributeType, Quantity, Value, is_missing
from cbrkit.cases.types.scalars import Number
from cbrkit.core import fold, quote, unknown

type ValueNormalizer = Callable[[list[Value], AttributeType], tuple[list[Value], dict[int, str]]]
"""Returns values in the form that the type parses, and an error message for the index of each ambiguous one."""

_UNPICKLABLE_PROPERTIES = ("_model_factories", "bound_models")  # they contain closures


class Schema:
    """The attributes of a case: those of the problem, then those of the solution, then the info columns.

    Args:
        declared: The path, type and role of each attribute, in that order of roles.
        id: The name of the id column, if there is one.
        models: The application's pydantic models, by role.
        aliases: The alternative names of attributes and nested objects, by path.

    Example:
        >>> schema = Schema([(("area",), Number(), "problem")])
        >>> schema.read({"Area": "72"})
        {'area': 72.0}
    """

    def __init__(
        self,
        declared: Iterable[tuple[tuple[str, ...], AttributeType, Role]],
        id: str | None = None,
        models: Mapping[str, type[BaseModel]] | None = None,
        aliases: Mapping[tuple[str, ...], Sequence[str]] | None = None,
    ) -> None:
        attributes = tuple(Attribute(*declaration, slot) for slot, declaration in enumerate(declared))
        self.attributes = attributes
        self.id = id
        self.models = models or {}
        """The application's pydantic models, by role."""
        self.problem = _select_role(attributes, "problem")
        self.solution = _select_role(attributes, "solution")
        self.info = _select_role(attributes, "info")
        self.by_name = {attribute.name: attribute for attribute in attributes}

        self.coded_attributes = tuple(attribute for attribute in attributes if not attribute.numeric)
        self.non_float_attributes = tuple(attribute for attribute in attributes if type(attribute.type) is not Number)
        """The attributes whose values differ from their cells."""
        self.range_slots = [
            attribute.slot
            for attribute in attributes
            if isinstance(attribute.type, Quantity) and attribute.type.range is None
        ]
        """The slots whose range is computed from the live cases."""

        by_path = {path: attribute for attribute in attributes for path in _expand_aliases(attribute, aliases or {})}
        self._by_folded_name = {_fold_path(path): attribute for path, attribute in by_path.items()}
        self._by_folded_name |= {fold(attribute.name): attribute for attribute in attributes}  # overrides an alias
        self.nested_objects = {_fold_path(path[:depth]) for path in by_path for depth in range(1, len(path))}
        """The folded names of the nested objects."""
        computed_names = {_fold_path(path) for model in self.models.values() for path in iter_computed_paths(model)}
        self._computed_names = computed_names - self._by_folded_name.keys()
        self.is_flat = not self.nested_objects and not self._computed_names
        """Whether `flatten` yields the items of a mapping unchanged."""

        self.codec = RecordCodec(attributes)
        self.plain_value_specs = self.codec.specs
        """The argument with which `Table.encode_plain_values` encodes attributes of every role."""
        self.missing_cells = (math.nan,) * len(attributes)
        """The cells of a row whose values are all missing."""
        self.derivations: DerivationRules[Any] | None = None
        """How the attributes with a `source` or an `expression` are computed, if there are any."""
        self.partitioning: Partitioning | None = None
        """The config's `partition_by`, if it has one."""
        self.taxonomies: Mapping[str, Callable[[object], Sequence[str]]] = {}
        """For filters, by attribute name: a function that lists a concept and its descendants."""
        self.normalize_values: ValueNormalizer = _keep_values
        """For filters: applies the config's read options to the numbers or dates of an untyped column."""

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name not in _UNPICKLABLE_PROPERTIES}

    @property
    def partition_key(self) -> str | None:
        """The key that all cases have, if this is the schema of a partition."""
        return self.partitioning.key if self.partitioning else None

    @cached_property
    def bound_models(self) -> dict[str, BoundModel]:
        """The defaults and the validators of `models`, by role."""
        return {
            role: BoundModel(model, getattr(self, role)) for role, model in self.models.items() if getattr(self, role)
        }

    @cached_property
    def defaulted_names(self) -> frozenset[str]:
        """The attributes to which a model's default gives a value if a case omits them."""
        return frozenset().union(*(model.defaulted_names for model in self.bound_models.values()))

    @cached_property
    def _model_factories(self) -> dict[str, Converter]:
        return {role: create_model_factory(model) for role, model in self.models.items()}

    def get(self, name: object) -> Attribute | None:
        """Return the attribute with the name or alias `name`, ignoring letter case, or None if there is none."""
        return self._by_folded_name.get(fold(str(name)))

    def find(self, name: object, among: Iterable[Attribute] | None = None) -> Attribute:
        """Look up an attribute that must exist.

        Args:
            name: Its name or alias, in any letter case.
            among: The allowed attributes. By default, all.

        Returns:
            The attribute.

        Raises:
            ValueError: No allowed attribute has this name. The message lists those that are allowed.
        """
        attribute = self.get(name)
        allowed_attributes = self.attributes if among is None else tuple(among)
        if attribute is None or (among is not None and attribute not in allowed_attributes):
            raise ValueError(unknown("attribute", name, (allowed.name for allowed in allowed_attributes)))
        return attribute

    def flatten(self, record: object, prefix: str = "") -> Iterator[tuple[str, Any]]:
        """Iterate over a record, descending into nested objects and skipping computed fields.

        Args:
            record: A mapping, pydantic model, dataclass, named tuple or data frame row.
            prefix: The name of the enclosing object followed by a dot, or "" at the top level.

        Yields:
            Each dotted name with its unparsed value.

        Raises:
            ValueError: `record` or a nested object is not a record.
        """
        for key, value in _get_items(record, prefix):
            name = f"{prefix}{key}" if prefix else key
            if self._computed_names and fold(str(name)) in self._computed_names:
                continue
            if not self.nested_objects or fold(str(name)) not in self.nested_objects:
                yield name, value
            elif not is_missing(value):
                yield from self.flatten(value, f"{name}.")

    def nest(self, values: Mapping[str, Value]) -> dict[str, Value]:
        """Return `values`, which are keyed by attribute name, as a new dict with a nested dict for each object."""
        if not self.nested_objects:
            return {**values}
        record: dict[str, Value] = {}
        for name, value in values.items():
            *object_names, field_name = self.by_name[name].path
            parent = record
            for object_name in object_names:
                parent = parent.setdefault(object_name, {})
            parent[field_name] = value
        return record

    def present(self, role: Role, values: Mapping[str, Value]) -> Any:
        """Convert values to the form that the application receives.

        Args:
            role: The role of the attributes.
            values: Parsed values by attribute name.

        Returns:
            An instance of the application's model for `role` if there is one, else a nested dict.
        """
        record = self.nest(values) if self.nested_objects else {**values}
        return self._model_factories[role](record) if role in self.models else record

    def read(self, record: object, among: Sequence[Attribute] | None = None) -> dict[str, Value]:
        """Parse a record.

        Args:
            record: Anything that `flatten` accepts.
            among: The allowed attributes. By default, all.

        Returns:
            The record's values by attribute name. A missing value is None.

        Raises:
            ValueError: A name is unknown or repeated, or a value is invalid. The message names the attribute.
        """
        items = record.items() if type(record) is dict and self.is_flat else self.flatten(record)
        return self.codec.parse_values(items, among, self.find)

    def whole_solution(self, record: object) -> dict[str, Value]:
        """Parse a solution that must have at least one value.

        Args:
            record: Anything that `flatten` accepts.

        Returns:
            The value of every solution attribute, by name. A blank is None.

        Raises:
            ValueError: `read` rejects the record, or every value is missing.
        """
        values = self.codec.copy_plain_solution(record)
        if values is None:
            values = self.read(record, self.solution)
            self.codec.register_solution(values)
        return values

    def to_json_values(self, values: Mapping[str, Value]) -> dict[str, Any]:
        """Return parsed `values` as JSON values. A missing one is omitted, unless a default would replace it."""
        json_values = {
            name: value for name, value in values.items() if value is not None or name in self.defaulted_names
        }
        for attribute in self.non_float_attributes:
            value = json_values.get(attribute.name)
            if value is not None and type(value) is not float:
                json_values[attribute.name] = attribute.type.plain(value)
        return json_values

    def plain(self, record: object) -> dict[str, Any]:
        """Parse `record` as `read` does, and return its values as JSON values."""
        return {
            name: None if value is None else self.by_name[name].type.plain(value)
            for name, value in self.read(record).items()
        }


def _keep_values(values: list[Value], _: AttributeType) -> tuple[list[Value], dict[int, str]]:
    return values, {}


def _select_role(attributes: Iterable[Attribute], role: Role) -> tuple[Attribute, ...]:
    return tuple(attribute for attribute in attributes if attribute.role == role)


def _fold_path(path: tuple[str, ...]) -> str:
    return fold(".".join(path))


def _expand_aliases(
    attribute: Attribute, aliases: Mapping[tuple[str, ...], Sequence[str]]
) -> Iterable[tuple[str, ...]]:
    """Return every path that refers to `attribute`, with any of its components replaced by an alias."""
    path = attribute.path
    return product(*((name, *aliases.get(path[:depth], ())) for depth, name in enumerate(path, 1)))


def _get_items(record: Any, prefix: str) -> Iterable[tuple[str, object]]:
    if isinstance(record, BaseModel):
        return record
    if is_dataclass(record):
        return [(field.name, getattr(record, field.name)) for field in fields(record)]
    if hasattr(record, "_asdict"):
        record = record._asdict()
    if not hasattr(record, "items") or getattr(record, "ndim", 1) > 1:
        location = f"{prefix[:-1]}: " if prefix else ""
        description = "a whole table" if hasattr(record, "columns") else quote(record)
        raise ValueError(f"{location}got {description}; give a mapping from attribute to value")
    return record.items()  # type: ignore[no-any-return]
