"""The tenant's records: search, export, the state of the chain, and the last day's trouble."""

import time
from functools import partial
from typing import NamedTuple
from urllib.parse import urlencode

from fastapi import Request, Response
from pydantic import ValidationError
from sqlalchemy import ColumnElement, Connection, func, select

from fumehood.audit.sinks.events import KINDS
from fumehood.server.access import Visit, Visiting
from fumehood.server.api.export import export
from fumehood.server.api.records import Terms
from fumehood.server.dashboard import charts, logins, pages
from fumehood.server.dashboard.logins import needs
from fumehood.server.problems import Problem
from fumehood.server.records import Search, Stored
from fumehood.server.store.tables import records

router = pages.router()
_PAGE = 50
_ALARMING = [kind.name for kind in KINDS if kind.is_warning and kind.name != "denial"]


class Trouble(NamedTuple):
    hourly: list[tuple[str, int]]
    latest: list[Stored]

    @property
    def total(self) -> int:
        return sum(count for _, count in self.hourly)


class Day(NamedTuple):
    blocked: Trouble
    alerts: Trouble


def _spelled(at: float) -> str:
    return time.strftime("%FT%T", time.gmtime(at))


async def last_day(visit: Visit, most: int) -> Day:
    now, hour = time.time(), func.substr(records.c.time, 1, 13).label("hour")
    hours = [_spelled(now - back * 3600)[:13] for back in range(24, -1, -1)]
    recent = visit.scope.filter(records), records.c.time >= _spelled(now - 86400)

    def read(connection: Connection, which: ColumnElement[bool]) -> Trouble:
        counted = connection.execute(select(hour, func.count()).where(*recent, which).group_by("hour"))
        counts = dict(counted.tuples().all())
        rows = connection.execute(
            select(records).where(*recent, which).order_by(records.c.time.desc()).limit(most)
        )
        return Trouble(
            [(f"{each[11:]}:00", counts.get(each, 0)) for each in hours],
            [Stored(f"{row.log}-{row.seq}", row.kind, row.line) for row in rows],
        )

    await visit.server.records.settle()
    kinds = records.c.kind == "denial", records.c.kind.in_(_ALARMING)
    return await visit.server.database.read(
        visit.scope, lambda c: Day(*map(partial(read, c), kinds)), is_slow=True
    )


def _search(given: dict[str, str]) -> Search:
    """A form sends its empty fields too."""
    try:
        return Terms.model_validate(
            {name: given[name] for name in Search._fields if given.get(name)}
        ).search()
    except ValidationError as error:
        fault = error.errors()[0]
        raise Problem(400, f"{fault['loc'][0]}: {fault['msg'].removeprefix('Value error, ')}") from None


@router.get("/alerts")
@needs("records")
async def alerts(visit: Visiting) -> Response:
    return await pages.page(visit, "alerts", day=await last_day(visit, most=25), chart=charts.columns)


@router.get("/audit")
@needs("records")
async def search(visit: Visiting, request: Request) -> Response:
    given, problem, found = dict(request.query_params), None, []
    given["without"] = "" if given.get("requests") or given.get("action") == "request" else "request"
    terms = {
        name: given[name] for name in (*Search._fields, "requests") if given.get(name) and name != "before"
    }
    try:
        wanted = _search(given)
    except Problem as error:
        problem = error
    else:
        found = await visit.server.records.search(visit.scope, wanted, _PAGE)
    has_more = found and await visit.server.records.search(
        visit.scope, wanted._replace(before=found[-1].id), 1
    )
    return await pages.page(
        visit,
        "audit",
        400 if problem else 200,
        problem=problem,
        terms=terms,
        found=found,
        newest=urlencode(terms) if given.get("before") else None,
        older=urlencode(terms | {"before": found[-1].id}) if has_more else None,
        kinds=[kind.name for kind in KINDS],
        chain=request.app.state.examinations.chain,
    )


@router.get("/audit/{id}")
@needs("records")
async def record(visit: Visiting, id: str) -> Response:
    return await pages.page(visit, "record", stored=await visit.server.records.get(visit.scope, id))


@router.post("/audit/chain")
@needs("records")
async def check_chain(visit: Visiting, request: Request) -> Response:
    await request.app.state.examinations.check_chain(visit.server)
    return pages.onward("/audit")


@router.post("/audit/export")
@needs("export")
async def export_records(visit: Visiting, request: Request) -> Response:
    given = await logins.form(request)
    return await export(visit, _search(given), "csv" if given.get("format") == "csv" else "jsonl")
