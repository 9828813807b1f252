"""The pages that act: approvals, sandboxes and the emergency stop; and the overview."""

from fastapi import Request, Response

from fumehood.server.access import Visiting
from fumehood.server.dashboard import audit, logins, pages, usage, watching
from fumehood.server.dashboard.logins import needs
from fumehood.server.keys import ROLES

router = pages.router()


@router.get("")
@needs(*ROLES["admin"])
async def overview(visit: Visiting) -> Response:
    may = visit.key.may
    return await pages.page(
        visit,
        "overview",
        entries=await watching.pending(visit) if may("approvals") else None,
        day=await audit.last_day(visit, most=4) if may("records") else None,
        gauges=await usage.gauges(visit) if may("usage") and not visit.key.task else None,
    )


@router.get("/approvals")
@needs("approvals")
async def approvals(visit: Visiting) -> Response:
    entries, answered = await watching.pending(visit), await watching.answered(visit)
    return await pages.page(visit, "approvals", entries=entries, answered=answered)


@router.get("/approvals/{id}")
@needs("approvals")
async def approval(visit: Visiting, id: str) -> Response:
    return await pages.page(visit, "approval", found=await visit.server.approvals.get(visit.scope, id))


@router.post("/approvals/{id}/approve")
@needs("approvals")
async def approve(visit: Visiting, request: Request, id: str) -> Response:
    await visit.server.approvals.answer(visit, id, True)
    return pages.done(request, "/approvals", "approved")


@router.post("/approvals/{id}/deny")
@needs("approvals")
async def deny(visit: Visiting, request: Request, id: str) -> Response:
    await visit.server.approvals.answer(visit, id, False)
    return pages.done(request, "/approvals", "denied")


@router.get("/sandboxes")
@needs("oversight")
async def sandboxes(visit: Visiting) -> Response:
    return await pages.page(visit, "sandboxes", entries=await watching.running(visit))


@router.post("/sandboxes/{sandbox}/stop")
@needs("oversight")
async def end_sandbox(visit: Visiting, request: Request, sandbox: str) -> Response:
    await visit.server.fleet.kill(visit, sandbox)
    return pages.done(request, "/sandboxes", "ended")


@router.get("/stop")
@needs("oversight", "resume")
async def stop_form(visit: Visiting) -> Response:
    return await pages.page(visit, "stop")


@router.post("/stop")
@needs("oversight")
async def stop(visit: Visiting, request: Request) -> Response:
    await visit.server.fleet.stop(visit, (await logins.form(request)).get("reason", "").strip())
    return pages.onward("/stop")


@router.post("/resume")
@needs("resume")
async def resume(visit: Visiting, request: Request) -> Response:
    await visit.server.fleet.resume(visit)
    return pages.done(request, "", "resumed")
