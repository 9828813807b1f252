"""Join our standard streams and signals to a sandboxed process.

Bytes are copied, and none of our descriptors goes in: with one, a workload could change the mode of the file
behind it, or type into the user's terminal. A command that is run at a terminal gets one of its own.

The main thread passes output on, a second input, and a third signals. Python's own handlers will not do for
those: they wait until the main thread wakes, and may then run inside the sandbox's lock.
Once the command has ended, the keys and the signals are ours again, so that a prompt can follow.
"""

import gc
import os
import select
import signal
import termios
import threading
import time
import tty
from contextlib import suppress
from errno import EIO, EPIPE

from fumehood import clock, wire
from fumehood.errors import SandboxError
from fumehood.policy import environment
from fumehood.sandbox.blocking import Process, Sandbox
from fumehood.sandbox.results import Result

ENDING = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_CAUGHT = (*ENDING, signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH, signal.SIGTSTP, signal.SIGCONT)
_OUTPUTS = {"stdout": (1, wire.STDOUT), "stderr": (2, wire.STDERR)}
_TERMINAL_VARIABLES = ("TERM", "COLORTERM")
_LAST_WORDS = 1.0
"""How many seconds a reader has to take the output of a command that a signal has ended."""


class Abandoned(BaseException):
    """A signal asked us to end, and all that was left to do was to wait for our reader, or for an answer."""

    def __init__(self, status: int) -> None:
        self.status = status


class Relay:
    _process: Process

    def __init__(self, box: Sandbox, command: list[str], *, passing_output: bool) -> None:
        self._box, self._command, self._passing_output = box, command, passing_output
        self._terminals = list(filter(os.isatty, (0, 1, 2))) if passing_output and _in_foreground() else []
        # In a pipeline, the other programs need the terminal as it is.
        self._keyboard = _Keyboard(self._terminals[:2] == [0, 1])
        self._writing, self._ended, self._reading = False, False, threading.Lock()
        self._last_signal, self._came_too_late = 0, False

    def run(self) -> Result:
        handlers = {number: signal.getsignal(number) for number in _CAUGHT}
        signals = _catch_signals()  # First, so that none ends us while the terminal is raw.
        signal.signal(signal.SIGALRM, self._stop_waiting)
        try:
            self._keyboard.take()
            self._process = self._spawn()
            gc.freeze()
            gc.enable()  # The imports are over, and this may run for days.
            clock.detach(self._pass_input)
            clock.detach(lambda: self._pass_signals(signals))
            if self._passing_output:
                self._pass_output()
            return self._process.wait()
        finally:
            self._stop_reading()
            self._keyboard.give_back(for_good=True)
            signal.set_wakeup_fd(-1)
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def _spawn(self) -> Process:
        merged = self._passing_output and os.path.sameopenfile(1, 2)  # One pipe keeps their order.
        if not self._terminals:
            return self._box._spawn_wired(
                self._command, False, None, merged=merged, held=not self._passing_output
            )
        known = {**os.environ, **environment(self._box.policy, os.environ)}
        variables = {name: known[name] for name in _TERMINAL_VARIABLES if name in known}
        if 0 not in self._terminals:  # No key would reach a pager.
            variables["PAGER"] = "cat"
        piped = [fd for fd in (0, 1, 2) if fd not in self._terminals]
        return self._box._spawn_wired(self._command, self._size(), variables, piped=piped, merged=merged)

    def _size(self) -> tuple[int, int]:
        columns, rows = os.get_terminal_size(self._terminals[-1])
        return rows, columns

    def _pass_input(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTIN])
        with suppress(SandboxError):
            with suppress(OSError):
                while data := self._read_input():
                    self._process.write(data)
            self._process.close_stdin()

    def _read_input(self) -> bytes:
        """What is typed while we are in the background is for someone else. No signal says when that ends."""
        while True:
            while select.select([0], [], []) and not _in_foreground():
                while not _in_foreground():
                    time.sleep(0.1)
                self._keyboard.take()
            with self._reading:
                if self._ended or self._process.exit_code is not None:
                    return b""
                if select.select([0], [], [], 0)[0]:  # Else it was the answer to a question.
                    return os.read(0, wire.CHUNK)

    def _stop_reading(self) -> None:
        """A read under way is over at once, unless another program took the input that it was woken for."""
        self._ended = True
        if self._reading.acquire(timeout=0.2):
            self._reading.release()

    def _pass_output(self) -> None:
        for chunk in self._process.stream():
            fd, lane = _OUTPUTS[chunk.source]
            try:
                self._writing = True
                self._write(fd, chunk.data)
            except OSError as error:
                if error.errno == EPIPE:
                    self._process._hang_up(lane)  # So that the command meets the broken pipe itself.
                elif error.errno != EIO or fd not in self._terminals:  # Else it hung up, and SIGHUP says so.
                    problem = f"cannot pass on the command's {chunk.source}: {error.strerror}"
                    raise SandboxError(problem) from None
            finally:
                self._writing = False

    def _write(self, fd: int, data: bytes) -> None:
        write_all(fd, data)

    def _pass_signals(self, signals: int) -> None:
        while True:
            number = os.read(signals, 1)[0]
            with suppress(SandboxError, OSError):
                self._pass_signal(number)

    def _pass_signal(self, number: int) -> None:
        if number in ENDING:
            self._last_signal, self._came_too_late = number, self._process.exit_code is not None
            signal.setitimer(signal.ITIMER_REAL, _LAST_WORDS, _LAST_WORDS)
        if number == signal.SIGTSTP:
            self._suspend()
        elif number in (signal.SIGCONT, signal.SIGWINCH) and self._terminals:
            self._keyboard.take()
            self._process.resize(*self._size())
        elif number in _CAUGHT:
            self._process.signal(number)

    def _stop_waiting(self, *_: object) -> None:
        """Outside a sandbox, the command itself would be stuck in this write, and the signal would end it."""
        status = 128 + self._last_signal
        if self._writing and self._last_signal and (self._came_too_late or self._process.exit_code == status):
            self._writing = False
            raise Abandoned(status)

    def _suspend(self) -> None:
        """With SIGSTOP, since the command leads a session of its own, where SIGTSTP stops nothing."""
        self._process.signal(signal.SIGSTOP)
        self._keyboard.give_back()
        signal.raise_signal(signal.SIGSTOP)
        self._process.signal(signal.SIGCONT)


class _Keyboard:
    """While we have it, the terminal is raw: each key goes to the command's terminal, which interprets it."""

    def __init__(self, wanted: bool) -> None:
        self._usual = termios.tcgetattr(0) if wanted else None
        self._lock = threading.Lock()
        self._is_lent = False

    def lend(self, is_lent: bool) -> None:
        """Meanwhile its modes are the borrower's to set."""
        with self._lock:
            self._is_lent = is_lent
        self.take()

    def take(self) -> None:
        with self._lock, suppress(termios.error):
            if self._usual and not self._is_lent and _in_foreground():
                tty.setraw(0, termios.TCSANOW)

    def give_back(self, *, for_good: bool = False) -> None:
        with self._lock:
            with suppress(termios.error):
                if self._usual and _in_foreground():
                    termios.tcsetattr(0, termios.TCSANOW, self._usual)
            if for_good:
                self._usual = None


def _catch_signals() -> int:
    """Returns a pipe that yields the number of each signal as a byte."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in _CAUGHT:
        if signal.getsignal(number) != signal.SIG_IGN:  # As nohup leaves it.
            signal.signal(number, lambda *_: None)
    return reader


def write_all(fd: int, data: bytes) -> None:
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
