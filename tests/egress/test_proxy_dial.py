"""Which address is dialled, and the host's own proxy."""

import asyncio
import base64
import socket
import threading
from contextlib import suppress
from types import SimpleNamespace

import pytest
from egress.test_proxy_rig import read_until, rig_fixture  # noqa: F401

from fumehood.egress.proxy import dial
from fumehood.egress.proxy.upstream import Unreachable, read_settings, upstream_for
from fumehood.egress.rules import Target
from fumehood.errors import Denied

SITE = SimpleNamespace(name="site.test", port=80, address="site.test:80", context=None)
PUBLIC = "93.184.216.34"


@pytest.fixture
def dialled(monkeypatch):
    """The addresses that would have been dialled. None is."""
    addresses = []

    async def refuse(address, port):
        addresses.append(address)
        raise ConnectionRefusedError(111, "")

    monkeypatch.setattr(dial, "_connect", refuse)
    return addresses


@pytest.mark.promise("NET-6")
def test_name_that_turns_private_is_refused(rig, dialled):
    answers = iter([["10.0.0.1", PUBLIC], ["10.0.0.1"]])
    proxy = rig({"allow": ["site.test"]}, resolver=lambda host: next(answers))
    first, second = proxy.ask(SITE), proxy.ask(SITE)
    assert (first.status, second.status, dialled) == (502, 403, [PUBLIC])
    assert b"Connection refused" in first.body and b"10.0.0.1" in second.body
    assert [action for action, _, _ in proxy.records] == ["network.connect"]


def test_failure_is_explained_on_any_port(rig, dialled):
    site = SimpleNamespace(name="site.test", port=81, address="site.test:81", context=None)
    proxy = rig({"allow": [site.address]})
    assert b"cannot resolve site.test" in proxy.ask(site).body
    with pytest.raises(ConnectionResetError):
        proxy.connect(site).recv(1)
    assert dialled == []


def test_slow_lookup_delays_nobody_else(rig, dialled):
    release = threading.Event()
    slow = rig({"allow": ["site.test"]}, resolver=lambda host: release.wait(20) and [])
    for _ in range(8):
        slow.http(SITE).request("GET", "/")
    assert b"cannot resolve" in rig({"allow": ["site.test"]}).ask(SITE).body
    assert not any(serving.done() for serving in slow.serving)
    release.set()


@pytest.fixture
def corporate(tcp, https, ca, monkeypatch):
    """A proxy in the host's environment, which leads every CONNECT to one server."""

    def copy(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)

    def corporate(status=200, tls=False):
        def talk(peer):
            gateway.heads.append(read_until(peer, b"\r\n\r\n"))
            peer.sendall(b"HTTP/1.1 %d Fine\r\n\r\n" % status)
            with socket.create_connection(("127.0.0.1", server.port)) as onward:
                threading.Thread(target=copy, args=(onward, peer), daemon=True).start()
                copy(peer, onward)

        server, gateway = https(), tcp(talk, "127.0.0.1", ca.context_for("127.0.0.1") if tls else None)
        gateway.heads = []
        monkeypatch.setenv("HTTPS_PROXY", gateway.url.replace("//", "//ada:p%40ss@"))
        return server, gateway

    return corporate


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize("rule", [{}, {"methods": ["GET"]}])
def test_hosts_proxy_is_used(rig, corporate, network, tls, rule):
    server, gateway = corporate(tls=tls)
    assert rig(network(allow=[{"host": server.address, **rule}])).ask(server).body == b"hello"
    assert gateway.heads[0].startswith(f"CONNECT {server.address} ".encode())
    assert b"Proxy-Authorization: Basic " + base64.b64encode(b"ada:p@ss") in gateway.heads[0]


def test_pinned_name_goes_direct(rig, corporate, network):
    server, gateway = corporate()
    assert rig(network(server)).ask(server).body == b"hello"
    assert gateway.connections == 0


def test_refusal_by_hosts_proxy_is_explained(rig, corporate, network):
    server, _ = corporate(407)
    body = rig(network(allow=[{"host": server.address, "methods": ["GET"]}])).ask(server).body
    assert b"it answered 407" in body and b"ada" not in body


def test_addresses_are_still_judged_if_they_can_be_had(rig, dialled, monkeypatch):
    monkeypatch.setenv("http_proxy", "gateway.test:3128")
    proxy = rig({"allow": ["site.test"]}, resolver=lambda host: [PUBLIC, "10.0.0.1"])
    assert (proxy.ask(SITE).status, dialled) == (403, [])


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("", "a.test", False),
        ("", "127.0.0.1", True),
        ("*", "a.test", True),
        ("x.test, .A.test", "b.a.test", True),
        ("a.test", "ba.test", False),
        ("a.test:443", "a.test", True),
        ("a.test:8443", "a.test", False),
        ("10.0.0.0/8", "10.1.2.3", True),
        ("[fd00::1]:443", "fd00::1", True),
    ],
)
def test_no_proxy(no_proxy, host, direct):
    settings = read_settings({"ALL_PROXY": "gateway.test:3128", "NO_PROXY": no_proxy})
    assert upstream_for(Target(host, 443), settings) == (
        None if direct else ("gateway.test", 3128, False, [])
    )


def test_proxy_of_another_kind_is_not_bypassed(rig, dialled, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://ada:pass@gateway.test")
    answer = rig({"allow": ["site.test"]}, resolver=lambda host: [PUBLIC]).ask(SITE)
    assert (answer.status, dialled) == (502, [])
    assert b"ALL_PROXY" in answer.body and b"pass" not in answer.body


@pytest.mark.parametrize("freed", [True, False])
def test_slow_lookups_do_not_switch_off_the_address_check(rig, monkeypatch, freed):
    """Only routes are asked for, so nothing is dialled."""
    monkeypatch.setenv("http_proxy", "127.0.0.1:3128")
    monkeypatch.setattr(dial, "SHORT_PATIENCE", 0.05)
    release, asked = threading.Event(), []

    def resolver(host):
        asked.append(host)
        return ["10.0.0.1"] if host == "in.site.test" or release.wait(20) else []

    async def main():
        route = rig({"allow": ["*.site.test"]}, resolver=resolver).proxy.dialler.route
        slow = [asyncio.create_task(route(Target(f"{n}.site.test", 80))) for n in "abcd"]
        fifth = asyncio.create_task(route(Target("in.site.test", 80)))
        assert all(found.upstream for found in await asyncio.gather(*slow))
        await asyncio.wait([fifth], timeout=0.1)
        assert not fifth.done()
        monkeypatch.setattr(dial, "SHORT_PATIENCE", 20)
        if freed:
            release.set()
        else:
            fifth.cancel()
            monkeypatch.setattr(dial, "PATIENCE", 0.01)
        with pytest.raises(Denied if freed else Unreachable, match="10.0.0.1" if freed else "slow lookups"):
            await route(Target("in.site.test", 80))
        await asyncio.gather(fifth, return_exceptions=True)

    try:
        asyncio.run(main())
        assert ("in.site.test" in asked) is freed
    finally:
        release.set()
