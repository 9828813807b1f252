"""TO BE WRITTEN: the ready tools, storage and SQL. These are the calls that the rest of the server makes."""

from typing import TYPE_CHECKING

from fastapi import FastAPI

if TYPE_CHECKING:
    from fumehood.server.parts import Server
    from fumehood.server.tenants import Tenant


class Kit:
    def __init__(self, server: "Server") -> None:
        self._server = server

    async def begin(self) -> None: ...

    async def end(self) -> None: ...

    def equip(self, tenant: "Tenant") -> None:
        """Register the tools on its gate."""


def install(app: FastAPI) -> None:
    pass
