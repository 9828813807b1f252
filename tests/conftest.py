import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack

import pytest
from parts import need
from promises.census import EXCUSES

from fumehood import Policy, Sandbox
from fumehood.promises import PROMISES


def pytest_configure(config):
    config.addinivalue_line("markers", "native: is about namespaces or mounts, which only that back end has")
    config.addinivalue_line("filterwarnings", "ignore:.*run on the landlock back end")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name in ("audit", "policy") and "test_paths" not in item.path.name:
            item.add_marker("once")


def pytest_runtest_setup(item):
    for mark in item.iter_markers("promise"):
        assert mark.args and set(mark.args) <= set(PROMISES)
    if item.get_closest_marker("root"):
        need(os.geteuid() == 0, "root")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A promise's test that skipped itself in CI would leave the promise with none. A mark is in the open."""
    report = yield
    is_marked = any(mark.name in EXCUSES for mark in item.iter_markers())
    if report.skipped and os.environ.get("CI") and item.get_closest_marker("promise") and not is_marked:
        report.outcome, report.longrepr = "failed", f"a promise's test may not skip in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _own_state():
    """No test touches the user's audit log or obeys the user's policy."""
    with (
        tempfile.TemporaryDirectory(prefix="fumehood-state-") as state,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("FUMEHOOD_HOME", state)
        patch.delenv("FUMEHOOD_POLICY", raising=False)
        yield


@pytest.fixture
def backend():
    return "auto"


@pytest.fixture
def sandbox(backend):
    """Make real sandboxes that close with the test. A policy's sections may be given as keywords."""
    with ExitStack() as stack:

        def sandbox(policy=None, **options):
            sections = {key: options.pop(key) for key in list(options) if key not in _ARGUMENTS}
            options.setdefault("backend", backend)
            return stack.enter_context(Sandbox(Policy.from_dict(sections) if sections else policy, **options))

        yield sandbox


_ARGUMENTS = ("workspace", "backend", "preload", "review")


@pytest.fixture
def box(sandbox):
    return sandbox()


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "ws").mkdir()
    return tmp_path / "ws"


@pytest.fixture
def canary(tmp_path):
    """A host file whose permissions would let anybody read and change it."""
    (tmp_path / "host").mkdir()
    (tmp_path / "host").chmod(0o777)
    (path := tmp_path / "host" / "canary").write_text(f"canary-{os.urandom(8).hex()}")
    path.chmod(0o666)
    return path


@pytest.fixture
def start():
    """Start a host process on pipes, which ends with the test."""
    with ExitStack() as stack:

        def start(*argv, **options):
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            process = stack.enter_context(subprocess.Popen(list(map(str, argv)), **pipes | options))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def program(start):
    """Start a Python program of its own that has fumehood's names, `os` and `sys`."""

    def program(script, *argv, **options):
        prelude = "import os, sys; from fumehood import *\n"
        return start(sys.executable, "-u", "-c", prelude + script, *argv, text=True, **options)

    return program


@pytest.fixture
def marker():
    """A name that no other process has."""
    return f"marked-{os.urandom(6).hex()}"
