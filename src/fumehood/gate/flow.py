"""What a session has seen, and so where it may send things unasked.

No attempt is made to follow data through the model. Once untrusted text has been seen, every destination is
suspect, except one that stands whole in something trusted: the user's prompt, the policy, or a result that
vouches.
"""

import json
import threading
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Protocol
from urllib.parse import urlsplit

from fumehood.decision import Decision
from fumehood.gate.links import canonical, links
from fumehood.gate.plain import leaves, plain_or_text
from fumehood.gate.vouching import is_listed, same, stands_in
from fumehood.policy import Policy
from fumehood.policy.actions import Tool

UNTRUSTED, PRIVATE = "untrusted", "private"
_MOST_REMEMBERED = 256
_LONGEST_REMEMBERED = 1 << 16


class WayOut(Protocol):
    def reconsider(self) -> None:
        """The session has a new label. Return only once whatever now needs asking is closed."""


class Flow:
    def __init__(self, prompt: str) -> None:
        self.labels: dict[str, str] = {}
        """Each with the source that first brought it."""
        self.ways_out: weakref.WeakSet[WayOut] = weakref.WeakSet()
        self._texts: list[tuple[str, frozenset[str]]] = []
        self._values: set[str] = set()
        self._links: set[str] = set()
        self._suspects: deque[tuple[str, str]] = deque(maxlen=_MOST_REMEMBERED)
        self._lock = threading.Lock()
        self.trust(prompt)

    def trust(self, text: str, echoed: frozenset[str] = frozenset()) -> None:
        self._texts.append((text, echoed))
        self._links |= {canonical(link) for link in links(text) if not _echoes(link, echoed)}

    def mark(self, source: str, labels: Iterable[str], result: object = None) -> None:
        """Before the result is handed on."""
        if UNTRUSTED in labels and result is not None:
            text = result if type(result) is str else "\n".join(leaves(plain_or_text(result), keys=True))
            self._suspects.append((source, text[:_LONGEST_REMEMBERED]))
        if new := {label: source for label in labels if label in (UNTRUSTED, PRIVATE)}.keys() - self.labels:
            with self._lock:
                self.labels = dict.fromkeys(new, source) | self.labels
                ways_out = list(self.ways_out)
            for way_out in ways_out:
                way_out.reconsider()

    def add_way_out(self, way_out: WayOut) -> None:
        with self._lock:
            self.ways_out.add(way_out)

    def vouch(self, result: object, arguments: object) -> None:
        """Structured data vouches for each of its values, and plain text for what stands whole in it.

        A tool may repeat what it was asked, as in "no such contact: x", and that vouches for nothing.
        """
        echoed = frozenset(map(str.lower, leaves(arguments)) if UNTRUSTED in self.labels else ())
        data = plain_or_text(result)
        if isinstance(data, str) and data.lstrip()[:1] in ("[", "{"):
            with suppress(ValueError, RecursionError):
                data = json.loads(data)
        if isinstance(data, str):
            self.trust(data, echoed)
            return
        values = {value for value in leaves(data) if not _echoes(value, echoed)}
        self._values |= set(map(same, values))
        self._links |= {canonical(value) for value in values if links(value) == [value]}

    def objection(
        self, name: str, tool: Tool, given: Mapping[str, object], policy: Policy
    ) -> Decision | None:
        """`given` holds the arguments that the model chose."""
        labels = self.labels
        if UNTRUSTED not in labels:
            return None
        seen = f"the session has seen untrusted text from {labels[UNTRUSTED]}"
        named = [(key, value) for key in tool.destinations or () for value in leaves(given.get(key)) if value]
        if tool.tainted == "ask" or (tool.tainted == "ask_if_no_destination" and not named):
            asks = "always" if tool.tainted == "ask" else "when it has no destination"
            return Decision("ask", f"tools.{name}.tainted", f"{seen}, and {name} then asks {asks}")
        if tool.tier == 0 and PRIVATE not in labels:
            return None
        for key, value in self._unvouched(named, given, policy.flow.destinations):
            reason = f"{seen}, and {value!r:.200} in {key} {self._origin(value)}; {_REMEDY}"
            return Decision("ask", f"tools.{name}.destinations", reason)
        return None

    def host_objection(self, host: str, policy: Policy) -> Decision | None:
        """A connection brings untrusted text by itself, so private data is enough to make it suspect."""
        if not (source := self.labels.get(PRIVATE)):
            return None
        if policy.flow.allowed_hosts and any(rule.host == host for rule in policy.network.allow):
            return None
        if self._is_vouched(host, policy.flow.destinations) or host in map(_host_of, list(self._links)):
            return None
        reason = f"the session has seen private data from {source}, and {host!r} {self._origin(host)}"
        return Decision("ask", "flow.destinations", f"{reason}; {_REMEDY}")

    def _unvouched(
        self, named: list[tuple[str, str]], given: Mapping[str, object], listed: tuple[str, ...]
    ) -> Iterator[tuple[str, str]]:
        yield from ((key, value) for key, value in named if not self._is_vouched(value, listed))
        for key, data in given.items():
            for text in leaves(data, keys=True):
                if (key, text) not in named:
                    yield from ((key, link) for link in links(text) if not self._is_vouched(link, listed))

    def _is_vouched(self, value: str, listed: tuple[str, ...]) -> bool:
        return (
            same(value) in self._values
            or canonical(value) in self._links
            or is_listed(value, listed)
            or any(stands_in(value, text) and not _echoes(value, echoed) for text, echoed in self._texts)
        )

    def _origin(self, value: str) -> str:
        sought = canonical(value).lower()
        sources = dict.fromkeys(source for source, text in list(self._suspects) if sought in text.lower())
        if sources:
            return f"came from the result of {', '.join(sources)}"
        return "is not in the user's prompt, the policy or a result that vouches"


_REMEDY = "to allow it unasked, add it to flow.destinations"


def _echoes(value: str, echoed: frozenset[str]) -> bool:
    sought = canonical(value).lower()
    return any(sought in argument for argument in echoed)


def _host_of(link: str) -> str | None:
    try:
        return urlsplit(link if "://" in link else f"//{link}").hostname
    except ValueError:
        return None
