"""Carry the gate's questions to the user, through the client.

A call runs as a task of its own. When the gate asks, an older client is sent an elicitation request. The
current protocol forbids that, so the request is answered with `InputRequiredResult` while the call stays
where it is, waiting. The client then repeats its request with the answer, and that picks the call up again.

The state that the client echoes is a random name for the waiting call, and holds nothing. So it cannot be
forged, it works once, and what runs is always the call that was shown, never the one that was repeated.
"""

import asyncio
import json
import secrets
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from mcp import MCPError
from mcp.server import ServerRequestContext
from mcp.types import (
    INVALID_PARAMS,
    CallToolRequestParams,
    CallToolResult,
    ElicitRequest,
    ElicitRequestFormParams,
    ElicitResult,
    InputRequiredResult,
)
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from fumehood import Request
from fumehood.gate.asking import Silence

Context = ServerRequestContext[Any, Any]
Perform = Callable[[str, dict[str, Any]], Awaitable[CallToolResult]]

_MOST_WAITING = 64
_AFTERLIFE = 60
"""For how many seconds a late answer is still told what became of its call."""
_KEY = "approve"
_FORM = {
    "type": "object",
    "properties": {_KEY: {"type": "boolean", "title": "Allow this, once", "default": False}},
    "required": [_KEY],
}
_USE_THE_QUEUE = "to answer with `fumehood approvals` instead, set approvals.queue = true"


class _Question(NamedTuple):
    request: Request
    answer: asyncio.Future[bool]

    @property
    def message(self) -> str:
        return f"fumehood asks whether to allow this:\n\n{self.request}"

    def settle(self, reply: object) -> None:
        if not self.answer.done():
            is_accepted = isinstance(reply, ElicitResult) and reply.action == "accept"
            self.answer.set_result(is_accepted and (getattr(reply, "content", None) or {}).get(_KEY) is True)

    def give_up(self, why: str) -> None:
        if not self.answer.done():
            self.answer.set_exception(Silence(f"{why}; {_USE_THE_QUEUE}"))


class _Call:
    def __init__(self, params: CallToolRequestParams, perform: Perform) -> None:
        self.identity = _identity(params)
        self.news: asyncio.Queue[_Question | None] = asyncio.Queue()
        self.task = asyncio.create_task(self._run(params, perform))
        self.task.add_done_callback(lambda _: self.news.put_nowait(None))

    async def _run(self, params: CallToolRequestParams, perform: Perform) -> CallToolResult:
        _current.set(self)
        return await perform(params.name, params.arguments or {})


_current: ContextVar[_Call | None] = ContextVar("call", default=None)


class Questions:
    def __init__(self) -> None:
        self._running: list[_Call] = []
        self._waiting: dict[str, tuple[_Call, _Question]] = {}

    async def approver(self, request: Request) -> bool:
        """A question that no call raised, as about a wrapped server's connection, goes with the latest."""
        if not self._running:
            raise Silence(f"The MCP client can be asked only during a tool call; {_USE_THE_QUEUE}")
        call = own if (own := _current.get()) and own in self._running else self._running[-1]
        question = _Question(request, asyncio.get_running_loop().create_future())
        call.news.put_nowait(question)
        call.task.add_done_callback(lambda _: question.answer.cancel())
        return await question.answer

    async def call(
        self, context: Context, params: CallToolRequestParams, perform: Perform
    ) -> CallToolResult | InputRequiredResult:
        call = self._begin(params, perform) if params.request_state is None else self._resume(params)
        try:
            while question := await call.news.get():
                if question.answer.done():
                    continue
                if not _can_ask(context):
                    question.give_up("It needs approval, and this MCP client cannot ask its user")
                elif context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                    return self._suspend(call, question)
                else:
                    await _elicit(context, question)
        except BaseException:
            call.task.cancel()
            raise
        return call.task.result()

    async def close(self) -> None:
        tasks = [call.task for call in self._running]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _begin(self, params: CallToolRequestParams, perform: Perform) -> _Call:
        self._running.append(call := _Call(params, perform))
        call.task.add_done_callback(lambda _: self._running.remove(call))
        return call

    def _suspend(self, call: _Call, question: _Question) -> InputRequiredResult:
        if len(self._waiting) >= _MOST_WAITING:
            self._drop(next(iter(self._waiting)))
        self._waiting[state := secrets.token_urlsafe(32)] = call, question
        left = question.request.expires - time.time()
        asyncio.get_running_loop().call_later(left + _AFTERLIFE, self._drop, state)
        form = ElicitRequestFormParams(message=question.message, requested_schema=_FORM)
        return InputRequiredResult(input_requests={_KEY: ElicitRequest(params=form)}, request_state=state)

    def _resume(self, params: CallToolRequestParams) -> _Call:
        if not (waiting := self._waiting.pop(params.request_state or "", None)):
            why = "requestState names no open question: it was answered already, has expired or is not ours"
            raise MCPError(INVALID_PARAMS, f"{why}. Call the tool afresh")
        call, question = waiting
        if call.identity != _identity(params):
            call.task.cancel()
            why = "the question was about another tool or other arguments, and is now withdrawn"
            raise MCPError(INVALID_PARAMS, f"{why}. Call the tool afresh")
        question.settle((params.input_responses or {}).get(_KEY))
        return call

    def _drop(self, state: str) -> None:
        if waiting := self._waiting.pop(state, None):
            waiting[0].task.cancel()


async def _elicit(context: Context, question: _Question) -> None:
    """The request is withdrawn as soon as the gate stops waiting."""

    async def ask() -> None:
        try:
            question.settle(await context.session.elicit_form(question.message, _FORM, context.request_id))
        except (MCPError, ValueError) as error:
            question.give_up(f"The MCP client failed to ask its user ({error!s:.200})")

    asking = asyncio.create_task(ask())
    try:
        await asyncio.wait([question.answer])
    finally:
        asking.cancel()


def _can_ask(context: Context) -> bool:
    """A client that names no mode takes forms."""
    able = context.session.client_capabilities
    modes = able.elicitation if able else None
    return modes is not None and (modes.form is not None or modes.url is None)


def _identity(params: CallToolRequestParams) -> str:
    """As text, since to Python `True` equals 1."""
    return json.dumps([params.name, params.arguments or {}], sort_keys=True)
