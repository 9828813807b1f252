import io
import json
import os
from contextlib import chdir, redirect_stdout

import pytest

from fumehood.cli import explain as command


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty home, so that nothing of the user's is looked at."""
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / ".cache"))
    for name in list(os.environ):
        if name.lower().endswith(("_proxy", "_sock", "_host", "_bus_address")):
            monkeypatch.delenv(name)
    return home


@pytest.fixture
def printed(tmp_path, workspace):
    """What the command prints for a policy, which is a preset or a document."""

    def printed(policy="standard", *flags, folder=workspace):
        if isinstance(policy, dict):
            (tmp_path / "policy.json").write_text(json.dumps(policy))
            policy = tmp_path / "policy.json"
        with chdir(folder), redirect_stdout(io.StringIO()) as output:
            assert command.main(["--policy", str(policy), *map(str, flags)]) == 0
        return output.getvalue()

    return printed


@pytest.fixture
def explain(printed):
    return lambda policy="standard", *flags, **where: json.loads(printed(policy, "--json", *flags, **where))
