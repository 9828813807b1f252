"""Questions that hold an action until an approver answers. Each is settled in one place: its row."""

import asyncio
import json
import secrets
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, Row, Update, func, select

from fumehood.gate.asking import Approval, Approver, Request, Silence, is_someone_else
from fumehood.server.problems import Problem, not_found
from fumehood.server.store.scope import Scope
from fumehood.server.store.tables import IS_PENDING, approvals, tenants

if TYPE_CHECKING:
    from fumehood.server.access import Visit
    from fumehood.server.parts import Server

MOST_PENDING, LONGEST = 100, 1 << 20
_ROOM = 16 << 20
"""In bytes as stored: for all that a tenant has waiting, and so for one list."""
_GLANCE = 0.5


class Approvals:
    def __init__(self, server: "Server") -> None:
        self._server = server
        self._waiting: dict[str, asyncio.Event] = {}
        self.abandoned: set[str] = set()
        """Those that are over, but may still be stored as pending."""

    async def ask(self, tenant: str, request: Request) -> Approval:
        """A tenant's approver. The gate cancels it at a timeout, or when the sandbox ends."""
        database, scope = self._server.database, Scope(tenant)
        id = request.id + secrets.token_hex(4)  # The audit log has the first half.
        row = {"id": id, "tenant": tenant, "task": request.task, "replica": self._server.id}
        row |= {"question": (question := await asyncio.to_thread(_question, request)), "state": "pending"}
        waiting = select(func.count(), func.sum(func.length(approvals.c.question)))
        waiting = waiting.where(scope.filter(approvals), IS_PENDING)
        outcome = select(approvals.c.state, approvals.c.by).where(
            scope.filter(approvals), approvals.c.id == id
        )

        def post(connection: Connection) -> None:
            _refuse_stopped(connection, scope)
            count, size = connection.execute(waiting).one()
            if count >= MOST_PENDING or (size or 0) + len(question) > _ROOM:
                raise Silence(f"There is no room for it beside the {count} questions that are waiting")
            connection.execute(approvals.insert().values(**row, asked=time.time(), expires=request.expires))

        self._waiting[id] = answered = asyncio.Event()
        try:
            await database.write(scope, post)
            while True:
                with suppress(TimeoutError):  # Another replica may have taken the answer.
                    await asyncio.wait_for(answered.wait(), _GLANCE)
                answered.clear()
                with suppress(Problem):  # The database may be back before the question expires.
                    (found,) = await database.rows(scope, outcome)
                    if found.state == "withdrawn":
                        raise Silence("The question was withdrawn")
                    if found.state != "pending":
                        return Approval(found.state == "approved", found.by)
        finally:
            del self._waiting[id]
            self.abandoned.add(id)
            self._server.upkeep.soon()

    def unless_stopped(self, tenant: str, approver: Approver) -> Approver:
        """For one that blocks, and whose questions have no rows for a stop to withdraw."""

        def ask(request: Request) -> Any:
            answer = approver(request)
            with self._server.database.transaction(scope := Scope(tenant)) as connection:
                _refuse_stopped(connection, scope)
            return answer

        return ask

    async def listed(
        self, scope: Scope, state: str | None = "pending", limit: int = 100
    ) -> list[dict[str, Any]]:
        """The newest first. A list of large ones that are settled is shorter than `limit`."""
        query = scope.select(approvals).order_by(approvals.c.asked.desc()).limit(limit)
        query = query.where(approvals.c.state == state) if state else query

        def read(connection: Connection) -> list[dict[str, Any]]:
            page, size = [], 0
            with connection.execute(query.execution_options(yield_per=5)) as rows:
                for row in rows:
                    if (size := size + len(row.question)) > _ROOM:
                        break
                    page.append(self._shown(row))
            return page

        shown = await self._server.database.read(scope, read, is_slow=True)
        return [each for each in shown if state in (None, each["state"])]

    async def get(self, scope: Scope, id: str) -> dict[str, Any]:
        for row in await self._server.database.rows(
            scope, scope.select(approvals).where(approvals.c.id == id)
        ):
            return self._shown(row)
        raise not_found("approval", id)

    async def answer(self, visit: "Visit", id: str, granted: bool) -> dict[str, Any]:
        """The first answer stands."""
        scope, name = visit.scope, visit.key.name
        if not visit.key.may("approvals"):
            raise Problem(403, "this key cannot approve")
        found = await self.get(scope, id)
        if granted and found["second_person"] and not is_someone_else(name, scope.tenant):
            raise Problem(403, f"approvals.second_person needs a key whose name is not {scope.tenant}")
        if found["state"] == "pending":
            visit.record("approval.answer", {"approval": id, "granted": granted, "by": name})
            settled = {"state": "approved" if granted else "denied", "by": name, "settled": time.time()}
            change = scope.update(approvals).where(approvals.c.id == id, IS_PENDING).values(settled)
            if await self._server.database.change(scope, change):
                if waiting := self._waiting.get(id):
                    waiting.set()
                return found | settled
        raise Problem(409, f"approval {id} is {(await self.get(scope, id))['state']} already")

    def _shown(self, row: Row[Any]) -> dict[str, Any]:
        is_over = row.state == "pending" and (row.id in self.abandoned or row.expires <= time.time())
        stored = {name: row._mapping[name] for name in ("id", "task", "asked", "expires", "by", "settled")}
        question: dict[str, Any] = json.loads(row.question)
        return question | stored | {"state": "withdrawn" if is_over else row.state}


def withdrawal() -> Update:
    return approvals.update().where(IS_PENDING).values(state="withdrawn", settled=time.time())


def _refuse_stopped(connection: Connection, scope: Scope) -> None:
    """The tenant's row stays locked, so a stop either is seen here or finds the question."""
    if order := connection.execute(scope.select(tenants).with_for_update()).one().stopped:
        raise Silence(f"Meanwhile, {order}")


def _question(request: Request) -> str:
    """`text` is whole and safe to show. Nothing is cut, since an approval covers exactly what was shown."""
    if len(text := str(request)) > LONGEST:
        raise Silence(f"It is more than the {LONGEST} characters that a person can be shown")
    arguments = json.loads(json.dumps(request.arguments, default=repr), parse_constant=str)
    named = ("action", "rule", "reason", "session", "tier", "second_person")
    return json.dumps(
        {name: getattr(request, name) for name in named} | {"arguments": arguments, "text": text}
    )
