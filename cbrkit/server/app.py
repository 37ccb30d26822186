"""Assembles the FastAPI app: the REST routes, the workbench's static files and access control."""

from collections.abc import Collection
from importlib.metadata import version
from importlib.resources import files
from importlib.resources.abc import Traversable

from fastapi import FastAPI, Request, Response

from cbrkit.core import ConfigError
from cbrkit.engine import Engine
from cbrkit.explain.chart_specs import get_report_title
from cbrkit.server.access_control import AccessControlMiddleware, validate_token
from cbrkit.server.dispatcher import Dispatcher
from cbrkit.server.monitoring import add_metrics
from cbrkit.server.openapi import customize_openapi
from cbrkit.server.operations import OPERATIONS
from cbrkit.server.partitions import PartitionResolver
from cbrkit.server.routes import add_operation_route
from cbrkit.server.service import Service

STATIC_FILE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def create_app(
    engine: Engine,
    *,
    read_only: bool = False,
    token: str | None = None,
    hosts: Collection[str] = (),
    authenticated: bool = False,
    store_timeout: float = 30,
    partition: PartitionResolver | None = None,
) -> FastAPI:
    """Create the REST service and the workbench, to serve or to mount in another app.

    The index is built and the kernels are loaded on return. The engine and its store run on the app's own
    threads, never on the event loop.

    Args:
        engine: The engine to serve.
        read_only: Whether to respond with 403 to every change.
        token: The bearer token that clients must send. Without one, only loopback clients are allowed.
        hosts: The hostnames, besides localhost, under which the app is reached.
        authenticated: Whether the surrounding app authenticates its clients, so that no token is needed.
        store_timeout: The seconds for which the store may block before the waiting requests get status 503.
        partition: For an engine with `partition_by`, a function or coroutine function that returns the key of a
            request. It denies a request by returning None (status 403) or by raising `HTTPException`.

    Returns:
        The ASGI application.

    Raises:
        ConfigError: If `token` has fewer than 16 characters, or one that is not printable ASCII, or if
            `store_timeout` is not positive.
        PartitionError: If the engine has `partition_by` and `partition` is missing, or the reverse.

    Example:
        >>> from fastapi import FastAPI
        >>> app = FastAPI()
        >>> app.mount("/flats", create_app(engine, read_only=True))
    """
    validate_token(token)
    if not store_timeout > 0:
        raise ConfigError(f"store_timeout must be a positive number of seconds, got {store_timeout!r}")
    service = Service(engine, read_only, selects_partitions=partition is not None)
    dispatcher = Dispatcher(service.probe_store, store_timeout)
    app = FastAPI(
        title=get_report_title(engine),
        version=version("cbrkit-engine"),
        docs_url=None,  # Swagger UI and ReDoc load scripts from another host
        redoc_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,
        # The host application instruments a mounted app; a served one exports nothing.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    for operation in OPERATIONS:
        add_operation_route(app.router, operation, service, dispatcher, partition)
    static_paths = {_add_static_route(app, file) for file in (files(__package__) / "workbench").iterdir()}
    customize_openapi(app, engine, has_token=token is not None)
    app.add_middleware(
        AccessControlMiddleware,
        token=token,
        hosts=[hosts] if isinstance(hosts, str) else hosts,
        is_authenticated=authenticated,
        public_paths=static_paths,
    )
    gauges = {
        "cbrkit_cases": ("The number of live cases at the latest call.", lambda: len(engine.context.repository.cases)),
        "cbrkit_revision": ("The store's revision at the latest call.", lambda: engine.context.repository.revision),
    }
    add_metrics(app, {} if partition else gauges)  # every tenant can read them
    return app


def _add_static_route(app: FastAPI, file: Traversable) -> str:
    """Serve one of the workbench's files, and return its URL path."""
    content = file.read_bytes()
    media_type = MEDIA_TYPES.get(file.name.rpartition(".")[2])

    async def get_static_file(request: Request) -> Response:
        return Response(content, headers=STATIC_FILE_HEADERS, media_type=media_type)

    path = "/" if file.name == "index.html" else f"/workbench/{file.name}"
    app.add_route(path, get_static_file, ["GET"], include_in_schema=False)
    return path
