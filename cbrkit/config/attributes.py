"""The declarations of attributes in a config."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import Field, ValidationError, ValidationInfo, ValidatorFunctionWrapHandler

from cbrkit.cases import AttributeType
from cbrkit.cases.derived.inputs import Definition
from cbrkit.config.pydantic_models import expand_model, is_application_model
from cbrkit.core import Options, Plugin, Registry, fold, quote, unknown
from cbrkit.core.plugin import ConfigIssue, create_validation_error, extract_config_issues
from cbrkit.similarity import Measure

OBJECT_TYPE = "object"


class SimilarityOptions(Options):
    """How an attribute contributes to the similarity."""

    weight: float = Field(1, ge=0, le=1e100, description="Its weight relative to the others; 0 excludes it.")
    measure: Measure | None = Field(None, description="By default, that of the type.")
    missing: float = Field(0, ge=0, le=1, description="The similarity of a case that lacks the value.")


class _DeclarationFields(dict[str, object]):
    """Marks input whose type options are already removed. Pydantic may re-enter a recursive model's validator."""


class Declaration(SimilarityOptions):
    """One attribute. Any other key is an option of its type, such as `range` or `values`.

    Example:
        >>> Declaration.model_validate({"type": "number", "ge": 0, "weight": 2}).type.limits()[0]
        0.0
    """

    type: AttributeType | None = Field(None, description="The type's name; `object` for a nested one.")
    attributes: dict[str, Declaration] | None = Field(None, min_length=1, description="The fields of an object.")
    aliases: tuple[str, ...] = Field((), description="Alternative names for it in columns and queries.")
    source: str | tuple[str, ...] | None = Field(
        None, min_length=1, description="The column that has its value; or several, for a place, interval or vector."
    )
    expression: str | None = Field(None, min_length=1, description="Computes it from other columns, as in `a / b`.")
    fixed: bool = Field(False, description="Whether tuning must not change the weight.")

    @classmethod
    def _validate_input(cls, value: object, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        if isinstance(value, cls):
            return value
        if isinstance(value, _DeclarationFields):
            return handler(value)
        if is_application_model(value):
            value = {"attributes": expand_model(value)}
        type_options = dict(value) if isinstance(value, Mapping) else {"type": value}
        fields = _DeclarationFields({key: type_options.pop(key) for key in cls.model_fields if key in type_options})
        is_object = "attributes" in fields
        raw_type = fields.pop("type", OBJECT_TYPE if is_object else None)

        issues: list[ConfigIssue] = []
        try:
            fields["type"] = _create_attribute_type(raw_type, type_options, is_object, info, issues)
        except ValidationError as error:
            issues += extract_config_issues(error)
        except ValueError as error:
            has_type_key = isinstance(value, Mapping) and "type" in value
            issues.append(ConfigIssue(("type",) if has_type_key else (), str(error)))
        try:
            declaration = super()._validate_input(fields, handler, info)
            issues += declaration._check_definition()
            declaration.check_measure()
        except ValidationError as error:
            issues += extract_config_issues(error)
        except ValueError as error:
            issues.append(ConfigIssue(("measure",), str(error)))
        if issues:
            raise create_validation_error(issues)
        return declaration

    @property
    def definition(self) -> Definition | None:
        """How the attribute is derived, or None if it has its own column."""
        if self.source is None and self.expression is None:
            return None
        return Definition((self.source,) if isinstance(self.source, str) else self.source or (), self.expression)

    def _check_definition(self) -> Iterator[ConfigIssue]:
        if self.source is not None and self.expression is not None:
            yield ConfigIssue(("source",), "give either `source` or `expression`, not both")
        elif self.definition and self.attributes:
            yield ConfigIssue((), "an object cannot be derived; give `source` or `expression` to its attributes")

    def check_measure(self) -> None:
        """Raise ValueError if the measure is incompatible with the type."""
        if self.measure and self.attributes:
            raise ValueError("an object has no measure of its own; give one to each of its attributes")
        if self.measure and self.type:
            self.measure.check(self.type)

    def to_config(self) -> Any:
        fields = super().to_config()
        type_config = fields.pop("type", OBJECT_TYPE)
        if isinstance(type_config, dict):
            return {"type": type_config.pop("use"), **type_config, **fields}
        return {"type": type_config, **fields} if fields else type_config


def _create_attribute_type(
    raw_type: object, options: Mapping[str, object], is_object: bool, info: ValidationInfo, issues: list[ConfigIssue]
) -> Plugin | None:
    """Return the type with its options, or None for a nested object. Unknown options are appended to `issues`."""
    registry = (info.context or {}).get("registry") or Registry()
    if (raw_type == OBJECT_TYPE) != is_object:
        raise ValueError("`attributes` and `type: object` go together")
    if raw_type is None:
        raise ValueError("it needs a `type`, or `attributes` if it is a nested object")
    if not isinstance(raw_type, str | AttributeType):
        allowed_names = ", ".join(registry.names(AttributeType))
        raise ValueError(f"got {quote(raw_type)} for the type. Allowed: {allowed_names}, object")
    type_class = None
    if isinstance(raw_type, str) and not is_object:
        if raw_type in Measure.built_ins and raw_type not in registry.names(AttributeType):
            raise ValueError(f"{quote(raw_type)} is a measure, not a type; write {{type: ..., measure: {raw_type}}}")
        type_class = registry.find(AttributeType, raw_type)

    allowed_keys = [*(type_class.model_fields if type_class else ()), *Declaration.model_fields]
    issues += [ConfigIssue((key,), unknown("key", key, allowed_keys)) for key in options if key not in allowed_keys]
    if type_class is None:
        return None if isinstance(raw_type, str) else raw_type
    known_options = {key: value for key, value in options.items() if key in allowed_keys}
    return type_class.model_validate(known_options, context=info.context)


def iter_declarations(
    declarations: Mapping[str, Declaration], parent_path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Declaration]]:
    """Yield every attribute and nested object with its path, depth first."""
    for name, declaration in declarations.items():
        path = (*parent_path, name)
        yield path, declaration
        yield from iter_declarations(declaration.attributes or {}, path)


def validate_names(declarations_by_role: Mapping[str, Mapping[str, Declaration]]) -> list[ConfigIssue]:
    """Return an issue for each name that is empty, and for each name or alias that is not unique when folded."""
    role_by_name: dict[str, str] = {}
    name_by_alias: dict[str, str] = {}
    issues = []
    for role, declarations in declarations_by_role.items():
        for path, declaration in iter_declarations(declarations):
            name = ".".join(path)
            messages = []
            if not path[-1].strip():
                messages.append("an attribute needs a name")
            elif fold(name) in role_by_name:
                messages.append(f"{quote(name)} is already declared in `{role_by_name[fold(name)]}`")
            role_by_name.setdefault(fold(name), role)
            for alias in declaration.aliases:
                first_name = name_by_alias.setdefault(fold(".".join((*path[:-1], alias))), name)
                if first_name != name:
                    messages.append(f"{quote(alias)} is already an alias of {quote(first_name)}")
            issues += [ConfigIssue((role, *path), message) for message in messages]
    return issues
