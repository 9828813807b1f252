"""Join our standard streams and signals to a sandboxed process.

Bytes are copied, and none of our descriptors goes in: with one, a workload could change the mode of the file
behind it, or type into the user's terminal. A command that is run at a terminal gets one of its own.
"""

import gc
import os
import select
import signal
import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial

from fumehood import clock, wire
from fumehood.errors import SandboxError
from fumehood.sandbox.blocking import Process, Sandbox
from fumehood.sandbox.results import Result

_PASSED_ON = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
_OUTPUTS = {"stdout": (1, wire.STDOUT), "stderr": (2, wire.STDERR)}


class Relay:
    def __init__(self, box: Sandbox, command: list[str], *, passing_output: bool) -> None:
        self._box, self._command, self._passing_output = box, command, passing_output
        self._at_terminal = passing_output and all(map(os.isatty, (0, 1, 2))) and _in_foreground()

    def run(self) -> Result:
        terminal = {"TERM": os.environ["TERM"]} if self._at_terminal and "TERM" in os.environ else None
        with _raw_terminal() if self._at_terminal else nullcontext():
            process = self._box.spawn(self._command, pty=self._at_terminal and _size(), env=terminal)
            for number in _PASSED_ON:
                if signal.getsignal(number) != signal.SIG_IGN:  # As nohup leaves it.
                    _on(number, partial(process.signal, number))
            if self._at_terminal:
                _on(signal.SIGWINCH, lambda: process.resize(*_size()))
            gc.freeze()
            gc.enable()  # The imports are over, and this may run for days.
            clock.detach(partial(_pass_input, process))
            if self._passing_output:
                _pass_output(process)
            return process.wait()


def _on(number: int, work: Callable[[], None]) -> None:
    """On another thread, because a handler may interrupt this one inside the sandbox's lock."""
    signal.signal(number, lambda *_: clock.detach(work))


def _pass_input(process: Process) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTIN, signal.SIGWINCH, *_PASSED_ON])
    with suppress(SandboxError):
        with suppress(OSError):  # As in a background job, whose terminal is not its to read.
            while select.select([0], [], []) and (data := os.read(0, wire.CHUNK)):
                process.write(data)
        process.close_stdin()


def _pass_output(process: Process) -> None:
    for chunk in process.stream():
        fd, lane = _OUTPUTS[chunk.source]
        try:
            _write_all(fd, chunk.data)
        except BrokenPipeError:
            process._hang_up(lane)  # So that the command meets the broken pipe itself.
        except OSError as error:
            raise SandboxError(f"cannot pass on the command's {chunk.source}: {error.strerror}") from None


def _write_all(fd: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(fd, rest) :]
        except BlockingIOError:
            select.select([], [fd], [])


def _in_foreground() -> bool:
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return True  # It is not our controlling terminal, so job control does not apply.


def _size() -> tuple[int, int]:
    columns, rows = os.get_terminal_size(1)
    return rows, columns


@contextmanager
def _raw_terminal() -> Iterator[None]:
    saved = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, saved)
