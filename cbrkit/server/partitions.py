"""Selects the partition of each request."""

import inspect
from collections.abc import Awaitable, Callable

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool

from cbrkit.core import ConfigError

type PartitionResolver = Callable[[Request], object | Awaitable[object]]
"""Returns the partition key of a request, or None to deny it."""


async def resolve_partition_key(resolver: PartitionResolver, request: Request) -> object:
    """Call `resolver` as FastAPI calls a dependency: a synchronous one may block, so it runs on a thread."""
    key = resolver(request) if inspect.iscoroutinefunction(resolver) else await run_in_threadpool(resolver, request)
    if inspect.isawaitable(key):
        key = await key
    if key is None:
        raise HTTPException(403, "the request belongs to no partition")
    return key


def create_header_resolver(header_name: str, token: str | None) -> PartitionResolver:
    """Return a resolver that trusts a header. Whoever can send it reaches every partition, so it needs a token."""
    if token is None:
        raise ConfigError("a client could name any partition, so --partition-header needs CBRKIT_TOKEN or --token")

    async def read_header(request: Request) -> str:
        values = request.headers.getlist(header_name)
        if len(values) != 1:  # a proxy may have appended its value to the client's
            raise HTTPException(403, f"send the partition key in exactly one header `{header_name}`")
        return values[0].encode("latin-1").decode(errors="surrogateescape")

    return read_header
