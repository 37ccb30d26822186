"""Assertions that report which contract a plugin violated."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from cbrkit.core import Error, Plugin


class ConformanceError(AssertionError):
    """A plugin violated a contract of its kind. The message names the plugin, the contract and the cause."""


@contextmanager
def check_contract(plugin: Plugin, contract: str) -> Iterator[None]:
    """Report any exception in the block as a violation of `contract`, a phrase that follows "must"."""
    try:
        yield
    except ConformanceError:
        raise
    except Exception as error:
        error_type = "" if type(error) is AssertionError else f"{type(error).__name__}: "
        raise ConformanceError(f"{plugin.label} must {contract}; but {error_type}{error}") from error


def assert_true(condition: object, message: str) -> None:
    """Like `assert`, but also under `python -O`."""
    if not condition:
        raise AssertionError(message)


def assert_close(actual: object, expected: object, description: str) -> None:
    """Fail unless the values are equal up to floating-point rounding."""
    assert_true(_is_close(actual, expected), f"{description} is {actual!r:.300}, not {expected!r:.300}")


def assert_raises_error(call: Callable[[], object], description: str) -> None:
    """Fail unless `call` raises a cbrkit.Error."""
    try:
        call()
    except Error:
        return
    raise AssertionError(f"{description} raised no cbrkit.Error")


def _is_close(actual: object, expected: object) -> bool:
    if isinstance(actual, Mapping) and isinstance(expected, Mapping):
        return actual.keys() == expected.keys() and all(_is_close(actual[key], expected[key]) for key in actual)
    if isinstance(actual, list | tuple) and isinstance(expected, list | tuple):
        return len(actual) == len(expected) and all(map(_is_close, actual, expected, strict=True))
    if isinstance(actual, float) and isinstance(expected, int | float):
        return math.isclose(actual, expected, rel_tol=1e-7, abs_tol=1e-9)
    return bool(actual == expected)
