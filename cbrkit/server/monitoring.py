"""Prometheus metrics. Labels name operations and status codes, never a case, a value or a partition."""

import time
from collections.abc import Awaitable, Callable, Mapping
from functools import cache

from fastapi import FastAPI, Response
from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from starlette.types import ASGIApp, Message, Receive, Scope, Send

DURATION_BUCKETS_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)


def add_metrics(app: FastAPI, gauges: Mapping[str, tuple[str, Callable[[], float]]]) -> None:
    """Time every request of `app`, and add `GET /metrics`. `gauges` has (description, getter) by metric name."""
    registry = CollectorRegistry()  # not the global one, since a process may mount several apps
    ProcessCollector(registry=registry)
    for name, (description, get_value) in gauges.items():
        Gauge(name, description, registry=registry).set_function(get_value)
    durations = Histogram(
        "cbrkit_request_duration_seconds",
        "The time to respond, by operation and HTTP status.",
        ["operation", "status"],
        buckets=DURATION_BUCKETS_SECONDS,
        registry=registry,
    )

    @app.get("/metrics", include_in_schema=False, name="metrics")
    def get_metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    app.add_middleware(_TimingMiddleware, durations=durations)


class _TimingMiddleware:
    def __init__(self, app: ASGIApp, durations: Histogram) -> None:
        self._app = app
        self._get_series = cache(durations.labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status, outer_route = time.perf_counter(), 500, scope.get("route")

        def send_and_note_status(message: Message) -> Awaitable[None]:
            nonlocal status
            status = message.get("status", status)
            return send(message)

        try:
            await self._app(scope, receive, send_and_note_status)
        finally:
            route = scope.get("route")
            operation = "none" if route is outer_route else getattr(route, "name", "none")
            self._get_series(operation, status).observe(time.perf_counter() - start)
