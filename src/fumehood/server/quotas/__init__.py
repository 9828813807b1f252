"""TO BE WRITTEN. These are the calls that the rest of the server makes."""

from typing import TYPE_CHECKING

from fastapi import FastAPI
from sqlalchemy import Connection

if TYPE_CHECKING:
    from fumehood.server.access import Visit
    from fumehood.server.parts import Server
    from fumehood.server.tenants import Account, Tenant


class Quotas:
    def __init__(self, server: "Server") -> None:
        self._server = server

    async def begin(self) -> None: ...

    async def end(self) -> None: ...

    async def check(self) -> None:
        """Raises a 503 while Redis is out of reach."""

    def equip(self, tenant: "Tenant") -> None:
        """Have its gate count tool calls for good, and its sandboxes' proxies meter model calls."""

    async def admit_call(self, visit: "Visit") -> dict[str, str]:
        """Count one request, or raise a 429 with a `rule`. Returns the headers that tell what remains."""
        return {}

    def admit_sandbox(self, connection: Connection, account: "Account", live: int) -> None:
        """The tenant's row is locked, and it has this many live sandboxes."""

    def spend_time(self, connection: Connection, tenant: str, seconds: float) -> str | None:
        """Returns why its sandboxes must now end, if they must."""
        return None

    def hold_bytes(self, connection: Connection, tenant: str, change: int) -> None:
        """Its stored bytes grow or shrink, in the caller's transaction. Growth past its plan is a 429."""


def install(app: FastAPI) -> None:
    pass
