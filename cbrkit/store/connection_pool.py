"""The database connections that the journals of one store share."""

import os
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

MAX_IDLE_CONNECTIONS = 4


class Closeable(Protocol):
    def close(self) -> None: ...


_pools: weakref.WeakValueDictionary[int, ConnectionPool[Any]] = weakref.WeakValueDictionary()
_inherited_connections: list[Closeable] = []  # a forked child must neither use nor close them


class ConnectionPool[Connection: Closeable]:
    """Idle connections. A call takes one or opens its own, so it never waits for another call's connection."""

    def __init__(self, owner: object) -> None:
        self._owner = owner  # keeps its `id` from being reused
        self._idle_connections: deque[Connection] = deque()
        self._process_id = os.getpid()

    @staticmethod
    def get_shared(owner: object) -> ConnectionPool[Any]:
        """Return the pool of `owner`, which lives as long as it is referenced."""
        return _pools.setdefault(id(owner), ConnectionPool(owner))

    def take_connection(self, is_usable: Callable[[Connection], bool]) -> Connection | None:
        """Remove and return an idle connection, closing those for which `is_usable` is false."""
        if self._process_id != os.getpid():
            _inherited_connections.extend(self._idle_connections)
            self._idle_connections, self._process_id = deque(), os.getpid()
        with suppress(IndexError):
            while not is_usable(connection := self._idle_connections.pop()):
                connection.close()
            return connection
        return None

    def release_connection(self, connection: Connection) -> None:
        """Make a connection that has no open transaction available to other calls."""
        if len(self._idle_connections) < MAX_IDLE_CONNECTIONS:
            self._idle_connections.append(connection)
        else:
            connection.close()

    def close_connections(self) -> None:
        """Close the idle connections. The pool remains usable."""
        self.take_connection(lambda connection: False)

    def __del__(self) -> None:
        with suppress(AttributeError, TypeError):  # an interrupted constructor, or interpreter shutdown
            self.close_connections()
