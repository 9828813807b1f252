"""Syslog as rsyslogd reads it, and OTLP as its own schema does."""

import json
import os
import shutil
import socket
import tempfile
from datetime import datetime

import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from parts import eventually, need

pytestmark = [pytest.mark.once, pytest.mark.usefixtures("no_senders")]

HOSTILE = 'x\n<0>1 - forged sshd - - [a@1 b="c"] root\r\n12 \0\x1b[2J\x7f\u202e\udce9"]'
CONFIG = """
module(load="imtcp") module(load="imudp") module(load="imuxsock" SysSock.Use="off")
template(name="fields" type="string"
  string="%pri-text% %app-name% %msgid% %structured-data% %timereported:::date-rfc3339% %msg%\\n")
ruleset(name="keep") {{ action(type="omfile" file="{folder}/out" template="fields") }}
input(type="imtcp" address="127.0.0.1" port="0" listenPortFileName="{folder}/port" ruleset="keep")
input(type="imudp" address="127.0.0.1" port="{udp}" ruleset="keep")
input(type="imuxsock" socket="{folder}/log" ruleset="keep"
  useSpecialParser="off" parseHostname="on" ignoreTimestamp="off" useSysTimeStamp="off")
"""


@pytest.fixture
def folder():
    """Short enough for a socket's path."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield folder


def lines(path):
    if not os.path.exists(path):
        return []
    with open(path) as file:
        return file.readlines()


@pytest.mark.parametrize("way", ["unix", "udp", "tcp"])
def test_rsyslogd_reads_one_message_for_each_event(way, folder, start, deny, flush):
    program = need(shutil.which("rsyslogd", path="/usr/sbin:/sbin:/usr/bin"), "the program rsyslogd")
    with socket.socket(type=socket.SOCK_DGRAM) as free:
        free.bind(("127.0.0.1", 0))
        udp = free.getsockname()[1]
    with open(f"{folder}/conf", "w") as file:
        file.write(CONFIG.format(folder=folder, udp=udp))
    start(program, "-n", "-f", f"{folder}/conf", "-i", f"{folder}/pid")
    (tcp,) = eventually(lambda: os.path.exists(f"{folder}/log") and lines(f"{folder}/port"))
    places = {"unix": f"{folder}/log", "udp": f"udp://127.0.0.1:{udp}", "tcp": f"tcp://127.0.0.1:{int(tcp)}"}
    deny(HOSTILE, HOSTILE * 999, "last", syslog=places[way])
    eventually(lambda: not flush().backlog)
    eventually(lambda: '"last"' in "".join(lines(f"{folder}/out")))
    messages = [line.split(" ", 5) for line in lines(f"{folder}/out")]
    assert [message[:4] for message in messages] == [["authpriv.warning", "fumehood", "denial", "-"]] * 3
    whole, cut, _ = (json.loads(message[5]) for message in messages)
    assert (whole["data"]["what"]["mark"], whole["timestamp"]) == (HOSTILE, messages[0][4])
    assert cut["cut"] and cut["data"]["what"]["mark"].startswith(HOSTILE)


@pytest.mark.parametrize(("scheme", "kind"), [("udp", socket.SOCK_DGRAM), ("tcp", socket.SOCK_STREAM)])
def test_a_port_that_takes_nothing_keeps_the_backlog(scheme, kind, deny, flush):
    with socket.socket(type=kind) as held:
        held.bind(("127.0.0.1", 0))
        if scheme == "udp":
            held.connect(held.getsockname())  # It keeps the port, and hears only itself.
        deny("a", syslog=f"{scheme}://127.0.0.1:{held.getsockname()[1]}")
        report = flush()
    assert (report.backlog, report.error) == (1, "Connection refused")


def test_a_daemon_that_never_reads_keeps_the_backlog(deny, flush):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        deny("a", syslog=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
        assert flush("--timeout", "0.2s").backlog == 1


def test_a_stream_socket_that_appears_later_gets_a_line(folder, deny, flush):
    deny(HOSTILE, syslog=f"{folder}/log")
    assert flush().error == "No such file or directory"
    with socket.create_server(f"{folder}/log", family=socket.AF_UNIX) as daemon:
        assert flush().backlog == 0
        with daemon.accept()[0] as connection, connection.makefile() as file:
            (line,) = file
    assert line.startswith("<84>1 ") and line.removesuffix("\n").isprintable()


def records(request):
    (resource,) = json_format.Parse(request.body, ExportLogsServiceRequest()).resource_logs
    assert resource.resource.attributes[0].value.string_value == "fumehood"
    return resource.scope_logs[0].log_records


@pytest.mark.parametrize(("path", "expected"), [("", "/v1/logs"), ("/otlp/logs?k=v", "/otlp/logs?k=v")])
def test_otlp_decodes(path, expected, hook, deny, flush, monkeypatch):
    monkeypatch.setenv("OTLP_AUTH", "Bearer s3cret")
    deny(HOSTILE, "b", otlp={"url": hook.origin + path, "secret": "env:OTLP_AUTH"})
    assert flush().delivered == 2
    (request,) = hook.requests
    assert (request.path, request.headers["authorization"]) == (expected, "Bearer s3cret")
    first, _ = records(request)
    event, attributes = json.loads(first.body.string_value), {a.key: a.value for a in first.attributes}
    assert (event["data"]["what"]["mark"], first.severity_number) == (HOSTILE, 13)
    assert attributes["log.record.uid"].string_value == event["id"]
    assert (attributes["fumehood.user"].string_value, attributes["fumehood.seq"].int_value) == ("ada", 1)
    assert first.time_unix_nano // 10**9 == int(datetime.fromisoformat(event["timestamp"]).timestamp())


def test_only_the_poison_of_a_batch_is_passed_over(hook, deny, flush):
    hook.answer = lambda request: 400 if b"poison" in request.body else 200
    deny("a", "poison", "b", otlp=hook.origin)
    flush()
    events = [json.loads(record.body.string_value) for each in hook.accepted for record in records(each)]
    assert [(event["type"], event["data"]["seq"]) for event in events] == [
        ("fumehood.denial", 1),
        ("fumehood.refused", 2),
        ("fumehood.denial", 3),
        ("fumehood.gap", 4),
    ]


def test_what_a_collector_drops_is_a_gap(hook, deny, flush):
    partial = (200, {}, b'{"partialSuccess":{"rejectedLogRecords":"1"}}')
    hook.answer = lambda _: partial if len(hook.requests) == 1 else 200
    deny("a", "b", otlp=hook.origin)
    assert flush().gaps == 1
    assert "dropped 1 of 2" in records(hook.requests[1])[0].body.string_value
