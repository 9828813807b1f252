"""A sandbox's processes. Each outlasts the call that started it, and its output goes to whoever listens."""

import asyncio
import base64
from contextlib import suppress
from typing import Annotated

import msgspec
from anyio import BrokenResourceError, ClosedResourceError, create_memory_object_stream
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream

from fumehood.errors import Unsupported
from fumehood.policy.actions import Commands
from fumehood.sandbox import commands
from fumehood.sandbox.asynchronous import AsyncProcess
from fumehood.sandbox.results import Result
from fumehood.server.e2b.answers import explained
from fumehood.server.e2b.envd.connect import Message, Reply
from fumehood.server.fleet import Live
from fumehood.server.problems import Problem

MOST_PROCESSES, _MOST_LISTENERS = 64, 16
_LOGIN_SHELL = ["/bin/bash", "-l", "-c"]
News = Reply | Problem


class Config(Message):
    cmd: str = ""
    args: list[str] = []  # noqa: RUF012
    envs: dict[str, str] = {}  # noqa: RUF012
    cwd: str | None = None


class Size(Message):
    rows: int = 0
    cols: int = 0


class Terminal(Message):
    size: Size


class Start(Message):
    process: Config
    pty: Terminal | None = None
    tag: Annotated[str, msgspec.Meta(max_length=256)] | None = None
    stdin: bool = True


class Selector(Message):
    pid: int | None = None
    tag: str | None = None


class Running:
    def __init__(self, process: AsyncProcess, pid: int, start: Start) -> None:
        self.process, self.pid, self.start = process, pid, start
        self.signalled = 0
        self.writing = asyncio.Lock()
        self._listeners: list[MemoryObjectSendStream[News]] = []

    def listen(self) -> MemoryObjectReceiveStream[News]:
        """A listener that falls behind holds the process up, until it closes this."""
        self._listeners = [each for each in self._listeners if each.statistics().open_receive_streams]
        if len(self._listeners) >= _MOST_LISTENERS:
            raise Problem(429, f"process {self.pid} has {_MOST_LISTENERS} listeners already")
        sending, receiving = create_memory_object_stream[News](2)
        self._listeners.append(sending)
        return receiving

    async def tell(self, news: News) -> None:
        for listener in list(self._listeners):
            with suppress(BrokenResourceError, ClosedResourceError):
                await listener.send(news)

    async def relay(self) -> Result:
        try:
            async for chunk in self.process.stream():
                await self._say(chunk.source, chunk.data)
        except Unsupported:  # The policy's filters must see all the output before any of it leaves.
            result = await self.process.wait()
            await self._say("stdout", result.stdout_bytes)
            await self._say("stderr", result.stderr_bytes)
        return await self.process.wait()

    async def _say(self, source: str, data: bytes) -> None:
        if data:
            lane = "pty" if self.start.pty else source
            await self.tell({"event": {"data": {lane: base64.b64encode(data).decode()}}})

    def ending(self, result: Result) -> Reply:
        is_killed = bool(self.signalled) and result.exit_code == 128 + self.signalled
        status = f"signal: {self.signalled}" if is_killed else f"exit status {result.exit_code}"
        why = [f"it reached limits.{result.limit}"] * bool(result.limit)
        why += (f"denied by {denial.rule}: {denial.reason}" for denial in result.denials[:3])
        end = {"exitCode": -1 if is_killed else result.exit_code, "exited": not is_killed, "status": status}
        return {"event": {"end": end if result.ok else end | {"error": "; ".join([status, *why])}}}

    def hang_up(self) -> None:
        for listener in self._listeners:
            listener.close()


class Processes:
    def __init__(self, live: Live) -> None:
        self._live = live
        self.running: dict[int, Running] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._starting = 0

    def find(self, selector: Selector) -> Running:
        for each in self.running.values():
            if each.pid == selector.pid or (selector.tag and each.start.tag == selector.tag):
                return each
        raise Problem(404, f"process {selector.tag or selector.pid!r:.80} was not found")

    async def start(self, start: Start, seconds: float | None) -> tuple[int, MemoryObjectReceiveStream[News]]:
        if len(self._tasks) + self._starting >= MOST_PROCESSES:
            raise Problem(429, f"this sandbox runs {MOST_PROCESSES} commands already")
        self._starting += 1
        try:
            running = await self._spawn(start, seconds)
        finally:
            self._starting -= 1
        self.running[running.pid] = running
        self._tasks.add(task := asyncio.create_task(self._attend(running, seconds)))
        task.add_done_callback(self._tasks.discard)
        return running.pid, running.listen()

    async def _spawn(self, start: Start, seconds: float | None) -> Running:
        box, config = self._live.box, start.process
        argv, terminal = [config.cmd, *config.args], start.pty and (start.pty.size.rows, start.pty.size.cols)
        # A login shell first runs ~/.profile, which the command rules would not see.
        is_line = argv[:-1] == _LOGIN_SHELL and box.policy.commands != Commands()
        cwd = config.cwd and (
            box.workspace + config.cwd[1:] if config.cwd.split("/")[0] == "~" else config.cwd
        )
        command, wiring = argv[-1] if is_line else argv, {"streamed": True}
        steps = commands.spawn(
            box._core, command, terminal or False, config.envs, cwd, seconds, (None, None), wiring
        )
        process = AsyncProcess(spawned := await self._live.act(steps), box._driver)
        try:
            if not (pid := await self._live.act(spawned.started())):
                said = (await process.wait()).stderr.removeprefix("fumehood: ")
                raise Problem(400, said.strip()[:1000] or "the command could not start")
            if not (start.stdin or terminal):
                await process.close_stdin()
        except BaseException:
            await process.kill()
            raise
        return Running(process, pid, start)

    async def _attend(self, running: Running, seconds: float | None) -> None:
        last: News
        try:
            with explained(self._live):
                result = await running.relay()
            last = running.ending(result)
            if (
                result.limit == "time"
                and seconds
                and seconds <= (self._live.box.policy.limits.time or seconds)
            ):
                last = Problem(504, f"the command was ended after its timeout of {seconds:g} s")
        except Problem as problem:
            last = problem
        if self.running.get(running.pid) is running:
            del self.running[running.pid]
        await running.tell(last)
        running.hang_up()
