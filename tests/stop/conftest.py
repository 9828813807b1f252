import json
import subprocess
import sys
from contextlib import ExitStack

import pytest
from egress.conftest import _no_upstream_proxy, servers, tcp  # noqa: F401
from egress.test_proxy_rig import echo
from gate.conftest import make_gate, person, records, state  # noqa: F401

from fumehood import Sandbox


@pytest.fixture
def cli(tmp_path):
    def cli(*argv, status=0):
        argv = [sys.executable, "-m", "fumehood", *map(str, argv)]
        done = subprocess.run(argv, capture_output=True, text=True, timeout=60, cwd=tmp_path)
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout) if "--json" in argv else done.stdout + done.stderr

    return cli


@pytest.fixture
def server(tcp):  # noqa: F811
    """It echoes, as raw.test."""
    return tcp(echo)


@pytest.fixture
def inside():
    """A session's sandbox, whose cells have `dial` and `echoes`."""
    with ExitStack() as stack:

        def inside(session):
            box = stack.enter_context(Sandbox(session=session))
            assert box.run_code(_TALK).ok
            return box

        yield inside


_TALK = """
import socket

def dial(port, host="raw.test"):
    try:
        return socket.create_connection((host, port), 20)
    except OSError:
        return None

def echoes(peer):
    try:
        return bool(peer and peer.send(b"\\0") and peer.recv(1))
    except ConnectionError:
        return False
"""
