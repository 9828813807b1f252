import json
import subprocess
import sys

import pytest

from fumehood.audit import Log
from fumehood.cli.audit import main


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("FUMEHOOD_HOME", str(tmp_path / "state"))
    return tmp_path / "state"


@pytest.fixture
def files(home):
    """The segments, oldest first."""
    return lambda: sorted(home.glob("audit/*.jsonl"))


@pytest.fixture
def fill(home, files):
    """Append records with a new writer, and give the first segment."""

    def fill(count, **options):
        log = Log(home, **options)
        for n in range(count):
            log.append({"event": "note", "user": "ada", "n": n})
        return files()[0]

    return fill


@pytest.fixture
def audit(capsys):
    """Run the command, and give its status and output."""

    def audit(*argv):
        return main([str(word) for word in argv]), capsys.readouterr().out

    return audit


@pytest.fixture
def listed(audit):
    return lambda *argv: [json.loads(line) for line in audit("--json", *argv)[1].splitlines()]


@pytest.fixture
def problems(audit):
    """What `verify` finds, as (kind, first record, last record)."""

    def problems(*argv):
        status, out = audit("verify", "--json", *argv)
        found = [(each["kind"], each["seq"], each["last"]) for each in json.loads(out)["problems"]]
        assert status == (1 if found else 0)
        return found

    return problems


@pytest.fixture
def python():
    """Start a script that has `os`, `sys`, `home`, `Log` and `open_log`. It ends with the test."""
    prelude = "import os, sys; from fumehood.audit import *; home = os.environ['FUMEHOOD_HOME']\n"
    started = []

    def python(script, *argv, **options):
        command = [sys.executable, "-c", prelude + script, *map(str, argv)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        started.append(subprocess.Popen(command, text=True, **pipes, **options))
        return started[-1]

    yield python
    for process in started:
        with process:
            process.kill()
