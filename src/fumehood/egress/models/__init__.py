"""Meter a sandbox's calls to models. None of it is loaded unless a server has given the gate an `Accountant`.

`hosts` says which connections must be looked into. A `request` is read whole, and is paid for by an estimate
before any of it is sent. The `answer` then says what it did use. If it does not, for whatever reason, the
estimate stands, so nothing is gained by hiding the answer from us.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from fumehood.decision import Decision
from fumehood.errors import Denied
from fumehood.policy import Rule


class Usage(NamedTuple):
    model: str
    input: int = 0
    """With those of a cache."""
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    is_estimate: bool = False


class Refused(Denied):
    """It is answered as a model's own API would: with this status, and in JSON."""

    def __init__(
        self, decision: Decision, status: int = 403, headers: Mapping[str, str] | None = None, **more: object
    ) -> None:
        super().__init__(decision)
        self.status, self.headers, self.more = status, headers or {}, more


class Accountant(Protocol):
    """One tenant's. It is called on the egress loop."""

    hosts: tuple[Rule, ...]
    held: int
    """Bytes of requests that are in our memory."""

    async def admit(self, host: str, estimate: Usage) -> Callable[[Usage], None]:
        """Count a call and charge the estimate, or raise `Refused`. Tell the result what was used, once."""
