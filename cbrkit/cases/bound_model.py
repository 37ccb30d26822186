"""An application model bound to the attributes of one role: its defaults and its validators, on flat records."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any

from pydantic import BaseModel

from cbrkit.cases.attribute import Attribute
from cbrkit.cases.model_validators import ModelValidators
from cbrkit.cases.pydantic_models import create_field_converters, is_model, unwrap_annotation
from cbrkit.cases.types.base import Value

type FlatRecord = Mapping[str, Value]
"""Values by attribute name. An absent name is a field that was not given, and None one that was given as blank."""
type NestedRecord = dict[str, Any]


class BoundModel:
    """A model, or a nested one whose attributes' names start with `prefix`. Its methods raise ValueError."""

    def __init__(self, model: type[BaseModel], attributes: Sequence[Attribute], path: tuple[str, ...] = ()) -> None:
        self.model = model
        self.attributes = attributes
        """Those of the model and of its nested models."""
        self.role = attributes[0].role
        self._attribute_names = [attribute.name for attribute in attributes]
        self.prefix = "".join(f"{name}." for name in path)
        self._validators = ModelValidators(model, self.prefix)
        self._converters = create_field_converters(model)
        self._fields = fields = model.model_fields
        annotations = {name: unwrap_annotation(field.rebuild_annotation()) for name, field in fields.items()}
        self._optional_fields = {name for name, annotation in annotations.items() if annotation.is_optional}
        self._required_fields = {name for name, field in fields.items() if field.is_required()}
        self._names = {attribute.path[-1]: attribute.name for attribute in attributes if attribute.path[:-1] == path}
        """The attribute name of each field that is not a nested object."""
        self.children: dict[str, BoundModel] = {}
        for name, annotation in annotations.items():
            members = [attribute for attribute in attributes if attribute.path[len(path) : -1][:1] == (name,)]
            if members and is_model(annotation.base_type):
                self.children[name] = BoundModel(annotation.base_type, members, (*path, name))
        children = self.children.values()

        self.has_checks: bool = self._validators.has_checks(self.children) or any(c.has_checks for c in children)
        """Whether pydantic can reject or change a value that its attribute accepts."""
        self.has_default_factories: bool = any(field.default_factory for field in fields.values()) or any(
            child.has_default_factories for child in children
        )
        self.omissible_names: set[str] = set()
        """The attributes that a record may omit, because they or an enclosing object have a default."""
        self.defaulted_names: set[str] = set()
        """Those whose default may be other than None."""
        self.raw_names: set[str] = set()
        """The attributes whose field has an input validator."""
        self.lenient_names: set[str] = set()
        """The attributes for which the model may accept an input that their type rejects."""
        for name in [*self._names, *self.children]:
            self._classify_field(name)

    def _classify_field(self, name: str) -> None:
        field, child = self._fields[name], self.children.get(name)
        names = {attribute.name for attribute in child.attributes} if child else {self._names[name]}
        if not field.is_required():
            self.omissible_names |= names
            self.defaulted_names |= names if field.default is not None else set()
        if not child and self._validators.has_input_validator(name):
            self.raw_names |= names
        if self._validators.has_model_input_validator or self._validators.has_input_validator(name):
            self.lenient_names |= names
        if child:
            self.omissible_names |= child.omissible_names
            self.defaulted_names |= child.defaulted_names
            self.raw_names |= child.raw_names
            self.lenient_names |= child.lenient_names

    def compute_defaults(self, values: FlatRecord) -> dict[str, object]:
        """Return the unparsed defaults of the fields that `values` lacks, or has as None although None is invalid."""
        defaults: dict[str, object] = {}
        inputs = self._nest_values(values, {}, ())
        for name, field in self._fields.items():
            child = self.children.get(name)
            if child and (inputs.get(name) is not None or (field.is_required() and name not in self._optional_fields)):
                defaults |= child.compute_defaults(values)
            elif name not in inputs and not field.is_required() and (child or name in self._names):
                try:
                    inputs[name] = field.get_default(call_default_factory=True, validated_data=inputs)
                except KeyError:  # the factory reads a field that the record lacks
                    continue
                defaults |= self._flatten_field(name, inputs[name], only_given=False)
        return defaults

    def validate_record(
        self, values: FlatRecord, raw_values: FlatRecord, instances: Collection[str], *, with_defaults: bool
    ) -> dict[str, object]:
        """Run all validators on a complete record, or those of the given fields on an incomplete one.

        Args:
            values: The parsed values.
            raw_values: The inputs that the model receives unparsed.
            instances: The prefixes of the nested objects that arrived as model instances, and are not validated again.
            with_defaults: Whether the result for a complete record includes the fields that were not given.

        Returns:
            The unparsed results by attribute name.
        """
        instance = self._validate_inputs(self._nest_values(values, raw_values, instances))
        return dict(self._flatten_instance(instance, only_given=not with_defaults))

    def validate_changes(self, values: FlatRecord, raw_values: FlatRecord, names: Collection[str]) -> dict[str, object]:
        """Run the field validators of the attributes `names` only, and return their unparsed results."""
        results: dict[str, object] = {}
        for child in self.children.values():
            results |= child.validate_changes(values, raw_values, names)
        inputs = self._construct_children(self._nest_values(values, raw_values, ()))
        if changed_fields := [field for field, name in self._names.items() if name in names and field in inputs]:
            for field, value in self._validators.validate_fields(inputs, changed_fields).items():
                results[self._names[field]] = value
        return results

    def check_completeness(self, values: FlatRecord) -> None:
        """Check that every required field that is an attribute has a value."""
        if None not in map(values.get, self._attribute_names):
            return
        if missing_names := list(self._iter_missing_names(self._nest_values(values, {}, ()))):
            raise ValueError(f"{self.model.__name__} requires {', '.join(missing_names)}")

    def check_values(self, values: FlatRecord) -> None:
        """Run the constraints and the validators of mode `after` on converted values, and discard their results."""
        if self.has_checks:
            self._check_inputs(deepcopy(self._nest_values(values, {}, ())))

    def _check_inputs(self, inputs: NestedRecord) -> None:
        for name, child in self.children.items():
            if inputs.get(name) is not None:
                child._check_inputs(deepcopy(inputs[name]))
        constructed_inputs = self._construct_children(inputs)
        self._validators.validate_fields(constructed_inputs, inputs.keys(), is_converted=True)
        if self._is_complete(inputs):
            self._validators.check_instance(self.model.model_construct(**constructed_inputs))

    def _nest_values(self, values: FlatRecord, raw_values: FlatRecord, instances: Collection[str]) -> NestedRecord:
        """Return the input for pydantic. None is omitted unless it is valid for the field."""
        inputs: NestedRecord = {}
        for field, name in self._names.items():
            if name in raw_values:
                inputs[field] = raw_values[name]
            elif (value := values.get(name)) is not None:
                inputs[field] = self._converters[field](value)
            elif name in values and field in self._optional_fields:
                inputs[field] = None
        for field, child in self.children.items():
            child_inputs = child._nest_values(values, raw_values, instances)
            if any(value is not None for value in child_inputs.values()):
                inputs[field] = child._construct(child_inputs) if child.prefix in instances else child_inputs
            elif field not in self._optional_fields:
                if field in self._required_fields and child._is_complete(child_inputs):
                    inputs[field] = child_inputs
            elif any(attribute.name in values for attribute in child.attributes):
                inputs[field] = None
        return inputs

    def _construct(self, inputs: NestedRecord) -> BaseModel:
        return self.model.model_construct(**self._construct_children(inputs))

    def _construct_children(self, inputs: NestedRecord) -> NestedRecord:
        return inputs | {name: child._construct(record) for name, child, record in self._iter_child_records(inputs)}

    def _iter_child_records(self, inputs: NestedRecord) -> Iterator[tuple[str, BoundModel, NestedRecord]]:
        for name, child in self.children.items():
            if type(inputs.get(name)) is dict:
                yield name, child, inputs[name]

    def _is_complete(self, inputs: NestedRecord) -> bool:
        return inputs.keys() >= self._required_fields and all(
            child._is_complete(record) for _, child, record in self._iter_child_records(inputs)
        )

    def _iter_missing_names(self, inputs: NestedRecord) -> Iterator[str]:
        """Yield the required fields that are attributes or nested objects and have no value."""
        for name in [*self._names, *self.children]:
            if name in self._required_fields and name not in inputs:
                yield self.prefix + name
        for _, child, record in self._iter_child_records(inputs):
            yield from child._iter_missing_names(record)

    def _validate_inputs(self, inputs: NestedRecord) -> BaseModel | NestedRecord:
        """Return an instance if `inputs` is complete, else the results for the given fields."""
        if self._is_complete(inputs):
            return self._validators.validate_record(inputs)
        results = {name: child._validate_inputs(record) for name, child, record in self._iter_child_records(inputs)}
        inputs = inputs | results
        complete_fields = [name for name in inputs if type(results.get(name)) is not dict]
        return inputs | self._validators.validate_fields(self._construct_children(inputs), complete_fields)

    def _flatten_instance(self, instance: BaseModel | NestedRecord, only_given: bool) -> Iterator[tuple[str, object]]:
        for name, value in dict(instance).items():
            is_given = isinstance(instance, dict) or name in instance.model_fields_set
            if is_given or not only_given:
                yield from self._flatten_field(name, value, only_given).items()

    def _flatten_field(self, name: str, value: Any, only_given: bool) -> dict[str, object]:
        child = self.children.get(name)
        if child is None:
            return {self._names[name]: value} if name in self._names else {}
        if value is None:
            return dict.fromkeys(attribute.name for attribute in child.attributes)
        return dict(child._flatten_instance(value, only_given))
