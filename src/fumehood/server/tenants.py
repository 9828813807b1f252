"""A tenant as it is stored, and what this process holds for it: a ceiling, a gate and a template."""

import json
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from msgspec.structs import replace
from sqlalchemy import Row, func, select

from fumehood.backends.choice import Auto, choose, resolve, shortfalls
from fumehood.backends.interface import Backend
from fumehood.backends.landlock.backend import Landlock
from fumehood.backends.native.backend import Native
from fumehood.backends.plan import make_plan
from fumehood.errors import PolicyError, Unsupported
from fumehood.gate.gate import Gate
from fumehood.gate.session import Session
from fumehood.policy import Policy
from fumehood.policy.actions import Audit
from fumehood.policy.sections import ISOLATIONS
from fumehood.server.problems import Problem
from fumehood.server.store.scope import EVERYONE
from fumehood.server.store.tables import tenants

if TYPE_CHECKING:
    from fumehood.server.parts import Server

_IDLE = 600.0


class Account(NamedTuple):
    tenant: str
    plan: str
    policy: str | None
    stopped: str | None

    @classmethod
    def of(cls, row: Row[Any]) -> Self:
        return cls(*(row._mapping[name] for name in cls._fields))

    def ceiling(self, default: Policy) -> Policy:
        """The operator's sinks hear of a tenant that names none."""
        if self.policy is None:
            return default
        policy = Policy.from_dict(json.loads(self.policy))
        return replace(policy, audit=default.audit) if policy.audit == Audit() else policy


class Tenant:
    """Its sandboxes are forked from a template that has served nobody else."""

    def __init__(self, server: "Server", account: Account) -> None:
        self.name, self.document, self.used = account.tenant, account.policy, time.monotonic()
        self.policy = account.ceiling(server.settings.policy)
        approver = None if self.policy.approvals.webhook else partial(server.approvals.ask, self.name)
        self.gate = Gate(self.policy, approver)
        if not approver and (webhook := self.gate._approver):
            self.gate._approver = server.approvals.unless_stopped(self.name, webhook)
        is_demanding = server.settings.backend == "auto" and self.policy.isolation != ISOLATIONS[0]
        self.backend_name = "container" if is_demanding else server.backend
        self.local = _own(server.backend)
        server.quotas.equip(self)
        server.kit.equip(self)

    @property
    def backend(self) -> Backend | str:
        return self.local if self.local and self.local.name == self.backend_name else self.backend_name

    def session(self, task: str | None, policy: Policy | None = None, gate: Gate | None = None) -> Session:
        """`policy` has been narrowed from the ceiling already."""
        return Session(gate or self.gate, self.name, "", task, policy or self.policy, (), tenant=self.name)

    def rest(self) -> None:
        """Its spares end, and its template does with its last sandbox."""
        if isinstance(self.local, Native):
            self.local.close()


class Tenants:
    def __init__(self, server: "Server") -> None:
        self._server = server
        self._held: dict[str, Tenant] = {}

    def of(self, account: Account) -> Tenant:
        tenant = self._held.get(account.tenant)
        if not tenant or tenant.document != account.policy:
            try:
                fresh = Tenant(self._server, account)
            except PolicyError as error:  # Its text may name the server's files.
                self._server.warn(f"the policy of {account.tenant}: {error}")
                raise Problem(
                    503, "this tenant's policy cannot be loaded; the server's log says why"
                ) from None
            if tenant:
                fresh.local = tenant.local
            tenant = self._held[account.tenant] = fresh
        tenant.used = time.monotonic()
        return tenant

    def take_idle(self, patience: float = _IDLE) -> list[Tenant]:
        idle = [name for name, each in self._held.items() if time.monotonic() - each.used >= patience]
        return [self._held.pop(name) for name in idle]

    async def refuse_sharing(self) -> None:
        """On landlock, all sandboxes are one user's processes in the host's namespaces."""
        server = self._server
        if server.backend != "landlock" or server.settings.share_landlock:
            return
        count = select(func.count()).select_from(tenants)
        if (await server.database.rows(EVERYONE, count))[0][0] > 1:
            raise Unsupported(
                "the landlock back end does not hide one tenant's processes and file names from another, "
                "so it serves only one; allow user namespaces (see `fumehood doctor`), or waive this with "
                "`fumehood serve --share-landlock`"
            )


def backend_for(name: str, policy: Policy, warn: Callable[[str], None]) -> str:
    """Which one runs here. This blocks."""
    trial = Native(spares=0)
    try:
        backend = Auto(trial) if name == "auto" else trial if name == "native" else resolve(name)
        choice = choose(backend, plan := make_plan(policy, None, ()))
        try:
            shortfalls(policy, plan, choice)
        except Unsupported as refusal:
            warn(f"no sandbox can start under the server's own policy: {refusal}")
        return choice.backend.name if name == "auto" else name
    finally:
        trial.close()


def _own(name: str) -> Backend | None:
    return Native() if name == "native" else Landlock() if name == "landlock" else None
