"""The live sandboxes of a tenant or a task, on every replica."""

import json
from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, unquote

from fastapi import Query, Response
from pydantic import AwareDatetime
from sqlalchemy import Row

from fumehood.server import access
from fumehood.server.access import Visiting, needs
from fumehood.server.api.spelling import answer
from fumehood.server.e2b.lifecycle import views
from fumehood.server.e2b.lifecycle.paging import PAGE, Limit, Token, page
from fumehood.server.problems import Problem

router = access.router()
_Metadata = Annotated[str, Query(max_length=1 << 14, description="As a query: user=ada&app=mail")]


@router.get("/sandboxes")
@needs("sandboxes", "oversight")
async def list_all(visit: Visiting, metadata: _Metadata = "") -> Response:
    rows = _having(metadata, await visit.server.fleet.listed(visit.scope))
    return answer([views.listed(visit, row) for row in rows])


@router.get("/v2/sandboxes")
@needs("sandboxes", "oversight")
async def list_page(
    visit: Visiting,
    metadata: _Metadata = "",
    state: Annotated[list[str] | None, Query()] = None,
    started_after: Annotated[AwareDatetime | None, Query(alias="startedAfter")] = None,
    template: str | None = None,
    order: Literal["asc", "desc"] = "desc",
    limit: Limit = PAGE,
    token: Token = None,
) -> Response:
    states = {name for entry in state or ["running"] for name in entry.split(",")}
    if not states <= {"running", "paused"}:
        raise Problem(400, "a state is running or paused")
    rows = _having(metadata, await visit.server.fleet.listed(visit.scope)) if "running" in states else []
    if started_after:
        rows = [row for row in rows if round(row.started, 6) >= started_after.timestamp()]
    if template:
        rows = [row for row in rows if views.listed(visit, row)["templateID"] == template]
    entries = ((row.started, row.id, row) for row in rows)
    return page(entries, partial(views.listed, visit), limit, token, newest_first=order == "desc")


def _having(query: str, rows: list[Row[Any]]) -> list[Row[Any]]:
    """The SDKs quote each name and value before they make the query."""
    wanted = {(unquote(name), unquote(value)) for name, value in parse_qsl(query, keep_blank_values=True)}
    return [row for row in rows if not wanted or wanted <= json.loads(row.metadata).items()]
