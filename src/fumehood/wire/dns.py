"""As much DNS as it takes to answer one question. The guest uses it too, so it needs no library."""

RESOLVER = "127.0.0.53"
FAILURE, NO_SUCH_NAME = 2, 3
LARGEST_QUERY = 512

_HEADER, _LONGEST_NAME, _LONGEST_LABEL = 12, 255, 63
_ADDRESS = b"\x00\x01\x00\x01"  # Type A, class IN.
_THE_NAME_ASKED, _AN_HOUR = b"\xc0\x0c", (3600).to_bytes(4)


class Query:
    def __init__(self, packet: bytes, labels: list[bytes]) -> None:
        """`packet` ends with the question."""
        self._packet = packet
        self.name = b".".join(label.replace(b".", b"\\.") for label in labels)
        self.wants_address = packet.endswith(_ADDRESS)

    def answer(self, error: int = 0, address: bytes = b"") -> bytes:
        flags = bytes([0x84 | self._packet[2] & 1, 0x80 | error])
        counts = bytes([0, 1, 0, bool(address), 0, 0, 0, 0])
        record = address and _THE_NAME_ASKED + _ADDRESS + _AN_HOUR + b"\x00\x04" + address
        return self._packet[:2] + flags + counts + self._packet[_HEADER:] + record


def parse(packet: bytes) -> Query | None:
    """None unless it is a plain query with one question."""
    if packet[4:6] != b"\x00\x01" or packet[2] & 0xF8:
        return None
    labels: list[bytes] = []
    at = _HEADER
    while at < min(len(packet), _HEADER + _LONGEST_NAME) and (size := packet[at]) <= _LONGEST_LABEL:
        if not size:
            return Query(packet[: at + 5], labels) if at + 5 <= len(packet) else None
        labels.append(packet[at + 1 : (at := at + 1 + size)])
    return None
