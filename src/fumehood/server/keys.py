"""API keys. Only a digest is kept, and no role both runs an agent and approves what it does."""

import hashlib
import secrets
import time
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from sqlalchemy import Connection, Row

from fumehood.server.problems import Problem, not_found
from fumehood.server.store.scope import Scope
from fumehood.server.store.tables import keys

_OVERSEEING = ("approvals", "oversight", "records", "usage")
ROLES = {
    "agent": ("sandboxes", "tools", "usage"),
    "approver": _OVERSEEING,
    "admin": (*_OVERSEEING, "export", "keys", "resume"),
}
LIFETIME = 365 * 86400.0
_PREFIX = "e2b_"  # Some versions of E2B's SDKs refuse a key of any other shape.


class Key(NamedTuple):
    id: str
    digest: str
    tenant: str
    task: str | None
    name: str
    role: str
    scopes: tuple[str, ...]
    created: float
    expires: float | None
    revoked: float | None

    @classmethod
    def of(cls, row: Row[Any]) -> Self:
        return cls(*(row._mapping[name] for name in cls._fields))._replace(scopes=tuple(row.scopes.split()))

    @property
    def fault(self) -> str | None:
        if self.revoked is not None:
            return "the key was revoked"
        return "the key has expired" if self.expires is not None and self.expires <= time.time() else None

    def may(self, scope: str) -> bool:
        return scope in self.scopes and scope in ROLES[self.role]

    def shown(self) -> dict[str, object]:
        return {name: value for name, value in self._asdict().items() if name != "digest"}


def digest_of(secret: str) -> str:
    """A key has 160 random bits, so a fast hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def issue(
    connection: Connection,
    scope: Scope,
    role: str = "agent",
    name: str | None = None,
    scopes: Iterable[str] | None = None,
    lifetime: float | None = LIFETIME,
) -> tuple[Key, str]:
    """The key, for the scope's tenant and task, and its secret, which cannot be had again."""
    if role not in ROLES:
        raise Problem(400, f"there is no role {role!r:.80}; the roles are {', '.join(ROLES)}")
    chosen = ROLES[role] if scopes is None else tuple(dict.fromkeys(scopes))
    if not chosen or not set(chosen) <= set(ROLES[role]):
        raise Problem(400, f"the scopes of an {role}'s key are some of {', '.join(ROLES[role])}")
    secret, id, now = _PREFIX + secrets.token_hex(20), secrets.token_hex(6), time.time()
    expires = None if lifetime is None else now + lifetime
    key = Key(id, digest_of(secret), *scope, name or f"{role}-{id}", role, chosen, now, expires, None)
    connection.execute(keys.insert().values(key._asdict() | {"scopes": " ".join(chosen)}))
    return key, secret


def listed(connection: Connection, scope: Scope) -> list[Key]:
    return [Key.of(row) for row in connection.execute(scope.select(keys).order_by(keys.c.created))]


def revoke(connection: Connection, scope: Scope, id: str) -> Key:
    """Its sandboxes end within a second."""
    connection.execute(
        scope.update(keys).where(keys.c.id == id, keys.c.revoked.is_(None)).values(revoked=time.time())
    )
    if not (row := connection.execute(scope.select(keys).where(keys.c.id == id)).first()):
        raise not_found("key", id)
    return Key.of(row)
