"""A sandbox's start and end. Older SDKs call the same routes without `/v2`."""

import time

from fastapi import Response

from fumehood.server import access
from fumehood.server.access import Visiting, needs
from fumehood.server.api.answers import reach
from fumehood.server.api.spelling import answer
from fumehood.server.e2b.lifecycle import views
from fumehood.server.e2b.lifecycle.wishes import Asked, NewSandbox, Seconds
from fumehood.server.fleet import TIMEOUT

router = access.router()


class Connection(Asked):
    timeout: Seconds = int(TIMEOUT)


@router.post("/sandboxes", status_code=201)
@router.post("/v2/sandboxes", status_code=201)
@needs("sandboxes")
async def create(visit: Visiting, body: NewSandbox) -> Response:
    visit.take_task((body.metadata or {}).get("task"))
    wish = body.wish(visit.tenant.policy)
    live = await visit.server.fleet.create(visit, policy=wish, timeout=body.timeout, metadata=body.metadata)
    live.part(views.Origin).asked = body
    return answer(views.opened(visit, live), 201)


@router.post("/sandboxes/{sandbox}/connect")
@router.post("/v2/sandboxes/{sandbox}/connect")
@needs("sandboxes")
async def connect(visit: Visiting, sandbox: str, body: Connection) -> Response:
    live = await reach(visit, sandbox)
    body.refuse_the_rest()
    if time.time() + body.timeout > live.expires:
        await visit.server.fleet.extend(live, body.timeout)
    return answer(views.opened(visit, live))


@router.delete("/sandboxes/{sandbox}", status_code=204)
@needs("sandboxes", "oversight")
async def kill(visit: Visiting, sandbox: str) -> None:
    await visit.server.fleet.kill(visit, sandbox)
