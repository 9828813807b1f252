"""Ways in which other sandboxes have failed. Each test runs on every back end where its failure could be."""

import socket

import pytest
from egress.conftest import _no_upstream_proxy, ca, http, https, network, servers, tcp  # noqa: F401
from promises.conftest import backend, fresh, pytest_generate_tests  # noqa: F401


@pytest.fixture(autouse=True)
def looked_up(monkeypatch):
    """The names that the host was asked to resolve. None reaches a real resolver, and none has an address."""
    names, resolve = [], socket.getaddrinfo

    def getaddrinfo(host, *arguments, **options):
        if (name := host.decode() if isinstance(host, bytes) else host) == "127.0.0.1":
            return resolve(host, *arguments, **options)
        names.append(name)
        raise socket.gaierror(socket.EAI_NONAME, "no such name")

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return names
