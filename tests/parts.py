"""What tests share, beside the fixtures."""

import os
import shutil
import time

import pytest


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
