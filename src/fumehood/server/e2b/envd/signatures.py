"""A signed file URL as a credential. It names no sandbox, so it is tried against the token of each."""

import base64
import hashlib
import hmac
import time
from typing import TYPE_CHECKING

from starlette.requests import HTTPConnection

from fumehood.server.access import Claim
from fumehood.server.e2b.tokens import Tokens, by_token
from fumehood.server.problems import Problem

if TYPE_CHECKING:
    from fumehood.server.parts import Server


async def by_token_or_signature(server: "Server", connection: HTTPConnection) -> Claim:
    query = connection.query_params
    if "signature" not in query:
        return await by_token(server, connection)
    operation, expiry = (
        "read" if connection.scope["method"] == "GET" else "write",
        query.get("signature_expiration"),
    )
    if expiry is not None and not (expiry.isascii() and expiry.isdigit() and time.time() <= int(expiry[:20])):
        raise Problem(401, "the signature has expired")
    signed = hashlib.sha256(f"{query.get('path', '')}:{operation}:{query.get('username', '')}:".encode())
    given, end = query["signature"].replace(" ", "+").encode(), "" if expiry is None else f":{expiry[:20]}"
    for live in server.fleet.live.values():
        for pair in live.part(Tokens).pairs:
            (whole := signed.copy()).update(f"{pair.access}{end}".encode())
            if hmac.compare_digest(given, b"v1_" + base64.b64encode(whole.digest()).rstrip(b"=")):
                return pair.claim
    raise Problem(401, "the signature is not valid, or its sandbox has ended")
