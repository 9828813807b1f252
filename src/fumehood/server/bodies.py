"""The size of a request's body. One that declares too much is refused unread; any other, at the limit."""

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import Message, Receive

from fumehood.policy import format_size

USUAL, UPLOAD = 4 << 20, 1 << 30


class TooLarge(HTTPException):
    """FastAPI lets this kind pass through its parsing as it is."""

    def __init__(self, most: int) -> None:
        super().__init__(413, f"the body is more than {format_size(most)}", {"Connection": "close"})


class Counter:
    def __init__(self, receive: Receive) -> None:
        self._receive, self._count, self.most = receive, 0, USUAL

    async def __call__(self) -> Message:
        message = await self._receive()
        self._count += len(message.get("body", b""))
        if self._count > self.most:
            raise TooLarge(self.most)
        return message


def cap(request: HTTPConnection, most: int) -> None:
    request.state.counter.most = most
    if int(request.headers.get("content-length") or 0) > most:
        raise TooLarge(most)
