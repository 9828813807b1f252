"""What a session has seen, and so where it may send things unasked.

No attempt is made to follow data through the model. Once untrusted text has been seen, every destination is
suspect, except one that stands whole in something trusted: the user's prompt, the policy, or a result that
vouches.
"""

import json
import re
import threading
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Protocol

from fumehood.decision import Decision
from fumehood.gate.links import canonical, links
from fumehood.gate.plain import leaves, plain_or_text
from fumehood.gate.vouching import Trusted, echo_of, is_listed, mailboxes
from fumehood.policy import Policy
from fumehood.policy.actions import Tool

UNTRUSTED, PRIVATE = "untrusted", "private"
_MOST_SUSPECTS, _MOST_SUSPECT_TEXT = 256, 1 << 20
_MOST_VOUCHED = 1 << 22
_LONGEST_ECHO = 1 << 13
_MOST_SEARCHES = 100
_FIELD = re.compile(r"[a-z][A-Za-z_]*")
_REMEDY = "to allow it unasked, add it to flow.destinations"


class WayOut(Protocol):
    def reconsider(self) -> None:
        """The session has a new label. Return only once whatever now needs asking is closed."""


class Flow:
    def __init__(self, prompt: str) -> None:
        self.labels: dict[str, str] = {}
        """Each with the source that first brought it."""
        self.ways_out: weakref.WeakSet[WayOut] = weakref.WeakSet()
        self._heeded: set[str] = set()
        """The labels for which every way out has been reconsidered."""
        self._trusted = (Trusted(), Trusted(), Trusted())
        """The user's words, which are kept; then newer and older results, which are dropped in turn."""
        self._suspects: deque[tuple[str, str]] = deque()
        self._suspect_text = 0
        self._lock = threading.Lock()
        self.trust(prompt)

    def trust(self, text: str) -> None:
        self._trusted[0].add_text(text)

    def mark(self, source: str, labels: Iterable[str], result: object = None) -> None:
        """Before the result is handed on. A second caller too waits for the ways out to close."""
        brought = {UNTRUSTED, PRIVATE}.intersection(labels)
        if not brought <= self._heeded:
            with self._lock:
                self.labels = dict.fromkeys(brought, source) | self.labels
                ways_out = list(self.ways_out)
            for way_out in ways_out:
                way_out.reconsider()
            self._heeded |= brought
        if UNTRUSTED in brought and result is not None:
            text = result if type(result) is str else "\n".join(leaves(plain_or_text(result), keys=True))
            self._remember(source, text[: _MOST_SUSPECT_TEXT // 2].lower())

    def add_way_out(self, way_out: WayOut) -> None:
        with self._lock:
            self.ways_out.add(way_out)

    def vouch(self, result: object, arguments: object) -> None:
        """Structured data vouches for each of its values, and plain text for what stands whole in it.

        A tool may repeat what it was asked, as in "no such contact: x", and that vouches for nothing.
        """
        echo = echo_of(leaves(arguments, keys=True)) if UNTRUSTED in self.labels else ""
        if len(echo) > _LONGEST_ECHO:
            return
        data = plain_or_text(result)
        if isinstance(data, str) and data.lstrip()[:1] in ("[", "{"):
            with suppress(ValueError, RecursionError):
                data = json.loads(data)
        with self._lock:
            prompts, newer, _ = self._trusted
            if newer.size > _MOST_VOUCHED:
                self._trusted = prompts, Trusted(), newer
            newer = self._trusted[1]
        if isinstance(data, str):
            newer.add_text(data, echo)
        else:
            for value in set(leaves(data)):
                newer.add_value(value, echo)

    def objection(
        self, name: str, tool: Tool, given: Mapping[str, object], policy: Policy
    ) -> Decision | None:
        """`given` holds the arguments that the model chose."""
        labels = self.labels
        if UNTRUSTED not in labels:
            return None
        seen = f"the session has seen untrusted text from {labels[UNTRUSTED]}"
        named = [(key, value) for key in tool.destinations or () for value in _named(given.get(key))]
        if tool.tainted == "ask" or (tool.tainted == "ask_if_no_destination" and not named):
            asks = "always" if tool.tainted == "ask" else "when it has no destination"
            return Decision("ask", f"tools.{name}.tainted", f"{seen}, and {name} then asks {asks}")
        if tool.tier == 0 and PRIVATE not in labels:
            return None
        if suspect := self._first_suspect(_destinations(named, given), policy.flow.destinations):
            reason = f"{seen}, and {suspect}; {_REMEDY}"
            return Decision("ask", f"tools.{name}.destinations", reason)
        return None

    def host_objection(self, host: str, policy: Policy) -> Decision | None:
        """A connection brings untrusted text by itself, so private data is enough to make it suspect."""
        if not (source := self.labels.get(PRIVATE)):
            return None
        is_named = any(rule.host == host for rule in policy.network.allow)
        if policy.flow.allowed_hosts and is_named and host not in policy.unvouched_hosts:
            return None
        if is_listed(host, policy.flow.destinations) or any(
            host in trusted.hosts or trusted.has(host) or trusted.finds(host) for trusted in self._trusted
        ):
            return None
        reason = f"the session has seen private data from {source}, and {host!r} {self._origin(host)}"
        return Decision("ask", "flow.destinations", f"{reason}; {_REMEDY}")

    def _first_suspect(self, destinations: Iterable[tuple[str, str]], listed: tuple[str, ...]) -> str | None:
        sources, searches = self._trusted, 0
        for key, value in destinations:
            if any(trusted.has(value) for trusted in sources) or is_listed(value, listed):
                continue
            if (searches := searches + 1) > _MOST_SEARCHES:
                return (
                    f"{value!r:.200} in {key} is one phrase more than the {_MOST_SEARCHES} that are looked up"
                )
            if any(trusted.finds(value) for trusted in sources):
                continue
            if (parts := mailboxes(value)) == [value]:
                return f"{value!r:.200} in {key} {self._origin(value)}"
            for part in parts:
                if not (any(trusted.has(part) for trusted in sources) or is_listed(part, listed)):
                    return f"{part!r:.200} in {key} {self._origin(part)}"
        return None

    def _remember(self, source: str, text: str) -> None:
        with self._lock:
            self._suspects.append((source, text))
            self._suspect_text += len(text)
            while len(self._suspects) > _MOST_SUSPECTS or self._suspect_text > _MOST_SUSPECT_TEXT:
                self._suspect_text -= len(self._suspects.popleft()[1])

    def _origin(self, value: str) -> str:
        sought = (canonical(value) or value).lower()
        if sources := dict.fromkeys(source for source, text in self._suspects.copy() if sought in text):
            return f"came from the result of {', '.join(sources)}"
        return "is not in the user's prompt, the policy or a result that vouches"


def _named(argument: object) -> Iterator[str]:
    """Its values, and those of its keys that are not spelled like a field, as in `{account: amount}`."""
    if type(argument) is str:
        return filter(None, [argument])
    values = set(leaves(argument))
    return (
        text
        for text in leaves(argument, keys=True)
        if text and (text in values or not _FIELD.fullmatch(text))
    )


def _destinations(named: list[tuple[str, str]], given: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    """Each once, with its argument: those that the tool names, then the links in all the rest."""
    seen = dict.fromkeys(named)
    yield from seen
    for key, data in given.items():
        for text in leaves(data, keys=True):
            if (key, text) not in seen:
                yield from ((key, link) for link in dict.fromkeys(links(text)))
