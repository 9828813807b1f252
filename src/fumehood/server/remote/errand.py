"""One job of a client, beside the real action that does it."""

import asyncio
import codecs
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

from fumehood import wire
from fumehood.backends.standin.guest import Outcome
from fumehood.backends.standin.job import Job
from fumehood.backends.standin.remarks import MOST_DECISIONS, Remarks, ruling
from fumehood.gate.steps import Wait
from fumehood.sandbox.execution import Execution, Listener
from fumehood.sandbox.results import Result
from fumehood.sandbox.steps import Blocking, Steps
from fumehood.server.fleet import Live

T = TypeVar("T")
current: ContextVar["Errand | None"] = ContextVar("errand", default=None)
_LANES = (wire.STDOUT, wire.STDERR)
_Verbatim = codecs.getincrementaldecoder("latin-1")


def observe(execution: Execution, request: dict[str, Any], has_listeners: bool) -> None:
    if (errand := current.get()) and not errand.execution:
        errand.execution = execution
        if has_listeners and not execution.screening:  # A listener is given text, and the client needs bytes.
            execution._decoders = {lane: _Verbatim() for lane in _LANES}


class Errand:
    execution: Execution | None = None

    def __init__(self, live: Live, job: Job) -> None:
        self.live, self.core, self.job = live, live.box._core, job
        self.is_done = False
        """Whether only its result is left to send."""
        self._task = asyncio.current_task()
        self._piece, self._is_fed = b"", False
        self._given = bytearray()
        current.set(self)

    async def stop(self) -> None:
        """One that runs is left to end, so that its result can say what was lost."""
        execution = self.execution
        if execution and not execution.channel.over():
            execution.channel.stop()
            self.flush()
        elif self._task and not self.is_done and (not execution or execution.screening):
            self._task.cancel()

    def flush(self) -> None:
        self.live.box._driver._flush()

    def listeners(self, is_live: bool) -> tuple[Listener, Listener]:
        def listener(lane: int) -> Listener:
            return lambda text: self.job.write(
                lane, text.encode("utf-8" if self.core.screening else "latin-1")
            )

        return (listener(wire.STDOUT), listener(wire.STDERR)) if is_live else (None, None)

    async def conclude(self, result: Result, was_streamed: bool) -> Outcome:
        """Hints stay out, since they tell of this host."""
        self.is_done = True
        for lane, data in (
            () if was_streamed else zip(_LANES, (result.stdout_bytes, result.stderr_bytes), strict=True)
        ):
            await self.job.write(lane, data)
        denials, flags = (
            tuple(map(ruling, each[:MOST_DECISIONS])) for each in (result.denials, result.flags)
        )
        return Outcome(
            {
                "exit_code": result.exit_code,
                "cpu_time": result.usage.cpu_time,
                "state_lost": result.state_lost,
            },
            Remarks(None, result.limit, result.truncated, denials, flags),
        )

    def source(self, until: bytes = b"") -> Iterator[bytes]:
        """The client's input, for steps that `act` drives. It ends at the first `until`."""
        while piece := self._piece:
            self._piece = b""
            if until and until in piece:
                self._is_fed = True
                yield piece.partition(until)[0]
                return
            yield piece

    async def fetch(self) -> None:
        if not (self._piece or self._is_fed):
            self._piece = await self.job.read()

    def sink(self, data: bytes) -> None:
        self._given += data

    async def deliver(self) -> None:
        data, self._given = bytes(self._given), bytearray()
        await self.job.write(wire.REPLY, data)

    async def act(self, steps: Steps[T], prepare: Callable[[], Awaitable[None]]) -> T:
        """For steps that use `source` after `fetch`, or `sink` after `deliver`."""
        return await self.live.act(_unthreaded(steps, prepare))


def _unthreaded(steps: Steps[T], prepare: Callable[[], Awaitable[None]]) -> Steps[T]:
    """A source or a sink is given a thread to block in. A client that dawdled would take all the threads."""

    def in_the_loop(work: Callable[[], object]) -> Wait:
        async def prepared() -> object:
            await prepare()
            return work()

        return Wait(work, prepared)

    try:
        step = next(steps)
        while True:
            try:
                answer = yield in_the_loop(step.work) if isinstance(step, Blocking) else step
            except BaseException as error:
                step = steps.throw(error)
            else:
                step = steps.send(answer)
    except StopIteration as stop:
        result: T = stop.value
        return result
