"""Put each network decision on record, and keep the refusals for the result."""

from collections.abc import Callable

from fumehood.decision import Decision
from fumehood.egress.rules import Judge, normalise

Record = Callable[[str, dict[str, object], Decision], object]
MOST_RECORDED, MOST_REPORTED = 1000, 100


class Refusals:
    """A workload can be refused a million times a minute, so a refusal that repeats is recorded once."""

    def __init__(self, judge: Judge, record: Record) -> None:
        self._judge, self._record = judge, record
        self._recorded: set[tuple[object, ...]] = set()
        self._unreported: dict[Decision, None] = {}

    def record(self, action: str, what: dict[str, object], decision: Decision) -> None:
        if decision.effect != "allow":
            if len(self._unreported) < MOST_REPORTED:
                self._unreported[decision] = None
            key = action, decision.rule, *what.values()
            if key in self._recorded or len(self._recorded) > MOST_RECORDED:
                return
            if len(self._recorded) == MOST_RECORDED:
                what = what | {"note": "further refusals of this sandbox are not recorded"}
            self._recorded.add(key)
        self._record(action, what, decision)

    def admit_name(self, asked: bytes, asking: bool = False) -> str | None:
        """A lookup that is allowed is not recorded: nothing leaves until a connection is made."""
        try:
            decision = self._judge.name(name := normalise(asked), asking and not asked.endswith(b".arpa"))
        except ValueError:
            name = asked.decode("latin-1")
            decision = Decision.deny("network", f"{name!a} is not a host name, so it cannot be allowed")
        if decision.effect == "allow":
            return name
        if not name.endswith((".in-addr.arpa", ".ip6.arpa")):  # Programs ask these by themselves.
            self.record("network.lookup", {"host": name}, decision)
        return None

    def take(self) -> list[Decision]:
        """Those since the last call. It may come from any thread."""
        return [denial for denial in list(self._unreported) if self._unreported.pop(denial, True) is None]
