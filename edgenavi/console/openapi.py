"""Declares a route once, for Flask and for the OpenAPI document, so that the two cannot differ."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, TypeVar

import msgspec
from flask import Flask, Response, request

from edgenavi.console.bodies import read_body, reply
from shared.errors import InputError

_PARAMETER = re.compile(r"<(int:)?(\w+)>")
_FAILURES = {
    400: "The request is wrong.",
    401: "The token is missing or wrong.",
    404: "There is no such job.",
    409: "It cannot be done now, or conflicts with an earlier request.",
    503: "The jobs cannot be stored.",
}

Handler = TypeVar("Handler", bound=Callable[..., Any])


class Failure(msgspec.Struct):
    error: str


@dataclass(frozen=True)
class Created:
    """A handler's result for something that did not exist before."""

    value: object


@dataclass(frozen=True)
class _Route:
    method: str
    path: str
    handler: Callable[..., Any]
    gives: Any
    body: Any  # the type of the handler's argument `body`, if it has one
    query: Any  # likewise of `query`
    creates: bool


class Api:
    def __init__(self, app: Flask, base: str) -> None:
        self._app, self._base = app, base
        self._routes: list[_Route] = []
        app.add_url_rule(f"{base}/openapi.json", "openapi", lambda: reply(self.document()))

    def route(
        self, method: str, path: str, gives: Any, creates: bool = False
    ) -> Callable[[Handler], Handler]:
        def declare(handler: Handler) -> Handler:
            types = inspect.get_annotations(handler)
            route = _Route(method, path, handler, gives, types.get("body"), types.get("query"), creates)
            self._routes.append(route)
            rule = f"{self._base}/{path}"
            self._app.add_url_rule(rule, handler.__name__, lambda **ids: _call(route, ids), methods=[method])
            return handler

        return declare

    def document(self) -> dict[str, Any]:
        types = [Failure, *(kind for r in self._routes for kind in (r.gives, r.body, r.query) if kind)]
        found, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
        schemas = dict(zip(types, found, strict=True))
        paths: dict[str, dict[str, Any]] = {}
        for route in self._routes:
            operation = _operation(route, schemas, components)
            paths.setdefault("/" + _PARAMETER.sub(r"{\2}", route.path), {})[route.method.lower()] = operation
        return {
            "openapi": "3.1.0",
            "info": {"title": "edgenavi console", "version": version("edgenavi")},
            "servers": [{"url": self._base}],
            "security": [{"token": []}],
            "paths": paths,
            "components": {
                "schemas": components,
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            },
        }


def _call(route: _Route, arguments: dict[str, object]) -> Response:
    if route.body:
        arguments["body"] = read_body(route.body)
    if route.query:
        try:
            arguments["query"] = msgspec.convert(request.args.to_dict(), route.query, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"the query is not understood: {error}") from None
    result = route.handler(**arguments)
    return reply(result.value, 201) if isinstance(result, Created) else reply(result)


def _operation(route: _Route, schemas: dict[Any, Any], components: dict[str, Any]) -> dict[str, Any]:
    def content(kind: Any) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schemas[kind]}}}

    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "integer" if is_int else "string"}}
        for is_int, name in _PARAMETER.findall(route.path)
    ]
    if route.query:
        fields = components[route.query.__name__]["properties"]
        parameters += [{"name": name, "in": "query", "schema": schema} for name, schema in fields.items()]
    successes = {200: "Done."} | ({201: "Created."} if route.creates else {})
    responses = {
        str(status): {"description": text} | content(route.gives) for status, text in successes.items()
    }
    responses |= {str(status): {"description": text} | content(Failure) for status, text in _FAILURES.items()}
    return {
        "operationId": route.handler.__name__,
        "description": inspect.getdoc(route.handler),
        "parameters": parameters,
        "responses": responses,
    } | ({"requestBody": content(route.body)} if route.body else {})
