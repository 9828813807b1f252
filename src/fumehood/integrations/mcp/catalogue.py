"""Which of the wrapped server's tools exist for the client: those that are declared, sound and as pinned."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from mcp.types import Tool

from fumehood import AsyncSandbox, Decision, Gate, PolicyError, Session
from fumehood.escape import printable
from fumehood.integrations.mcp.connection import Connection
from fumehood.integrations.mcp.definitions import Definition
from fumehood.integrations.mcp.pins import Pins

log = logging.getLogger(__name__)

CHANGED = "mcp.pin"
_MOST_REPORTS = 2000
Forward = Callable[[Definition, dict[str, Any]], Awaitable[object]]


class Catalogue:
    def __init__(
        self, gate: Gate, session: Session, box: AsyncSandbox, command: Sequence[str], forward: Forward
    ) -> None:
        self._gate, self._session, self._forward = gate, session, forward
        self._connect = partial(Connection, box, command, session)
        self._pins, self._refreshing = Pins(command), asyncio.Lock()
        self._reported: set[tuple[str, str]] = set()
        self.connection = self._connect()
        self.offered: dict[str, Definition] = {}
        self.withheld: dict[str, Decision] = {}
        """Those that the policy declares, and that are not offered all the same."""

    async def refresh(self) -> None:
        """Starts the server again, if it has failed."""
        async with self._refreshing:
            if self.connection.failure:
                await self.connection.close()
                self.connection = self._connect()
            try:
                self._sort(await self.connection.list_tools())
            except BaseException:
                self.connection.has_news = True
                raise

    async def catch_up(self) -> None:
        if self.connection.failure or self.connection.has_news or self._refreshing.locked():
            await self.refresh()

    def refusal(self, name: str) -> Decision:
        gone = Decision.deny("tools", f"the wrapped server does not now offer {name} as it was called")
        return self.withheld.get(name, gone)

    def _sort(self, tools: list[Tool]) -> None:
        allowed, counts = self._session.tools(), Counter(tool.name for tool in tools)
        before, self.offered, self.withheld = self.offered, {}, {}
        for tool in (tool for tool in tools if tool.name in allowed):
            definition = Definition.of(tool)
            refusal = self._objection(definition, counts[tool.name])
            if not refusal and before.get(tool.name) != definition:
                refusal = self._register(definition)
            if refusal:
                self.withheld[tool.name] = refusal
                self._report(tool.name, refusal)
            else:
                self.offered[tool.name] = definition
        for name in before.keys() - self.offered.keys():
            self._gate._tools.pop(name, None)
        self._report_hidden([tool for tool in tools if tool.name not in allowed])

    def _objection(self, definition: Definition, count: int) -> Decision | None:
        name = definition.name
        if flaw := "the server lists it more than once" if count > 1 else definition.flaw():
            return Decision.deny("mcp.definition", f"{name} is withheld: {flaw}")
        if change := self._pins.compare(name, definition._asdict()):
            return Decision.deny(
                CHANGED,
                f"{name} is withheld: its definition is no longer the pinned one (change {change.id[:8]}). "
                "The user can read the change and accept it with `fumehood mcp --changes`",
            )
        return None

    def _register(self, definition: Definition) -> Decision | None:
        async def tool(**arguments: Any) -> object:
            return await self._forward(definition, arguments)

        def check(arguments: dict[str, Any], session: Session) -> Decision | bool:
            if (name := definition.stranger(arguments)) is None:
                return True
            return Decision.deny(f"tools.{definition.name}.arguments", f"it has no argument {name!r:.80}")

        tool.__name__, tool.__doc__ = definition.name, definition.documentation()
        tool.__signature__ = definition.signature()  # type: ignore[attr-defined]
        self._gate._tools.pop(definition.name, None)
        try:
            self._gate.tool(tool, check=check)
        except PolicyError as error:  # Its text goes on to quote the server.
            return Decision.deny(f"tools.{definition.name}", str(error).partition("; it takes")[0])
        return None

    def _report(self, name: str, refusal: Decision) -> None:
        if self._is_news(name, refusal.reason):
            log.warning("%s", refusal.reason)
            self._session._trail.decision("mcp.tool", {"tool": name}, refusal)

    def _report_hidden(self, tools: list[Tool]) -> None:
        if not (tools := [tool for tool in tools if self._is_news(tool.name[:200], "hidden")]):
            return
        names = ", ".join(printable(tool.name[:130]) for tool in tools)
        log.warning("hidden, since the policy does not allow them: %s", names)
        declared = self._session.policy.tools
        if lines := [declaration(t) for t in tools if t.name not in declared and not Definition.of(t).flaw()]:
            log.warning("to offer one, add its lines; --tools shows what each does\n%s", "\n".join(lines))

    def _is_news(self, name: str, what: str) -> bool:
        if (name, what) in self._reported or len(self._reported) >= _MOST_REPORTS:
            return False
        self._reported.add((name, what))
        return True


def declaration(tool: Tool) -> str:
    """Always at a tier that asks. The server's own hints are only its word."""
    key = f'"{tool.name}"' if "." in tool.name else tool.name
    claim = "  # It claims only to read, which would be tier 0."
    return f"[tools.{key}]\ntier = 3" + claim * bool(tool.annotations and tool.annotations.read_only_hint)
