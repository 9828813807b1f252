import os
import subprocess
from pathlib import Path

import pytest
from parts import need_program

IDENTITY = {
    f"GIT_{role}_{key}": "a@example.com" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")
}
LOCAL_SUBMODULES = {
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "protocol.file.allow",
    "GIT_CONFIG_VALUE_0": "always",
}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Neither git nor fumehood meets the real home folder, and each test has a quarantine of its own."""
    need_program("git")
    (home := tmp_path / "home").mkdir()
    for name, value in {
        "HOME": home,
        "FUMEHOOD_HOME": tmp_path / "state",
        **IDENTITY,
        **LOCAL_SUBMODULES,
    }.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return home


@pytest.fixture
def host(workspace):
    """Run a script on the host, which must succeed, and return its output."""

    def host(script, cwd=workspace):
        done = subprocess.run(["bash", "-ec", script], cwd=cwd, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return host


@pytest.fixture
def repository(workspace, host):
    host("git init -q -b main; echo one > file; git add -A; git commit -qm one")
    return workspace


@pytest.fixture
def guarded(sandbox, workspace):
    """A sandbox on the workspace. Keywords are keys of `files`."""

    def guarded(workspace=workspace, **files):
        return sandbox(workspace=workspace, files=files, env={"pass": ["GIT_*"]})

    return guarded


@pytest.fixture
def unpinned(sandbox, workspace):
    """A sandbox on the back end that has no mounts."""
    return lambda: sandbox(workspace=workspace, backend="landlock", accept_unenforced=["PRIV-3"])


@pytest.fixture
def ran(tmp_path, monkeypatch):
    """The file that the host's `touch $RAN` makes."""
    monkeypatch.setenv("RAN", str(tmp_path / "ran"))
    return tmp_path / "ran"


@pytest.fixture
def quarantined():
    """The files in quarantine, by their path within each numbered folder."""

    def quarantined():
        folders = Path(os.environ["FUMEHOOD_HOME"]).glob("quarantine/*/*")
        return {
            str(path.relative_to(folder)): path
            for folder in folders
            for path in folder.rglob("*")
            if path.is_symlink() or not path.is_dir()
        }

    return quarantined
