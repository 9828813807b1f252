"""A sandbox's tokens as credentials. Each stands for the key that made it, for that sandbox alone."""

import hmac
from typing import TYPE_CHECKING, Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

from fumehood.server.access import Claim, Visiting
from fumehood.server.fleet import Live
from fumehood.server.problems import Problem

if TYPE_CHECKING:
    from fumehood.server.parts import Server


def gone(id: str) -> Problem:
    """The SDKs know a dead sandbox by this status and these words."""
    return Problem(502, "The sandbox was not found", sandboxId=id[:64])


async def by_token(server: "Server", connection: HTTPConnection) -> Claim:
    """The answer for a wrong token is the answer for no such sandbox."""
    headers = connection.headers
    id, access, traffic = (headers.get(name, "") for name in _HEADERS)
    if not (access or traffic):
        raise Problem(401, "no token; send the sandbox's as X-Access-Token or E2B-Traffic-Access-Token")
    live = server.fleet.live.get(id)
    if live and not live.failure and (_same(access, live.token) or _same(traffic, live.traffic_token)):
        return Claim(live.key.digest, live.task, live.id)
    raise gone(id)


_HEADERS = ("e2b-sandbox-id", "x-access-token", "e2b-traffic-access-token")


def _same(given: str, token: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), token.encode())


async def _inside(visit: Visiting) -> Live:
    if live := visit.server.fleet.live.get(visit.sandbox or ""):
        return live
    raise gone(visit.sandbox or "")


Inside = Annotated[Live, Depends(_inside)]
"""The sandbox whose token was the credential."""
