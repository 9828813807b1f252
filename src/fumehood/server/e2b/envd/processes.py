"""The `process.Process` service: commands and terminals."""

import signal
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Literal

import msgspec
from anyio.streams.memory import MemoryObjectReceiveStream

from fumehood.server import access
from fumehood.server.api.answers import calling
from fumehood.server.e2b.envd.connect import Message, Replies, Reply, collecting, kept_alive, streaming, unary
from fumehood.server.e2b.envd.running import News, Processes, Running, Selector, Start, Terminal
from fumehood.server.fleet import Live
from fumehood.server.problems import Problem

router = access.router(prefix="/process.Process")


class About(Message):
    process: Selector


class Update(About):
    pty: Terminal


class Signal(About):
    signal: Literal["SIGNAL_SIGTERM", "SIGNAL_SIGKILL", 15, 9]


class Input(Message):
    stdin: bytes | None = None
    pty: bytes | None = None


class Typed(Message):
    input: Input


class SendInput(About):
    input: Input


class StreamInput(Message):
    start: About | None = None
    data: Typed | None = None


async def _events(pid: int, news: MemoryObjectReceiveStream[News]) -> Replies:
    with news:
        yield {"event": {"start": {"pid": pid}}}
        async for reply in kept_alive(news, {"event": {"keepalive": {}}}):
            yield reply


@streaming(router, "/Start", Start)
async def start(live: Live, message: Start, seconds: float | None) -> Replies:
    async with aclosing(_events(*await live.part(Processes).start(message, seconds))) as events:
        async for event in events:
            yield event


@streaming(router, "/Connect", About)
async def connect(live: Live, message: About, seconds: float | None) -> Replies:
    running = live.part(Processes).find(message.process)
    async with aclosing(_events(running.pid, running.listen())) as events:
        async for event in events:
            yield event


@unary(router, "/List", Message)
async def list_processes(live: Live, message: Message) -> Reply:
    return {
        "processes": [
            {"pid": pid, "tag": each.start.tag, "config": msgspec.to_builtins(each.start.process)}
            for pid, each in live.part(Processes).running.items()
        ]
    }


@unary(router, "/Update", Update)
async def resize(live: Live, message: Update) -> Reply:
    size = message.pty.size
    await live.part(Processes).find(message.process).process.resize(size.rows, size.cols)
    return {}


@unary(router, "/SendSignal", Signal)
async def send_signal(live: Live, message: Signal) -> Reply:
    running = live.part(Processes).find(message.process)
    running.signalled = signal.SIGKILL if message.signal in ("SIGNAL_SIGKILL", 9) else signal.SIGTERM
    if running.signalled == signal.SIGKILL:
        await running.process.kill()
        live.part(Processes).running.pop(running.pid, None)
    else:
        await running.process.signal(running.signalled)
    return {}


async def _write(live: Live, running: Running, given: Input) -> None:
    if (data := given.pty if running.start.pty else given.stdin) is None:
        kind = "pty" if running.start.pty else "stdin"
        raise Problem(400, f"process {running.pid} takes its input as {kind}")
    if not (running.start.stdin or running.start.pty):
        raise Problem(400, f"process {running.pid} has no stdin; start it with stdin=True")
    with calling(live):
        async with running.writing:
            await running.process.write(data)


@unary(router, "/SendInput", SendInput)
async def send_input(live: Live, message: SendInput) -> Reply:
    await _write(live, live.part(Processes).find(message.process), message.input)
    return {}


@collecting(router, "/StreamInput", StreamInput)
async def stream_input(live: Live, messages: AsyncIterator[StreamInput]) -> None:
    running = None
    async for message in messages:
        if message.start:
            running = live.part(Processes).find(message.start.process)
        elif message.data:
            if not running:
                raise Problem(400, "the stream must first name its process")
            await _write(live, running, message.data.input)


@unary(router, "/CloseStdin", About)
async def close_stdin(live: Live, message: About) -> Reply:
    running = live.part(Processes).find(message.process)
    async with running.writing:
        await running.process.close_stdin()
    return {}
