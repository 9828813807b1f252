"""Each test here runs on every back end that keeps its promises."""

import os
from functools import cache

import pytest

from fumehood import Native
from fumehood.backends.landlock.backend import Landlock

KINDS = {"native": Native, "landlock": Landlock, "landlock-abi4": lambda: Landlock(abi=4)}
NEED_MOUNTS = {"FS-3", "FS-4", "FS-5", "FS-6", "NET-2"}


def pytest_generate_tests(metafunc):
    """Root's Python is seldom within others' reach, so landlock's turn comes in an ordinary user's run."""
    if "kind" in metafunc.fixturenames:
        test = metafunc.definition
        promises = {promise for mark in test.iter_markers("promise") for promise in mark.args}
        native_only = os.geteuid() == 0 or test.get_closest_marker("native") or promises & NEED_MOUNTS
        metafunc.parametrize("kind", ["native"] if native_only else KINDS)


@pytest.fixture
def fresh(kind):
    """A back end whose fork server has not started yet."""
    return KINDS[kind]()


@pytest.fixture
def backend(kind):
    return lasting(kind)


@cache
def lasting(kind):
    return KINDS[kind]()
