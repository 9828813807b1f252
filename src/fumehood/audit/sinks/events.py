"""Which records are critical, whose they are, and what a sink is told of them. No I/O."""

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from fumehood.escape import printable

Record = Mapping[str, Any]
_PERMISSIONS = ("tenant.create", "tenant.change", "tenant.resume", "key.create", "key.revoke")


class Kind(NamedTuple):
    name: str
    is_warning: bool
    matches: Callable[[Record], object]


def _decided(*actions: str) -> Callable[[Record], bool]:
    return lambda record: record.get("effect") == "allow" and record.get("action") in actions


def _what(record: Record, name: str) -> object:
    return what.get(name) if isinstance(what := record.get("what"), Mapping) else None


def _is_approval(record: Record) -> bool:
    return record.get("effect") == "allow" and str(record.get("reason")).startswith("request ")


KINDS = (
    Kind("quarantine", True, lambda record: record.get("action") == "files.quarantine"),
    Kind("login", True, lambda record: record.get("action") == "login" and record.get("effect") == "deny"),
    Kind("denial", True, lambda record: record.get("effect") == "deny"),
    Kind("question", False, lambda record: record.get("effect") == "ask"),
    Kind("grant", False, _decided("grant.issue", "grant.revoke", "grant.expire")),
    Kind("stop", True, _decided("stop")),
    Kind("resume", False, _decided("resume")),
    Kind("tenant_stop", True, _decided("tenant.stop")),
    Kind("export", True, _decided("export")),
    Kind("permission", True, _decided(*_PERMISSIONS)),
    Kind("approval", False, _is_approval),
    Kind("waiver", True, lambda record: _what(record, "waived")),
    Kind("limit", True, lambda record: record.get("event") == "outcome" and record.get("limit")),
    Kind("recovery", True, lambda record: record.get("event") == "recovery"),
    Kind("gap", True, lambda record: record.get("event") == "gap"),
)


def kind_of(record: Record) -> Kind | None:
    return next((kind for kind in KINDS if kind.matches(record)), None)


def is_for_all(kind: Kind) -> bool:
    """An order holds under every policy of the state folder, and they all share one log."""
    return kind.name in ("grant", "stop", "resume", "recovery")


def goes_by_its_sandbox(record: Record) -> bool:
    """The guard of protected files may work after the sandbox's caller has died, and knows no policy."""
    return record.get("rule") == "files.protect" and "policy" not in record


class Event(NamedTuple):
    id: str
    kind: str
    is_warning: bool
    host: str
    record: Record

    @classmethod
    def of(cls, record: Record, kind: Kind, host: str) -> "Event":
        return cls(f"{record['seq']}-{record['mac']}", kind.name, kind.is_warning, host, record)

    def stand_in(self) -> "Event":
        """It holds nothing that an agent wrote, so a sink that refuses it too is at fault itself."""
        record = {"seq": self.record["seq"], "time": self.record["time"]}
        return Event(f"{self.id}-refused", "refused", True, self.host, record)

    @property
    def text(self) -> str:
        """Only our own words, since a chat would act on an agent's links and mentions."""
        action = printable(str(self.record.get("action", self.kind))[:60])
        about = f" ({action})" * (action != self.kind)
        return f"fumehood on {self.host}: {self.kind}{about}, audit record {self.record['seq']}"

    def encode(self, room: int) -> bytes:
        """One line of JSON in ASCII. Long values are cut until it fits."""
        head = {"type": f"fumehood.{self.kind}", "id": self.id, "timestamp": self.record["time"]}
        head |= {"host": self.host, "text": self.text}
        encoded, size = _json(head | {"data": self.record}), room
        while len(encoded) > room and size:
            size //= 2
            data = {name: _cut(value, size) for name, value in self.record.items()}
            encoded = _json(head | {"cut": True, "data": data if size else {"seq": self.record["seq"]}})
        return encoded


def _json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _cut(value: object, size: int, depth: int = 4) -> object:
    length, count = max(size, 40), size // 8 + 1
    if isinstance(value, str):
        return value if len(value) <= length else value[:length] + "..."
    if isinstance(value, list):
        return [_cut(item, size, depth - 1) for item in value[:count]] if depth else "..."
    if isinstance(value, dict):
        pairs = list(value.items())[:count]
        return {name[:length]: _cut(item, size, depth - 1) for name, item in pairs} if depth else "..."
    return value
