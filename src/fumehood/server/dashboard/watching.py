"""What is waiting and what is running. The oldest is first, so that a new entry moves no other."""

import json
import time
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, case, func, select

from fumehood.server.access import Visit
from fumehood.server.dashboard.spelling import is_shallow
from fumehood.server.store.tables import IS_ALIVE, IS_PENDING, approvals, keys, sandboxes, tenants

_LONGEST_LISTED, _MOST_ANSWERED = 12_000, 8


class Pulse(NamedTuple):
    """Enough to tell whether a page is out of date. It is empty of what the key may not see."""

    approvals: list[str]
    sandboxes: dict[str, float]
    stopped: str | None


class Question(NamedTuple):
    row: Row[Any]

    @property
    def whole(self) -> dict[str, Any] | None:
        """None if it is too long for a list. Then only its own page can approve it."""
        text = self.row.question
        return json.loads(text) if text and is_shallow(text) else None


class Running(NamedTuple):
    row: Row[Any]

    @property
    def labels(self) -> list[tuple[str, str]]:
        return list(json.loads(self.row.metadata).items())


async def pulse(visit: Visit) -> Pulse:
    scope, server = visit.scope, visit.server
    asked = select(approvals.c.id).where(
        scope.filter(approvals), IS_PENDING, approvals.c.expires > time.time()
    )
    running = select(sandboxes.c.id, sandboxes.c.expires).where(scope.filter(sandboxes), IS_ALIVE)

    def read(connection: Connection) -> Pulse:
        ids = sorted(connection.scalars(asked)) if visit.key.may("approvals") else []
        ends = connection.execute(running).all() if visit.key.may("oversight") else []
        return Pulse(
            [id for id in ids if id not in server.approvals.abandoned],
            {id: expires for id, expires in ends if id not in server.fleet.unfiled},
            connection.scalar(select(tenants.c.stopped).where(scope.filter(tenants))),
        )

    return await server.database.read(scope, read)


async def _questions(
    visit: Visit, which: ColumnElement[bool], order: Any, most: int | None
) -> list[Question]:
    short = case((func.length(approvals.c.question) <= _LONGEST_LISTED, approvals.c.question))
    rest = (column for column in approvals.c if column.name != "question")
    query = select(*rest, short.label("question")).where(visit.scope.filter(approvals), which)
    rows = await visit.server.database.rows(visit.scope, query.order_by(order).limit(most), is_slow=True)
    return list(map(Question, rows))


async def pending(visit: Visit) -> list[Question]:
    found = await _questions(visit, IS_PENDING & (approvals.c.expires > time.time()), approvals.c.asked, None)
    return [each for each in found if each.row.id not in visit.server.approvals.abandoned]


async def answered(visit: Visit) -> list[Question]:
    is_over = approvals.c.state.in_(("approved", "denied", "withdrawn"))
    return await _questions(visit, is_over, approvals.c.asked.desc(), _MOST_ANSWERED)


async def running(visit: Visit) -> list[Running]:
    query = (
        visit.scope.select(sandboxes).add_columns(keys.c.name).where(IS_ALIVE).order_by(sandboxes.c.started)
    )
    query = query.outerjoin(keys, keys.c.id == sandboxes.c.key)
    rows = await visit.server.database.rows(visit.scope, query, is_slow=True)
    return [Running(row) for row in rows if row.id not in visit.server.fleet.unfiled]
