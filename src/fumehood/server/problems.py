"""Every refusal and failure as a status and a message, translated in one place."""

import json
from collections.abc import Mapping

from starlette.responses import Response

from fumehood.errors import (
    AuditError,
    Denied,
    FileError,
    FumehoodError,
    PolicyError,
    SandboxError,
    Unsupported,
)


class Problem(FumehoodError):
    """`more` joins `code` and `message` in the body."""

    def __init__(
        self, status: int, message: str, headers: Mapping[str, str] | None = None, **more: object
    ) -> None:
        super().__init__(message)
        self.status, self.message, self.headers, self.more = status, message, dict(headers or {}), more

    def response(self) -> Response:
        body = json.dumps({"code": self.status, "message": self.message, **self.more})
        return Response(body, self.status, self.headers, "application/json")


def not_found(kind: str, name: str) -> Problem:
    """The same for what is another tenant's as for what never was."""
    return Problem(404, f"{kind} {name!r:.80} was not found")


def unavailable(part: str) -> Problem:
    return Problem(503, f"the server cannot reach {part}, so it refuses; try again", {"Retry-After": "1"})


def translated(error: FumehoodError) -> Problem:
    match error:
        case Problem():
            return error
        case Denied():
            return Problem(403, str(error), rule=error.decision.rule)
        case AuditError():  # Its text names the server's folders.
            return unavailable("its audit log")
        case FileError():
            status = 404 if isinstance(error, FileNotFoundError) else 400
            return Problem(403 if isinstance(error, PermissionError) else status, str(error))
        case PolicyError() | Unsupported():
            return Problem(400, str(error))
        case SandboxError():
            return Problem(409, str(error))
    return Problem(400, str(error))
