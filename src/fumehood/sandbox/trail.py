"""What one sandbox writes to the audit log. It holds no more of it, so any thread may keep it."""

import os
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

from fumehood.audit import open_log
from fumehood.decision import Decision
from fumehood.errors import AuditError, FumehoodWarning


class Trail:
    def __init__(self, sandbox: str, digest: str) -> None:
        self._sandbox, self._digest = sandbox, digest
        self._log, self._pid = open_log(), os.getpid()
        self.scrub: Callable[[Any], Any] | None = None

    def decision(self, action: str, what: dict[str, object], decision: Decision) -> int:
        """Returns the number that its outcome refers to, or raises `AuditError`."""
        record = {
            "event": "decision",
            "user": user_name(os.getuid()),
            "pid": self._pid,
            "sandbox": self._sandbox,
            "action": action,
            "what": what,
            "effect": decision.effect,
            "rule": decision.rule,
            "policy": self._digest,
        }
        if decision.reason:
            record["reason"] = decision.reason
        return self._log.append(self.scrub(record) if self.scrub else record)

    def outcome(self, action: str, ticket: int, outcome: dict[str, object]) -> None:
        """The work is done, so its result is not thrown away. The next action will be refused."""
        record = {"event": "outcome", "sandbox": self._sandbox, "action": action, "of": ticket, **outcome}
        try:
            self._log.append(self.scrub(record) if self.scrub else record)
        except AuditError as error:
            warnings.warn(f"the outcome of {action} was not recorded: {error}", FumehoodWarning, stacklevel=1)


@cache
def user_name(uid: int) -> str:
    import pwd

    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
