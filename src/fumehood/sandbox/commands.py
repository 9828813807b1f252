"""Commands: `run` waits for one, and `spawn` leaves one running."""

import os
import signal
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from fumehood import wire
from fumehood.audit.trail import failed
from fumehood.errors import Denied, FumehoodError, SandboxError
from fumehood.gate.actions import Action
from fumehood.policy import parse_duration
from fumehood.sandbox.core import Core, PathLike
from fumehood.sandbox.execution import Execution, Listener, Timeout, seconds_allowed, summarise
from fumehood.sandbox.link import Ending
from fumehood.sandbox.results import Chunk, Result, Usage
from fumehood.sandbox.sources import Feed, Source
from fumehood.sandbox.steps import Background, Blocking, Steps, Until

Command = str | Sequence[PathLike]
Environment = Mapping[str, str] | None

_UNREAD = 8 << 20
"""How much of a spawned process's output may wait unread before the process has to wait too."""
_LARGEST_PID = 1 << 22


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
        return command_result(execution, execution.conclude(), time.monotonic())

    return core.act(_action("run", request, what, stdin), work(), summarise)


def spawn(
    core: Core,
    command: Command,
    pty: bool | tuple[int, int],
    env: Environment,
    cwd: PathLike | None,
    timeout: Timeout,
    listeners: tuple[Listener, Listener],
    wiring: Mapping[str, object] | None = None,
) -> Steps["Spawned"]:
    """In `wiring`, `piped` lists the streams that stay off the terminal, and `merged` is `2>&1`.

    What a relay passes through is not filtered, unless it is `held` or `streamed`. The latter tells its pid.
    """
    if not isinstance(pty, bool) and not (isinstance(pty, tuple | list) and len(pty) == 2):
        raise TypeError(f"pty must be True, False or (rows, columns), not {pty!r}")
    request, what = _request(command, {"TERM": "xterm-256color", **(env or {})} if pty else env, cwd)
    request["stdin"], request["terminal"] = True, pty and _size(*((24, 80) if pty is True else pty))
    seconds = seconds_allowed(core, timeout)
    ticket = yield from core.admit(_action("spawn", request, what, ...))
    try:
        # A relay reads all the time, and a backlog would only delay what Ctrl-C is meant to stop.
        window = wire.WINDOW if wiring else _UNREAD
        execution = Execution(core, {**request, **(wiring or {})}, seconds, listeners, window)
        if core.is_afar:
            yield from core.afar.await_start(execution.channel)
    except BaseException as error:
        core.record_outcome("spawn", ticket, failed(error))
        raise
    if wiring and not (wiring.get("held") or wiring.get("streamed")):
        execution.screening = None
    # A stream is not held, so only a limit that the user asked for ends a process that talks for ever.
    execution.ends_at_output_limit &= "limits.output" in core.policy.stated
    spawned = Spawned(execution, ticket, any(listeners), bool(pty))
    yield Background(spawned.attend())
    return spawned


