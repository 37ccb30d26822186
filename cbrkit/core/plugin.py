"""The plugin base class, a frozen pydantic model whose fields are YAML options, and plugin lookup by name."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    model_validator,
)
from pydantic_core import InitErrorDetails, PydanticCustomError

from cbrkit.core.errors import blame, quote, unknown

type Examples = Sequence[Mapping[str, Any]]
type KeyPath = tuple[str | int, ...]
type LocalPlugins = Mapping[tuple[str, str], type[Plugin]]
"""The plugins from local files, by kind and name."""

_ISSUE_ERROR_TYPE = "config_issue"


class ConfigIssue(NamedTuple):
    """A validation error and its location in the config."""

    key_path: KeyPath
    message: str


def extract_config_issues(error: ValidationError) -> list[ConfigIssue]:
    """Convert pydantic's errors to issues whose messages suit a config file."""
    issues = []
    for details in error.errors():
        message = details["msg"].removeprefix("Value error, ")
        if details["type"] == "missing":
            message = "this key is required"
        elif details["type"] not in ("value_error", _ISSUE_ERROR_TYPE):
            message = f"got {quote(details['input'])}; {message[0].lower()}{message[1:]}"
        issues.append(ConfigIssue(details["loc"], message))
    return issues


def create_validation_error(issues: Sequence[ConfigIssue]) -> ValidationError:
    """Create the exception with which a validator reports several issues, each with its key path."""
    details = [
        InitErrorDetails(
            type=PydanticCustomError(_ISSUE_ERROR_TYPE, "{text}", {"text": issue.message}),
            loc=issue.key_path,
            input=None,
        )
        for issue in issues
    ]
    return ValidationError.from_exception_data("config", details)


class Options(BaseModel):
    """A group of YAML keys, as a frozen pydantic model that rejects unknown keys.

    While a config is read, the validation context has the keys `folder` (the config's directory) and `registry`.

    Example:
        >>> class Limits(Options):
        ...     low: float = 0
        ...     high: float = 1
        >>> Limits(high=5).to_config()
        {'high': 5.0}
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        populate_by_name=True,
        use_attribute_docstrings=False,
    )

    @model_validator(mode="wrap")
    @classmethod
    def _run_validation(cls, value: object, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        return cls._validate_input(value, handler, info)

    @classmethod
    def _validate_input(cls, value: object, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        """Validate the raw input. Subclasses override this to accept short forms."""
        try:
            return handler(value)
        except ValidationError as error:
            allowed_keys = [field.alias or name for name, field in cls.model_fields.items()]
            issues = []
            for details, issue in zip(error.errors(), extract_config_issues(error), strict=True):
                if details["type"] == "extra_forbidden":
                    issue = issue._replace(message=unknown("key", issue.key_path[0], allowed_keys))
                issues.append(issue)
            raise create_validation_error(issues) from None

    def to_config(self) -> Any:
        """Serialize the options.

        Returns:
            The YAML value that validates to this object, without the keys that have their defaults.
        """
        return {
            field.alias or name: to_config_value(getattr(self, name))
            for name, field in type(self).model_fields.items()
            if getattr(self, name) != field.get_default(call_default_factory=True)
        }


def to_config_value(value: object) -> Any:
    """Convert an option's value to its YAML form, recursively."""
    if isinstance(value, Options):
        return value.to_config()
    if isinstance(value, Mapping):
        return {key: to_config_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_config_value(item) for item in value]
    return value


