"""A sandbox's tokens as credentials. Each stands for the key that received it, for that sandbox alone.

The access token opens all that is inside. The traffic token is for handing to a visitor: it opens the
sandbox's ports, and `/contexts`, whose calls carry no other. Each begins with the sandbox's id, which older
SDKs send nowhere else, and ends in a seal, which tells a token that has outlived its sandbox from a guess.
"""

import hmac
import secrets
from typing import TYPE_CHECKING, Annotated, NamedTuple

from fastapi import Depends
from starlette.requests import HTTPConnection

from fumehood.audit.trail import Trail
from fumehood.decision import Decision
from fumehood.server.access import Claim, Visiting, client_of, counted
from fumehood.server.fleet import Live
from fumehood.server.keys import Key
from fumehood.server.problems import Problem

if TYPE_CHECKING:
    from fumehood.server.parts import Server

ACCESS, TRAFFIC = "x-access-token", "e2b-traffic-access-token"
_MOST_HOLDERS = 64
_SECRET = secrets.token_bytes(32)
"""No sandbox outlives this process, so its tokens need not either."""


class Pair(NamedTuple):
    access: str
    traffic: str
    claim: Claim


class Tokens:
    """Each key has its own pair, so that revoking the key revokes them."""

    def __init__(self, live: Live) -> None:
        self._id, self._task = live.id, live.task
        self.pairs: list[Pair] = []
        self.of(live.key)

    def of(self, key: Key) -> Pair:
        for pair in self.pairs:
            if pair.claim.digest == key.digest:
                return pair
        if len(self.pairs) >= _MOST_HOLDERS:
            raise Problem(409, f"{_MOST_HOLDERS} keys have connected to this sandbox, which is the most")
        access, traffic = (_sealed(kind, self._id, secrets.token_hex(16)) for kind in (ACCESS, TRAFFIC))
        self.pairs.append(Pair(access, traffic, Claim(key.digest, self._task, self._id)))
        return self.pairs[-1]


def _sealed(kind: str, id: str, chance: str) -> str:
    seal = hmac.digest(_SECRET, f"{kind} {id}.{chance}".encode(errors="replace"), "sha256")
    return f"{id}.{chance}.{seal[:8].hex()}"


def _was_issued(kind: str, id: str, token: str) -> bool:
    return _same(token, _sealed(kind, id, token.partition(".")[2].partition(".")[0]))


def _same(given: str, token: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), token.encode(errors="replace"))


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
    return await claim_of(server, connection, id, access, traffic)


async def claim_of(server: "Server", connection: HTTPConnection, id: str, access: str, traffic: str) -> Claim:
    """A wrong token gets the same answer, after the same delay, whether or not there is such a sandbox."""
    live = server.fleet.live.get(id)
    for pair in live.part(Tokens).pairs if live and not live.failure else ():
        if _same(access, pair.access) or _same(traffic, pair.traffic):
            return pair.claim
    if not (_was_issued(ACCESS, id, access) or _was_issued(TRAFFIC, id, traffic)):
        await _fail_login(server, connection, live)
    raise gone(id)


async def _fail_login(server: "Server", connection: HTTPConnection, live: Live | None) -> None:
    client = client_of(connection)
    if count := await server.damper.refuse(f"tokens from {client['client']}"):
        whose = {"tenant": live.tenant.name, "task": live.task, "sandbox": live.id} if live else {}
        trail = Trail((live.tenant if live else server.settings).policy, "nobody", **client, **whose)
        trail.decision("login", counted(connection, count), Decision.deny("keys", "the token is not known"))


async def inside(visit: Visiting) -> Live:
    if live := visit.server.fleet.live.get(visit.sandbox or ""):
        return live
    raise gone(visit.sandbox or "")


Inside = Annotated[Live, Depends(inside)]
"""The sandbox whose token was the credential."""
