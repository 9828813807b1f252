"""One signed POST, as Standard Webhooks describes it.

A webhook's URL is often its only credential, so no error made here holds more of it than the host.
"""

import base64
import contextlib
import hmac
import http.client
import socket
import ssl
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Mapping
from typing import Any, NamedTuple

from fumehood.errors import FumehoodError

MAX_REPLY = 65536


class WebhookError(FumehoodError):
    """No complete reply came. The message is safe to show and to record."""


class Reply(NamedTuple):
    """The names of the headers are in lower case. The body is cut at `MAX_REPLY`."""

    status: int
    headers: dict[str, str]
    body: bytes


def signature(secret: str, message_id: str, timestamp: int | str, body: bytes) -> str:
    """The value of `webhook-signature`. The key is what follows `whsec_`, decoded, or else the text."""
    digest = hmac.digest(_key(secret), f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return "v1," + base64.b64encode(digest).decode()


def _key(secret: str) -> bytes:
    if not secret.startswith("whsec_"):
        return secret.encode(errors="surrogateescape")
    with contextlib.suppress(ValueError):
        if key := base64.b64decode(secret.removeprefix("whsec_").rstrip("=") + "=="):
            return key
    raise WebhookError("the webhook's secret starts with whsec_, but what follows is not base64")


def origin(url: str) -> str:
    """The part of a URL that may be shown."""
    try:
        parts = urllib.parse.urlsplit(url)
        if parts.hostname and parts.port != 0 and "@" not in parts.path:
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    except ValueError:
        pass
    return "a malformed URL"


def post(
    url: str,
    body: bytes,
    *,
    secret: str | None,
    message_id: str,
    timeout: float,
    headers: Mapping[str, str] | None = None,
) -> Reply:
    """Returns whatever status came, a redirect too, or raises `WebhookError` within `timeout` in all."""
    timestamp = int(time.time())
    sent = {
        "content-type": "application/json",
        "user-agent": "fumehood",
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        **{name.lower(): value for name, value in (headers or {}).items()},
    }
    if secret:
        sent["webhook-signature"] = signature(secret, message_id, timestamp, body)
    exchange = _Exchange(url, body, sent, timeout)
    exchange.start()
    exchange.join(min(timeout, threading.TIMEOUT_MAX))
    if isinstance(result := exchange.result, Reply):
        return result
    exchange.abandon()
    raise WebhookError(f"{origin(url)}: {result}")


class _Exchange(threading.Thread):
    """A socket's timeout bounds neither a name's lookup nor a reply that drips, so the caller keeps time."""

    def __init__(self, url: str, body: bytes, headers: dict[str, str], timeout: float) -> None:
        super().__init__(name="fumehood-webhook", daemon=True)
        self._url, self._body, self._headers, self._timeout = url, body, headers, timeout
        self._lock, self._abandoned = threading.Lock(), False
        self._socket: socket.socket | None = None
        self.result: Reply | str = f"no reply within {timeout:g} s"

    def run(self) -> None:
        try:
            with _opener(self).open(self._request(), timeout=min(self._timeout, 1e6)) as reply:
                headers = {name.lower(): value for name, value in reply.headers.items()}
                body = reply.read(MAX_REPLY)
                if reply.length and len(body) < MAX_REPLY:
                    raise http.client.IncompleteRead(b"")
                self.result = Reply(reply.status, headers, body)
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", None) if type(error) is urllib.error.URLError else error
            if not isinstance(cause, TimeoutError):
                self.result = _why(cause)
        finally:
            self.abandon()

    def _request(self) -> urllib.request.Request:
        parts = urllib.parse.urlsplit(self._url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError
        login, _, host = parts.netloc.rpartition("@")
        if login:
            pair = urllib.parse.unquote_to_bytes(login if ":" in login else login + ":")
            self._headers.setdefault("authorization", "Basic " + base64.b64encode(pair).decode())
        return urllib.request.Request(parts._replace(netloc=host).geturl(), self._body, self._headers)

    def dial(self, *arguments: Any) -> socket.socket:
        connection = socket.create_connection(*arguments)
        with self._lock:
            if self._abandoned:
                connection.close()
                raise TimeoutError
            self._socket = connection.dup()  # TLS takes the original over.
        return connection

    def abandon(self) -> None:
        with self._lock:
            self._abandoned = True
            if self._socket:
                with self._socket, contextlib.suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)


def _opener(exchange: _Exchange) -> urllib.request.OpenerDirector:
    """Without the handlers that follow redirects, raise for a status or open other schemes."""

    class Handler(urllib.request.HTTPHandler, urllib.request.HTTPSHandler):
        def do_open(self, http_class: Any, req: Any, **options: Any) -> http.client.HTTPResponse:
            def connection(*arguments: Any, **named: Any) -> Any:
                made = http_class(*arguments, **named)
                made._create_connection = exchange.dial
                return made

            return super().do_open(connection, req, **options)

    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler())
    opener.add_handler(urllib.request.UnknownHandler())
    opener.add_handler(Handler())
    return opener


def _why(error: object) -> str:
    """Only the system's own words: those of `http.client` quote the URL, a header or the reply."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate was refused: {error.verify_message}"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {error.reason}"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if isinstance(error, ValueError | http.client.InvalidURL):
        return "the URL, the proxy's URL or a header is malformed"
    if isinstance(error, http.client.HTTPException):
        return "the reply was cut short, or is not HTTP"
    return "the proxy refused the connection, or its URL is not http:// or https://"
