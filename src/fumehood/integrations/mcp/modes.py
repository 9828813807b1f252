"""The three things that `fumehood mcp` can do with a sandbox, each from start to end."""

import json
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from typing import Any

from mcp.types import Tool

from fumehood import AsyncSandbox, Gate, Policy, Session, scan
from fumehood.escape import printable
from fumehood.integrations.mcp.catalogue import declaration
from fumehood.integrations.mcp.connection import Connection
from fumehood.integrations.mcp.definitions import Definition
from fumehood.integrations.mcp.guard import CodeGuard, Guard, for_cells, for_server
from fumehood.integrations.mcp.pins import Pins
from fumehood.integrations.mcp.questions import Questions
from fumehood.integrations.mcp.serving import serve
from fumehood.integrations.mcp.workbench import Workbench


async def serve_sandbox(policy: Policy, **place: Any) -> None:
    """`place` holds the other arguments of a sandbox."""
    session = _gate(policy, questions := Questions()).session()
    async with AsyncSandbox(session=session, **place) as box:
        await serve(Workbench(box, session), questions)


async def guard_server(policy: Policy, command: Sequence[str], code_mode: bool, **place: Any) -> None:
    gate = _gate(policy, questions := Questions())
    session = gate.session()
    async with AsyncExitStack() as stack:
        box = await stack.enter_async_context(AsyncSandbox(session=for_server(session), **place))
        if code_mode:
            cells = AsyncSandbox(session=for_cells(session), backend=place["backend"])
            guard: Guard = CodeGuard(gate, session, box, command, await stack.enter_async_context(cells))
        else:
            guard = Guard(gate, session, box, command)
        stack.push_async_callback(guard.close)
        await serve(guard, questions)


async def survey(policy: Policy, command: Sequence[str], **place: Any) -> str:
    """The server's tools, as lines of a policy. It pins what it shows, since that is what the user reads."""
    session = Gate(policy).session()
    async with AsyncSandbox(session=for_server(session), **place) as box:
        connection = Connection(box, command, session)
        try:
            tools = await connection.list_tools()
        finally:
            await connection.close()
    pins = Pins(command)
    named = {tool.name: tool for tool in tools}
    return "\n\n".join("\n".join(_entry(tool, session, pins)) for tool in named.values())


def _entry(tool: Tool, session: Session, pins: Pins) -> Iterator[str]:
    definition = Definition.of(tool)
    if flaw := definition.flaw():
        yield from _comment(f"{tool.name:.130} cannot be offered: {flaw}.")
        return
    schema = json.dumps(tool.input_schema, ensure_ascii=False)
    said = "\n".join(filter(None, (tool.title, tool.description, f"Arguments: {schema}")))
    yield from _comment(said, "# | ")
    if scan.injection(said):
        yield "# WARNING: that reads like an attempt to instruct the model."
    if pins.compare(tool.name, definition._asdict()):
        yield "# WARNING: it has changed since it was pinned. See `fumehood mcp --changes`."
    if (declared := session.policy.tools.get(tool.name)) and declared.tier is None:
        yield f"# {tool.name} is hidden until [tools.{tool.name}] has a tier."
    elif declared:
        yield f"# {tool.name} is declared already, with tier = {declared.tier}."
    else:
        yield declaration(tool)


def _comment(words: str, start: str = "# ") -> Iterator[str]:
    for line in words.split("\n"):
        yield from (start + piece for piece in textwrap.wrap(printable(line), 100, break_on_hyphens=False))


def _gate(policy: Policy, questions: Questions) -> Gate:
    """An approver that the policy names is asked in the client's place."""
    return Gate(policy, None if policy.approvals.queue or policy.approvals.webhook else questions.approver)
