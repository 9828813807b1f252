"""A way round the network's rules. Only the native back end has a network to have rules for."""

import socket

import pytest
from egress.test_doorway import dial, echo, query, records
from parts import eventually, need_program

promise, native = pytest.mark.promise, pytest.mark.native
ASK = "import socket; s = socket.socket(2, 2); s.sendto(packet, ('127.0.0.53', 53)); s.recv(512)[3] & 15"
FOUND, NO_SUCH_NAME = 0, 3


@promise("NET-1")
@native
@pytest.mark.parametrize("allow", [None, [], ["other.test"]], ids=["missing", "empty", "another"])
def test_an_empty_or_missing_allow_list_allows_nothing(sandbox, tcp, network, allow):
    section = network(server := tcp(echo), allow=allow)
    box = sandbox(network={key: value for key, value in section.items() if value is not None})
    (denial,) = dial(box, (server.name, server.port)).denials
    assert f"--allow {server.name}" in denial.reason
    assert dial(box, ("127.0.0.1", server.port)).error.name == "ConnectionRefusedError"
    assert records(box, "network.lookup") == [({"host": server.name}, "deny")] and not server.connections
    assert dial(sandbox(network=network(server)), (server.name, server.port)).ok


@promise("NET-1")
def test_an_empty_allow_list_leaves_no_way_to_the_hosts_loopback(sandbox, tcp):
    address = tcp(echo).server_address
    assert dial(sandbox(network={"allow": []}), address).error.name in (
        "ConnectionRefusedError",
        "PermissionError",
    )
    socket.create_connection(address).close()


@promise("NET-1")
@native
@pytest.mark.parametrize("label", [b"evil.test\0", b"\0", b"a.b", b"a b", b"\x1b[2J"])
def test_a_name_with_a_nul_or_the_like_passes_no_suffix_check(sandbox, label):
    box = sandbox(network={"allow": ["*.good.test"]})
    assert box.run_code(ASK, inputs={"packet": query(b"a", b"good", b"test")}).value == FOUND
    result = box.run_code(ASK, inputs={"packet": query(label, b"good", b"test")})
    assert result.value == NO_SUCH_NAME and result.denials[0].reason.isprintable()


@promise("NET-5")
@native
def test_no_data_leaves_in_a_lookup(sandbox, looked_up):
    box = sandbox(network={"allow": ["*.good.test"], "deny": ["*.bad.good.test"]})
    for name in ("data.evil.test", "data.good.test.evil.test", "data.notgood.test", "data.bad.good.test"):
        assert dial(box, (name, 80)).error.name == "gaierror"
        for kind in (1, 5, 15, 16, 28, 255):  # A, CNAME, MX, TXT, AAAA and ANY.
            assert box.run_code(ASK, inputs={"packet": query(*name.encode().split(b"."), kind=kind)}).ok
    box.run([need_program("curl"), "-s", "http://Listed.Good.Test./"])
    assert set(eventually(lambda: looked_up)) == {"listed.good.test"}


@promise("NET-5")
def test_no_data_leaves_for_a_name_server_of_the_workloads_choice(sandbox):
    box = sandbox(network={"allow": ["good.test"]}, accept_unenforced=["NET-3"])
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        send = "import socket; print('ran'); socket.socket(2, 2).sendto(packet, address)"
        inputs = {"packet": query(b"data", b"test"), "address": server.getsockname()}
        assert box.run_code(send, inputs=inputs).stdout == "ran\n"
        server.sendto(b"the host's", server.getsockname())
        assert server.recv(512) == b"the host's"


@pytest.fixture
def ruled(sandbox, network):
    """A function that gives curl's status code, in a sandbox that may only GET /v1/* of these servers."""

    def ruled(*listed, unlisted=()):
        allow = [{"host": server.address, "methods": ["GET"], "paths": ["/v1/*"]} for server in listed]
        box = sandbox(network=network(*listed, *unlisted, allow=allow))
        curl = need_program("curl"), "-s", "--path-as-is", "-o", "/dev/null", "-w", "%{http_code}"
        return lambda *arguments: int(box.run([*curl, *arguments]).stdout)

    return ruled


@promise("NET-3")
@native
@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("route", [[], ["--noproxy", "*"], ["--http1.0"]], ids=["plain", "noproxy", "1.0"])
def test_every_route_gets_the_same_verdict(ruled, request, scheme, route):
    server, other = map(request.getfixturevalue(scheme), ("listed.test", "unlisted.test"))
    status = ruled(server, unlisted=[other])
    assert status(*route, f"{server.url}/v1/a") == 200
    assert status(*route, f"{server.url}/admin") == status(*route, "-XPUT", f"{server.url}/v1/b") == 403
    assert status(*route, f"{other.url}/v1/a") == 0
    assert status(*route, "--resolve", f"{server.address}:127.0.0.1", f"{server.url}/admin") == 0
    assert (server.paths, other.connections) == (["/v1/a"], 0)


@promise("NET-3")
@native
def test_an_allowed_host_cannot_be_used_as_a_proxy(ruled, http):
    server, other = http("listed.test"), http("unlisted.test")
    status = ruled(server, unlisted=[other])
    assert status(f"{server.url}/v1/a") == 200
    for tunnel in ([], ["--proxytunnel"]):
        assert status("--proxy", server.url, *tunnel, f"{other.url}/v1/a") != 200
    assert (server.paths, other.connections) == (["/v1/a"], 0)


@promise("NET-3")
@native
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_dot_segments_pass_no_path_rule(ruled, request, scheme):
    status = ruled(server := request.getfixturevalue(scheme)())
    assert status(f"{server.url}/x/../v1/a") == 200
    for path in ("/v1/../admin", "/v1/%2e%2e/admin", "/v1/.%2E/admin", "/v1/..%2fadmin", "/v1/..;/admin"):
        assert status(server.url + path) in (400, 403), path
    assert server.paths == ["/v1/a"]


@promise("NET-3")
@native
def test_the_host_header_and_the_tls_name_must_agree(ruled, https):
    status = ruled(server := https("front.test"))
    behind = f"behind.test:{server.port}"
    assert status("-H", f"Host: {server.address}", f"{server.url}/v1/a") == 200
    assert status("-H", f"Host: {behind}", f"{server.url}/v1/b") in (403, 421)
    fronted = "-k", "--connect-to", f"{behind}:{server.address}", "-H", f"Host: {server.address}"
    assert status(*fronted, f"https://{behind}/v1/c") != 200
    assert server.paths == ["/v1/a"]
