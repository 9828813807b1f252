"""A sandbox's ports by name, as `get_host()` gives them: PORT-ID.DOMAIN.

Whatever answers there is hostile, so such a name never leads to the API or the dashboard. The two ports that
E2B keeps for itself lead to the routes that stand in for them, as SDKs that know no `E2B_SANDBOX_URL` expect.
"""

import re
from typing import TYPE_CHECKING

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from fumehood.errors import FumehoodError
from fumehood.server.e2b.ports import admission, http, websocket
from fumehood.server.problems import Problem, translated

if TYPE_CHECKING:
    from fumehood.server.parts import Server

_RESERVED = {
    49983: re.compile(r"/(health|files|envs|(process\.Process|filesystem\.Filesystem)/\w+)"),
    49999: re.compile(r"/(execute|contexts(/[^/]+(/restart)?)?)"),
}


class Ports:
    def __init__(self, app: ASGIApp, server: "Server", domain: str) -> None:
        """The domain may end in a port, which is for the SDKs to put in their addresses."""
        self._app, self._server = app, server
        name = re.escape(domain.partition(":")[0])
        self._pattern = re.compile(rf"([0-9]{{1,5}})-([0-9a-z]+)\.{name}\.?(:[0-9]+)?", re.IGNORECASE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection = HTTPConnection(scope)
        if not (named := self._pattern.fullmatch(connection.headers.get("host", ""))):
            await self._app(scope, receive, send)
            return
        port, id = int(named[1]), named[2].lower()
        try:
            if port in _RESERVED:
                await self._app(_inward(scope, port, id), receive, send)
                return
            async with admission.admitted(self._server, connection, id, port) as passage:
                relay = http.relay if scope["type"] == "http" else websocket.relay
                await relay(passage, scope, receive, send)
        except FumehoodError as error:
            await translated(error).response()(scope, receive, send)


def _inward(scope: Scope, port: int, id: str) -> Scope:
    if not _RESERVED[port].fullmatch(scope["path"]):
        raise Problem(404, f"port {port} is kept for the SDKs, and has no such route")
    headers = MutableHeaders(scope=scope)
    headers["host"], headers["e2b-sandbox-id"] = "localhost", id
    return scope
