"""Answer a sandbox's DNS queries without asking anyone.

Each allowed name gets an address of its own from a range that is reserved for tests, and that leads nowhere.
A connection to such an address tells us the name again. Only then is it looked up outside.
"""

from collections.abc import Callable
from ipaddress import IPv4Address

from fumehood.wire import dns

_FIRST = IPv4Address("198.18.0.1")
MOST_NAMES = 1 << 14


class Names:
    def __init__(self, admit: Callable[[bytes], str | None]) -> None:
        """`admit` gives a name in its normal form, if it may be reached."""
        self._admit = admit
        self._addresses: dict[str, IPv4Address] = {}
        self._names: dict[str, str] = {}

    def name_at(self, address: str) -> str | None:
        return self._names.get(address)

    def answer(self, packet: bytes) -> bytes | None:
        if not (query := dns.parse(packet)):
            return None
        if not (name := self._admit(query.name)):
            return query.answer(dns.NO_SUCH_NAME)
        if not query.wants_address:
            return query.answer()
        if name not in self._addresses:
            if len(self._addresses) >= MOST_NAMES:
                return query.answer(dns.FAILURE)
            self._addresses[name] = address = _FIRST + len(self._addresses)
            self._names[str(address)] = name
        return query.answer(address=self._addresses[name].packed)
