import io
import os
import select
import subprocess
import sys
import termios
from contextlib import ExitStack

import pytest


@pytest.fixture(autouse=True)
def _in_the_workspace(workspace, tmp_path, monkeypatch):
    """Each test stands in a project's folder, with the installed program on its PATH and an empty log."""
    monkeypatch.chdir(workspace)
    monkeypatch.setenv("FUMEHOOD_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=":")


@pytest.fixture
def shell():
    """Run a line of bash on the host, to its end."""

    def shell(line, **options):
        options = {"input": "", "text": True} | options
        return subprocess.run(["bash", "-c", line], capture_output=True, timeout=60, **options)

    return shell


class Terminal:
    """The user's side of a terminal, in which a line of bash leads the session."""

    def __init__(self, start, line, stack):
        self.master, self.slave = (stack.enter_context(io.FileIO(fd, "r+")) for fd in os.openpty())
        termios.tcsetwinsize(self.master, (31, 97))
        self.usual, self.unread = self.modes(), b""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        self.process = start("setsid", "--ctty", "bash", "-c", line, **streams)

    def modes(self):
        return termios.tcgetattr(self.slave)

    def type(self, keys):
        self.master.write(keys.encode())

    def expect(self, text):
        while text.encode() not in self.unread:
            assert select.select([self.master], [], [], 20)[0], f"no {text!r} in {self.unread!r}"
            self.unread += self.master.read(1 << 16)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()

    def answer(self, keys, text):
        self.type(keys)
        return self.expect(text)


@pytest.fixture
def terminal(start):
    with ExitStack() as stack:
        yield lambda line: Terminal(start, line, stack)