class Plugin(Options):
    """A component that a config selects by `name`.

    Each kind has a base class, which sets `kind`. A field of that class accepts a name, `{use: name, option: ...}` or
    an instance. A package registers its plugins as entry points in the group `cbrkit.<kind>`.

    Example:
        >>> measure = cbrkit.Measure.model_validate({"use": "linear", "max": 10})
        >>> measure.label
        "the measure 'linear'"
    """

    kind: ClassVar[str]
    name: ClassVar[str]
    default: ClassVar[str | None] = None
    """The name of the plugin that options without `use` select."""
    built_ins: ClassVar[Mapping[str, str]] = {}
    """The import path "module:Class" of each built-in plugin, by name."""
    packaged: ClassVar[Mapping[str, str]] = {}
    """The directory under plugins/ that provides each optional plugin, by name, for the installation hint."""

    examples: ClassVar[Examples] = ({},)
    """Example options in YAML form, for the conformance checks and the reference. See `cbrkit.testing`."""

    @classmethod
    def base(cls) -> type[Plugin]:
        """Return the base class that defines this plugin's kind."""
        return next(parent for parent in cls.__mro__ if "kind" in vars(parent))

    @classmethod
    def from_function(cls, function: Callable[..., Any]) -> Plugin:
        """Wrap a function as a plugin.

        Args:
            function: A function with the signature that the kind documents.

        Returns:
            An unnamed plugin that calls `function`.

        Raises:
            ValueError: This kind does not accept functions.
        """
        raise cls._create_input_error(function)

    @classmethod
    def _create_input_error(cls, value: object) -> ValueError:
        return ValueError(f"got {quote(value)}; a {cls.kind} is a name, a mapping with `use`, or a {cls.__name__}")

    @classmethod
    def _validate_input(cls, value: object, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        if "name" in vars(cls) and isinstance(value, str | Mapping):  # a field of a concrete class accepts its name
            options = _expand_short_form(value)
            if options.pop("use", cls.name) == cls.name:
                value = options
        if "kind" not in vars(cls) or isinstance(value, cls):
            return super()._validate_input(value, handler, info)
        if isinstance(value, type) and issubclass(value, cls):
            return value.model_validate({}, context=info.context)
        if callable(value):
            return cls.from_function(value)
        if not isinstance(value, str | Mapping):
            raise cls._create_input_error(value)

        options = _expand_short_form(value)
        registry = (info.context or {}).get("registry")
        local_plugins = registry.local if registry else {}
        name = options.pop("use", cls.default)
        if not isinstance(name, str):
            allowed_names = ", ".join(list_plugin_names(cls, local_plugins))
            raise ValueError(f"`use` must name the {cls.kind}. Allowed: {allowed_names}")
        return find_plugin(cls, name, local_plugins).model_validate(options, context=info.context)

    @property
    def label(self) -> str:
        """The phrase that identifies this plugin in messages."""
        return f"the {self.kind} {getattr(self, 'name', type(self).__name__)!r}"

    def to_config(self) -> Any:
        """Serialize the plugin.

        Returns:
            Its name, or `{use: name, option: ...}`. A plugin without a name has no YAML form, and returns itself.
        """
        if "name" not in vars(type(self)):
            return self
        options = super().to_config()
        return {"use": self.name, **options} if options else self.name


def _expand_short_form(value: str | Mapping[str, object]) -> dict[str, object]:
    return {"use": value} if isinstance(value, str) else dict(value)


def list_plugin_names(base: type[Plugin], local_plugins: LocalPlugins) -> list[str]:
    """Implement `Registry.names`."""
    local_names = [name for kind, name in local_plugins if kind == base.kind]
    return sorted({*base.built_ins, *local_names, *_find_entry_points(base)})


def find_plugin(base: type[Plugin], name: str, local_plugins: LocalPlugins) -> type[Plugin]:
    """Implement `Registry.find`."""
    if (base.kind, name) in local_plugins:
        return local_plugins[base.kind, name]
    import_paths = {base.built_ins[name]} if name in base.built_ins else _find_entry_points(base).get(name)
    if not import_paths:
        if name in base.packaged:
            command = f"pip install ./plugins/{base.packaged[name]}"
            raise ValueError(f"the {base.kind} {name!r} is not installed; in cbrkit's source: {command}")
        raise ValueError(unknown(base.kind, name, list_plugin_names(base, local_plugins)))
    if len(import_paths) > 1:
        raise ValueError(f"several packages offer the {base.kind} {name!r}: {', '.join(sorted(import_paths))}")

    import_path = import_paths.pop()
    try:
        plugin_class = pkgutil.resolve_name(import_path)
    except Exception as error:
        raise ValueError(str(blame(f"importing the {base.kind} {name!r} ({import_path})", error))) from error
    if not (isinstance(plugin_class, type) and issubclass(plugin_class, base)):
        raise ValueError(f"the {base.kind} {name!r} ({import_path}) is not a subclass of {base.__name__}")
    return plugin_class


def _find_entry_points(base: type[Plugin]) -> dict[str, set[str]]:
    """Return the import paths of the installed plugins of a kind, by name."""
    from importlib.metadata import entry_points  # slow to import, and not needed for built-ins

    import_paths: dict[str, set[str]] = {}
    for entry_point in entry_points(group=f"cbrkit.{base.kind}"):
        import_paths.setdefault(entry_point.name, set()).add(entry_point.value)
    return import_paths
