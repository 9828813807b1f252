"""Loopback servers for the egress tests. Import as `from egress.servers import ...`.

A `Web` server keeps what it was asked in `.requests` and answers by path:

    /echo...            the request, as JSON           /body              the request's body
    /redirect?to=URL    302                            /bytes?n=N         N bytes
    /gzip, /deflate     /echo, compressed unasked      /stream            "first", then on `.proceed` "second"
    /ws                 a WebSocket that sends the Authorization header if any, then echoes each message

`routes` go first: a path maps to bytes, to (status, headers, body), or to a function of the handler that
returns one of those or writes its own answer. Any other path is a file of `folder`, or without one "hello".
"""

import base64
import datetime
import gzip
import hashlib
import ipaddress
import json
import socket
import socketserver
import ssl
import threading
import zlib
from contextlib import suppress
from email.message import Message
from http.server import SimpleHTTPRequestHandler
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class CertificateAuthority:
    """What the test servers' certificates come from. `file` is for `network.ca_file`."""

    def __init__(self, folder):
        self.folder, self.file = folder, folder / "ca.pem"
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string(f"CN=test CA {folder.name}")
        signing = x509.KeyUsage(*[False] * 5, True, True, False, False)
        self.file.write_bytes(self._sign(self._name, self._key, x509.BasicConstraints(True, None), signing))

    def _sign(self, subject, key, *extensions):
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        serial = x509.random_serial_number()
        builder = x509.CertificateBuilder(self._name, subject, key.public_key(), serial, now - day, now + day)
        for extension in (
            *extensions,
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    def issue(self, *names):
        """The path of a file with a key and its certificate."""
        key = ec.generate_private_key(ec.SECP256R1())
        private = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        alternatives = x509.SubjectAlternativeName(map(_general_name, names))
        path = self.folder / f"{x509.random_serial_number()}.pem"
        path.write_bytes(private + self._sign(x509.Name.from_rfc4514_string("CN=server"), key, alternatives))
        return path

    def context_for(self, *names):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.issue(*names))
        return context

    def client_context(self):
        return ssl.create_default_context(cafile=self.file)


def _general_name(name):
    with suppress(ValueError):
        return x509.IPAddress(ipaddress.ip_address(name))
    return x509.DNSName(name)


class Server(socketserver.ThreadingTCPServer):
    """Calls `talk(socket)` in a thread for each connection. `address` is an entry for `network.allow`."""

    daemon_threads = True
    request_queue_size = 2048

    def __init__(self, talk, name, context=None):
        super().__init__(("127.0.0.1", 0), None)
        self.talk, self.name, self.context, self.connections = talk, name, context, 0
        self.port = self.server_address[1]
        self.address = f"{name}:{self.port}"
        self.url = f"{'https' if context else 'http'}://{self.address}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def verify_request(self, request, client_address):
        self.connections += 1
        return True

    def finish_request(self, request, client_address):
        with suppress(OSError):
            request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self.context.wrap_socket(request, server_side=True) if self.context else request as peer:
                self.talk(peer)

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class Request(NamedTuple):
    method: str
    path: str
    """As it came, with the query."""
    headers: Message
    body: bytes


class Web(Server):
    def __init__(self, name, context=None, folder=None, routes=None):
        self.folder, self.routes = folder, dict(routes or {})
        self.requests, self.proceed = [], threading.Event()
        super().__init__(lambda peer: Handler(peer, ("", 0), self, directory=folder), name, context)

    @property
    def paths(self):
        return [request.path for request in self.requests]


class Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def answer(self):
        self.body = self._read_body()
        target = self.requestline.split()[1]
        self.server.requests.append(Request(self.command, target, self.headers, self.body))
        path, self.query = target.partition("?")[0], dict(parse_qsl(urlsplit(target).query))
        route = self.server.routes.get(path, getattr(self, "route_" + path[1:].partition("/")[0], None))
        if route is None and self.server.folder:
            return super().do_HEAD() if self.command == "HEAD" else super().do_GET()
        answer = route(self) if path in self.server.routes and callable(route) else route
        answer = b"hello" if route is None else answer() if callable(answer) else answer
        return answer is None or self.reply(*((200, {}, answer) if isinstance(answer, bytes) else answer))

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = answer

    def _read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline() or b"0", 16):
            body += self.rfile.read(size + 2)[:-2]
        while self.rfile.readline().strip():
            pass
        return body

    def reply(self, status, headers, body=None):
        self.send_response(status)
        for name, value in (headers if body is None else {"Content-Length": len(body), **headers}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if body and self.command != "HEAD":
            self.wfile.write(body)

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def route_echo(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        echo = {"method": self.command, "path": self.path, "headers": headers}
        return json.dumps(echo | {"body": self.body.decode("latin-1")}).encode()

    def route_body(self):
        return self.body

    def route_bytes(self):
        return b"x" * int(self.query["n"])

    def route_redirect(self):
        return 302, {"Location": self.query["to"]}, b""

    def route_gzip(self):
        return 200, {"Content-Encoding": "gzip"}, gzip.compress(self.route_echo())

    def route_deflate(self):
        return 200, {"Content-Encoding": "deflate"}, zlib.compress(self.route_echo())

    def route_stream(self):
        self.reply(200, {"Transfer-Encoding": "chunked"})
        self.chunk(b"first\n")
        self.server.proceed.wait(60)
        self.chunk(b"second\n")
        self.chunk(b"")

    def route_ws(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        self.reply(101, {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Accept": accept})
        self.close_connection = True
        if greeting := self.headers.get("Authorization", "").encode():
            half = len(greeting) // 2
            self.wfile.write(frame(greeting[:half], 0x01) + frame(greeting[half:], 0x80))
        while (message := read_frame(self.rfile)) and message[0] != 0x88:
            self.wfile.write(frame(message[1], message[0]))


def frame(payload, first=0x81, masked=False):
    """A WebSocket frame. The mask, if any, is all zeros."""
    size, mask = len(payload), 0x80 * masked
    code, width = (size, 0) if size < 126 else (126, 2) if size < 65536 else (127, 8)
    return (
        bytes([first, mask | code]) + (size.to_bytes(width) if width else b"") + bytes(4 * masked) + payload
    )


def read_frame(file):
    """The first byte and the payload of the next WebSocket frame, or None at the end."""
    if len(head := file.read(2)) < 2:
        return None
    size = head[1] & 0x7F
    size = size if size < 126 else int.from_bytes(file.read(2 if size == 126 else 8))
    mask = file.read(4) if head[1] & 0x80 else bytes(4)
    return head[0], bytes(byte ^ mask[index % 4] for index, byte in enumerate(file.read(size)))
