"""The bounded cache that every layer uses."""

from collections.abc import Callable, Hashable


class BoundedCache[Key: Hashable, Value](dict[Key, Value]):
    """A dict of at most `max_size` entries that evicts the oldest one.

    Reads are plain dict lookups. Threads may share it: at worst, two of them compute the same value.

    >>> squares = BoundedCache(max_size=2)
    >>> [squares.get_or_compute(x, lambda: x * x) for x in (1, 2, 3)], list(squares)
    ([1, 4, 9], [2, 3])
    """

    def __init__(self, max_size: int) -> None:
        self.max_size = max_size

    def put(self, key: Key, value: Value) -> Value:
        """Store and return `value`."""
        self[key] = value
        if len(self) > self.max_size:
            for oldest_key in list(self)[: -self.max_size]:  # a copy, because other threads may insert
                self.pop(oldest_key, None)
        return value

    def get_or_compute(self, key: Key, compute: Callable[[], Value]) -> Value:
        """Return the value cached for `key`, calling `compute` on a miss."""
        try:
            return self[key]
        except KeyError:
            pass
        return self.put(key, compute())