class Spawned:
    def __init__(self, execution: Execution, ticket: int, has_listeners: bool, has_terminal: bool) -> None:
        self._execution, self._channel, self._core = execution, execution.channel, execution.core
        self._ticket, self._has_listeners, self._has_terminal = ticket, has_listeners, has_terminal
        self._ended: tuple[Ending, float] | None = None
        self._error: BaseException | None = None
        self._result: Result | Denied | None = None
        self._streamed = {wire.STDOUT: 0, wire.STDERR: 0}
        self._stdin_is_closed = False
        self._attended = threading.Event()

    def attend(self) -> Steps[None]:
        """Keep the deadline, call the listeners and record the outcome, whether or not anyone waits."""
        try:
            if self._has_listeners:
                yield from self._execution.run(None)
            while not self._channel.over():
                yield from self._execution.wait(self._channel.over)
            self._conclude()
            if self._has_listeners and self._execution.screening and self._ended:
                with suppress(Denied):
                    yield from self._outcome(*self._ended)
        except Exception as error:  # A listener's own. It is raised to whoever waits.
            self._fail(error)
        finally:
            self._attended.set()

    @property
    def exit_code(self) -> int | None:
        ending = self._ended[0] if self._ended else self._channel.ending
        return ending.exit_code if ending else None

    def started(self) -> Steps[int | None]:
        """For one that is `streamed`: its pid, in the sandbox's own word, or None if it could not start."""
        execution = self._execution
        execution.reply_room = len(str(_LARGEST_PID))
        if not (execution.screening or execution.ends_at_output_limit):
            execution.room = min(execution.room, wire.CHUNK)  # Its output is not wanted twice.
        yield Until(self._channel.has_news)
        if next(iter(self._channel.lanes), None) == wire.REPLY:
            execution.take()
        said = execution.captured[wire.REPLY]
        return int(said) if said.isdigit() else None

    def next_chunk(self) -> Steps[Chunk | None]:
        if self._has_listeners:
            raise ValueError(
                "this process's output goes to on_stdout and on_stderr, so it cannot be streamed too"
            )
        if screening := self._execution.screening:
            screening.check_streams()
        while (
            not (chunk := self._screened_chunk() if screening else self._chunk()) and not self._channel.over()
        ):
            yield Until(lambda: self._channel.has_news() or self._lane_behind())
        if not chunk:
            self._conclude()
            if self._error:
                raise self._error
            if screening and self._ended:
                yield from self._outcome(*self._ended)
        return chunk

    def _screened_chunk(self) -> Chunk | None:
        """Its text has been through the filters, and its data must not be a way round them."""
        while (chunk := self._chunk()) and not chunk.text:
            pass
        return chunk and Chunk(chunk.source, chunk.text.encode(), chunk.text)

    def _chunk(self) -> Chunk | None:
        """What `wait` has taken meanwhile comes first, so that waiting robs no stream."""
        captured = self._execution.captured
        if lane := self._lane_behind():
            data = bytes(captured[lane][self._streamed[lane] : self._streamed[lane] + wire.WINDOW])
            self._streamed[lane] += len(data)
            return Chunk(
                "stdout" if lane == wire.STDOUT else "stderr", data, self._execution.decode(lane, data)
            )
        chunk = self._execution.chunk()
        self._streamed = {lane: len(captured[lane]) for lane in self._streamed}
        return chunk

    def _lane_behind(self) -> int | None:
        captured = self._execution.captured
        return next((lane for lane, count in self._streamed.items() if count < len(captured[lane])), None)

    def wait(self, timeout: Timeout) -> Steps[Result]:
        deadline, late = _deadline(timeout), False
        while not self._has_finished():
            if late:  # By the clock, since a process that never stops talking always has news.
                raise TimeoutError("the process is still running")
            late = deadline is not None and time.monotonic() >= deadline
            if not self._channel.over():
                yield Until(self._channel.over if self._has_listeners else self._channel.has_news, deadline)
            else:  # The last listener is still being called.
                yield Blocking(lambda: self._attended.wait(0.02))
        self._conclude()
        if not self._ended:
            raise self._error or self._core.failure()
        return (yield from self._outcome(*self._ended))

    def _outcome(self, ending: Ending, ended: float) -> Steps[Result]:
        """The filters judge it once, for whoever comes first: the listeners, the stream or `wait`."""
        if self._result is None:
            result = self._core.scrubbed(command_result(self._execution, ending, ended))
            screening = self._execution.screening
            try:
                self._result = (
                    (yield from screening.result(self._core, "spawn", result)) if screening else result
                )
            except Denied as denied:
                self._result = denied
        if isinstance(self._result, Denied):
            raise self._result
        return self._result

    def _has_finished(self) -> bool:
        if self._has_listeners:
            return self._channel.over() and self._attended.is_set()
        while self._channel.lanes:
            self._execution.take()
        return self._channel.over()

    def write(self, data: Source) -> Steps[None]:
        if self._stdin_is_closed:
            raise ValueError("the process's stdin is closed")
        if not (yield from Feed(data).push_all(self._channel)):
            raise self._core.failure() if self._core.link.failure else SandboxError("the process has ended")

    def close_stdin(self) -> Steps[None]:
        self._stdin_is_closed = not self._has_terminal  # There it is Ctrl-D, and more may be typed.
        self._channel.close_input()
        yield from ()

    def signal(self, number: int) -> Steps[None]:
        if number not in signal.valid_signals():
            raise ValueError(f"{number!r} is not a signal")
        return self.control(signal=int(number))

    def resize(self, rows: int, columns: int) -> Steps[None]:
        if not self._has_terminal:
            raise ValueError("the process has no terminal to resize; spawn it with pty=True")
        return self.control(resize=_size(rows, columns))

    def control(self, **order: object) -> Steps[None]:
        self._channel.control(**order)
        yield from ()

    def _conclude(self) -> None:
        if self._ended or self._error:
            return
        try:
            self._ended = self._execution.conclude(), time.monotonic()
        except FumehoodError as error:
            self._fail(error)
        else:
            self._core.record_outcome(
                "spawn", self._ticket, summarise(command_result(self._execution, *self._ended))
            )

    def _fail(self, error: BaseException) -> None:
        self._error = error
        self._core.record_outcome("spawn", self._ticket, failed(error))


def _deadline(timeout: Timeout) -> float | None:
    if timeout is None:
        return None
    seconds = parse_duration(timeout) if isinstance(timeout, str) else timeout
    if not isinstance(seconds, int | float) or seconds != seconds:
        raise ValueError(f"timeout must be a number of seconds or a text like '5min', not {timeout!r}")
    return time.monotonic() + seconds


def command_result(execution: Execution, ending: Ending, ended: float) -> Result:
    return Result(
        exit_code=ending.exit_code,
        stdout_bytes=bytes(execution.captured[wire.STDOUT]),
        stderr_bytes=bytes(execution.captured[wire.STDERR]),
        truncated=execution.truncated,
        state_lost=ending.state_lost,
        denials=execution.denials,
        hints=execution.hints,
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
        if not isinstance(env, Mapping):
            raise TypeError(f"env must map names to values, and is a {type(env).__name__}")
        request["env"] = {
            c_text(name, "a name in env"): c_text(value, f"env[{name!r}]") for name, value in env.items()
        }
        what["env"] = list(env)
        if bad := [name for name in env if not name or "=" in name]:
            raise ValueError(f"{bad[0]!r} cannot be the name of a variable")
    return request, what


def _action(name: str, request: dict[str, Any], what: dict[str, object], stdin: object) -> Action:
    return Action(name, what, command=request["command"], env=request.get("env"), stdin=stdin)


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
