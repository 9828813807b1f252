"""What the server keeps for tenants, and the ready tools with which agents reach it: storage and SQL."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from fastapi import FastAPI

from fumehood.server.kit.objects import Objects
from fumehood.server.problems import Problem

if TYPE_CHECKING:
    from fumehood.server.parts import Server
    from fumehood.server.tenants import Tenant

_PACE = 5.0


class Kit:
    def __init__(self, server: "Server") -> None:
        """This blocks."""
        self._server, self.objects = server, Objects(server)

    async def begin(self) -> None:
        self._keeping = asyncio.create_task(self._keep())

    async def end(self) -> None:
        self._keeping.cancel()
        await asyncio.wait([self._keeping])

    def equip(self, tenant: "Tenant") -> None:
        """Register the tools on its gate."""

    async def _keep(self) -> None:
        while True:
            with suppress(Problem):
                await self.objects.sweep()
            await asyncio.sleep(_PACE)


def install(app: FastAPI) -> None:
    pass
