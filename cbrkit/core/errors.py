"""The exceptions that a user can cause, and the formatting of their messages."""

import difflib
import re
import reprlib
from collections.abc import Iterable

import numpy as np

MAX_LISTED_VALUES = 40

_PASSWORD_PATTERN = re.compile(r"(://[^/:@\s]*:)\S*(?=@)|(password=)[^&\s]*")


class _RedactingRepr(reprlib.Repr):
    """Redacts passwords, because a store URL under a misspelt key would appear in the error message."""

    def repr_str(self, text: str, level: int) -> str:
        if "://" in text[:200]:
            text = _PASSWORD_PATTERN.sub(r"\1\2***", text[:2000])
        return super().repr_str(text, level)


_redacting_repr = _RedactingRepr(maxstring=80, maxother=80)


class Error(Exception):
    """The base class of every error that a user can cause.

    Example:
        >>> try:
        ...     engine.solve({"area": "large"})
        ... except cbrkit.Error as error:
        ...     print(error)
        area: 'large' is not a number
    """


class ConfigError(Error):
    """The config is invalid."""


class DataError(Error):
    """A table, or a case to be stored, is invalid."""


class QueryError(Error):
    """A query, or one of its options, is invalid."""


class StoreError(Error):
    """The store cannot be read or written."""


class ConflictError(Error):
    """A case has changed since the `expected_revision` of a write."""


class PluginError(Error):
    """A plugin raised an exception or violated its contract."""


def quote(value: object) -> str:
    """Format a value for an error message.

    Args:
        value: Any value. A NumPy scalar is shown as the equivalent Python value.

    Returns:
        A truncated `repr`, with control characters escaped and passwords in URLs redacted.

    Example:
        >>> quote("postgresql://ann:secret@db/cases")
        "'postgresql://ann:***@db/cases'"
    """
    if isinstance(value, np.generic) and not hasattr(value, "__len__"):
        value = value.item()
    return _redacting_repr.repr(value)


def format_list(values: Iterable[object]) -> str:
    """Join the first MAX_LISTED_VALUES values with commas, followed by the count of the omitted ones."""
    names = [str(value) for value in values]
    omitted_count = len(names) - MAX_LISTED_VALUES
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return (", ".join(names[:MAX_LISTED_VALUES]) + suffix) or "none"


def unknown(what: str, given: object, allowed: Iterable[object]) -> str:
    """Format the error message for an unknown name.

    Args:
        what: The kind of name, such as "attribute".
        given: The invalid name.
        allowed: The valid names.

    Returns:
        A message with the invalid name, the closest valid name if there is one, and the valid names.

    Example:
        >>> unknown("attribute", "mils", ["year", "miles"])
        "unknown attribute 'mils'; did you mean 'miles'? Allowed: year, miles"
    """
    names = {str(name).casefold(): str(name) for name in allowed}
    close_matches = difflib.get_close_matches(str(given)[:100].casefold(), names, n=1)
    hint = f"; did you mean {names[close_matches[0]]!r}?" if close_matches else "."
    return f"unknown {what} {quote(given)}{hint} Allowed: {format_list(names.values())}"


def blame(culprit: str, error: Exception) -> Error:
    """Wrap a plugin's exception with its context. Raise the result `from` the original.

    Args:
        culprit: The component that raised the exception, such as a plugin's `label`.
        error: The original exception.

    Returns:
        An error of the same class if `error` is an `Error`, else a `PluginError`.

    Example:
        >>> blame("the measure 'ratio'", ValueError("negative value"))
        PluginError("the measure 'ratio' failed: ValueError: negative value")
    """
    if isinstance(error, Error):
        return type(error)(f"{culprit}: {error}")
    return PluginError(f"{culprit} failed: {type(error).__name__}: {error}")
