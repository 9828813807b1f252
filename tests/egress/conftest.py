import os
from contextlib import ExitStack

import pytest
from egress.servers import CertificateAuthority, Server, Web


@pytest.fixture(autouse=True)
def _no_upstream_proxy(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def ca(tmp_path_factory):
    return CertificateAuthority(tmp_path_factory.mktemp("ca"))


@pytest.fixture
def servers():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def http(servers):
    """Start a `Web` server: `http(name, folder=..., routes=...)`."""
    return lambda name="web.test", **options: servers.enter_context(Web(name, **options))


@pytest.fixture
def https(http, ca):
    """The same, with a certificate from `ca`."""
    return lambda name="secure.test", **options: http(name, context=ca.context_for(name), **options)


@pytest.fixture
def tcp(servers):
    """Start a server that calls `talk(socket)` for each connection."""
    return lambda talk, name="raw.test", context=None: servers.enter_context(Server(talk, name, context))


@pytest.fixture
def network(ca):
    """A policy's `network` section that pins, trusts and allows these servers. Keywords replace its keys."""

    def network(*servers, **keys):
        hosts = {server.name: "127.0.0.1" for server in servers}
        allow = [server.address for server in servers]
        return {"allow": allow, "hosts": hosts, "ca_file": str(ca.file)} | keys

    return network
