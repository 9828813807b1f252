"""Requests, in plain tunnels and under request rules."""

import asyncio
import gzip
import json
import os
from types import SimpleNamespace

import h11
import pytest
from egress.servers import frame, read_frame
from egress.test_proxy_rig import read_all, read_until, rig_fixture  # noqa: F401

from fumehood.egress.proxy.messages import Reader
from fumehood.egress.proxy.streams import Turns
from fumehood.errors import AuditError

GET = b"GET / HTTP/1.1\r\nHost: HOST\r\n"
POST = b"POST /body HTTP/1.1\r\nHost: HOST\r\n"


@pytest.fixture(params=["tunnel", "ruled", "intercepted"])
def way(request, rig, http, https, network):
    """A proxy and a server, for each way that HTTP is carried."""
    server = https() if request.param == "intercepted" else http()
    rule = {} if request.param == "tunnel" else {"methods": ["GET", "HEAD", "POST"]}
    return rig(network(server, allow=[{"host": server.address, **rule}])), server


@pytest.fixture
def ruled(rig, https, network):
    server = https()
    rule = {"host": server.address, "methods": ["GET"], "paths": ["/v1/*"]}
    return rig(network(server, allow=[rule])), server


def test_bodies_cross_on_one_connection(way):
    proxy, server = way
    connection, big = proxy.http(server), os.urandom(3_000_000)
    for body, expected in ((b"small", b"small"), (big, big), (iter([b"in ", big]), b"in " + big), (b"", b"")):
        connection.request("POST", "/body", body)
        assert connection.getresponse().read() == expected
    connection.request("HEAD", "/")
    assert connection.getresponse().headers["Content-Length"] == "5"
    assert server.connections == 1


def test_answer_is_streamed(way):
    proxy, server = way
    (connection := proxy.http(server)).request("GET", "/stream")
    answer = connection.getresponse()
    assert answer.readline() == b"first\n"
    server.proceed.set()
    assert answer.read() == b"second\n"


def test_continue(way):
    proxy, server = way
    client = proxy.open(server)
    head = POST + b"Expect: 100-continue\r\nContent-Length: 4\r\nConnection: close\r\n\r\n"
    client.sendall(head.replace(b"HOST", server.address.encode()))
    assert read_until(client, b"\r\n\r\n").startswith(b"HTTP/1.1 100")
    client.sendall(b"body")
    assert read_all(client).endswith(b"\r\n\r\nbody")


def test_websocket(way):
    proxy, server = way
    client = proxy.open(server)
    head = f"GET /ws HTTP/1.1\r\nHost: {server.address}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    client.sendall(f"{head}Sec-WebSocket-Key: a2V5\r\n\r\n".encode() + frame(b"early", masked=True))
    assert read_until(client, b"\r\n\r\n").startswith(b"HTTP/1.1 101")
    with client.makefile("rb") as file:
        assert read_frame(file) == (0x81, b"early")
        client.sendall(frame(b"", 0x88, masked=True))
        assert read_frame(file) is None


def test_old_client_gets_no_chunks(way):
    proxy, server = way
    server.proceed.set()
    assert proxy.say(server, b"GET /stream HTTP/1.0\r\n\r\n").endswith(b"\r\n\r\nfirst\nsecond\n")


def test_answer_that_ends_with_the_connection(way):
    proxy, server = way
    server.routes["/"] = lambda h: (h.reply(200, {"Connection": "close"}), h.wfile.write(b"all"))[0]
    assert proxy.ask(server).body == b"all"


