"""Adds the case schema's types and the security scheme to the OpenAPI document that FastAPI generates."""

from functools import cache

from fastapi import FastAPI

from cbrkit.engine import Engine
from cbrkit.server.metadata import list_configured_filter_inputs
from cbrkit.server.schemas import JsonSchema, build_case_definitions


def customize_openapi(app: FastAPI, engine: Engine, *, has_token: bool) -> None:
    generate_document = app.openapi

    @cache
    def get_document() -> JsonSchema:
        document = generate_document()
        document["components"]["schemas"] |= build_case_definitions(
            engine.schema, list_configured_filter_inputs(engine)
        )
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}] if has_token else []
        for path_item in document["paths"].values():
            for operation in path_item.values():
                for parameter in operation.get("parameters", ()):
                    _correct_parameter(parameter)
        return document

    app.openapi = get_document  # type: ignore[method-assign]


def _correct_parameter(parameter: JsonSchema) -> None:
    """A URL cannot hold a null, and it holds an object as JSON text."""
    schema = parameter.pop("schema")
    schema = schema.get("anyOf", [schema])[0]
    if "$ref" in schema:
        parameter["content"] = {"application/json": {"schema": schema}}
    else:
        parameter["schema"] = schema
