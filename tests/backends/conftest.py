"""The back ends of the conformance suite. One joins by a row in `SUPPORTS` and a case in `_make`."""

from contextlib import ExitStack
from functools import cache

import pytest
from backends.engines import IMAGE, engine

from fumehood import Container

_A_GUEST = {"cells", "tools", "commands", "files", "workspace", "memory", "processes"}
_A_CONTAINER = {*_A_GUEST, "mounts", "network"}
SUPPORTS = {
    "native": {*_A_GUEST, "mounts", "network"},
    "landlock": _A_GUEST,
    "docker": _A_CONTAINER,
    "podman": _A_CONTAINER,
    "gvisor": _A_CONTAINER,
    "monty": {"cells", "tools", "memory"},
    "wasm": {"cells", "tools", "memory"},
}


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "needs(*features): a conformance test, for each back end that has these"
    )


def pytest_generate_tests(metafunc):
    if needs := metafunc.definition.get_closest_marker("needs"):
        names = [name for name, features in SUPPORTS.items() if features >= set(needs.args)]
        metafunc.parametrize("backend", names, indirect=True)


@pytest.fixture(scope="package")
def address_of():
    """Each engine starts on first use."""
    with ExitStack() as stack:
        yield cache(lambda kind: stack.enter_context(engine(kind)))


@pytest.fixture(scope="package")
def backend_named(address_of):
    @cache
    def _make(name):
        if name in ("docker", "podman"):
            return Container(IMAGE, engine=address_of(name))
        if name == "gvisor":
            return Container(IMAGE, engine=address_of("docker"), runtime="runsc")
        return name

    return _make


@pytest.fixture
def backend(request, backend_named):
    return backend_named(request.param) if hasattr(request, "param") else "auto"


@pytest.fixture(autouse=True)
def _no_engine_but_ours(monkeypatch, tmp_path):
    """So that no mistake in a test can reach an engine of the machine's."""
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine")
    for name in ("FUMEHOOD_IMAGE", "FUMEHOOD_RUNTIME", "FUMEHOOD_APPARMOR"):
        monkeypatch.delenv(name, raising=False)
