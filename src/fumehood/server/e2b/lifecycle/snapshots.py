"""Snapshots, which are templates to E2B. Ours hold no process, so only its `filesystem` mode is offered."""

from fastapi import Query, Request, Response

from fumehood.server import access
from fumehood.server.access import Visit, Visiting, needs
from fumehood.server.api import snapshots
from fumehood.server.api.answers import attended, reach
from fumehood.server.api.snapshots import Kept
from fumehood.server.api.spelling import answer
from fumehood.server.e2b.lifecycle.paging import PAGE, Limit, Token, page
from fumehood.server.e2b.lifecycle.wishes import Asked
from fumehood.server.problems import Problem

router = access.router()
TEMPLATES = ("base", "code-interpreter-v1")


class NewSnapshot(Asked):
    name: str | None = None
    memory: bool = True


async def behind(visit: Visit, template: str) -> str | None:
    """The id of the snapshot that a template stands for, if any."""
    if template in TEMPLATES:
        return None
    try:
        return (await _named(visit, template)).id
    except Problem as problem:
        if problem.status != 404:
            raise
    raise Problem(
        404,
        f"the template {template!r:.80} was not found: a sandbox has what is installed on the server, so "
        f"name none, or {' or '.join(TEMPLATES)}, or a snapshot",
    )


async def _named(visit: Visit, name: str) -> Kept:
    """By its id, or the newest of that name."""
    for kept in await snapshots.listed(visit):
        if name in (kept.id, kept.name):
            return kept
    return await snapshots.get(visit, name)


def _shown(kept: Kept) -> dict[str, object]:
    return {"snapshotID": kept.id, "names": [kept.name] if kept.name else []}


@router.post("/sandboxes/{sandbox}/snapshots", status_code=201)
@needs("sandboxes")
async def snapshot(visit: Visiting, request: Request, sandbox: str, body: NewSnapshot) -> Response:
    live = await reach(visit, sandbox)
    body.refuse_the_rest()
    if body.memory:
        raise Problem(400, "a snapshot of running processes is not supported; ask for mode='filesystem'")
    if body.name in TEMPLATES:
        raise Problem(400, f"{body.name} is the name of a template")
    kept, _ = await attended(request, snapshots.take(visit, live, body.name))
    return answer(_shown(kept), 201)


@router.get("/snapshots")
@needs("sandboxes", "oversight")
async def list_snapshots(
    visit: Visiting,
    source: str | None = Query(None, alias="sandboxID"),
    name: str | None = None,
    limit: Limit = PAGE,
    token: Token = None,
) -> Response:
    found = batch = await snapshots.listed(visit)
    while batch:
        found = found + (batch := await snapshots.listed(visit, batch[-1].id))
    wanted = (kept for kept in found if source in (None, kept.sandbox) and name in (None, kept.name, kept.id))
    return page(((kept.created, kept.id, kept) for kept in wanted), _shown, limit, token)


@router.delete("/templates/{snapshot}", status_code=204)
@needs("sandboxes", "oversight")
async def delete_snapshot(visit: Visiting, snapshot: str) -> None:
    await snapshots.delete(visit, (await _named(visit, snapshot)).id)
