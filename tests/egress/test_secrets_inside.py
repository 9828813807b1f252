"""Real programs in real sandboxes, with a secret in use."""

import base64
import gzip
import json
import os
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from egress.servers import CertificateAuthority
from parts import linger, need_program, processes_with

from fumehood import FumehoodWarning, SandboxError
from fumehood.egress.secrets import lease

pytestmark = pytest.mark.promise("SEC-1")

CURL = 'curl -sS -H "Authorization: Bearer $TOKEN"'


@pytest.fixture
def value(monkeypatch):
    need_program("curl")
    monkeypatch.setenv("HOST_TOKEN", value := f"tok+{os.urandom(16).hex()}/=")
    return value


@pytest.fixture
def api(https):
    return https("api.test")


@pytest.fixture
def holder(sandbox, network, api, value):
    """A sandbox whose TOKEN is for `api`, and for `also`."""

    def holder(*others, also=(), secret=(), **sections):
        token = {
            "from": "env:HOST_TOKEN",
            "hosts": [server.address for server in (api, *also)],
            **dict(secret),
        }
        return sandbox(network=network(api, *others, *also), secrets={"TOKEN": token}, **sections)

    return holder


def heard(server):
    return [request.headers["Authorization"] for request in server.requests]


def seen_inside(box, command):
    """What the command printed, brought out backwards so that the scrubbing of results can hide nothing."""
    flip = f"{sys.executable} -Sc 'import sys; sys.stdout.buffer.write(sys.stdin.buffer.read()[::-1])'"
    result = box.run(f"set -o pipefail; ({command}) | {flip}")
    assert result.ok, result.stderr
    return result.stdout_bytes[::-1]


def placeholder(box):
    return seen_inside(box, "printf %s $TOKEN").decode()


JAVA = """public class Get { public static void main(String[] url) throws Exception {
    var request = java.net.URI.create(url[0]).toURL().openConnection();
    request.setRequestProperty("Authorization", "Bearer " + System.getenv("TOKEN"));
    request.getInputStream().transferTo(System.out);
} }"""
PYTHON = "import os, sys; url, headers = sys.argv[1], {'Authorization': 'Bearer ' + os.environ['TOKEN']}; "
CLIENTS = {
    "curl": ["sh", "-c", f'{CURL} "$0"'],
    "python": [
        sys.executable,
        "-c",
        PYTHON + "from urllib.request import *; print(urlopen(Request(url, headers=headers)).read())",
    ],
    "requests": [
        sys.executable,
        "-c",
        PYTHON + "from pip._vendor import requests; print(requests.get(url, headers=headers).text)",
    ],
    "node": [
        "node",
        "-e",
        "fetch(process.argv[1], {headers: {authorization: `Bearer ${process.env.TOKEN}`}})"
        ".then(reply => reply.text()).then(console.log)",
    ],
    "java": ["java", "-XX:TieredStopAtLevel=1", "Get.java"],
}


@pytest.mark.parametrize("argv", CLIENTS.values(), ids=CLIENTS)
def test_a_program_uses_the_secret_with_no_set_up(holder, api, value, argv):
    need_program(argv[0])
    box = holder()
    box.files.write("Get.java", JAVA)
    result = box.run([*argv, f"{api.url}/echo"])
    assert result.ok, result.stderr
    assert heard(api) == [f"Bearer {value}"] and f"Bearer {placeholder(box)}" in result.stdout


def test_git_with_basic_authentication(holder, api, value):
    need_program("git")
    expected = "Basic " + base64.b64encode(f"ada:{value}".encode()).decode()
    refs, challenge = b"a" * 40 + b"\trefs/heads/main\n", (401, {"WWW-Authenticate": 'Basic realm="r"'}, b"")
    api.routes["/r/info/refs"] = lambda ask: refs if ask.headers["Authorization"] == expected else challenge
    api.routes["/r/HEAD"] = b"ref: refs/heads/main\n"
    box = holder()
    assert "refs/heads/main" in box.run(f"git ls-remote https://ada:$TOKEN@{api.address}/r").stdout
    assert "Authentication failed" in box.run(f"git ls-remote https://ada:guess@{api.address}/r").stderr


def test_another_host_gets_only_the_placeholder(holder, api, https, value):
    box = holder(other := https("other.test"))
    assert box.run(f"{CURL} --location-trusted '{api.url}/redirect?to={other.url}/'").stdout == "hello"
    assert (heard(api), heard(other)) == ([f"Bearer {value}"], [f"Bearer {placeholder(box)}"])
    box.run(f"{CURL} -H 'Host: {other.address}' {api.url}")
    assert len(api.requests) == 1


