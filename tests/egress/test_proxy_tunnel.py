"""Connections that nobody looks into, beyond their first bytes."""

import os
import resource
import socket
import ssl
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from egress.test_proxy_rig import echo, read_all, read_until, rig_fixture  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st
from parts import eventually, need

from fumehood.egress.proxy import connection, opening


def hello_for(name):
    context, out = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.MemoryBIO()
    context.check_hostname = False
    with suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), out, server_hostname=name).do_handshake()
    return out.read()


def fragmented(hello, size=7):
    pieces = [hello[at : at + size] for at in range(5, len(hello), size)]
    return b"".join(hello[:3] + len(piece).to_bytes(2) + piece for piece in pieces)


@pytest.fixture
def sink(tcp):
    """A server that keeps what each connection sent."""
    server = tcp(lambda peer: server.heard.append(read_all(peer)))
    server.heard = []
    return server


def deliver(proxy, server, data):
    client = proxy.connect(server)
    with suppress(OSError):
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
    read_all(client)
    eventually(lambda: proxy.serving[-1].done() and len(server.heard) == server.connections)
    return b"".join(server.heard)


@pytest.mark.parametrize("splice", [True, False])
def test_streams_that_share_the_pipe_stay_apart(rig, tcp, network, monkeypatch, splice):
    if not splice:
        monkeypatch.delattr(os, "splice")
    proxy = rig(network(server := tcp(echo)))
    sent = {proxy.connect(server): b"\0" + os.urandom(12_000_000) for _ in range(3)}
    with ThreadPoolExecutor() as pool:
        for client, data in sent.items():
            pool.submit(lambda c, d: (c.sendall(d), c.shutdown(socket.SHUT_WR)), client, data)
        assert [read_all(client) == data for client, data in sent.items()] == [True] * 3


def test_server_speaks_first_and_may_finish_first(rig, tcp, network):
    heard = []
    server = tcp(lambda p: (p.sendall(b"220\n"), p.shutdown(socket.SHUT_WR), heard.append(read_all(p))))
    client = rig(network(server)).connect(server)
    assert read_all(client) == b"220\n"
    client.sendall(b"QUIT\n")
    client.close()
    assert eventually(lambda: heard) == [b"QUIT\n"]


@pytest.mark.parametrize("message", [b"ping", b"G", b"GET key\r\n", b"\x16", b"PRI * HTTP/2.0\r\n\r\nSM"])
def test_message_that_is_not_http_is_not_held(rig, tcp, network, message):
    client = rig(network(server := tcp(echo))).connect(server)
    client.sendall(message)
    assert read_until(client, message) == message


def test_request_cannot_slip_by_in_pieces(rig, tcp, network):
    proxy = rig(network(server := tcp(echo)))
    client = proxy.connect(server)
    client.sendall(b"GE")
    read_until(client, b"GE")
    client.sendall(b"T / HTTP/1.1\r\nHost: other.test\r\n\r\n")
    assert read_all(client) == b""
    assert len(proxy.refusals) == 1


def test_urgent_data_does_not_stall_the_tunnel(rig, tcp, network):
    client = rig(network(server := tcp(echo))).connect(server)
    client.sendall(b"a\n")
    read_until(client, b"a\n")
    client.send(b"!", socket.MSG_OOB)
    client.sendall(b"b\n")
    assert read_until(client, b"\n") == b"b\n"


@pytest.mark.parametrize("shape", [bytes, fragmented])
@pytest.mark.parametrize("name", ["raw.test", "RAW.test", "other.test", "x.raw.test"])
def test_server_name_must_agree(rig, sink, network, shape, name):
    proxy, hello, agrees = rig(network(sink)), shape(hello_for(name)), name.lower() == sink.name
    assert deliver(proxy, sink, hello) == hello * agrees
    assert ["SNI" in refusal.reason for refusal in proxy.refusals] == [True] * (not agrees)


