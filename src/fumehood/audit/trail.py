"""What one sandbox or session writes to the audit log. It holds no more of it, so any thread may keep it."""

import os
import warnings
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from fumehood.audit.redacting import redactor
from fumehood.audit.writer import open_log
from fumehood.decision import Decision
from fumehood.errors import AuditError, FumehoodWarning
from fumehood.policy import Policy

_OUR_OWN = ("sandbox.create", "sandbox.close")
_LONGEST_ERROR = 500


class Trail:
    def __init__(self, policy: Policy, user: str | None = None, **subject: str | None) -> None:
        """The subject is any of `sandbox`, `session` and `task`, and what a server knows of its client."""
        self._digest, self._user = policy.digest, user or account()
        self._subject: dict[str, object] = {name: value for name, value in subject.items() if value}
        self._log, self._pid = open_log(), os.getpid()
        self.scrub: Callable[[Any], Any] | None = None
        self._redact = redactor(policy.filters.audit)
        for name in ("task", "user_agent"):
            if name in self._subject:
                self._subject[name] = self._redact(self._subject[name])
        if (audit := policy.audit).syslog or audit.webhook or audit.otlp:
            from fumehood.audit.sinks import waking

            sinks = waking.enrol(self._log.state, audit)
            self._subject["sinks"] = [sink.id for sink in sinks]
            for sink in sinks:
                waking.watch(sink)

    def hidden(self, data: Any) -> Any:
        """As it may be recorded. Cut it only afterwards, since half a secret would not be recognised."""
        return self._redact(self.scrub(data) if self.scrub else data)

    def decision(self, action: str, what: Mapping[str, object], decision: Decision) -> int:
        """Returns the number that its outcome refers to, or raises `AuditError`."""
        record: dict[str, object] = {
            "event": "decision",
            "user": self._user,
            "pid": self._pid,
            **self._subject,
            "action": action,
            "what": what if action in _OUR_OWN else self._redact(what),
            "effect": decision.effect,
            "rule": decision.rule,
            "policy": self._digest,
        }
        if decision.reason:
            record["reason"] = self._redact(decision.reason)
        return self._log.append(self.scrub(record) if self.scrub else record)

    def outcome(self, action: str, ticket: int, outcome: dict[str, object]) -> None:
        """The work is done, so its result is not thrown away. The next action will be refused."""
        record = {"event": "outcome", **self._subject, "action": action, "of": ticket, **outcome}
        try:
            if "error" in record:
                record["error"] = self.hidden(record["error"])[:_LONGEST_ERROR]
            self._log.append(self.scrub(record) if self.scrub else record)
        except AuditError as error:
            warnings.warn(f"the outcome of {action} was not recorded: {error}", FumehoodWarning, stacklevel=1)


def failed(error: BaseException) -> dict[str, object]:
    return {"ok": False, "error": f"{type(error).__name__}: {error}"}


def account() -> str:
    """Who runs this process."""
    return _user_name(os.getuid())


@cache
def _user_name(uid: int) -> str:
    import pwd

    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
