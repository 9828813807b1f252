"""One request to an OpenAI-compatible endpoint, bounded in size and time. It follows no redirect."""

import http.client
import json
import socket
import threading
from concurrent.futures import Future
from contextlib import closing, suppress
from urllib.parse import urlsplit

_LARGEST_REPLY = 1 << 20


class Failure(Exception):
    """Its message is ours alone: a server may repeat the key or the text in anything that it says."""


class Endpoint:
    def __init__(self, url: str, key: str | None, timeout: float) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or not _is_token(url):
            raise ValueError("a reviewer's url must be like http://HOST:PORT/v1 or https://HOST/v1")
        if parts.username is not None:
            raise ValueError("a reviewer's url may not hold credentials; pass key=")
        if key is not None and not _is_token(key):
            raise ValueError("a reviewer's key must be printable ASCII without spaces, and not empty")
        if not 0 < timeout < threading.TIMEOUT_MAX:
            raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")
        self._kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        self._address = parts.hostname, parts.port or self._kind.default_port
        self._path = parts.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        self._path += f"?{parts.query}" if parts.query else ""
        self._headers = {"Content-Type": "application/json"}
        self._headers |= {"Authorization": f"Bearer {key}"} if key else {}
        self._timeout = timeout

    def complete(self, request: object) -> str:
        """What the model said. A thread does the I/O, as no socket timeout bounds a look-up or a dribble."""
        reply, sockets, over = Future[bytes](), list[socket.socket](), threading.Event()

        def run() -> None:
            try:
                reply.set_result(self._post(json.dumps(request).encode(), sockets, over))
            except Exception as error:
                reply.set_exception(error)

        threading.Thread(target=run, name="fumehood-reviewer", daemon=True).start()
        try:
            return _content(reply.result(self._timeout))
        except TimeoutError:
            raise Failure(f"no answer in {self._timeout:g} s") from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise Failure(f"the request failed ({type(error).__name__})") from None
        finally:
            over.set()
            for connected in sockets:
                with suppress(OSError):
                    connected.shutdown(socket.SHUT_RDWR)

    def _post(self, body: bytes, sockets: list[socket.socket], over: threading.Event) -> bytes:
        with closing(self._kind(*self._address, timeout=self._timeout)) as connection:
            connection.connect()
            sockets.append(connection.sock)
            if over.is_set():
                raise TimeoutError
            connection.request("POST", self._path, body, self._headers)
            with connection.getresponse() as response:
                if response.status != 200:
                    raise Failure(f"HTTP status {response.status}")
                if len(data := response.read(_LARGEST_REPLY + 1)) > _LARGEST_REPLY:
                    raise Failure("the answer is too large")
                return data


def _is_token(text: str) -> bool:
    return bool(text) and all("!" <= character <= "~" for character in text)


def _content(data: bytes) -> str:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        if isinstance(content := json.loads(data)["choices"][0]["message"]["content"], str):
            return content
    raise Failure("the answer is no chat completion")
