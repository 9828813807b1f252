"""Commands: `run` waits for one, and `spawn` leaves one running."""

import os
import signal
import time
from collections.abc import Mapping, Sequence

from fumehood import wire
from fumehood.errors import SandboxError
from fumehood.gate import Action
from fumehood.sandbox.core import Core, PathLike, failed
from fumehood.sandbox.execution import Execution, Listener, Timeout, seconds_allowed, summarise
from fumehood.sandbox.link import Ending
from fumehood.sandbox.results import Chunk, Result, Usage
from fumehood.sandbox.sources import Feed, Source
from fumehood.sandbox.steps import Background, Steps, Until

Command = str | Sequence[PathLike]
Environment = Mapping[str, str] | None

_UNREAD = 8 << 20
"""How much of a spawned process's output may wait unread before the process has to wait too."""


def run(
    core: Core,
    command: Command,
    stdin: Source | None,
    env: Environment,
    cwd: PathLike | None,
    timeout: Timeout,
    listeners: tuple[Listener, Listener],
) -> Steps[Result]:
    request, what = _request(command, env, cwd)
    feed, seconds = None if stdin is None else Feed(stdin), seconds_allowed(core, timeout)
    request["stdin"] = feed is not None

    def work() -> Steps[Result]:
        execution = Execution(core, request, seconds, listeners)
        yield from execution.run(feed)
        return _result(execution, execution.conclude(), time.monotonic())

    return core.act(Action("run", what), work(), summarise)


def spawn(
    core: Core,
    command: Command,
    pty: bool | tuple[int, int],
    env: Environment,
    cwd: PathLike | None,
    timeout: Timeout,
    listeners: tuple[Listener, Listener],
) -> Steps["Spawned"]:
    request, what = _request(command, {"TERM": "xterm-256color", **(env or {})} if pty else env, cwd)
    request["stdin"], request["terminal"] = True, pty and _size(*((24, 80) if pty is True else pty))
    seconds = seconds_allowed(core, timeout)
    ticket = core.decide(Action("spawn", what))
    try:
        execution = Execution(core, request, seconds, listeners, _UNREAD)
    except ValueError as error:
        core.record_outcome("spawn", ticket, failed(error))
        raise
    # A stream is not held, so only a limit that the user asked for ends a process that talks for ever.
    execution.ends_at_output_limit &= "limits.output" in core.policy.stated
    spawned = Spawned(execution, ticket, any(listeners))
    yield Background(spawned.attend())
    return spawned


