"""`guest.calling` with no sockets: a call is an import of the component, and is answered at once."""

import wit_world  # type: ignore[import-not-found]


class Connection:
    answer = b""

    def fileno(self) -> int:
        return -1

    def close(self) -> None:
        """It holds nothing."""


def connect(door: int) -> Connection:
    return Connection()


def ask(connection: Connection, request: bytes) -> None:
    connection.answer = wit_world.call(request.decode("latin-1")).encode("latin-1")


def hear(connection: Connection) -> bytes:
    answer, connection.answer = connection.answer, b""
    return answer
