"""A secret goes out over verified TLS only, and comes back nowhere."""

import gzip
import json
import zlib
from http.client import IncompleteRead

import pytest
from egress.servers import frame, read_frame
from egress.test_proxy_rig import read_until, rig_fixture  # noqa: F401

from fumehood.egress.proxy import scrub

VALUE = b"value-0123456789abcdef"


@pytest.fixture
def guarded(rig, https, network, monkeypatch):
    def guarded(server=None, **routes):
        monkeypatch.setenv("TOKEN", VALUE.decode())
        server = server or https(routes={f"/{name}": route for name, route in routes.items()})
        proxy = rig(network(server), {"TOKEN": {"from": "env:TOKEN", "hosts": [server.address]}})
        return proxy, server, proxy.secrets.placeholders["TOKEN"]

    return guarded


@pytest.mark.parametrize("path", ["/echo", "/gzip", "/deflate"])
def test_value_goes_out_and_placeholder_comes_back(guarded, path):
    proxy, server, placeholder = guarded()
    answer = proxy.ask(server, path, Authorization=placeholder, Range="bytes=0-9", Accept_Encoding="br")
    seen = {"host": server.address, "accept-encoding": "identity", "authorization": placeholder}
    assert json.loads(answer.body)["headers"] == seen
    assert server.requests[0].headers["Authorization"] == VALUE.decode()
    assert VALUE.decode() not in repr(proxy.records)


def test_plain_http_carries_only_the_placeholder(guarded, http):
    proxy, server, placeholder = guarded(http())
    proxy.ask(server, Authorization=placeholder)
    assert server.requests[0].headers["Authorization"] == placeholder


def raw(data):
    def route(handler):
        handler.close_connection = True
        handler.wfile.write(data.replace(b"VALUE", VALUE))

    return route


def test_every_part_of_an_answer_is_scrubbed(guarded):
    hints = b"HTTP/1.1 103 VALUE\r\nLink: VALUE\r\n\r\n"
    head = b"HTTP/1.1 200 VALUE\r\nA: VALUE\r\nVALUE: b\r\nTransfer-Encoding: chunked\r\n\r\n"
    body = b"".join(b"1;VALUE\r\n%c\r\n" % byte for byte in VALUE) + b"0\r\nT: VALUE\r\n\r\n"
    proxy, server, placeholder = guarded(all=raw(hints + head + body))
    answer = proxy.say(server, b"GET /all HTTP/1.1\r\nHost: HOST\r\nConnection: close\r\n\r\n")
    assert VALUE not in answer
    assert answer.count(placeholder.encode()) == 6


@pytest.mark.parametrize(
    "answer",
    [
        b"VALUE\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Encoding: br\r\n\r\nVALUE",
        b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip, gzip\r\n\r\nVALUE",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\nVALUE",
        b"HTTP/1.1 101 OK\r\nUpgrade: h2c\r\n\r\nVALUE",
    ],
)
def test_answer_that_cannot_be_scrubbed_is_refused(guarded, answer):
    proxy, server, _ = guarded(odd=raw(answer))
    refusal = proxy.ask(server, "/odd")
    assert refusal.status == 502 and VALUE not in refusal.body


def test_answer_that_is_cut_short_does_not_look_whole(guarded):
    proxy, server, _ = guarded(cut=raw(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n" + VALUE[:-1]))
    with pytest.raises((IncompleteRead, OSError)):
        proxy.ask(server, "/cut")


def test_stream_is_not_held_back(guarded):
    proxy, server, _ = guarded()
    (connection := proxy.http(server)).request("GET", "/stream")
    assert connection.getresponse().readline() == b"first\n"
    server.proceed.set()


def test_websocket_is_scrubbed_across_fragments(guarded):
    proxy, server, placeholder = guarded()
    client = proxy.open(server)
    head = f"GET /ws HTTP/1.1\r\nHost: {server.address}\r\nUpgrade: websocket\r\nSec-WebSocket-Key: a2V5\r\n"
    client.sendall(f"{head}Sec-WebSocket-Extensions: x\r\nAuthorization: {placeholder}\r\n\r\n".encode())
    read_until(client, b"\r\n\r\n")
    with client.makefile("rb") as file:
        assert read_frame(file) == (0x81, placeholder[: len(VALUE)].encode())
        client.sendall(frame(VALUE[:5], masked=True))
        assert read_frame(file) == (0x81, VALUE[:5])
    assert "Sec-WebSocket-Extensions" not in server.requests[0].headers


def test_frames_may_come_a_byte_at_a_time():
    frames = scrub.Frames([scrub.hiding(["password"])])
    data = frame(b"pass", 0x02) + frame(b"password", 0x89) + frame(b"word", 0x80) + frame(b"")
    out = b"".join(frames.feed(bytes([byte])) for byte in data)
    assert out == frame(b"redacted", 0x89) + frame(b"redacted", 0x82) + frame(b"")
    with pytest.raises(scrub.Unreachable):
        frames.feed(frame(b"compressed", 0xC1))


@pytest.mark.parametrize(
    ("coding", "pack"),
    [
        (b"gzip", gzip.compress),
        (b"gzip", lambda data: gzip.compress(data[:5]) + gzip.compress(data[5:])),
        (b"deflate", lambda data: zlib.compress(data, wbits=-15)),
    ],
)
def test_bomb_is_decoded_in_steps(coding, pack):
    decoder = scrub.Decoder([(b"Content-Encoding", coding)])
    sizes = [len(piece) for piece in decoder.feed(pack(bytes(20_000_000)))]
    decoder.finish()
    assert (sum(sizes), max(sizes)) == (20_000_000, scrub.STEP)