class Spawned:
    def __init__(self, execution: Execution, ticket: int, has_listeners: bool) -> None:
        self._execution, self._channel, self._core = execution, execution.channel, execution.core
        self._ticket, self._has_listeners = ticket, has_listeners
        self._ended: tuple[Ending, float] | None = None
        self._error: BaseException | None = None
        self._result: Result | None = None
        self.attended = False

    def attend(self) -> Steps[None]:
        """Keep the deadline, call the listeners and record the outcome, whether or not anyone waits."""
        try:
            if self._has_listeners:
                yield from self._execution.run(None)
            while not self._channel.over():
                yield from self._execution.wait(self._channel.over)
            self._conclude()
        except Exception as error:  # A listener's own. It is raised to whoever waits.
            self._fail(error)
        finally:
            self.attended = True

    @property
    def exit_code(self) -> int | None:
        ending = self._ended[0] if self._ended else self._channel.ending
        return ending.exit_code if ending else None

    def next_chunk(self) -> Steps[Chunk | None]:
        if self._has_listeners:
            raise ValueError(
                "this process's output goes to on_stdout and on_stderr, so it cannot be streamed too"
            )
        while not (chunk := self._execution.chunk()) and not self._channel.over():
            yield Until(self._channel.has_news)
        if not chunk:
            self._conclude()
            if self._error:
                raise self._error
        return chunk

    def wait(self, timeout: float | None) -> Steps[Result]:
        deadline = None if timeout is None else time.monotonic() + timeout
        while not self._has_listeners:
            while self._channel.lanes:
                self._execution.take()
            if self._channel.over():
                break
            yield from _by(deadline, Until(self._channel.has_news, deadline))
        if self._has_listeners:
            yield from _by(deadline, Until(self._channel.over, deadline))
            while not self.attended:  # The last listener is still being called.
                yield from _by(deadline, Until(lambda: False, time.monotonic() + 0.001))
        self._conclude()
        if not self._ended:
            raise self._error or self._core.failure()
        self._result = self._result or _result(self._execution, *self._ended)
        return self._result

    def write(self, data: Source) -> Steps[None]:
        if not (yield from Feed(data).push_all(self._channel)):
            raise self._core.failure() if self._core.link.failure else SandboxError("the process has ended")

    def close_stdin(self) -> Steps[None]:
        self._channel.close_input()
        yield from ()

    def signal(self, number: int) -> Steps[None]:
        if number not in signal.valid_signals():
            raise ValueError(f"{number!r} is not a signal")
        return self.control(signal=int(number))

    def resize(self, rows: int, columns: int) -> Steps[None]:
        return self.control(resize=_size(rows, columns))

    def control(self, **order: object) -> Steps[None]:
        self._channel.control(**order)
        yield from ()

    def _conclude(self) -> None:
        if self._ended or self._error:
            return
        try:
            self._ended = self._execution.conclude(), time.monotonic()
        except SandboxError as error:
            self._fail(error)
        else:
            self._core.record_outcome(
                "spawn", self._ticket, summarise(_result(self._execution, *self._ended))
            )

    def _fail(self, error: BaseException) -> None:
        self._error = error
        self._core.record_outcome("spawn", self._ticket, failed(error))


def _by(deadline: float | None, until: Until) -> Steps[None]:
    if deadline is not None and time.monotonic() > deadline:
        yield until._replace(deadline=0)
        if not until.ready():
            raise TimeoutError("the process is still running")
    else:
        yield until


def _result(execution: Execution, ending: Ending, ended: float) -> Result:
    return Result(
        exit_code=ending.exit_code,
        stdout_bytes=bytes(execution.captured[wire.STDOUT]),
        stderr_bytes=bytes(execution.captured[wire.STDERR]),
        truncated=execution.truncated,
        state_lost=ending.state_lost,
        limit=execution.limit,
        usage=Usage(ended - execution.started, ending.cpu_time),
    )


def _request(
    command: Command, env: Environment, cwd: PathLike | None
) -> tuple[dict[str, object], dict[str, object]]:
    """What the guest is asked, and what the audit log is told."""
    if isinstance(command, bytes) or not isinstance(command, Sequence):
        raise TypeError(f"a command is a str for bash or a list of arguments, not {type(command).__name__}")
    words = (
        c_text(command, "the command")
        if isinstance(command, str)
        else [c_text(w, "an argument") for w in command]
    )
    if not isinstance(words, str) and not (words and words[0]):
        raise ValueError("the command names no program")
    request: dict[str, object] = {"job": "command", "command": words}
    what: dict[str, object] = {"command": words}
    if cwd is not None:
        request["cwd"] = what["cwd"] = c_text(cwd, "cwd")
    if env:
        request["env"] = {
            c_text(name, "a name in env"): c_text(value, f"env[{name!r}]") for name, value in env.items()
        }
        what["env"] = list(env)
        if bad := [name for name in env if not name or "=" in name]:
            raise ValueError(f"{bad[0]!r} cannot be the name of a variable")
    return request, what


def c_text(value: PathLike, role: str) -> str:
    """Text that the kernel can take."""
    if not isinstance(value, str | bytes | os.PathLike):
        raise TypeError(f"{role} must be text or a path, not {type(value).__name__}")
    text = os.fsdecode(value)
    if b"\0" in text.encode(errors="surrogateescape"):
        raise ValueError(f"{role} contains a NUL character")
    return text


def _size(rows: int, columns: int) -> list[int]:
    if not all(isinstance(side, int) and 0 <= side < 1 << 16 for side in (rows, columns)):
        raise ValueError(f"{rows!r} by {columns!r} is not the size of a terminal")
    return [rows, columns]