def test_the_value_goes_only_over_verified_tls(holder, api, http, ca, value, tmp_path):
    plain = http("plain.test")
    misnamed = http("misnamed.test", context=ca.context_for("other.test"))
    unknown = http("unknown.test", context=CertificateAuthority(tmp_path).context_for("unknown.test"))
    box = holder(also=(plain, misnamed, unknown))
    for server in (api, plain, misnamed, unknown):
        box.run(f"{CURL} --insecure {server.url}")
    assert heard(api) == [f"Bearer {value}"]
    assert misnamed.connections and unknown.connections and not misnamed.requests + unknown.requests
    assert heard(plain) in ([], [f"Bearer {placeholder(box)}"])


def byte_by_byte(ask, encode=bytes, **headers):
    ask.reply(200, {"Transfer-Encoding": "chunked", **headers})
    for byte in encode(ask.headers["Authorization"].encode()):
        ask.chunk(bytes([byte]))
    ask.chunk(b"")


ECHOES = {
    "/plain": lambda ask: ask.headers["Authorization"].encode(),
    "/zipped": lambda ask: (200, {"Content-Encoding": "gzip"}, gzip.compress(str(ask.headers).encode())),
    "/header": lambda ask: (401, {"X-Was": ask.headers["Authorization"]}, b""),
    "/split": byte_by_byte,
    "/zipped-split": lambda ask: byte_by_byte(ask, gzip.compress, **{"Content-Encoding": "gzip"}),
}


@pytest.mark.promise("SEC-2")
@pytest.mark.parametrize("path", ECHOES)
def test_an_echo_comes_back_as_the_placeholder(holder, api, value, path):
    api.routes |= ECHOES
    box = holder()
    reply = seen_inside(box, f"{CURL} --compressed --include {api.url}{path}").decode()
    assert heard(api) == [f"Bearer {value}"]
    assert f"Bearer {placeholder(box)[:20]}" in reply and value[4:20] not in reply


@pytest.mark.promise("SEC-2")
def test_an_echo_of_basic_authentication(holder, api, value):
    reply = json.loads(seen_inside(holder(), f"curl -sS -u ada:$TOKEN {api.url}/echo"))
    sent, echoed = (base64.b64decode(text[6:]) for text in (*heard(api), reply["headers"]["authorization"]))
    assert (
        sent == f"ada:{value}".encode() and echoed.startswith(b"ada:") and value[4:20].encode() not in echoed
    )


def memory_of_the_sandbox_with(marker):
    """Each writable mapping of each process in it, read from the host."""
    namespace = os.readlink(f"/proc/{processes_with(marker)[0]}/ns/pid")
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.readlink(process / "ns/pid") != namespace:
                continue
            with open(process / "mem", "rb", buffering=0) as memory:
                for span, access, *_ in map(str.split, (process / "maps").read_text().splitlines()):
                    start, end = (int(edge, 16) for edge in span.split("-"))
                    with suppress(OSError):
                        yield os.pread(memory.fileno(), end - start, start) if "w" in access else b""


def test_neither_the_value_nor_a_key_is_anywhere_inside(holder, api, value, marker, monkeypatch):
    keys, generate = [], ec.generate_private_key
    monkeypatch.setattr(ec, "generate_private_key", lambda curve: keys.append(generate(curve)) or keys[-1])
    api.routes |= ECHOES
    box = holder(env={"pass": ["HOST_TOKEN"]})
    assert box.run(f"{CURL} --compressed -i {' '.join(api.url + path for path in ECHOES)} > replies").ok
    assert box.run_code("kept = open('replies').read()").ok
    assert heard(api) == [f"Bearer {value}"] * len(ECHOES) and len(keys) >= 2
    linger(box, marker)
    scalars = [key.private_numbers().private_value.to_bytes(32) for key in keys]
    forbidden = [value[4:20].encode(), *scalars, *(scalar[::-1] for scalar in scalars)]
    files = seen_inside(box, "find ~ /tmp /dev/shm /etc/hosts -xdev -type f -exec cat {} +")
    assert b"BEGIN CERTIFICATE" in files and b"PRIVATE KEY" not in files
    memory = b"".join(memory_of_the_sandbox_with(marker))
    for place in (seen_inside(box, "env"), files, memory):
        assert placeholder(box).encode() in place and not any(part in place for part in forbidden)


