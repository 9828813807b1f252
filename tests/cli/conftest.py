import os
import subprocess
import sys

import pytest


@pytest.fixture(autouse=True)
def _in_the_workspace(workspace, tmp_path, monkeypatch):
    """Each test stands in a project's folder, with the installed program on its PATH and an empty log."""
    monkeypatch.chdir(workspace)
    monkeypatch.setenv("FUMEHOOD_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=":")


@pytest.fixture
def shell():
    """Run a line of bash on the host, to its end."""

    def shell(line, **options):
        options = {"input": "", "text": True} | options
        return subprocess.run(["bash", "-c", line], capture_output=True, timeout=60, **options)

    return shell
