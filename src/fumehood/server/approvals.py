"""Questions that hold an action until an approver answers. Each is settled in one place: its row."""

import asyncio
import json
import secrets
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, Row, Update, func, select

from fumehood.gate.asking import Approval, Request, Silence, is_someone_else
from fumehood.server.problems import Problem, not_found
from fumehood.server.store.scope import Scope
from fumehood.server.store.tables import approvals

if TYPE_CHECKING:
    from fumehood.server.access import Visit
    from fumehood.server.parts import Server

MOST_PENDING, LONGEST = 100, 1 << 20
_GLANCE = 0.5
_pending = approvals.c.state == "pending"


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
        row |= {"question": _question(request), "state": "pending"}

        def post(connection: Connection) -> None:
            waiting = select(func.count()).where(scope.filter(approvals), _pending)
            if connection.execute(waiting).scalar_one() >= MOST_PENDING:
                raise Silence(f"{MOST_PENDING} questions are waiting already")
            connection.execute(approvals.insert().values(**row, asked=time.time(), expires=request.expires))

        self._waiting[id] = answered = asyncio.Event()
        try:
            await database.write(scope, post)
            while True:
                with suppress(TimeoutError):  # Another replica may have taken the answer.
                    await asyncio.wait_for(answered.wait(), _GLANCE)
                answered.clear()
                with suppress(Problem):  # The database may be back before the question expires.
                    if (found := await self.get(scope, id))["state"] != "pending":
                        return Approval(found["state"] == "approved", found["by"])
        finally:
            del self._waiting[id]
            self.abandoned.add(id)
            self._server.upkeep.soon()

    async def listed(
        self, scope: Scope, state: str | None = "pending", limit: int = 100
    ) -> list[dict[str, Any]]:
        """The newest first."""
        query = scope.select(approvals).order_by(approvals.c.asked.desc()).limit(limit)
        query = query.where(approvals.c.state == state) if state else query
        shown = map(self._shown, await self._server.database.rows(scope, query, is_slow=True))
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
            change = scope.update(approvals).where(approvals.c.id == id, _pending).values(settled)
            if await self._server.database.change(scope, change):
                if waiting := self._waiting.get(id):
                    waiting.set()
                return found | settled
        raise Problem(409, f"approval {id} is {(await self.get(scope, id))['state']} already")

    async def withdraw_all(self, scope: Scope) -> None:
        await self._server.database.change(scope, withdrawal().where(scope.filter(approvals)))

    def _shown(self, row: Row[Any]) -> dict[str, Any]:
        is_over = row.state == "pending" and (row.id in self.abandoned or row.expires <= time.time())
        stored = {name: row._mapping[name] for name in ("id", "task", "asked", "expires", "by", "settled")}
        question: dict[str, Any] = json.loads(row.question)
        return question | stored | {"state": "withdrawn" if is_over else row.state}


def withdrawal() -> Update:
    return approvals.update().where(_pending).values(state="withdrawn", settled=time.time())


def _question(request: Request) -> str:
    """`text` is whole and safe to show. Nothing is cut, since an approval covers exactly what was shown."""
    if len(text := str(request)) > LONGEST:
        raise Silence(f"It is more than the {LONGEST} characters that a person can be shown")
    arguments = json.loads(json.dumps(request.arguments, default=repr), parse_constant=str)
    named = ("action", "rule", "reason", "session", "tier", "second_person")
    return json.dumps(
        {name: getattr(request, name) for name in named} | {"arguments": arguments, "text": text}
    )
