"""Passes the records that enter the engine through the application's models, so that each value is converted once."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from pydantic import BaseModel

from cbrkit.cases.attribute import Attribute
from cbrkit.cases.bound_model import BoundModel
from cbrkit.cases.preferences import parse_preference_query
from cbrkit.cases.schema import Schema
from cbrkit.cases.table import Query, Table
from cbrkit.cases.types.base import Value, is_missing
from cbrkit.core import Floats, QueryError


class ValidatedValues(dict[str, Value]):
    """Marks a record that has passed through its model, such as the problem of a recorded answer."""


@dataclass(slots=True)
class ModelInput:
    """One record on its way to the models. Each mapping is keyed by attribute name."""

    values: dict[str, Value] = field(default_factory=dict)
    """The parsed values of the given attributes."""
    raw_values: dict[str, object] = field(default_factory=dict)
    """The unparsed values, at least for `BoundModel.lenient_names`."""
    parse_errors: dict[str, str] = field(default_factory=dict)
    """For the values that only a validator can convert, the message to report if it does not."""
    instances: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By role, the result of `find_instances`."""

    def add_record(
        self,
        schema: Schema,
        record: object,
        among: Sequence[Attribute] | None = None,
        flat_values: Mapping[str, object] | None = None,
    ) -> None:
        """Parse `record` like `Schema.read`, or only `flat_values`, which are some of its flattened items."""
        for role, bound_model in schema.bound_models.items():
            if among is None or bound_model.attributes[0] in among:
                self.instances[role] = (*self.instances.get(role, ()), *find_instances(schema, bound_model, record))
        parsable_items = []
        for name, value in schema.flatten(record) if flat_values is None else flat_values.items():
            attribute = schema.get(name)
            model = attribute and schema.bound_models.get(attribute.role)
            if attribute and model and attribute.name in model.lenient_names and not is_missing(value):
                self.raw_values[attribute.name] = value
                try:
                    attribute.read(value)
                except ValueError as error:
                    self.parse_errors[attribute.name] = f"{attribute.name}: {error}"
                    value = None
            parsable_items.append((name, value))
        self.values |= schema.codec.parse_values(parsable_items, among, schema.find)

    def has_value(self, attributes: Sequence[Attribute]) -> bool:
        """Return whether any of `attributes` is given and not missing."""
        names = [attribute.name for attribute in attributes]
        return any(self.values.get(name) is not None or name in self.raw_values for name in names)

    def apply_model(self, schema: Schema, model: BoundModel, *, with_defaults: bool) -> dict[str, Value]:
        """Return the parsed values of the model's attributes, after its validators and optionally its defaults."""
        values = {attribute.name: self.values[attribute.name] for attribute in self._select_given(model)}
        instances = self.instances.get(model.role, ())
        if model.has_checks and "" not in instances and (with_defaults or values):
            values |= self._run_validators(
                schema, model, lambda raw: model.validate_record(values, raw, instances, with_defaults=with_defaults)
            )
        elif message := self._find_parse_error(model):
            raise ValueError(message)
        if with_defaults and any(values.get(name) is None for name in model.defaulted_names):
            values |= _parse_results(schema, model.compute_defaults(values))
        return values

    def apply_to_case(self, schema: Schema, stored_values: Mapping[str, Value]) -> dict[str, Value]:
        """Return the parsed values as a correction: only they are converted, and the resulting case is checked."""
        changes = dict(self.values)
        for model in schema.bound_models.values():
            if not self._select_given(model):
                continue
            instances = self.instances.get(model.role, ())
            names = [name for name in self.values if not name.startswith(instances)]
            merged = {**stored_values, **changes}
            if model.has_checks:
                changes |= self._run_validators(schema, model, lambda raw: model.validate_changes(merged, raw, names))  # noqa: B023
            defaults = model.compute_defaults({**stored_values, **changes})
            changes |= _parse_results(schema, {name: defaults[name] for name in defaults.keys() & changes.keys()})
            model.check_values({**stored_values, **changes})
        return changes

    def _select_given(self, model: BoundModel) -> list[Attribute]:
        return [attribute for attribute in model.attributes if attribute.name in self.values]

    def _find_parse_error(self, model: BoundModel) -> str | None:
        return next((message for name, message in self.parse_errors.items() if name in model.lenient_names), None)

    def _run_validators(
        self, schema: Schema, model: BoundModel, validate: Callable[[dict[str, object]], dict[str, object]]
    ) -> dict[str, Value]:
        """An input validator gets the unparsed value, or if it rejects that, the parsed one.

        For a number in text the order is reversed, because only the parser knows the file's number format.
        """
        unparsed = {name: value for name, value in self.raw_values.items() if name in self.parse_errors}
        preferred, alternative = dict(unparsed), dict(unparsed)
        for name in model.raw_names & self.raw_values.keys():
            is_numeric_text = schema.by_name[name].numeric and isinstance(self.raw_values[name], str)
            (alternative if is_numeric_text else preferred)[name] = self.raw_values[name]
        try:
            results = validate(preferred)
        except ValueError:
            if alternative.keys() != preferred.keys():
                with suppress(ValueError):
                    return _parse_results(schema, validate(alternative))
            raise
        return _parse_results(schema, results)


