"""Runs a subset of a pydantic model's validators: on an incomplete record, or on values that are converted already."""

import datetime as dt
import typing
from collections.abc import Callable, Collection, Mapping
from decimal import Decimal
from typing import Annotated, Any

import annotated_types
from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainValidator,
    Strict,
    TypeAdapter,
    ValidationError,
    WrapValidator,
    create_model,
    field_validator,
)

from cbrkit.cases.pydantic_models import CONTAINER_TYPES, Annotation, get_literal_values, get_origin, unwrap_annotation
from cbrkit.core import Plugin, quote

_INPUT_VALIDATORS = (BeforeValidator, PlainValidator, WrapValidator)
_BOUNDS = (annotated_types.Ge, annotated_types.Gt, annotated_types.Le, annotated_types.Lt)
_PARSED_TYPES = (Any, bool, int, float, Decimal, str, dt.date, dt.datetime, dt.time, dt.timedelta, AwareDatetime)
"""The types of which pydantic accepts every value that the attribute's type accepts."""


class ValidatorFailure(ValueError):
    """A validator raised an exception that pydantic does not treat as a validation error."""


class ModelValidators:
    """The validators of one model, without those of its nested objects.

    An input validator (mode `before`, `wrap` or `plain`) expects unconverted input, so it runs only once per value.
    """

    def __init__(self, model: type[BaseModel], prefix: str) -> None:
        self._model = model
        self._prefix = prefix
        self._decorators = model.__pydantic_decorators__
        self._field_models: dict[tuple[frozenset[str], bool], type[BaseModel]] = {}
        model_validators = self._decorators.model_validators.values()
        self.has_model_input_validator = any(validator.info.mode != "after" for validator in model_validators)
        self._instance_validators: list[TypeAdapter[Any]] = [
            TypeAdapter(Annotated[Any, AfterValidator(validator.func)])
            for validator in model_validators
            if validator.info.mode == "after"
        ]

    def has_input_validator(self, name: str) -> bool:
        """Return whether the field `name` has an input validator."""
        metadata = unwrap_annotation(self._model.model_fields[name].rebuild_annotation()).metadata
        return any(isinstance(item, _INPUT_VALIDATORS) for item in metadata) or any(
            validator.info.mode != "after" and {name, "*"} & set(validator.info.fields)
            for validator in self._decorators.field_validators.values()
        )

    def has_checks(self, object_fields: Collection[str]) -> bool:
        """Return whether pydantic can reject or change a parsed value. `object_fields` are the nested objects."""
        model, decorators = self._model, self._decorators
        return bool(
            decorators.field_validators
            or decorators.model_validators
            or decorators.validators
            or decorators.root_validators
            or model.__pydantic_post_init__
            or any(option.startswith("str_") for option in model.model_config)
            or any(
                _has_constraints(field.rebuild_annotation(), is_object=name in object_fields)
                for name, field in model.model_fields.items()
            )
        )

    def validate_record(self, inputs: Mapping[str, object]) -> BaseModel:
        """Run every validator on a complete record."""
        return self._call(self._model.model_validate, inputs, strict=False, by_name=True, by_alias=False)

    def validate_fields(
        self, inputs: Mapping[str, object], names: Collection[str], *, is_converted: bool = False
    ) -> dict[str, object]:
        """Run the validators of the fields `names`, which may read the other `inputs`, and return their results."""
        try:
            instance = self._call(self._get_field_model(names, is_converted).model_validate, inputs, strict=False)
        except ValidatorFailure:
            if inputs.keys() >= self._model.model_fields.keys():
                raise
            if len(names) == 1:  # its validator reads a field that the record lacks
                return {name: inputs[name] for name in names}
            return {name: self.validate_fields(inputs, [name], is_converted=is_converted)[name] for name in names}
        return {name: getattr(instance, name) for name in names}

    def check_instance(self, instance: BaseModel) -> None:
        """Run the model validators of mode `after`, which may modify `instance`."""
        for adapter in self._instance_validators:
            self._call(adapter.validate_python, instance)

    def _call[Result](self, validate: Callable[..., Result], record: object, **options: object) -> Result:
        try:
            return validate(record, **options)
        except ValidationError as error:
            raise ValueError("; ".join(map(self._format_error, error.errors()))) from None
        except Exception as error:
            message = f"a validator of {self._model.__name__} raised {type(error).__name__}: {error}"
            raise ValidatorFailure(message) from error

    def _format_error(self, error: Mapping[str, Any]) -> str:
        message = error["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, ")
        if not error["loc"]:
            return f"{self._model.__name__}: {message}"
        return f"{self._prefix}{'.'.join(map(str, error['loc']))}: {quote(error['input'])} is invalid: {message}"

    def _get_field_model(self, names: Collection[str], is_converted: bool) -> type[BaseModel]:
        key = frozenset(names), is_converted
        if key not in self._field_models:
            self._field_models[key] = self._create_field_model(*key)
        return self._field_models[key]

    def _create_field_model(self, names: frozenset[str], is_converted: bool) -> type[BaseModel]:
        """Return a model that validates the fields `names`, and accepts anything for the others."""
        fields: dict[str, Any] = dict.fromkeys(self._model.model_fields, (Any, None))
        for name in names:
            annotation = self._model.model_fields[name].rebuild_annotation()
            fields[name] = (_remove_input_validators(annotation) if is_converted else annotation, None)
        validators: dict[str, Any] = {}
        for validator_name, validator in self._decorators.field_validators.items():
            targets = names if "*" in validator.info.fields else names.intersection(validator.info.fields)
            if targets and (validator.info.mode == "after" or not is_converted):
                validators[validator_name] = field_validator(*targets, mode=validator.info.mode)(validator.func)
        config = self._model.model_config | ConfigDict(
            alias_generator=None, revalidate_instances="never", validate_default=False
        )
        return create_model(self._model.__name__, __config__=config, __validators__=validators, **fields)


def _remove_input_validators(annotation: Annotation) -> Annotation:
    origin, arguments = get_origin(annotation), typing.get_args(annotation)
    if isinstance(annotation, typing.TypeAliasType):
        return _remove_input_validators(annotation.__value__)
    if origin is Annotated:
        base_type = _remove_input_validators(arguments[0])
        metadata = [item for item in arguments[1:] if not isinstance(item, _INPUT_VALIDATORS)]
        return Annotated[base_type, *metadata] if metadata else base_type
    if arguments and (origin is typing.Union or origin in CONTAINER_TYPES):
        return origin[tuple(map(_remove_input_validators, arguments))]
    return annotation


def _has_constraints(annotation: Annotation, *, is_object: bool = False, is_item: bool = False) -> bool:
    base_type, metadata, _ = unwrap_annotation(annotation)
    has_parsed_bounds = base_type in (int, float, Decimal) and not is_item
    ignored_classes = (Mapping, Plugin, Strict, *(_BOUNDS if has_parsed_bounds else ()))
    if not all(isinstance(item, ignored_classes) for item in metadata):
        return True
    if get_origin(base_type) in (set, frozenset, list):
        return _has_constraints(typing.get_args(base_type)[0], is_item=True)
    return not (is_object or base_type in _PARSED_TYPES or get_literal_values(base_type))
