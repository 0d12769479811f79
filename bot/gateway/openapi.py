"""Builds the OpenAPI document from the route table."""

import importlib.metadata
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter

from bot.api.responses import Error
from bot.api.routing import Route

WEBSOCKET = "websocket"  # in place of a media type
INTEGER_PATH_PARAMETERS = ("id", "version")

Json = dict[str, Any]

_FILES = {"type": "array", "items": {"type": "string", "contentMediaType": "application/octet-stream"}}
_FORM = {"type": "object", "properties": {"files": _FILES}, "required": ["files"]}
_SCHEMES = {
    "token": {"type": "http", "scheme": "bearer"},
    "apiKey": {"type": "apiKey", "in": "header", "name": "X-Api-Key", "description": "The same token"},
    "link": {"type": "apiKey", "in": "query", "name": "pass", "description": "From /api/link"},
    "hookToken": {"type": "http", "scheme": "bearer", "description": "That of the hook, from the settings"},
}


def document(routes: Sequence[Route]) -> Json:
    named = (shape for route in routes for shape in (route.body, route.returns))
    shapes = [Error, *dict.fromkeys(shape for shape in named if shape and not isinstance(shape, str))]
    found, shared = TypeAdapter.json_schemas(
        [(shape, "validation", TypeAdapter(shape)) for shape in shapes],
        ref_template="#/components/schemas/{model}",
    )
    schemas = {shape: schema for (shape, _), schema in found.items()}
    paths: dict[str, Json] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Chital", "version": importlib.metadata.version("chital")},
        "paths": paths,
        "components": {"schemas": shared["$defs"], "securitySchemes": _SCHEMES},
    }


def _operation(route: Route, schemas: Mapping[object, Json]) -> Json:
    def content(shape: object) -> Json:
        return {shape: {}} if isinstance(shape, str) else {"application/json": {"schema": schemas[shape]}}

    responses: Json = {"default": {"description": "An error", "content": content(Error)}}
    if route.returns == WEBSOCKET:
        responses["101"] = {"description": "A WebSocket"}
    else:
        responses["200"] = {"description": "Success", "content": content(route.returns)}
    schemes = (
        ["token", "apiKey", *["link"] * route.linkable] if route.role else ["hookToken"] * route.own_token
    )
    operation = {
        "operationId": "_".join([route.method.lower(), *re.findall(r"\w+", route.path)]),
        "summary": route.summary,
        "security": [{scheme: []} for scheme in schemes],
        "parameters": list(_parameters(route)),
        "responses": responses,
    }
    if route.role:
        operation["x-least-role"] = route.role.name
    if route.body:
        operation["requestBody"] = {"content": content(route.body)}
    elif route.takes:
        schema = _FORM if route.takes.startswith("multipart/") else {}
        operation["requestBody"] = {"required": True, "content": {route.takes: {"schema": schema}}}
    return operation


def _parameters(route: Route) -> Iterator[Json]:
    for name in re.findall(r"{(\w+)}", route.path):
        schema = {"type": "integer" if name in INTEGER_PATH_PARAMETERS else "string"}
        yield {"name": name, "in": "path", "required": True, "schema": schema}
    query = route.query.model_json_schema() if route.query else {}
    for name, schema in query.get("properties", {}).items():
        yield {"name": name, "in": "query", "required": name in query.get("required", ()), "schema": schema}
    if route.idempotent:
        yield {"name": "Idempotency-Key", "in": "header", "schema": {"type": "string"}}
