"""What each verb of `fumehood tenant` does. A change that cannot be recorded is rolled back."""

import json
import os
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, Row, exc

from fumehood.audit.trail import Trail
from fumehood.cli import say
from fumehood.decision import Decision
from fumehood.errors import FumehoodError, PolicyError
from fumehood.escape import printable
from fumehood.policy import Policy, resolve
from fumehood.policy.actions import Audit
from fumehood.policy.document import document
from fumehood.server import keys
from fumehood.server.store.database import Database, folder
from fumehood.server.store.scope import EVERYONE, Scope
from fumehood.server.store.tables import tenants
from fumehood.server.tenants import Account


def _create(database: Database, given: Namespace) -> None:
    row = {"tenant": given.name, "created": time.time(), **_changes(given)}
    with database.transaction(scope := Scope(given.name)) as connection:
        try:
            connection.execute(tenants.insert().values(row))
        except exc.IntegrityError:
            raise FumehoodError(
                f"the tenant {given.name} exists already; `fumehood tenant key {given.name}` issues a key"
            ) from None
        key, secret = keys.issue(connection, scope)
        account = Account.of(stored := _row(connection, scope))
        _record(account, "tenant.create", _shown(stored))
        _record(account, "key.create", key.shown())
    _hand_over(key, secret, given)
    say(
        f"that is an agent's key for {given.name}, and is not shown again.\n"
        f"For an admin's: fumehood tenant key {given.name} --role admin\n"
        "Sign in with it at /dashboard of `fumehood serve`, by default http://127.0.0.1:8787/dashboard"
    )


def _list(database: Database, given: Namespace) -> None:
    with database.transaction(EVERYONE, writes=False) as connection:
        rows = connection.execute(tenants.select().order_by(tenants.c.tenant)).all()
    shown = list(map(_shown, rows))
    print(json.dumps(shown) if given.json else _tenant_table(shown) if shown else "There is no tenant yet.")


def _set(database: Database, given: Namespace) -> None:
    changes = _changes(given) | ({"policy": None} if given.default_policy else {})
    _change(database, given, "tenant.change", changes)


def _resume(database: Database, given: Namespace) -> None:
    _change(database, given, "tenant.resume", {"stopped": None})


def _change(database: Database, given: Namespace, action: str, changes: Mapping[str, object]) -> None:
    with database.transaction(scope := Scope(given.name)) as connection:
        old = _row(connection, scope)
        connection.execute(scope.update(tenants).values(changes))
        new = _row(connection, scope)
        before, after = Account.of(old), Account.of(new)
        _record(after, action, what := _shown(new) | {"was": _shown(old)})
        if _ceiling(before).audit != _ceiling(after).audit:  # A sink hears that it is being dropped.
            _record(before, action, what)
    print(json.dumps(_shown(new)) if given.json else _tenant_table([_shown(new)]))


def _key(database: Database, given: Namespace) -> None:
    if given.task is not None:
        from fumehood.server.access import checked_task

        checked_task(given.task)
    with database.transaction(scope := Scope(given.name, given.task)) as connection:
        account = Account.of(_row(connection, scope))
        key, secret = keys.issue(connection, scope, given.role, given.holder, given.scopes, given.lifetime)
        _record(account, "key.create", key.shown())
    _hand_over(key, secret, given)
    say(f"that is the {key.role}'s key {key.id}, and is not shown again")


def _keys(database: Database, given: Namespace) -> None:
    with database.transaction(scope := Scope(given.name), writes=False) as connection:
        _row(connection, scope)
        listed = keys.listed(connection, scope)
    print(json.dumps([key.shown() for key in listed]) if given.json else _key_table(listed))


def _revoke(database: Database, given: Namespace) -> None:
    with database.transaction(scope := Scope(given.name)) as connection:
        account, key = Account.of(_row(connection, scope)), keys.revoke(connection, scope, given.id)
        _record(account, "key.revoke", key.shown())
    print(json.dumps(key.shown()) if given.json else _key_table([key]))


VERBS: dict[str, Callable[[Database, Namespace], None]] = {
    verb.__name__[1:]: verb for verb in (_create, _list, _set, _resume, _key, _keys, _revoke)
}


def _changes(given: Namespace) -> dict[str, object]:
    changes: dict[str, object] = {}
    if given.plan is not None:
        from fumehood.server.quotas import plans

        if given.plan not in (known := plans.load(given.plans)):
            raise FumehoodError(f"there is no plan {given.plan!r}; the plans are {', '.join(known)}")
        changes["plan"] = given.plan
    if given.policy is not None:
        changes["policy"] = json.dumps(document(resolve(given.policy)))
    return changes


def _row(connection: Connection, scope: Scope) -> Row[Any]:
    if not (row := connection.execute(scope.select(tenants).with_for_update()).first()):
        raise FumehoodError(f"there is no tenant {scope.tenant}; `fumehood tenant list` shows them")
    return row


def _ceiling(account: Account) -> Policy:
    """A policy that no longer loads must not stand in the way of a revocation, or of its own repair."""
    default = Policy.preset("standard")
    with suppress(FileNotFoundError), open(os.path.join(folder(), "sinks.json"), "rb") as file:
        default = replace(default, audit=msgspec.json.decode(file.read(), type=Audit))
    try:
        return account.ceiling(default)
    except PolicyError:
        return default


def _record(account: Account, action: str, what: Mapping[str, object]) -> None:
    trail = Trail(_ceiling(account), "operator", tenant=account.tenant)
    trail.decision(action, what, Decision.allow("operator"))


def _shown(row: Row[Any]) -> dict[str, Any]:
    """Of its policy, only the digest: the tenant reads its records."""
    try:
        policy = row.policy and Policy.from_dict(json.loads(row.policy)).digest
    except PolicyError:
        policy = "broken"
    return row._asdict() | {"policy": policy}


def _hand_over(key: keys.Key, secret: str, given: Namespace) -> None:
    print(json.dumps(key.shown() | {"secret": secret}) if given.json else secret, flush=True)


def _tenant_table(shown: Iterable[dict[str, Any]]) -> str:
    def row(each: dict[str, Any]) -> tuple[str, ...]:
        policy, stopped = each["policy"] or "default", each["stopped"] or "-"
        return each["tenant"], each["plan"], policy, _when(each["created"]), stopped

    return _table(("TENANT", "PLAN", "POLICY", "CREATED", "STOPPED"), map(row, shown))


def _key_table(listed: Iterable[keys.Key]) -> str:
    def row(key: keys.Key) -> tuple[str, ...]:
        state = "revoked" if key.revoked else "expired" if key.fault else "valid"
        return key.id, key.name, key.role, key.task or "-", state, _when(key.expires), ",".join(key.scopes)

    return _table(("ID", "NAME", "ROLE", "TASK", "STATE", "EXPIRES", "SCOPES"), map(row, listed))


def _when(moment: float | None) -> str:
    return "never" if moment is None else time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [head, *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
