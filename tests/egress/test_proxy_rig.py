"""A `Proxy` with no sandbox around it, for the other test_proxy files, and the life of its connections."""

import asyncio
import http.client
import socket
import threading
from contextlib import ExitStack, suppress

import pytest
from parts import eventually

from fumehood import Policy
from fumehood.egress.proxy import Proxy
from fumehood.egress.rules import Judge, Target
from fumehood.egress.secrets import Secrets


def no_lookups(host):
    raise socket.gaierror(socket.EAI_NONAME, "no such name")


class Rig:
    def __init__(self, loop, stack, ca, network, secrets=None, registries=None, **options):
        policy = Policy.from_dict({"network": network, "secrets": secrets or {}})
        self.loop, self.stack, self.ca, self.records, self.serving = loop, stack, ca, [], []
        self.secrets, judge = Secrets(policy.secrets), Judge(policy.network)
        options.setdefault("resolver", no_lookups)
        self.proxy = Proxy(policy.network, judge, self.secrets, ca, registries, self.record, **options)
        self.listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))

    def record(self, *record):
        self.records.append(record)

    @property
    def refusals(self):
        return [decision for _, _, decision in self.records if decision.effect != "allow"]

    def connect(self, server):
        client = self.stack.enter_context(socket.create_connection(self.listener.getsockname(), 20))
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        (ours := self.listener.accept()[0]).setblocking(False)
        serving = self.proxy.serve(ours, Target(server.name, server.port))
        self.serving.append(asyncio.run_coroutine_threadsafe(serving, self.loop))
        return client

    def open(self, server):
        """With TLS if the server has it."""
        client = self.connect(server)
        if server.context:
            client = self.ca.client_context().wrap_socket(client, server_hostname=server.name)
        return self.stack.enter_context(client)

    def http(self, server):
        connection = http.client.HTTPConnection(server.address)
        connection.sock, connection.auto_open = self.open(server), False
        return connection

    def ask(self, server, path="/", method="GET", body=None, **headers):
        connection = self.http(server)
        connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
        answer = connection.getresponse()
        answer.body = answer.read()
        return answer

    def say(self, server, data):
        """Send bytes, with the server's address for HOST, and return all that comes back."""
        client = self.open(server)
        with suppress(ConnectionError):
            client.sendall(data.replace(b"HOST", server.address.encode()))
        return read_all(client)


def read_all(client):
    data = bytearray()
    with suppress(ConnectionError):
        while more := client.recv(1 << 20):
            data += more
    return bytes(data)


def read_until(client, end):
    data = b""
    while not data.endswith(end):
        data += (more := client.recv(1))
        assert more, data
    return data


def echo(peer):
    while data := peer.recv(1 << 20):
        peer.sendall(data)


@pytest.fixture(name="rig")
def rig_fixture(ca):
    """Any exception that escapes `serve` or reaches the loop fails the test."""
    loop, rigs, errors = asyncio.new_event_loop(), [], []
    loop.set_exception_handler(lambda loop, context: errors.append(context))
    (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()

    async def cancel_all():
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        await asyncio.gather(*(task for task in tasks if task.cancel()), return_exceptions=True)

    with ExitStack() as stack:
        yield lambda *given, **options: rigs.append(Rig(loop, stack, ca, *given, **options)) or rigs[-1]
        asyncio.run_coroutine_threadsafe(cancel_all(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()
    ended = [one for rig in rigs for one in rig.serving if one.done() and not one.cancelled()]
    assert errors + [one.exception() for one in ended if one.exception()] == []


def test_cancelling_closes_both_ends(rig, tcp, network):
    ended = threading.Event()
    server = tcp(lambda peer: (echo(peer), ended.set()))
    proxy = rig(network(server))
    client = proxy.connect(server)
    client.sendall(b"hi\n")
    read_until(client, b"hi\n")
    proxy.serving[0].cancel()
    assert read_all(client) == b""
    assert ended.wait(20)


@pytest.mark.parametrize("methods", [{}, {"methods": ["GET"]}])
def test_serving_ends_when_the_client_leaves(rig, https, network, methods):
    server = https()
    proxy = rig(network(server, allow=[{"host": server.address, **methods}]))
    connection = proxy.http(server)
    connection.request("GET", "/")
    assert connection.getresponse().read() == b"hello"
    connection.close()
    eventually(proxy.serving[0].done)