@pytest.mark.promise("SEC-2")
def test_results_and_the_audit_log_are_scrubbed(holder, api, value, tmp_path, monkeypatch):
    """Here the caller hands the value in by mistake."""
    monkeypatch.setenv("FUMEHOOD_HOME", str(tmp_path / "state"))
    with holder() as box:
        mark = placeholder(box)
        result = box.run(f"echo {value}; echo {value} >&2")
        assert result.stdout == result.stderr == result.stdout_bytes.decode() == f"{mark}\n"
        assert box.run_code(f"{{'key': [{value!r}]}}").value == {"key": [mark]}
        assert box.run_code(f"raise ValueError({value!r})").error.message == mark
        assert box.run(f"{CURL} {api.url}/echo").ok
    log = "".join(path.read_text() for path in tmp_path.glob("state/audit/*.jsonl"))
    assert f"echo {mark}" in log and api.name in log and value[4:20] not in log


def test_a_file_in_the_workspace_is_hidden_and_read_again(holder, api, workspace):
    (workspace / "token").write_text("the-first-value\n")
    (workspace / "other").write_text("visible")
    box = holder(secret={"from": f"file:{workspace}/token"}, workspace=workspace)
    assert box.run(f"{CURL} {api.url}").ok
    assert seen_inside(box, "cat token other; true") == b"visible"
    (workspace / "token").write_text("the-second-value\n")
    api.routes["/both"] = b"the-first-value the-second-value"
    assert seen_inside(box, f"{CURL} {api.url}/both").count(placeholder(box)[:15].encode()) == 2
    assert heard(api) == ["Bearer the-first-value", "Bearer the-second-value"]


def test_a_file_that_the_host_replaces_is_hidden_again_before_the_next_action(holder, api, workspace):
    (workspace / "token").write_text("the-first-value")
    box = holder(secret={"from": f"file:{workspace}/token"}, workspace=workspace)
    for value in ("the-second-value", "the-third-value"):
        (workspace / "new").write_text(value)
        assert seen_inside(box, "cat new") == value.encode()
        (workspace / "new").replace(workspace / "token")
        assert seen_inside(box, "cat token; true") == b""
        assert box.run(f"{CURL} {api.url}").ok and heard(api)[-1] == f"Bearer {value}"


def test_a_redirect_built_from_a_header_does_not_give_the_value_away(holder, api, value):
    def redirect(ask):
        host, was = ask.headers["X-Forwarded-Host"], ask.headers["Authorization"]
        return 302, {"Location": f"https://{host.lower()}/", "X-Was": was.upper()}, b""

    api.routes["/go"] = redirect
    box = holder()
    reply = seen_inside(box, f'{CURL} --include -H "X-Forwarded-Host: $TOKEN" {api.url}/go').decode()
    assert heard(api) == [f"Bearer {value}"] and value[4:20] not in reply.lower()
    assert f"https://{placeholder(box)}/" in reply


def test_a_secret_whose_ports_are_not_allowed_is_warned_of(holder, api, value):
    with pytest.warns(FumehoodWarning, match=r"secrets\.TOKEN: no rule of network\.allow reaches api\.test,"):
        box = holder(secret={"hosts": [api.name]})
    assert box.run(f"{CURL} {api.url}").ok
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "secrets", FumehoodWarning)
        assert holder(secret={"hosts": ["other.test", api.address]}).run(f"{CURL} {api.url}").ok
    assert heard(api) == [f"Bearer {placeholder(box)}", f"Bearer {value}"]


def test_expiry(holder, api, tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "now", lambda: moment)
    (source := tmp_path / "source").write_text("the-first-value")
    moment = 0
    box = holder(secret={"from": f"command:cat {source}", "ttl": "1min"})
    source.write_text("the-second-value")
    assert box.run(f"{CURL} --fail {api.url}").ok
    moment = 61
    assert box.run(f"{CURL} --fail {api.url}").ok
    source.unlink()
    moment = 122
    failed = box.run(f"{CURL} --fail-with-body {api.url}")
    assert not failed.ok and "secrets.TOKEN" in failed.stdout
    assert heard(api) == ["Bearer the-first-value", "Bearer the-second-value"]


def test_a_source_that_cannot_be_trusted_or_read_stops_the_start(holder, workspace, canary):
    (workspace / "link").symlink_to(canary)
    for source in (f"command:cat {workspace}/link", f"file:{workspace}/link", "env:NO_SUCH_VARIABLE"):
        with pytest.raises(SandboxError, match=r"secrets\.TOKEN"):
            holder(secret={"from": source}, workspace=workspace)
    assert holder(secret={"from": f"file:{canary}"}, workspace=workspace).run("true").ok
