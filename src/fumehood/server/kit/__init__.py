"""What the server keeps for tenants, and the ready tools with which agents reach it: storage and SQL."""

import asyncio
import copy
from contextlib import suppress
from typing import TYPE_CHECKING

from fastapi import FastAPI

from fumehood.gate.gate import Gate
from fumehood.server.kit.objects import Objects
from fumehood.server.kit.sql import Sql
from fumehood.server.kit.tools import NAMES, Tools
from fumehood.server.problems import Problem

if TYPE_CHECKING:
    from fumehood.server.parts import Server
    from fumehood.server.tenants import Tenant

_PACE = 5.0


class Kit:
    def __init__(self, server: "Server") -> None:
        """This blocks."""
        self.objects, self._sql = Objects(server), Sql(server)

    async def begin(self) -> None:
        self._keeping = asyncio.create_task(self._keep())

    async def end(self) -> None:
        self._keeping.cancel()
        await asyncio.wait([self._keeping])
        await self._sql.rest(0)

    def equip(self, tenant: "Tenant") -> None:
        Tools(tenant.name, self.objects, self._sql).register(tenant.gate)

    def withhold(self, gate: Gate) -> Gate:
        """A copy without the tools, for the sandboxes of a key that may not call them itself."""
        bare = copy.copy(gate)
        bare._tools = {name: entry for name, entry in gate._tools.items() if name not in NAMES}
        return bare

    async def _keep(self) -> None:
        while True:
            await self._sql.rest()
            with suppress(Problem):
                await self.objects.sweep()
            await asyncio.sleep(_PACE)


def install(app: FastAPI) -> None:
    from fumehood.server.kit.routes import router  # Which needs the server, which needs `Kit`.

    app.include_router(router)
