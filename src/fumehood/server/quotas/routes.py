"""`/v1/usage` and `/metrics`, and the count of every request."""

import asyncio
import hmac
import time
from collections import Counter
from http import HTTPMethod
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import Query, Response
from sqlalchemy import func, select
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fumehood.server import access
from fumehood.server.access import Visiting, needs
from fumehood.server.problems import Problem
from fumehood.server.quotas import metrics
from fumehood.server.quotas.books import Step
from fumehood.server.store import scope as scopes
from fumehood.server.store.tables import approvals

if TYPE_CHECKING:
    from fumehood.server.parts import Server

router = access.router(tags=["usage"])
_STATUS = {"websocket.accept": 101, "websocket.close": 403}


@router.get("/v1/usage")
@needs("usage")
async def usage(
    visit: Visiting, by: Step = "hour", points: Annotated[int | None, Query(ge=1, le=366)] = None
) -> dict[str, Any]:
    """Each allowance of the tenant's plan, this month's totals, and a history by the hour or the day."""
    visit.whole_tenant()
    return await visit.server.quotas.usage(visit.account, by, points)


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
@needs("usage")
async def own_metrics(visit: Visiting) -> Response:
    """The tenant's series, for Prometheus. With the operator's token in place of a key, everyone's."""
    return await _scrape(visit.server, visit.whole_tenant())


async def _scrape(server: "Server", scope: scopes.Scope) -> Response:
    query = select(approvals.c.tenant, func.count().label("waiting")).group_by(approvals.c.tenant)
    query = query.where(
        scope.filter(approvals), approvals.c.state == "pending", approvals.c.replica == server.id
    )
    try:
        waiting = {row.tenant: row.waiting for row in await server.database.rows(scope, query)}
    except Problem:
        waiting = None
    live = Counter(each.tenant.name for each in server.fleet.live.values())
    only = None if scope == scopes.EVERYONE else scope.tenant
    text = await asyncio.to_thread(server.quotas.metrics.text, only, live, waiting)
    return Response(text, media_type=metrics.MEDIA_TYPE)


class Observer:
    """It answers the operator's scrape itself, since that token is no tenant's key."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        server: Server = scope["app"].state.server
        if scope["path"] == "/metrics" and scope.get("method") == "GET" and _is_operator(server, scope):
            await (await _scrape(server, scopes.EVERYONE))(scope, receive, send)
            return
        began, is_counted = time.monotonic(), False

        def count(status: int) -> None:
            nonlocal is_counted
            is_counted = True
            series = server.quotas.metrics.of(scope["state"].get("tenant", metrics.NOBODY))
            route, method = getattr(scope.get("route"), "path", "other"), scope.get("method", "GET")
            series.requests.labels(
                method if method in HTTPMethod.__members__ else "other", route, status
            ).inc()
            series.latency.labels(route).observe(time.monotonic() - began)

        async def observed(message: Message) -> None:
            if not is_counted:
                count(message.get("status") or _STATUS[message["type"]])
            await send(message)

        try:
            await self._app(scope, receive, observed)
        except Exception:
            if not is_counted:
                count(500)
            raise


def _is_operator(server: "Server", scope: Scope) -> bool:
    scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
    if not (token := server.settings.metrics_token) or scheme.lower() != "bearer":
        return False
    return hmac.compare_digest(
        given.strip().encode("latin-1"), token.strip().encode(errors="replace") or b" "
    )
