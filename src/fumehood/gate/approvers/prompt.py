"""Show a text on the controlling terminal, and read a yes or a no.

Input is not always meant for us: keys may have been typed for something else, and a terminal answers the
queries of whatever wrote to it. So the prompt appears only once input has been quiet for a moment, all that
came before is dropped, and only a whole line that is exactly an answer counts.
"""

import atexit
import fcntl
import os
import re
import select
import termios
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from fumehood.escape import printable
from fumehood.gate.asking import Silence
from fumehood.state import make_private, state_path

PLAIN = b"\x18\x1b\\\x1b[0m\x1b(B\x0f\x1b[?7h\x1b[?25h"
"""End any open sequence; then plain letters, lines that wrap, and a cursor."""
_GLANCE = 0.05
_QUIET = 0.5
_YES, _NO = (b"y", b"yes"), (b"n", b"no")
INTERRUPT = b"\x03"
_CONTINUED = "  | "
_turn = threading.Lock()


class NoTerminal(Silence):
    pass


class Withdrawn(Silence):
    pass


class Interrupted(Silence):
    """Ctrl-C came as a key, and not as a signal."""


class Prompt:
    def __init__(self, fd: int, is_over: Callable[[], object]) -> None:
        self._fd, self._is_over = fd, is_over
        self.has_escapes = os.environ.get("TERM") != "dumb"

    def write(self, data: bytes) -> None:
        while data:
            data = data[os.write(self._fd, data) :]

    def ask(self, text: str, *, default: bool | None = False, signals: bool = True) -> bool | None:
        """A yes counts only after the last page. Without `signals`, Ctrl-C raises `Interrupted`."""
        usual = termios.tcgetattr(self._fd)
        try:
            self._set_modes(usual, signals, lines=False)
            self.write(PLAIN * self.has_escapes)
            return self._page(text, default, lambda lines: self._set_modes(usual, signals, lines=lines))
        except Withdrawn:
            self.write(b"\nfumehood: the question is withdrawn\n")
            raise
        finally:
            with suppress(termios.error):
                termios.tcflush(self._fd, termios.TCIFLUSH)  # Half an answer is not for the next reader.
                termios.tcsetattr(self._fd, termios.TCSANOW, usual)

    def _page(self, text: str, default: bool | None, by_lines: Callable[[bool], None]) -> bool | None:
        columns, height = os.get_terminal_size(self._fd)
        lines, room = rows(text, columns or 80), max((height or 24) - 2, 1)
        for start in range(0, len(lines), room):
            self.write("\n".join(["", *lines[start : start + room], ""]).encode())
            if (left := len(lines) - start - room) > 0:
                more = f"{left} more lines: Enter shows them, n refuses "
                if self._choice(more, (b"", *_NO), by_lines, 0 if start else _QUIET):
                    return False
        offer = "[y/N]" if default is False else "[y/n, or Enter to skip]"
        whole = f" all {len(lines)} lines" * (len(lines) > room)
        answer = self._choice(f"Allow{whole}? {offer} ", (b"", *_YES, *_NO), by_lines, _QUIET)
        return answer in _YES if answer else default

    def _choice(
        self, prompt: str, choices: tuple[bytes, ...], by_lines: Callable[[bool], None], quiet: float
    ) -> bytes:
        while True:
            by_lines(False)
            self._settle(quiet)
            by_lines(True)
            termios.tcflush(self._fd, termios.TCIFLUSH)
            self.write(prompt.encode())
            while (typed := self._read(_GLANCE)) is None:
                pass
            if not typed.endswith(b"\n"):  # Ctrl-D.
                self.write(b"\n")
                return _NO[0]
            if (answer := typed.strip().lower()) in choices:
                return answer
            quiet = _QUIET

    def _settle(self, quiet: float) -> None:
        since = time.monotonic()
        while time.monotonic() - since < quiet:
            if (typed := self._read(_GLANCE)) == b"":
                raise NoTerminal("The terminal was closed")
            if typed:
                since = time.monotonic()

    def _read(self, patience: float) -> bytes | None:
        if self._is_over():
            raise Withdrawn("The question was withdrawn")
        readable = select.poll()
        readable.register(self._fd, select.POLLIN)
        if not readable.poll(patience * 1000):
            return None
        os.set_blocking(self._fd, False)  # Another reader may have been quicker.
        try:
            typed = os.read(self._fd, 4096)
        except BlockingIOError:
            return None
        finally:
            os.set_blocking(self._fd, True)
        if INTERRUPT in typed:
            raise Interrupted("It was refused with Ctrl-C")
        return typed

    def _set_modes(self, usual: list[Any], signals: bool, *, lines: bool) -> None:
        inward, outward, control, local, *speeds, keys = usual
        local &= ~(termios.ICANON | termios.ECHO | (0 if signals else termios.ISIG))
        keys = [*keys]
        if lines:
            local |= termios.ICANON | termios.ECHO | termios.ECHOE | termios.ECHOCTL
            keys[termios.VEOL] = keys[termios.VEOL] if local & termios.ISIG else INTERRUPT
        else:
            keys[termios.VMIN], keys[termios.VTIME] = 1, 0
        modes = [inward | termios.ICRNL, outward | termios.OPOST | termios.ONLCR, control, local]
        termios.tcsetattr(self._fd, termios.TCSANOW, [*modes, *speeds, keys])


@contextmanager
def prompting(is_over: Callable[[], object]) -> Iterator[Prompt]:
    """The terminal, once no other question is on it. Raises `NoTerminal` or `Withdrawn`."""
    with ExitStack() as stack:
        try:
            fd = os.open("/dev/tty", os.O_RDWR | os.O_NOCTTY)
        except OSError:
            raise NoTerminal("It needs approval, and there is no terminal to ask on") from None
        stack.callback(os.close, fd)
        _await(lambda: _turn.acquire(blocking=False), is_over)
        stack.callback(_turn.release)
        make_private(state_path())
        lock = os.open(os.path.join(state_path(), "terminals.lock"), os.O_WRONLY | os.O_CREAT, 0o600)
        stack.callback(os.close, lock)
        _await(lambda: _claim(lock), is_over)
        try:
            if os.tcgetpgrp(fd) != os.getpgrp():
                raise NoTerminal("It needs approval, and a background job cannot ask on the terminal")
            yield Prompt(fd, is_over)
        except (OSError, termios.error):
            raise NoTerminal("The terminal was closed") from None


def _await(attempt: Callable[[], bool], is_over: Callable[[], object]) -> None:
    while not is_over():
        if attempt():
            return
        time.sleep(_GLANCE)
    raise Withdrawn("The question was withdrawn")


def _claim(lock: int) -> bool:
    """The processes of one terminal share a session id, which picks their byte of the file."""
    try:
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, os.getsid(0))
    except (BlockingIOError, PermissionError):
        return False
    return True


@atexit.register
def await_closing() -> None:
    """A question that has just been withdrawn has yet to put the terminal back."""
    if _turn.acquire(timeout=1):
        _turn.release()


def rows(text: str, columns: int) -> list[str]:
    """Each fits the width, and a wrapped one is marked, so that no value can pass for a line of ours."""
    found, width = [], max(columns, 12) - 1
    for line in text.split("\n"):
        row, used = "", 0
        for character in re.sub(" {40,}", lambda run: f"\\{{{len(run[0])} spaces}}", printable(line)):
            needs = 1 if character.isascii() else 2  # Terminals disagree on the width of the rest.
            if used + needs > width:
                found.append(row)
                row, used = _CONTINUED, len(_CONTINUED)
            row, used = row + character, used + needs
        found.append(row)
    return found
