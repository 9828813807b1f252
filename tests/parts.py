"""What tests share, beside the fixtures."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

import pytest

from fumehood import Policy
from fumehood.backends.choice import choose, resolve
from fumehood.backends.plan import make_plan


def need(present, part):
    """A missing part skips the test on a user's machine, and fails it in CI."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {part}")
    return present


def need_program(name):
    return need(shutil.which(name), f"the program {name}")


def eventually(condition, patience=20):
    """Wait until it holds, and return what it gave. The patience bounds a failure; it times nothing."""
    give_up = time.monotonic() + patience
    while not (answer := condition()):
        assert time.monotonic() < give_up, "it never came to hold"
        time.sleep(0.01)
    return answer


def processes_with(marker):
    """The host's ids of the live processes whose command line starts with it."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if path.read_bytes().startswith(marker.encode()):
                found.append(int(path.parent.name))
    return found


def linger(box, marker):
    """Leave a daemon in the sandbox, which `processes_with` can find."""
    assert box.run(f"setsid bash -c 'exec -a {marker} sleep 60' &").ok
    eventually(lambda: processes_with(marker))


def level(promise, backend="auto", **limits):
    """How a promise is kept here, under these limits."""
    plan = make_plan(Policy.from_dict({"limits": limits}), None, ())
    return choose(resolve(backend), plan).keeping[promise].level
