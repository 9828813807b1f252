import os
import stat
import subprocess
import sys

import pytest


@pytest.fixture(autouse=True)
def state(workspace, tmp_path, monkeypatch):
    """Each test stands in its workspace, with the program on its PATH and a state folder of its own."""
    monkeypatch.chdir(workspace)
    monkeypatch.setenv("FUMEHOOD_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=":")
    return tmp_path / "state"


@pytest.fixture
def host():
    """Run a line of bash on the host, and return its output."""

    def host(line):
        done = subprocess.run(["bash", "-ec", line], capture_output=True, text=True, input="", timeout=60)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return host


@pytest.fixture
def reviewed(sandbox, workspace, host):
    """Run a line in a sandbox under review. `meanwhile` runs on the host before the sandbox ends."""

    def reviewed(line, policy=None, *, meanwhile=None, **sections):
        box = sandbox(policy, workspace=workspace, review=True, **sections)
        result = box.run(f"set -e; {line}")
        assert result.ok, result.stderr
        if meanwhile:
            host(meanwhile)
        return box.review()

    return reviewed


@pytest.fixture
def tree(workspace):
    """Every entry of a folder, with its mode and what it holds."""

    def content(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.read_bytes() if path.is_file() else None

    return lambda top=workspace: {
        str(path.relative_to(top)): (stat.filemode(path.lstat().st_mode), content(path))
        for path in top.rglob("*")
    }
