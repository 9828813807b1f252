"""A tenant's keys, and what it may know of its own policy."""

import time
from typing import Any, Literal

from fastapi import Response
from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, and_, func, or_, select

from fumehood.policy import Policy
from fumehood.policy.actions import languages
from fumehood.policy.document import sections
from fumehood.server import access, keys
from fumehood.server.access import Visiting, needs
from fumehood.server.api.answers import Body
from fumehood.server.api.spelling import answer
from fumehood.server.ceiling import MAY_NAME
from fumehood.server.problems import Problem
from fumehood.server.store import tables
from fumehood.server.store.scope import Scope

router = access.router(prefix="/v1", tags=["identity"])
MOST_KEYS = 1000
Role = Literal["agent", "approver", "admin"]
_SHOWN = MAY_NAME - {"env.set"} | {"users.rate", "users.budget"}


class NewKey(Body):
    role: Role = "agent"
    name: str | None = Field(None, min_length=1, max_length=64, description="Its holder, for the record.")
    scopes: list[str] | None = Field(None, max_length=20, description="Some of its role's; by default all.")
    task: str | None = Field(None, description="It then sees and does only what is this task's.")
    lifetime: float | None = Field(
        None,
        gt=0,
        le=10 * keys.LIFETIME,
        description="Seconds. By default a year, or what its maker has left.",
    )


class Key(BaseModel):
    id: str
    tenant: str
    task: str | None
    name: str
    role: Role
    scopes: list[str]
    created: float
    expires: float | None
    revoked: float | None


class IssuedKey(Key):
    secret: str = Field(description="It is not kept, and cannot be had again.")


class Summary(BaseModel):
    tenant: str
    plan: str
    stopped: str | None = Field(description="Who ordered a stop that still holds, and why.")
    digest: str = Field(description="Of the whole policy, as records name it.")
    policy: dict[str, Any] = Field(description="Its keys that say nothing of the host.")


def _valid() -> ColumnElement[bool]:
    column = tables.keys.c
    return and_(column.revoked.is_(None), or_(column.expires.is_(None), column.expires > time.time()))


@router.get("/keys", response_model=list[Key])
@needs("keys")
async def list_keys(visit: Visiting, state: Literal["valid", "ended"] = "valid") -> Response:
    """The newest first, and at most 1,000. Those that ended were revoked, or have expired."""
    query = visit.scope.select(tables.keys).where(_valid() if state == "valid" else ~_valid())
    query = query.order_by(tables.keys.c.created.desc()).limit(MOST_KEYS)
    rows = await visit.server.database.rows(visit.scope, query, is_slow=True)
    return answer([keys.Key.of(row).shown() for row in rows])


@router.post("/keys", status_code=201, response_model=IssuedKey)
@needs("keys")
async def create_key(visit: Visiting, body: NewKey) -> Response:
    """It cannot outlive its maker or leave its task, and an admin's has no scope that its maker lacks."""
    maker = visit.key
    visit.take_task(body.task)
    if body.name and not body.name.isprintable():
        raise Problem(400, "a key's name must be printable")
    scopes = body.scopes
    if body.role == "admin":
        scopes = list(maker.scopes) if scopes is None else scopes
        if beyond := [scope for scope in keys.ROLES["admin"] if scope in scopes and not maker.may(scope)]:
            raise Problem(
                403, f"this key lacks {', '.join(beyond)}, so an admin's key that it makes must too"
            )
    if body.lifetime and maker.expires and time.time() + body.lifetime > maker.expires:
        left = maker.expires - time.time()
        raise Problem(403, f"a key cannot outlive its maker, which has {left:.0f} seconds left")

    def issue(connection: Connection) -> dict[str, object]:
        whole = Scope(maker.tenant)
        connection.execute(whole.select(tables.tenants).with_for_update())  # So the count holds.
        valid = select(func.count()).where(whole.filter(tables.keys), _valid())
        if connection.execute(valid).scalar_one() >= MOST_KEYS:
            raise Problem(409, f"this tenant has {MOST_KEYS} valid keys already; revoke some")
        key, secret = keys.issue(
            connection, visit.scope, body.role, body.name, scopes, body.lifetime or keys.LIFETIME
        )
        if maker.expires and key.expires and key.expires > maker.expires:
            key = key._replace(expires=maker.expires)
            row = whole.update(tables.keys).where(tables.keys.c.id == key.id)
            connection.execute(row.values(expires=key.expires))
        visit.record("key.create", key.shown())
        return key.shown() | {"secret": secret}

    return answer(await visit.server.database.write(Scope(maker.tenant), issue), 201)


@router.delete("/keys/{id}", response_model=Key)
@needs("keys")
async def revoke_key(visit: Visiting, id: str) -> Response:
    """At once, on every replica. Its sandboxes end within a second. The keys that it made stay."""

    def revoke(connection: Connection) -> dict[str, object]:
        visit.record("key.revoke", shown := keys.revoke(connection, visit.scope, id).shown())
        return shown

    revoked = await visit.server.database.write(visit.scope, revoke)
    visit.server.upkeep.soon()
    return answer(revoked)


@router.get("/policy", response_model=Summary)
@needs("sandboxes", "tools", "oversight")
async def get_policy(visit: Visiting) -> Response:
    """The ceiling of this tenant's sandboxes."""
    account, policy = visit.account, visit.tenant.policy
    return answer(account._asdict() | {"digest": policy.digest, "policy": _summary(policy)})


def _summary(policy: Policy) -> dict[str, Any]:
    """By a list of what may be shown, so that a key added to the schema stays hidden."""
    shown = sections(policy, _SHOWN)
    for stage, filters in shown["filters"].items():
        shown["filters"][stage] = [
            {key: each[key] for key in ("scan", "action", "severity")} for each in filters
        ]
    shown["code"] |= {"languages": languages(policy.code, policy.commands), "modules": policy.code.modules}
    shown["tools"] = {name: {"tier": tool.tier} for name, tool in policy.tools.items()}
    secrets = policy.secrets.items()
    return shown | {"secrets": {name: {"hosts": list(map(str, each.hosts))} for name, each in secrets}}
