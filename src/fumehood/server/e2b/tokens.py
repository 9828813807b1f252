"""A sandbox's tokens as credentials. Each stands for the key that received it, for that sandbox alone.

The access token opens all that is inside. The traffic token is for handing to a visitor: it opens the
sandbox's ports, and `/contexts`, whose calls carry no other. Each begins with the sandbox's id, which older
SDKs send nowhere else.
"""

import hmac
import secrets
from typing import TYPE_CHECKING, Annotated, NamedTuple

from fastapi import Depends
from starlette.requests import HTTPConnection

from fumehood.server.access import Claim, Visiting
from fumehood.server.fleet import Live
from fumehood.server.keys import Key
from fumehood.server.problems import Problem

if TYPE_CHECKING:
    from fumehood.server.parts import Server

ACCESS, TRAFFIC = "x-access-token", "e2b-traffic-access-token"
_MOST_HOLDERS = 64


class Pair(NamedTuple):
    access: str
    traffic: str
    claim: Claim


class Tokens:
    """Each key has its own pair, so that revoking the key revokes them."""

    def __init__(self, live: Live) -> None:
        self._id, self._task = live.id, live.task
        self.pairs = [Pair(live.token, live.traffic_token, Claim(live.key.digest, live.task, live.id))]

    def of(self, key: Key) -> Pair:
        for pair in self.pairs:
            if pair.claim.digest == key.digest:
                return pair
        if len(self.pairs) >= _MOST_HOLDERS:
            raise Problem(409, f"{_MOST_HOLDERS} keys have connected to this sandbox, which is the most")
        access, traffic = (f"{self._id}.{secrets.token_urlsafe(24)}" for _ in range(2))
        self.pairs.append(Pair(access, traffic, Claim(key.digest, self._task, self._id)))
        return self.pairs[-1]


def gone(id: str) -> Problem:
    """The SDKs know a dead sandbox by this status and these words."""
    return Problem(502, "The sandbox was not found", sandboxId=id[:64])


async def by_token(server: "Server", connection: HTTPConnection) -> Claim:
    headers, path = connection.headers, connection.scope["path"]
    access = headers.get(ACCESS, "")
    traffic = headers.get(TRAFFIC, "") if path == "/contexts" or path.startswith("/contexts/") else ""
    if not (access or traffic):
        raise Problem(401, "no token; send the sandbox's as X-Access-Token")
    id = headers.get("e2b-sandbox-id") or (access or traffic).partition(".")[0]
    return claim_of(server, id, access, traffic)


def claim_of(server: "Server", id: str, access: str, traffic: str) -> Claim:
    """The answer for a wrong token is the answer for no such sandbox."""
    live = server.fleet.live.get(id)
    for pair in live.part(Tokens).pairs if live and not live.failure else ():
        if _same(access, pair.access) or _same(traffic, pair.traffic):
            return pair.claim
    raise gone(id)


def _same(given: str, token: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), token.encode())


async def inside(visit: Visiting) -> Live:
    if live := visit.server.fleet.live.get(visit.sandbox or ""):
        return live
    raise gone(visit.sandbox or "")


Inside = Annotated[Live, Depends(inside)]
"""The sandbox whose token was the credential."""
