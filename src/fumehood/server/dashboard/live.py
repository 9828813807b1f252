"""One stream of events keeps a page fresh. It is one request, so one record, however long it lasts."""

import asyncio
import json
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import suppress

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from fumehood.server.access import Visit, Visiting
from fumehood.server.dashboard import logins, pages, watching
from fumehood.server.dashboard.logins import needs
from fumehood.server.problems import Problem

router = pages.router()
MOST_STREAMS, _PACE = 20, 1.0
_LISTS = {"approvals": watching.pending, "sandboxes": watching.running}


class Streams(Counter[str]):
    """How many each tenant has open."""


@router.get("/live/approvals")
@needs("approvals")
async def live_approvals(visit: Visiting, request: Request) -> Response:
    return _stream(visit, request, "approvals")


@router.get("/live/sandboxes")
@needs("oversight")
async def live_sandboxes(visit: Visiting, request: Request) -> Response:
    return _stream(visit, request, "sandboxes")


def _stream(visit: Visit, request: Request, name: str) -> Response:
    async def counted() -> AsyncIterator[str]:
        streams: Streams = request.app.state.streams
        streams[visit.key.tenant] += 1
        try:
            is_spare = streams[visit.key.tenant] > MOST_STREAMS
            yield f"retry: {60_000 if is_spare else 5000}\n\n"
            if not is_spare:
                with suppress(Problem):  # The browser comes back, and so may the database.
                    async for event in _events(visit, request, name):
                        yield event
        finally:
            streams[visit.key.tenant] -= 1

    return StreamingResponse(counted(), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


async def _events(visit: Visit, request: Request, name: str) -> AsyncIterator[str]:
    last, leaving = None, visit.server.leaving
    while not (leaving.is_set() or await request.is_disconnected()):
        if not await logins.lasts(visit):
            yield "event: over\ndata:\n\n"
            return
        if (pulse := await watching.pulse(visit)) == last:
            yield ":\n\n"  # A proxy closes a silent connection.
        else:
            news: dict[str, object] = {"stopped": bool(pulse.stopped)}
            news["counts"] = {each: len(getattr(pulse, each)) for each in _LISTS}
            if not last or getattr(last, name) != getattr(pulse, name):
                entries = await _LISTS[name](visit)
                news["html"] = await pages.drawn(f"{name}_list", **pages.viewer(visit), entries=entries)
            yield f"data: {json.dumps(news)}\n\n"
        last = pulse
        with suppress(TimeoutError):
            await asyncio.wait_for(leaving.wait(), _PACE)