@pytest.mark.parametrize("bad", ["short", "endless", "interrupted", "nul"])
def test_hello_that_cannot_be_checked_is_refused(rig, sink, network, bad):
    hello = hello_for("raw.testxx")
    data = {
        "short": hello[:100],
        "endless": fragmented(b"\x16\x03\x01..\x01\xff\xff\xff" + bytes(500_000), 1000),
        "interrupted": fragmented(hello)[:12] + b"\x15\x03\x01\x00\x02\x01\x00",
        "nul": hello.replace(b"raw.testxx", b"raw.test\0x"),
    }[bad]
    proxy = rig(network(sink))
    assert deliver(proxy, sink, data) == b""
    assert len(proxy.refusals) == 1


@given(st.integers(5, 250), st.binary(min_size=1, max_size=4))
def test_damaged_hello_raises_only_value_error(at, damage):
    hello, whole = opening.Hello(), hello_for("raw.test")
    with suppress(ValueError):
        if hello.feed(whole[:at] + damage + whole[at + len(damage) :]):
            assert all(len(name) < len(whole) for name in hello.server_names())


@pytest.mark.parametrize("data", [b"SSH-2.0-x\r\n", b"PRI * HTTP/2.0\r\n\r\n", hello_for(None)], ids=len)
@pytest.mark.parametrize("web", [True, False])
def test_web_ports_take_only_what_names_its_host(rig, sink, network, monkeypatch, data, web):
    monkeypatch.setattr(connection, "WEB_PORTS", (sink.port,) * web)
    proxy = rig(network(sink))
    assert deliver(proxy, sink, data) == data * (not web)
    assert len(proxy.refusals) == web


def test_require_tls(rig, sink, http, https, network):
    plain, secure = http(), https()
    proxy = rig(network(sink, plain, secure, require_tls=True))
    assert proxy.ask(secure).body == b"hello"
    assert b"network.require_tls" in proxy.ask(plain).body
    assert deliver(proxy, sink, b"\0raw") == b""
    assert plain.connections == sink.connections == 0
    assert [refusal.rule for refusal in proxy.refusals] == ["network.require_tls"] * 2


def test_budget_cuts_a_tunnel_and_leaves_nothing_in_the_pipe(rig, sink, tcp, network):
    proxy = rig(network(sink, bytes="100KB"))
    assert len(deliver(proxy, sink, bytes(2_000_000))) <= 102_400
    assert [action for action, _, _ in proxy.records] == ["network.connect"]
    client = rig(network(server := tcp(echo))).connect(server)
    client.sendall(b"next\n")
    assert read_until(client, b"\n") == b"next\n"


def test_slow_reader_holds_up_its_own_server_only(rig, tcp, http, network):
    stalled, block = threading.Event(), bytes(1 << 20)

    def flood(peer):
        peer.settimeout(0.3)
        with suppress(TimeoutError):
            for _ in range(200):
                peer.sendall(block)
            return
        stalled.set()

    proxy = rig(network(server := tcp(flood), web := http()))
    proxy.connect(server)
    assert stalled.wait(20)
    assert proxy.ask(web).body == b"hello"


def test_thousand_idle_connections_are_cheap(rig, https, network):
    need(resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 2500, "2,500 descriptors")
    proxy = rig(network(server := https(), require_tls=True))
    tracemalloc.start()
    for _ in range(1000):
        proxy.connect(server)
    answer = proxy.ask(server)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert (answer.body, server.connections) == (b"hello", 1)
    assert held < 1000 * 32_768  # Well under a read buffer each, even with asyncio's debug tracebacks.


def test_only_handshakes_and_heads_are_timed(rig, tcp, http, network):
    proxy = rig(network(server := tcp(echo), web := http()), patience=0.3)
    idle = proxy.connect(server)
    assert proxy.say(server, hello_for("raw.test")[:50]) == b""
    assert proxy.say(web, b"GET / HTTP/1.1\r\nHo").startswith(b"HTTP/1.1 408")
    idle.sendall(b"still here\n")
    assert read_until(idle, b"\n") == b"still here\n"
