"""The ready tools. Whose they are comes from the session, never from an argument.

Their names, parameters and docstrings are what a model reads.
"""

from contextlib import aclosing
from typing import Any

from fumehood.gate.gate import Gate
from fumehood.gate.session import Session
from fumehood.policy import format_size
from fumehood.server.kit.objects import Objects
from fumehood.server.kit.sql import LONGEST_TIME, Sql, Value
from fumehood.server.problems import Problem
from fumehood.server.store.scope import Scope

SPACE, LARGEST, PAGE = "storage", 4 << 20, 1000
_SEEN = ("untrusted", "private")


class Tools:
    def __init__(self, tenant: str, objects: Objects, sql: Sql) -> None:
        self._tenant, self._objects, self._sql = tenant, objects, sql

    def register(self, gate: Gate) -> None:
        """Like a sandbox's files, all this is the agent's own, so by default none of them asks."""
        for reading in (self.storage_get, self.storage_list, self.sql_query):
            gate.tool(reading, tier=0, returns=_SEEN)
        for writing in (self.storage_put, self.storage_delete):
            gate.tool(writing, tier=1, returns=())
        gate.tool(self.sql_execute, tier=1, returns=_SEEN)

    async def storage_put(self, key: str, data: str | bytes, *, session: Session) -> dict[str, Any]:
        """Keep text or bytes under a key such as "notes/plan.md", beyond this sandbox's life."""
        try:
            content = data.encode() if isinstance(data, str) else data
        except UnicodeError:
            raise Problem(400, "data has a lone surrogate; give bytes instead") from None
        return (await self._objects.put(self._scope(session), SPACE, key, content))._asdict()

    async def storage_get(self, key: str, binary: bool = False, *, session: Session) -> Any:
        """What is kept under a key: its text, or with binary its bytes."""
        item, pieces = await self._objects.get(self._scope(session), SPACE, key)
        async with aclosing(pieces):
            if item.size > LARGEST:
                raise Problem(400, f"it is more than the {format_size(LARGEST)} that a tool can return")
            content = b"".join([piece async for piece in pieces])
        try:
            return content if binary else content.decode()
        except UnicodeError:
            raise Problem(400, "it is not UTF-8 text; ask for it with binary") from None

    async def storage_list(
        self, prefix: str = "", after: str = "", *, session: Session
    ) -> list[dict[str, Any]]:
        """The key, size and time of up to 1000 objects, in order. For more, give the last key as after."""
        items = await self._objects.listed(self._scope(session), SPACE, prefix, after, PAGE)
        return [item._asdict() for item in items]

    async def storage_delete(self, key: str, *, session: Session) -> bool:
        """Delete what is kept under a key. Returns whether there was anything."""
        return await self._objects.delete(self._scope(session), SPACE, key)

    async def sql_query(
        self, statement: str, parameters: list[Value] | None = None, shared: bool = False, *, session: Session
    ) -> dict[str, Any]:
        """Read with one SQL statement, in which $1, $2... stand for the parameters.

        Returns columns, up to 1000 rows, and truncated. With shared, it reads the operator's tables.
        """
        return await self._run(session, statement, parameters, shared, writes=False)

    async def sql_execute(
        self, statement: str, parameters: list[Value] | None = None, shared: bool = False, *, session: Session
    ) -> dict[str, Any]:
        """Like sql_query, for a statement that writes. It also returns changed, a count of rows."""
        return await self._run(session, statement, parameters, shared, writes=True)

    async def _run(
        self, session: Session, statement: str, parameters: list[Value] | None, shared: bool, writes: bool
    ) -> dict[str, Any]:
        seconds = min(session.policy.limits.time or LONGEST_TIME, LONGEST_TIME)
        scope = self._scope(session)
        return await self._sql.run(scope, statement, parameters or [], seconds, shared=shared, writes=writes)

    def _scope(self, session: Session) -> Scope:
        return Scope(self._tenant, session.task)


NAMES = frozenset(name for name in vars(Tools) if name.startswith(("storage_", "sql_")))
