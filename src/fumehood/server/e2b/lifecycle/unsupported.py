"""What E2B has and we do not. Each is a 400, since the SDKs take a 404 or a 409 for an answer."""

from fastapi import Request

from fumehood.server import access
from fumehood.server.access import Visiting, needs
from fumehood.server.api.answers import row_of
from fumehood.server.e2b.lifecycle.wishes import NO_PAUSE
from fumehood.server.problems import Problem

router = access.router(include_in_schema=False)
_ALL = "GET POST PUT PATCH DELETE"
_TEMPLATES = "building templates", "a sandbox has what is installed on the server; a snapshot can add files"
_LOGS = "a sandbox's log", "its actions are in the audit records, at /v1/records"
_ROUTES = (
    ("POST", "/sandboxes/{sandbox}/pause", "pausing", NO_PAUSE),
    ("PUT", "/sandboxes/{sandbox}/paused-retention", "pausing", NO_PAUSE),
    ("POST", "/sandboxes/{sandbox}/fork", "forking", "create sandboxes from a snapshot instead"),
    ("PUT", "/sandboxes/{sandbox}/network", "changing the network", "a sandbox keeps the rules of its start"),
    ("GET", "/sandboxes/{sandbox}/logs", *_LOGS),
    ("GET", "/v2/sandboxes/{sandbox}/logs", *_LOGS),
    ("GET", "/unstable/sandboxes/{sandbox}/record", *_LOGS),
    ("GET", "/sandboxes/metrics", "one call for many sandboxes' metrics", "ask for each sandbox's"),
    ("GET POST PATCH", "/templates{rest:path}", *_TEMPLATES),
    ("DELETE", "/templates/tags", *_TEMPLATES),
    (_ALL, "/v2/templates{rest:path}", *_TEMPLATES),
    (_ALL, "/v3/templates{rest:path}", *_TEMPLATES),
    ("GET", "/default-templates", *_TEMPLATES),
    (_ALL, "/volumes{rest:path}", "a volume", "keep files in a snapshot, or in the tenant's storage"),
    (_ALL, "/secrets{rest:path}", "storing a secret", "list it under [secrets] in the tenant's policy"),
)


def _refuse(methods: str, path: str, what: str, instead: str) -> None:
    @router.api_route(path, methods=methods.split())
    @needs("sandboxes")
    async def refuse(visit: Visiting, request: Request) -> None:
        if sandbox := request.path_params.get("sandbox"):
            await row_of(visit, sandbox)
        raise Problem(400, f"{what} is not supported by fumehood: {instead}")


for _route in _ROUTES:
    _refuse(*_route)
