"""Turns an operation into a FastAPI route."""

from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from inspect import Parameter, Signature
from typing import Annotated, Any, NoReturn

from fastapi import APIRouter, Body, HTTPException, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import create_model
from pydantic_core import from_json, to_json
from starlette.datastructures import Headers

from cbrkit.cases.new_labels import NewLabelError
from cbrkit.core import ConflictError, Error, PluginError, QueryError, StoreError, quote
from cbrkit.server.dispatcher import Dispatcher
from cbrkit.server.partitions import PartitionResolver, resolve_partition_key
from cbrkit.server.requests import MAX_BODY_BYTES, BaseRequest
from cbrkit.server.responses import ErrorResponse
from cbrkit.server.service import Operation, Service

JSON_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
UTF8_BOM = b"\xef\xbb\xbf"
ERROR_DESCRIPTIONS = {
    401: "The token is missing or wrong.",
    403: "The client is not allowed.",
    404: "Nothing has this id.",
    409: "The case has changed since `expected_revision`.",
    413: "The body is too large.",
    422: "The request is invalid; `detail` has the cause.",
    503: "The store is unavailable.",
}

_partition_key: ContextVar[object] = ContextVar("partition_key")
"""That of the current request, or None. The dispatcher runs each call in a copy of its request's context."""


def add_operation_route(
    router: APIRouter,
    operation: Operation,
    service: Service,
    dispatcher: Dispatcher,
    resolver: PartitionResolver | None,
) -> None:
    path = operation.path.replace("{id}", "{id:path}")  # an id may contain slashes
    if operation.is_write and service.is_read_only:
        router.add_api_route(path, _deny_write, methods=[operation.method], include_in_schema=False)
        return
    router.add_api_route(
        path,
        _create_endpoint(operation, service, dispatcher),
        methods=[operation.method],
        name=operation.name,
        operation_id=operation.name,
        summary=operation.description,
        response_model=operation.response_model,
        responses={code: {"description": text, "model": ErrorResponse} for code, text in ERROR_DESCRIPTIONS.items()},
        include_in_schema=service.is_available(operation),
        route_class_override=_create_route_class(operation, resolver),
        strict_content_type=False,
    )


async def _deny_write() -> Response:
    return _create_error_response(403, "the server is read-only")


def _create_endpoint(
    operation: Operation, service: Service, dispatcher: Dispatcher
) -> Callable[..., Awaitable[Response]]:
    async def handle_request(arguments: BaseRequest | None = None, **path_parameters: str) -> Response:
        request = arguments or BaseRequest()
        if path_parameters:
            request = operation.parse_request(request.model_dump(exclude_unset=True) | path_parameters)

        # A batch takes long to serialize, so the thread does that too. FastAPI does not re-validate a Response.
        def execute_and_serialize() -> bytes:
            return to_json(
                service.select_partition(_partition_key.get()).execute_operation(operation, request),
                inf_nan_mode="null",
            )

        if operation.is_write:
            content = await dispatcher.run_write(execute_and_serialize)
        else:
            content = await dispatcher.run_in_thread(operation.name, execute_and_serialize)
        return Response(content, headers=JSON_HEADERS, media_type="application/json")

    handle_request.__signature__ = _create_signature(operation)  # type: ignore[attr-defined]
    return handle_request


def _create_signature(operation: Operation) -> Signature:
    """Declare the fields that the path names as path parameters, and the others as the body or query string."""
    model = operation.request_model
    if not model.model_fields:
        return Signature()
    annotations: dict[str, object] = {}
    other_fields: dict[str, Any] = {}
    for name, field in model.model_fields.items():
        if f"{{{name}}}" in operation.path:
            annotations[name] = Annotated[str, *field.metadata, Path()]
        else:
            other_fields[name] = (field.annotation, field)
    if annotations:
        model = create_model(f"{model.__name__}Arguments", __base__=BaseRequest, **other_fields)
    annotations["arguments"] = Annotated[model, Body() if operation.has_body else Query()]
    return Signature([Parameter(name, Parameter.KEYWORD_ONLY, annotation=hint) for name, hint in annotations.items()])


def _create_route_class(operation: Operation, resolver: PartitionResolver | None) -> type[APIRoute]:
    class OperationRoute(APIRoute):
        """Reads the body as a `_JsonRequest`, and reports every error as `{"detail": text}`."""

        def get_route_handler(self) -> Callable[[Request], Coroutine[object, object, Response]]:
            default_handler = super().get_route_handler()

            async def handle_errors(request: Request) -> Response:
                try:
                    _partition_key.set(resolver and await resolve_partition_key(resolver, request))
                    try:
                        return await default_handler(_JsonRequest(request.scope, request.receive))
                    except RequestValidationError as error:
                        _raise_query_error(operation, request, error)
                except HTTPException as error:
                    return _create_error_response(error.status_code, error.detail)
                except NewLabelError as error:
                    return _create_error_response(422, str(error), new_label=error.label)
                except Error as error:
                    return _create_error_response(_get_status_code(error), str(error))

            return handle_errors

    return OperationRoute


class _JsonRequest(Request):
    """A request whose body is a JSON object of limited size, whatever its Content-Type. An empty body means `{}`."""

    @property
    def headers(self) -> Headers:
        return Headers()  # without a Content-Type, FastAPI calls `json`; no route has a header parameter

    async def body(self) -> bytes:
        if not hasattr(self, "_body"):
            if self.scope["query_string"]:
                raise HTTPException(422, "options belong in the JSON body, not in the query string")
            body = bytearray()
            async for chunk in self.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise HTTPException(413, f"the body is larger than {MAX_BODY_BYTES:,} bytes")
            self._body = bytes(body).removeprefix(UTF8_BOM) or b"{}"
        return self._body

    async def json(self) -> dict[str, object]:
        try:
            content = from_json(await self.body())
        except ValueError as error:
            raise HTTPException(422, f"the body is not JSON: {error}") from None
        if not isinstance(content, dict):
            raise HTTPException(422, f"the body is {quote(content)}; send a JSON object")
        for name in self.path_params:
            content.pop(name, None)  # the path takes precedence
        return content


def _raise_query_error(operation: Operation, request: Request, error: RequestValidationError) -> NoReturn:
    """Validate the arguments again, so that the message is the one that an MCP client gets."""
    arguments = error.body if operation.has_body else request.query_params
    path_arguments = {name: value for name, value in request.path_params.items() if f"{{{name}}}" in operation.path}
    operation.parse_request({**arguments, **path_arguments})
    raise QueryError("; ".join(f"{issue['loc'][-1]}: {issue['msg']}" for issue in error.errors()))


def _create_error_response(status_code: int, detail: str, **fields: str) -> Response:
    return Response(to_json({"detail": detail, **fields}), status_code, JSON_HEADERS, "application/json")


def _get_status_code(error: Error) -> int:
    match error:
        case KeyError():
            return 404
        case ConflictError():
            return 409
        case StoreError():
            return 503
        case PluginError():
            return 500
        case _:
            return 422
