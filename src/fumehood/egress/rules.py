"""May this name, connection, address, request or byte go out? Decided without I/O.

The proxy asks in that order, and acts on exactly what was judged. A denial beats a grant. Grants add up: a
request needs one allow rule that admits it and has some rate left. Budgets do not: bytes count against every
rule that matches their target, since a tunnel does not show which rule they serve.
"""

import re
import shlex
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from math import ceil
from typing import NamedTuple

from fumehood.decision import Decision
from fumehood.egress.addresses import carried, off_limits
from fumehood.egress.loans import Loans
from fumehood.policy import Network, Rule, refusals
from fumehood.policy import request_paths as paths
from fumehood.policy.hosts import block, covers, normalise
from fumehood.policy.overlap import no_wider

__all__ = ["Judge", "Target", "matches", "normalise"]

_MOST_REMEMBERED = 1024
_METHOD = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_REQUEST_TARGET = re.compile(rb"\*|/[^\x00-\x20\x7f#]*")


class Target(NamedTuple):
    """Where a connection is to go. The host is a name or an address, as `normalise` returns it."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def matches(rule: Rule, target: Target) -> bool:
    """Whether a rule's host and ports take in the target."""
    return rule.has_port(target.port) and covers(rule.host, target.host)


class _Budget:
    def __init__(self, size: int, refusal: Decision) -> None:
        self.left, self.refusal = size, refusal


class _Bearing(NamedTuple):
    """What bears on one target: the verdict on connecting to it, and the rules and budgets that match."""

    verdict: Decision
    allow: tuple[Rule, ...] = ()
    deny: tuple[Rule, ...] = ()
    budgets: tuple[_Budget, ...] = ()
    is_unlisted: bool = False


