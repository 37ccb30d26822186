"""Validation of call arguments."""

from numbers import Integral

from cbrkit.core.errors import Error, QueryError, quote

MAX_INT64 = 2**63 - 1


def validate_integer(
    name: str, value: object, minimum: int, maximum: int = MAX_INT64, *, error_type: type[Error] = QueryError
) -> int:
    """Return `value` as an int, or raise `error_type` if it is not an integer in [minimum, maximum].

    >>> validate_integer("k", 0, 1, 10)
    Traceback (most recent call last):
    cbrkit.core.errors.QueryError: k must be an integer in [1, 10], got 0
    """
    if isinstance(value, bool) or not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
        constraint = f">= {minimum:,}" if maximum == MAX_INT64 else f"in [{minimum:,}, {maximum:,}]"
        raise error_type(f"{name} must be an integer {constraint}, got {quote(value)}")
    return int(value)
