"""RFC 5424 messages. The text is one line of JSON in ASCII, and no field of the header is an agent's."""

import errno
import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from fumehood.audit.sinks.events import Event
from fumehood.audit.sinks.transport import Failure

_AUTHPRIV, _WARNING, _NOTICE = 10, 4, 5  # Daemons keep that facility in a file that few can read.
_PORT = 514
_UDP_BYTES, _BYTES = 2048, 8000  # What the RFC asks a receiver to take, and rsyslog's default.
_BOUNCE_SECONDS = 0.05


class Syslog:
    def __init__(self, place: str) -> None:
        self._place = place
        self._scheme = "unix" if place.startswith("/") else urlsplit(place).scheme
        self.batch = {"unix": 1, "udp": 20, "tcp": 100}[self._scheme]

    def send(self, events: Sequence[Event], timeout: float) -> int:
        messages = [_message(event, _UDP_BYTES if self._scheme == "udp" else _BYTES) for event in events]
        try:
            {"unix": self._unix, "udp": self._udp, "tcp": self._tcp}[self._scheme](messages, timeout)
        except TimeoutError:
            raise Failure("the daemon did not take the message in time") from None
        except UnicodeError:
            raise Failure("its host's name is malformed") from None
        except OSError as error:
            raise Failure(error.strerror or str(error)) from None
        return 0

    def _unix(self, messages: list[bytes], timeout: float) -> None:
        for kind, ending in ((socket.SOCK_DGRAM, b""), (socket.SOCK_STREAM, b"\n")):
            with socket.socket(socket.AF_UNIX, kind) as daemon:
                daemon.settimeout(timeout)
                try:
                    daemon.connect(self._place)
                except OSError as error:
                    if error.errno == errno.EPROTOTYPE and kind == socket.SOCK_DGRAM:
                        continue
                    raise
                for message in messages:
                    daemon.sendall(message + ending)
                return

    def _udp(self, messages: list[bytes], timeout: float) -> None:
        *others, last = socket.getaddrinfo(*self._host(), type=socket.SOCK_DGRAM)
        for family, *_, address in others:
            with suppress(OSError):
                return _send_datagrams(family, address, messages, timeout)
        return _send_datagrams(last[0], last[-1], messages, timeout)

    def _tcp(self, messages: list[bytes], timeout: float) -> None:
        """Syslog has no receipt. A daemon that closes in turn, with no reset, has at least read it all."""
        with socket.create_connection(self._host(), timeout) as daemon:
            daemon.sendall(b"".join(b"%d %b" % (len(message), message) for message in messages))
            daemon.shutdown(socket.SHUT_WR)
            if daemon.recv(1):
                raise Failure("it answered, which no plain syslog daemon does")

    def _host(self) -> tuple[str, int]:
        parts = urlsplit(self._place)
        return parts.hostname or "", parts.port or _PORT


def _send_datagrams(family: int, address: tuple[object, ...], messages: list[bytes], timeout: float) -> None:
    with socket.socket(family, socket.SOCK_DGRAM) as daemon:
        daemon.settimeout(timeout)
        daemon.connect(address)
        for message in messages:
            daemon.send(message)
        daemon.settimeout(_BOUNCE_SECONDS)
        with suppress(TimeoutError):
            daemon.recv(1)  # It raises if the host says that nothing listens there.


def _message(event: Event, room: int) -> bytes:
    priority = _AUTHPRIV * 8 + (_WARNING if event.is_warning else _NOTICE)
    fields = (event.record["time"], event.host, "fumehood", event.record.get("pid"), event.kind, None)
    header = f"<{priority}>1 {' '.join(map(_field, fields))} ".encode()
    return header + event.encode(room - len(header))


def _field(value: object) -> str:
    return re.sub("[^!-~]", "?", str(value or "-"))[:128]
