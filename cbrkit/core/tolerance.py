"""The tolerance within which distances, shares and thresholds are equal."""

from cbrkit.core.arrays import Floats

RELATIVE_TOLERANCE = 1e-9
ZERO = 1e-12  # the absolute tolerance


def reach[Amount: (float, Floats)](smallest: Amount) -> Amount:
    """Add the relative and the absolute tolerance to a value.

    Args:
        smallest: A non-negative number, or an array of them.

    Returns:
        The largest value that is considered equal to `smallest`.

    Example:
        >>> 0.1 + 0.2 <= reach(0.3)
        True
    """
    return smallest * (1 + RELATIVE_TOLERANCE) + ZERO
