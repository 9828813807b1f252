"""What a host's name means: its one canonical spelling, and which patterns cover it.

A policy's entries and a workload's requests go through the same `normalise`, so what is matched is what is
dialled. A pattern is `*`, `*.name`, a name, an address or a CIDR. Names and addresses never cover each other.
"""

import re
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from fumehood.policy.mistakes import shown

Address = IPv4Address | IPv6Address
Block = IPv4Network | IPv6Network

_LABEL = r"(?!-)[a-z0-9_-]{1,63}(?<!-)"
_NAME = re.compile(rf"(?:{_LABEL}\.)*{_LABEL}")
# C libraries and browsers take a name that ends in a number for an address: 2130706433, 0x7f.1, 0177.0.0.1.
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_LONGEST_NAME = 253
# The two editions of IDNA send these letters to different hosts.
_TWO_READINGS = "\u00df\u1e9e\u03c2"


def normalise(name: str | bytes) -> str:
    """A name in lower-case ASCII without its trailing dot, or a canonical address; else `ValueError`."""
    text = name.decode("utf-8", "surrogateescape") if isinstance(name, bytes) else name
    try:
        return _normalise(text)
    except ValueError as error:
        raise ValueError(f"{shown(text)} is not a host name: {error}") from None


@lru_cache(maxsize=1024)
def _normalise(text: str) -> str:
    if len(text) > 4 * _LONGEST_NAME:
        raise ValueError("it is too long")
    if not text.isprintable():
        raise ValueError("it holds a control or invisible character")
    if ":" in text:
        return _literal(text[1:-1] if text[0] + text[-1] == "[]" else text, "an IPv6 address, with no zone")
    name = (text if text.isascii() else _punycode(text)).lower().removesuffix(".")
    if _NUMBER.fullmatch(name.rpartition(".")[2]):
        return _literal(text.removesuffix("."), "an address, as four decimal numbers with no leading zeros")
    if len(name) > _LONGEST_NAME:
        raise ValueError("it is too long")
    if not _NAME.fullmatch(name):
        raise ValueError("expected up to 63 letters, digits and inner hyphens between dots")
    return name


def _literal(text: str, expected: str) -> str:
    try:
        if "%" not in text:
            address = ip_address(text)
            return str(getattr(address, "ipv4_mapped", None) or address)
    except ValueError:
        pass
    raise ValueError(f"expected {expected}")


def _punycode(text: str) -> str:
    try:
        if not any(letter in text for letter in _TWO_READINGS):
            return text.encode("idna").decode()
    except UnicodeError:
        pass
    raise ValueError('it has no single ASCII form; write the one that starts with "xn--"')


@lru_cache(maxsize=4096)
def block(host: str) -> Block | None:
    """The addresses that a normalised host or pattern stands for; None if it is a name."""
    if ":" in host or "/" in host or host.rpartition(".")[2].isdigit():
        return ip_network(host)
    return None


def covers(pattern: str, host: str) -> bool:
    """Whether a pattern matches a normalised host, or everything that another pattern matches."""
    if pattern in ("*", host):
        return True
    if pattern.startswith("*."):
        return host.endswith(pattern[1:])
    if "/" not in pattern:
        return False
    outer, inner = block(pattern), block(host)
    return bool(outer and inner and outer.overlaps(inner) and outer.prefixlen <= inner.prefixlen)
