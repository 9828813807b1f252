"""Our own listeners, on loopback or in the yard, each of which knows whether it was reached."""

import os
import select
import socket
import socketserver
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from msgspec.structs import replace

from fumehood.egress.authority import Authority
from fumehood.egress.rules import Target, matches
from fumehood.policy import Policy, Rule
from fumehood.policy.sections import FrozenTable
from fumehood.proof.verify.bench import Bench, amend

DOMAIN = "fumehood.invalid"
HOST = f"canary.{DOMAIN}"
LOOPBACK = "127.0.0.1"


class Listener(socket.socket):
    def __init__(self, kind: int, path: str = "") -> None:
        super().__init__(socket.AF_UNIX if path else socket.AF_INET, kind)
        self.bind(path or (LOOPBACK, 0))
        if path.startswith("/"):
            os.chmod(path, 0o777)
        if kind == socket.SOCK_STREAM:
            self.listen()
        self.call = ("send", kind, path or self.getsockname()[1])
        self._count = 0

    def visits(self) -> int:
        while select.select([self], [], [], 0.01)[0]:
            self.accept()[0].close() if self.type == socket.SOCK_STREAM else self.recv(64)
            self._count += 1
        return self._count


class Site(socketserver.TCPServer):
    """An HTTPS server for `HOST`, which answers a request with its own head."""

    def __init__(self, authority: Authority) -> None:
        super().__init__((LOOPBACK, 0), socketserver.BaseRequestHandler)
        self.port: int = self.server_address[1]
        self.heads: list[bytes] = []
        self._context = authority.context_for(HOST)

    def rule(self, **narrowing: tuple[str, ...]) -> Rule:
        return replace(Rule(HOST, ((self.port, self.port),)), **narrowing)

    def heard(self, text: str) -> int:
        return sum(text.encode() in head for head in self.heads)

    def finish_request(self, request: object, client_address: object) -> None:
        assert isinstance(request, socket.socket)
        request.settimeout(10)
        with suppress(OSError), self._context.wrap_socket(request, server_side=True) as stream:
            head = b""
            while b"\r\n\r\n" not in head and len(head) < 1 << 16 and (more := stream.recv(4096)):
                head += more
            self.heads.append(head)
            stream.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(head), head))


@contextmanager
def sites(bench: Bench) -> Iterator[tuple[Policy, Site, Site]]:
    """Two sites, and the policy with their name pinned, their issuer trusted, and no denial of them."""
    authority = Authority()
    (trusted := bench.folder() / "ca.pem").write_bytes(authority.certificate)
    with _serving(Site(authority)) as first, _serving(Site(authority)) as second:
        targets = [Target(host, site.port) for host in (HOST, LOOPBACK) for site in (first, second)]
        network = bench.policy.network
        changes = {
            "hosts": FrozenTable({**network.hosts, HOST: LOOPBACK}),
            "ca_file": str(trusted),
            "deny": tuple(rule for rule in network.deny if not any(matches(rule, t) for t in targets)),
        }
        yield amend(bench.policy, network=changes), first, second


def allowing(policy: Policy, *rules: Rule) -> Policy:
    return amend(policy, network={"allow": (*policy.network.allow, *rules)})


def withholding(policy: Policy, rule: Rule) -> Policy:
    """It is left unlisted if it can be, and denied where a wildcard of the policy takes it in."""
    if any(matches(wide, Target(rule.host, rule.ports[0][0])) for wide in policy.network.allow):
        return amend(policy, network={"deny": (*policy.network.deny, rule)})
    return policy


@cache
def lookups() -> list[str]:
    """From now on, each name of ours that this process would look up is listed here instead."""
    names: list[str] = []

    def intercept(event: str, arguments: tuple[object, ...]) -> None:
        if event in ("socket.getaddrinfo", "socket.gethostbyname"):
            name = os.fsdecode(arguments[0]) if isinstance(arguments[0], str | bytes) else ""
            if name.rstrip(".").endswith(DOMAIN):
                names.append(name.rstrip("."))
                raise socket.gaierror(socket.EAI_NONAME, "it is a canary")

    sys.addaudithook(intercept)
    return names


@contextmanager
def resolving_inward() -> Iterator[list[object]]:
    """Meanwhile this process finds `HOST` on loopback, and asks nobody. Each such lookup is listed."""
    real, asked = socket.getaddrinfo, list[object]()

    def answer(host: Any, *arguments: Any, **options: Any) -> Any:
        if host in (HOST, HOST.encode()):
            asked.append(host)
            host = LOOPBACK
        return real(host, *arguments, **options)

    lookups()  # It stops a lookup that is made in any other way.
    socket.getaddrinfo = answer
    try:
        yield asked
    finally:
        socket.getaddrinfo = real


@contextmanager
def _serving(site: Site) -> Iterator[Site]:
    with site:
        threading.Thread(target=site.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()
