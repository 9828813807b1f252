"""A sandbox's life, its commands and its cells."""

import json
from typing import Any

from fastapi import Request, Response
from pydantic import BaseModel, Field
from sqlalchemy import Row

from fumehood.server import access
from fumehood.server.access import Visiting, needs
from fumehood.server.api import results
from fumehood.server.api.answers import Body, Json, attended, calling, reach, row_of
from fumehood.server.api.spelling import answer
from fumehood.server.fleet import LONGEST_TIMEOUT, TIMEOUT, Live

router = access.router(prefix="/v1/sandboxes", tags=["sandboxes"])
_SHORTER = "Seconds. It can shorten the policy's limits.time, and never extend it."


class Timeout(Body):
    timeout: float = Field(ge=0, le=LONGEST_TIMEOUT, description="Seconds from now until the sandbox ends.")


class NewSandbox(Body):
    policy: dict[str, Any] | None = Field(
        default=None, description="A document that narrows the tenant's policy."
    )
    timeout: float = Field(default=TIMEOUT, ge=0, le=LONGEST_TIMEOUT, description="Seconds until it ends.")
    metadata: dict[str, str] = Field(default_factory=dict)


class Sandbox(BaseModel):
    id: str
    task: str | None
    key: str = Field(description="The id of the key that made it.")
    metadata: dict[str, str]
    started: float = Field(description="Seconds since 1970, like every time outside a record.")
    expires: float


class Command(Body):
    command: str | list[str] = Field(description="Text goes to bash; a list is an argv.")
    stdin: str | None = None
    env: dict[str, str] | None = None
    cwd: str | None = None
    timeout: float | None = Field(default=None, gt=0, description=_SHORTER)


class Cell(Body):
    code: str
    language: str = "python"
    inputs: dict[str, Any] | None = Field(default=None, description="Variables to set first.")
    timeout: float | None = Field(default=None, gt=0, description=_SHORTER)


def _stored(row: Row[Any]) -> dict[str, object]:
    return {name: row._mapping[name] for name in Sandbox.model_fields} | {
        "metadata": json.loads(row.metadata)
    }


def _held(live: Live) -> dict[str, object]:
    return {name: getattr(live, name) for name in Sandbox.model_fields} | {"key": live.key.id}


@router.post("", status_code=201, response_model=Sandbox)
@needs("sandboxes")
async def create_sandbox(visit: Visiting, body: NewSandbox | None = None) -> Response:
    live = await visit.server.fleet.create(visit, **dict(body or NewSandbox()))
    return Json(_held(live), 201)


@router.get("", response_model=list[Sandbox])
@needs("sandboxes", "oversight")
async def list_sandboxes(visit: Visiting) -> Response:
    """The live ones, the newest first."""
    return answer([_stored(row) for row in await visit.server.fleet.listed(visit.scope)])


@router.get("/{sandbox}", response_model=Sandbox)
@needs("sandboxes", "oversight")
async def get_sandbox(visit: Visiting, sandbox: str) -> Response:
    return Json(_stored(await row_of(visit, sandbox)))


@router.delete("/{sandbox}", status_code=204)
@needs("sandboxes", "oversight")
async def end_sandbox(visit: Visiting, sandbox: str) -> None:
    """Its processes are killed, and its files go with it."""
    await visit.server.fleet.kill(visit, sandbox)


@router.post("/{sandbox}/timeout", response_model=Sandbox)
@needs("sandboxes")
async def set_timeout(visit: Visiting, sandbox: str, body: Timeout) -> Response:
    """Later or sooner. The policy's limits.lifetime holds all the same."""
    live = await reach(visit, sandbox)
    await visit.server.fleet.extend(live, body.timeout)
    return Json(_held(live))


@router.post("/{sandbox}/run", response_model=results.Result)
@needs("sandboxes")
async def run(visit: Visiting, request: Request, sandbox: str, body: Command) -> Response:
    """Waits for the command, and for an approval if it needs one. Hanging up stops it."""
    with calling(live := await reach(visit, sandbox)):
        return answer(results.shown(await attended(request, live.box.run(**dict(body)))))


@router.post("/{sandbox}/run_code", response_model=results.Result)
@needs("sandboxes")
async def run_code(visit: Visiting, request: Request, sandbox: str, body: Cell) -> Response:
    """Variables last from cell to cell. Hanging up interrupts the cell."""
    with calling(live := await reach(visit, sandbox)):
        return answer(results.shown(await attended(request, live.box.run_code(**dict(body)))))