def _parse_results(schema: Schema, results: Mapping[str, object]) -> dict[str, Value]:
    return schema.codec.parse_values(results.items(), None, schema.find)


def find_instances(schema: Schema, model: BoundModel, record: object) -> Iterator[str]:
    """Yield the prefix of `model`, or of each nested model, for which `record` has values that are validated."""
    if isinstance(record, model.model) or type(record) in (Query, ValidatedValues):
        yield model.prefix
    elif model.children and record is not None:
        items = record.items() if isinstance(record, Mapping) else getattr(record, "__dict__", {}).items()
        for key, value in items:
            for child in model.children.values():
                if isinstance(value, BaseModel | Mapping) and _names_object(schema, model, child, key):
                    yield from find_instances(schema, child, value)


def _names_object(schema: Schema, parent: BoundModel, child: BoundModel, key: object) -> bool:
    """Return whether `key` is the name or an alias of the field of `parent` that contains `child`."""
    attribute = child.attributes[0]
    return schema.get(f"{parent.prefix}{key}.{attribute.name.removeprefix(child.prefix)}") is attribute


def parse_query(table: Table, record: object, filter_inputs: Sequence[Attribute] = ()) -> Query:
    """Parse a caller's query like `Table.query`, after the validators of the problem model. No default applies."""
    parse_values = _parse_with_model if table.schema.models else Table.query
    try:
        return parse_values(table, record, filter_inputs)
    except QueryError:  # preferences are tried second, so that an ordinary query does not pay for them
        parse_record = partial(parse_values, table, filter_inputs=filter_inputs)
        if (query := parse_preference_query(table.schema, record, parse_record)) is None:
            raise
        return query


def _parse_with_model(table: Table, record: object, filter_inputs: Sequence[Attribute]) -> Query:
    schema = table.schema
    model = schema.bound_models.get("problem")
    if model is None or not model.has_checks or isinstance(record, model.model | Query):
        return table.query(record, filter_inputs)
    try:
        items = list(schema.flatten(record))
        problem_values = {name: value for name, value in items if schema.get(name) in schema.problem}
        model_input = ModelInput()
        model_input.add_record(schema, record, schema.problem, problem_values)
        values = model_input.apply_model(schema, model, with_defaults=False)
    except ValueError as error:
        raise QueryError(str(error)) from error.__cause__
    return table.query(values | {name: value for name, value in items if name not in problem_values}, filter_inputs)


def encode_defaults(table: Table, cells: list[float] | Floats, given_names: Collection[str]) -> None:
    """Fill in the `cells` of a stored case that has values for `given_names` only."""
    schema = table.schema
    if schema.defaulted_names.issubset(given_names):
        return
    given_attributes = [attribute for name in given_names if (attribute := schema.get(name))]
    values = {attribute.name: table.decode(attribute, cells[attribute.slot]) for attribute in given_attributes}
    for model in schema.bound_models.values():
        for name, default in model.compute_defaults(values).items():
            if name not in values:
                with suppress(ValueError):  # pydantic does not validate defaults, so one may be out of bounds
                    cells[schema.by_name[name].slot] = table.encode(schema.by_name[name], default, add=True)