def test_answer_before_the_upload_ends(way):
    proxy, server = way
    refuse = b"HTTP/1.1 413 No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
    server.talk = lambda peer: (read_until(peer, b"\r\n\r\n"), peer.sendall(refuse))
    assert proxy.say(server, POST + b"Content-Length: 99\r\n\r\n").startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize(
    ("second", "status"),
    [
        (b"GET /2 HTTP/1.1\r\nHost: other.test\r\n\r\n", 403),
        (b"GET /2 HTTP/1.1\r\nHost: other.test@HOST\r\n\r\n", 403),
        (b"GET http://other.test/2 HTTP/1.1\r\nHost: HOST\r\n\r\n", 403),
        (b"GET other.test/2 HTTP/1.1\r\nHost: HOST\r\n\r\n", 403),
        (b"CONNECT HOST HTTP/1.1\r\nHost: HOST\r\n\r\n", 403),
        (b"GET /2 HTTP/2.0\r\nHost: HOST\r\n\r\n", 403),
        (POST + b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 403),
        (POST + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", 400),
        (POST + b"Transfer-Encoding: gzip\r\n\r\n", 501),
        (GET + b"Host: other.test\r\n\r\n", 400),
        (GET + b"X: " + b"x" * 1_000_000, 431),
        (GET + b"X: " + b"x" * 66_000 + b"\r\n\r\n", 431),
        (GET + b"a:\n" * 200 + b"\r\n", 431),
        (b"GET /" + b"%25" * 2731 + b" HTTP/1.1\r\nHost: HOST\r\n\r\n", 414),
    ],
    ids=lambda value: repr(value)[:70],
)
def test_pipelined_request_is_checked_too(way, second, status):
    proxy, server = way
    answers = proxy.say(server, b"GET http://HOST/1 HTTP/1.1\r\nHost: HOST\r\n\r\n" + second)
    assert b"helloHTTP/1.1 %d" % status in answers
    assert server.paths == ["/1"]
    assert len(proxy.refusals) == 1


@pytest.mark.parametrize("line", [b"\r\nGET / HTTP/1.1", b"GET\t/  http/1.1", b"GET /a b HTTP/1.1"])
def test_sloppy_request_is_not_taken_for_another_protocol(way, line):
    proxy, server = way
    assert proxy.say(server, line + b"\r\nHost: other.test\r\n\r\n").startswith(b"HTTP/1.1 400")
    assert server.requests == []


def test_what_could_lead_past_the_checks_is_not_sent(way):
    proxy, server = way
    headers = {"Upgrade": "h2c", "HTTP2_Settings": "x", "Connection": "Upgrade, Host"}
    assert json.loads(proxy.ask(server, "/echo", **headers).body)["headers"].keys() == {
        "host",
        "accept-encoding",
    }
    assert json.loads(proxy.ask(server, "/echo", body=b"x").body)["headers"]["connection"] == "close"


def test_each_request_is_judged_and_recorded(ruled):
    proxy, server = ruled
    connection, answers = proxy.http(server), []
    for path in ("/v1/a%2fb?token=1", "/v1/x/../b", "/v1/../admin?token=2"):
        connection.request("GET", path)
        answers.append(((answer := connection.getresponse()).status, answer.read()))
    assert [status for status, _ in answers] == [200, 200, 403]
    assert server.paths == ["/v1/a%2fb?token=1", "/v1/b"]
    assert proxy.refusals[0].reason.encode() in answers[2][1]
    what = {"host": server.name, "port": server.port, "method": "GET", "path": "/v1/b"}
    assert proxy.records[1][:2] == ("network.request", what)
    assert len(proxy.records) == 3 and "token" not in repr(proxy.records)


def test_method_cannot_be_overridden(ruled):
    proxy, server = ruled
    assert proxy.ask(server, "/v1/a", X_HTTP_Method_Override="DELETE").status == 403
    assert proxy.ask(server, "/v1/a", "POST", bytes(1_000_000)).status == 403
    assert server.connections == 0


def test_request_that_cannot_be_recorded_is_not_sent(ruled):
    def fail(*record):
        raise AuditError("disk full")

    proxy, server = ruled
    proxy.proxy.record = fail
    assert [proxy.ask(server, path).status for path in ("/v1/a", "/other")] == [502, 502]
    assert server.connections == 0


def test_server_must_prove_its_name(rig, http, ca, network):
    server = http("secure.test", context=ca.context_for("other.test"))
    answer = rig(network(server, allow=[{"host": server.address, "methods": ["GET"]}])).ask(server)
    assert (answer.status, server.requests) == (502, [])
    assert b"certificate is not trusted" in answer.body


def test_registry_sees_the_whole_answer_before_the_client(rig, http, network):
    page, seen = os.urandom(400_000), []
    server = http(routes={"/": (200, {"Content-Encoding": "gzip"}, packed := gzip.compress(page))})
    registries = SimpleNamespace(
        aliases={},
        certificates=[],
        targets=(),
        credentials=["index-password"],
        authorise=lambda _, path, headers, method, tls: [
            *headers,
            *[(b"X", b"index-password")] * (path != "/"),
        ],
        watch=lambda *given: SimpleNamespace(feed=seen.append, finish=lambda: seen.append(b"end")),
    )
    proxy = rig(network(server, allow=[{"host": server.address, "methods": ["GET"]}]), None, registries)
    assert proxy.ask(server, Accept_Encoding="br, gzip").body == packed
    assert b"".join(seen) == page + b"end"
    assert json.loads(proxy.ask(server, "/echo").body)["headers"]["x"] == "redacted"
    assert server.requests[0].headers["Accept-Encoding"] == "gzip"
    assert server.requests[1].headers["X"] == "index-password"


@pytest.mark.parametrize("query", ["_method=PUT", "a=1&%5fMETHOD=PUT", "a;+.method=PUT", "_method[]=PUT"])
def test_method_cannot_be_named_in_the_query(ruled, query):
    proxy, server = ruled
    assert proxy.ask(server, "/v1/a?" + query).status == 403
    assert proxy.ask(server, "/v1/a?pay_method=_method&_methods=a%26_method").status == 200
    assert len(server.requests) == 1


@pytest.mark.parametrize("rule", [{}, {"methods": ["GET"]}])
def test_forwarding_headers_are_dropped_under_request_rules(rig, http, network, rule):
    server, names = http(), ["Forwarded", "X-Forwarded-Uri", "x_forwarded_host"]
    connection = rig(network(server, allow=[{"host": server.address, **rule}])).http(server)
    connection.request("GET", "/" if rule else "/?_method=PUT", headers=dict.fromkeys(names, "a"))
    assert connection.getresponse().status == 200
    assert [name for name in names if name in server.requests[0].headers] == ([] if rule else names)


@pytest.mark.parametrize(("lines", "status"), [(200, 204), (201, 502)])
def test_header_lines_of_an_answer_are_bounded(way, lines, status):
    proxy, server = way
    answer = b"HTTP/1.1 204 Fine\r\nConnection: close\r\n" + b"a: b\r\n" * (lines - 1) + b"\r\n"
    server.talk = lambda peer: (read_until(peer, b"\r\n\r\n"), peer.sendall(answer))
    assert proxy.say(server, GET + b"\r\n").startswith(b"HTTP/1.1 %d" % status)


def reader_of(data, turns, step=1 << 20):
    pieces = (data[start : start + step] for start in range(0, len(data), step))
    return Reader(SimpleNamespace(receive=lambda: asyncio.sleep(0, next(pieces, b""))), h11.SERVER, turns)


@pytest.mark.parametrize("step", [1, 7, 1 << 20])
@pytest.mark.parametrize("body", [b"", b"0258\r\n" + b"0\r\n" * 200 + b"\r\n", b"1\r\na\r\n" * 300], ids=len)
def test_trailers_are_bounded_and_data_is_not_taken_for_them(body, step):
    async def trailers(lines):
        data = POST + b"Transfer-Encoding: chunked\r\n\r\n" + body + b"0\r\n" + b"a: b\r\n" * lines + b"\r\n"
        reader = reader_of(data, Turns(), step)
        while not isinstance(event := await reader.next(), h11.EndOfMessage):
            pass
        return event.headers

    assert len(asyncio.run(trailers(200))) == 200
    with pytest.raises(h11.RemoteProtocolError, match="too many"):
        asyncio.run(trailers(201))


def test_each_sandbox_parses_one_head_in_a_turn_of_the_loop():
    async def main():
        busy, head = Turns(), b"GET /" + b"a" * 8191 + b" HTTP/1.0\r\n\r\n"
        *many, other = [asyncio.create_task(reader_of(head, t).next()) for t in [*[busy] * 20, Turns()]]
        done = 0
        while done < len(many):
            await asyncio.sleep(0)
            before, done = done, sum(task.done() for task in many)
            assert done - before <= 1 and (done < 2 or other.done())
        await asyncio.gather(*many)

    asyncio.run(main())