class Judge:
    """One sandbox's network rules, and what it has spent of them. It takes no locks."""

    def __init__(self, network: Network, clock: Callable[[], float] = time.monotonic) -> None:
        self._network, self._clock = network, clock
        self._own: tuple[Rule, ...] = ()
        self._loans = Loans({}, {}, {})
        self._leaning: set[tuple[Target, str]] = set()
        self._vouched: set[Target] = set()
        self._known: dict[Target, _Bearing] = {}
        self._sent: dict[Rule, deque[float]] = defaultdict(deque)
        self._budgets: dict[Rule, _Budget] = {}
        self._whole = (_Budget(network.bytes, refusals.all_spent(network.bytes)),) if network.bytes else ()
        self.extend(network.allow)

    def extend(self, rules: Iterable[Rule]) -> None:
        """Add allow rules. One that is there already keeps what it has spent."""
        self._own = tuple(dict.fromkeys((*self._own, *rules)))
        self._added = self._loans.added(self._own)
        self._allow = (*(rule for rule in self._own if rule not in self._loans.granted), *self._added)
        self._lifted = self._loans.lifted(self._network.deny)
        self._deny = tuple(rule for rule in self._network.deny if rule not in self._lifted)
        for rule in self._allow:
            if rule.bytes and rule not in self._budgets:
                self._budgets[rule] = _Budget(rule.bytes, refusals.spent(rule))
        self._known = {}

    def lend(self, loans: Loans) -> Callable[[Target], bool]:
        """Replace the earlier loans. Returns a test of whether a connection may have relied on those."""
        earlier, leaning = {*self._added, *self._lifted}, self._leaning
        self._loans, self._leaning = loans, set()
        self.extend(())
        gone = earlier - {*self._added, *self._lifted}
        astray = {target for target, at in leaning if self.address(target, at).effect != "allow"}
        return lambda target: (
            target in astray or (self.needs_requests(target) and any(matches(r, target) for r in gone))
        )

    def names(self, host: str, unvouched: tuple[str, ...]) -> bool:
        """Whether the policy, a registry or a grant names exactly this host. An approval does not count."""
        own = () if host in unvouched else self._own
        return any(rule.host == host for rule in (*own, *self._loans.granted))

    def is_unlisted(self, target: Target) -> bool:
        return self._bearing(target).is_unlisted

    @property
    def allowed(self) -> tuple[Rule, ...]:
        """The policy's allow rules, then those that were added."""
        return self._allow

    def vouch(self, target: Target) -> None:
        """The user chose this target, so its name may lead to a private address. Denials still hold."""
        self._vouched.add(target)

    def pinned(self, host: str) -> str | None:
        return self._network.hosts.get(host)

    def name(self, host: str, asking: bool = False) -> Decision:
        """May the name be reached on any port? With `asking`, one that is merely unlisted may."""
        if not _is_normal(host):
            return refusals.malformed("host", host)
        allow = [rule for rule in self._allow if covers(rule.host, host)]
        deny = [rule for rule in self._deny if covers(rule.host, host)]
        # If any port is open, so is the first of a granted span, or the one after a denied span.
        ports = [low for rule in allow for low, _ in rule.ports]
        ports += [high + 1 for rule in deny for _, high in rule.ports]
        open_ = (port for port in ports if any(rule.has_port(port) for rule in allow))
        verdicts = [self._bearing(Target(host, port)).verdict for port in open_]
        if verdicts:
            return next((verdict for verdict in verdicts if verdict.effect == "allow"), verdicts[0])
        barred = next((rule for rule in deny if rule.has_port(443) and not _is_selective(rule)), None)
        if barred:
            return refusals.denied(host, barred)
        return (
            Decision.allow("network.ask_unlisted")
            if asking
            else _grantable(refusals.unlisted_name(host), host)
        )

    def connection(self, target: Target) -> Decision:
        bearing = self._bearing(target)
        return next((budget.refusal for budget in bearing.budgets if budget.left <= 0), bearing.verdict)

    def address(self, target: Target, address: str) -> Decision:
        """May the target be dialled at an address that its name resolved to?"""
        bearing = self._bearing(target)
        if bearing.verdict.effect != "allow":
            return bearing.verdict
        try:
            place = Target(normalise(address), target.port)
        except ValueError:
            return refusals.malformed("address", address)
        if not block(place.host):
            return refusals.malformed("address", address)
        refusal = self._bar(target, place, bearing)
        if not refusal and (self._loans.granted or self._lifted):
            self._leaning.add((target, address))
        return refusal or bearing.verdict

    def needs_requests(self, target: Target) -> bool:
        """Must each request be seen, or will a tunnel do?"""
        bearing = self._bearing(target)
        return bool(bearing.deny) or (bool(bearing.allow) and all(map(_is_selective, bearing.allow)))

    def request(self, target: Target, method: str, path: bytes) -> tuple[Decision, bytes]:
        """The verdict, and the request target to send. Where no rule names a path, that is left as it is."""
        verdict, bearing = self.connection(target), self._bearing(target)
        if verdict.effect != "allow":
            return verdict, path
        if not _METHOD.fullmatch(method) or not _REQUEST_TARGET.fullmatch(path):
            return refusals.malformed("request", f"{method} {path.decode('latin-1')}"), path
        allow = [rule for rule in bearing.allow if not _is_selective(rule)] or bearing.allow
        read = paths.Path(path)
        if any(rule.paths for rule in (*allow, *bearing.deny)):
            try:
                read = paths.canonical(path)
            except ValueError as error:
                return refusals.ambiguous(str(target), path, str(error)), path
            path = read.target
        if barred := next((rule for rule in bearing.deny if _forbids(rule, method, read)), None):
            return refusals.denied(refusals.request(str(target), method, path), barred), path
        if not (admitting := [rule for rule in allow if _admits(rule, method, read)]):
            return refusals.unlisted_request(str(target), method, path), path
        return self._take_turn(admitting, target), path

    def spend(self, target: Target, count: int) -> Decision | None:
        """Count bytes, in either direction. A denial means that these went past a budget."""
        refusal = None
        for budget in self._bearing(target).budgets if self._budgets else self._whole:
            budget.left -= count
            if budget.left < 0:
                refusal = budget.refusal
        return refusal

    def _bearing(self, target: Target) -> _Bearing:
        if (bearing := self._known.get(target)) is None:
            if len(self._known) >= _MOST_REMEMBERED:
                self._known = {}
            bearing = self._known[target] = self._weigh(target)
        return bearing

    def _weigh(self, target: Target) -> _Bearing:
        if not _is_normal(target.host) or not 0 < target.port < 65536:
            return _Bearing(refusals.malformed("host and port", str(target)))
        deny = tuple(self._denying(target))
        if barred := next((rule for rule in deny if not _is_selective(rule)), None):
            return _Bearing(refusals.denied(str(target), barred))
        if not (allow := tuple(rule for rule in self._allow if matches(rule, target))):
            return _Bearing(_grantable(refusals.unlisted(str(target)), str(target)), is_unlisted=True)
        if block(target.host) and (kind := off_limits(target.host)):
            allow = tuple(rule for rule in allow if rule.host != "*")
            if not allow:
                return _Bearing(refusals.not_public(str(target), kind))
        budgets = (*self._whole, *(self._budgets[rule] for rule in allow if rule.bytes))
        return _Bearing(self._allowance(min(allow, key=_is_selective), target), allow, deny, budgets)

    def _allowance(self, rule: Rule, target: Target) -> Decision:
        """It says so if a grant or a person had a part in it."""
        why = [
            self._added.get(rule),
            *(why for lifted, why in self._lifted.items() if matches(lifted, target)),
        ]
        return Decision("allow", f"network.allow: {rule}", "; ".join(filter(None, why)))

    def _denying(self, target: Target) -> list[Rule]:
        forms = [target, *(Target(inner, target.port) for inner in carried(target.host))]
        return [rule for rule in self._deny if any(matches(rule, form) for form in forms)]

    def _bar(self, target: Target, place: Target, bearing: _Bearing) -> Decision | None:
        """Requests are judged by name, so another name must be no way around a rule about an address."""
        if barred := next((rule for rule in self._denying(place) if rule not in bearing.deny), None):
            return refusals.denied(f"{target}, at {place.host},", barred)
        if target in self._vouched:
            return None
        if place.host in (target.host, self.pinned(target.host)) or not (kind := off_limits(place.host)):
            return None
        naming = [rule for rule in self._allow if rule.host != "*" and matches(rule, place)]
        if all(any(no_wider(rule, named) for named in naming) for rule in bearing.allow):
            return None
        return refusals.resolves_inward(target.host, place.host, str(place), kind)

    def _take_turn(self, admitting: list[Rule], target: Target) -> Decision:
        """Spend one request, from a rule without a rate if there is one. The window slides."""
        now, waits = self._clock(), {}
        for rule in sorted(admitting, key=lambda rule: bool(rule.rate)):
            if not rule.rate:
                return self._allowance(rule, target)
            sent = self._sent[rule]
            while sent and sent[0] + rule.rate.seconds <= now:
                sent.popleft()
            if len(sent) < rule.rate.count:
                sent.append(now)
                return self._allowance(rule, target)
            waits[rule] = ceil(sent[0] + rule.rate.seconds - now)
        return refusals.too_fast(*min(waits.items(), key=lambda wait: wait[1]))


def _grantable(refusal: Decision, entry: str) -> Decision:
    command = f"fumehood grant network.allow {shlex.quote(entry)} --for 10min --reason WHY"
    return refusal._replace(reason=f"{refusal.reason}; for a while, `{command}`")


def _is_normal(host: str) -> bool:
    try:
        return normalise(host) == host
    except ValueError:
        return False


def _is_selective(rule: Rule) -> bool:
    return bool(rule.methods or rule.paths or rule.rate)


def _admits(rule: Rule, method: str, path: paths.Path) -> bool:
    return (not rule.methods or method in rule.methods) and (not rule.paths or paths.surely(rule.paths, path))


def _forbids(rule: Rule, method: str, path: paths.Path) -> bool:
    named = not rule.methods or method.upper() in rule.methods
    return named and (not rule.paths or paths.possibly(rule.paths, path))
