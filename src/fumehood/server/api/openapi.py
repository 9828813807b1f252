"""What FastAPI cannot tell from the routes: how a key is sent, which scope each needs, and how they refuse.

The document is open to all. It is the same on every server of a version, and tells nothing of any tenant.
"""

from typing import Any

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts

from fumehood.server.access import TASK_HEADER, Need, by_key

_ABOUT = f"""Sandboxes for many tenants. fumehood's own routes are under /v1, and the others are E2B's.

A request may name its task in the header {TASK_HEADER}, and then sees only what is that task's."""
_SCHEMES = {
    "key": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
    "bearer": {"type": "http", "scheme": "bearer", "description": "The same key."},
}
_PROBLEM = {
    "type": "object",
    "required": ["code", "message"],
    "properties": {
        "code": {"type": "integer", "description": "The status again."},
        "message": {"type": "string"},
        "rule": {"type": "string", "description": "The key of the policy, or the quota, that refused."},
    },
}
_REFUSALS = {
    "400": "The request makes no sense, or asks for what is not supported.",
    "401": "The key is missing, unknown, expired or revoked.",
    "403": "The key's scopes, the policy, an approver or a stop refuses it.",
    "404": "There is no such thing, for this tenant and task.",
    "409": "The sandbox has ended or failed, or the question is settled.",
    "413": "The body is too large.",
    "421": "The Host is not this server's, or the sandbox is another replica's.",
    "429": "A quota is spent. Retry-After says for how long.",
    "503": "The database, Redis, the object store or the audit log is out of reach.",
}


def describe(app: FastAPI) -> None:
    generate = app.openapi
    app.description = _ABOUT

    def openapi() -> dict[str, Any]:
        return app.openapi_schema or _completed(generate(), app)

    app.openapi = openapi  # type: ignore[method-assign]


def _completed(document: dict[str, Any], app: FastAPI) -> dict[str, Any]:
    components = document["components"]
    components["schemas"]["Problem"] = _PROBLEM
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    components.setdefault("securitySchemes", {}).update(_SCHEMES)
    content = {"application/json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
    components["responses"] = {
        status: {"description": text, "content": content} for status, text in _REFUSALS.items()
    }
    for route in iter_route_contexts(app.routes):
        for method in route.methods or () if getattr(route, "include_in_schema", False) else ():
            operation = document["paths"][route.path_format][method.lower()]
            _complete(operation, route.endpoint.need)  # type: ignore[union-attr]
    return document


def _complete(operation: dict[str, Any], need: Need) -> None:
    operation["responses"].pop("422", None)  # Ours is a 400.
    for status in _REFUSALS if need.scopes else ("403", "421", "503"):
        operation["responses"].setdefault(status, {"$ref": f"#/components/responses/{status}"})
    if need.scopes and need.by is by_key:
        operation["security"] = [{name: []} for name in _SCHEMES]
        needed = f"Needs the scope {' or '.join(f'`{scope}`' for scope in need.scopes)}."
        operation["description"] = f"{operation.get('description', '')}\n\n{needed}".lstrip()
