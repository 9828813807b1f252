"""An engine whose jobs are cells, relayed to a runner. Its clock is ours, and stopping a cell kills it."""

import asyncio
from typing import Any

from fumehood import wire
from fumehood.backends.standin.guest import Outcome
from fumehood.backends.standin.job import Job
from fumehood.backends.standin.runner import PAUSE, READY, SAVED, SPENT
from fumehood.backends.standin.running import Running
from fumehood.errors import SandboxError
from fumehood.wire import values

_LONGEST_LINE = 1 << 30
_KILLED = 128 + 9
_TAG = b"0 "


class Notebook:
    def __init__(self, module: str, settings: dict[str, object]) -> None:
        self._module, self._settings = module, settings
        self.running: Running | None = None
        self.pausing = ""
        """If set, the call in flight is not answered. The cell is saved, and fails with this message."""
        self.saved: dict[str, bytes] = {}
        self._turn, self._state_lost = asyncio.Lock(), False

    async def start(self) -> Running:
        if not self.running:
            self.running = Running(self._module)
            try:
                await self.running.begin(self._settings)
            except BaseException:
                self.discard()
                raise
        return self.running

    def discard(self) -> None:
        if running := self.running:
            self.running, self._state_lost = None, True
            running.close()

    async def run(self, job: Job) -> Outcome:
        request = await job.line(_LONGEST_LINE)  # It is sent once the cell's turn has come.
        async with self._turn:
            if job.request.get("fresh"):
                self.discard()
            self.pausing, ending = "", dict[str, object](exit_code=_KILLED)
            try:
                await self._timed(job, request)
                ending["exit_code"] = 0
            except TimeoutError:
                ending["limit"] = "time"
            except SandboxError as error:
                await job.write(wire.STDERR, f"fumehood: {error}\n".encode())
            except (EOFError, asyncio.CancelledError):
                pass  # The caller is still told that the state has gone.
            if ending["exit_code"]:
                self.discard()
            ending["state_lost"], self._state_lost = self._state_lost, False
            return Outcome(ending)

    async def _timed(self, job: Job, request: bytes) -> None:
        running, task = await self.start(), asyncio.current_task()

        async def obey(order: dict[str, Any]) -> None:
            if order.get("stop") and task:
                task.cancel()
            elif (due := clock.when()) and not clock.expired():
                clock.reschedule(due + order.get("extend", 0))

        async with asyncio.timeout(job.request["time"]) as clock:
            job.obey = obey
            try:
                await running.tell(request)
                await self._relay(job, running)
            finally:
                job.obey = None

    async def _relay(self, job: Job, running: Running) -> None:
        """Whatever the runner says, the caller bounds it as it would a guest's."""
        saved, tag = bytearray(), _TAG
        while True:
            kind, body = await running.hear()
            if kind in (wire.STDOUT, wire.STDERR, wire.REPLY):
                await job.write(kind, body)
            elif kind == wire.CALL and job.request["tools"]:
                await job.write(kind, tag + body)
                if tag := _TAG * body.endswith(b"\n"):
                    answer = await job.line(_LONGEST_LINE)
                    await running.tell(PAUSE if self.pausing else answer.removeprefix(_TAG))
            elif kind == SAVED and self.pausing and len(saved) < _LONGEST_LINE:
                saved += body
            elif kind in (READY, SPENT):
                break
            else:
                raise EOFError
        if saved:
            self.saved[self.pausing] = bytes(saved)
            await job.write(wire.REPLY, values.line([None, ["Paused", self.pausing, ""], [], False, 0]))
        if kind == SPENT:
            self.discard()
