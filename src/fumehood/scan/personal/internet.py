"""Email and IP addresses."""

import ipaddress
import re
from collections.abc import Iterator

from fumehood.scan.personal.cues import cue
from fumehood.scan.personal.view import Hit, View, finder

_DOMAIN = re.compile(rb"@(?<=[\w+-]@)(?:[A-Za-z0-9][A-Za-z0-9-]{0,62}+\.){1,8}([A-Za-z]{2,24}+)(?![0-9_])")
_LOCAL_REVERSED = re.compile(rb"(?:[\w+%-]|\.(?!\.)|(?<=[A-Za-z])'(?=[OD](?:\b|_)|[od]\b))*\w")
_USER_OF_URL = re.compile(rb"://[^\s/@,;\"']*\Z")
# As in logo@2x.png, getty@tty1.service, and the matrix product a@b.shape.
_NO_DOMAINS = frozenset(
    b"""png jpg jpeg gif svg webp js css json html txt log conf patch tgz gz service socket timer slice target
    mount shape dot transpose conj""".split()
)
_DOTTED = re.compile(rb"\.(?<=0\.)0{1,3}\.0{1,3}\.0{1,3}(?![0a]|\.0)")
_OCTET = rb"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_V4 = re.compile(rb"(?<![A-Za-z0-9])(?<![A-Za-z0-9]\.)(?<![=~<>]=)(?:%b\.){3}%b\Z" % (_OCTET, _OCTET))
_PACKAGE = re.compile(rb"[-+~](?:\d[.+~_a-z ]|\d\b|[a-z]+\d)|\.(?:tar|zip|jar|whl|dist-info|egg)\b")
_V6 = finder(
    r"(?i)H{2,4}(?:(?::H{1,4}){0,6}::(?:H{1,4}(?::H{1,4})*)?|(?::H{1,4}){7,})".replace("H", "[0-9a-f]")
)
_V6_PREFIX = re.compile(rb"(?i)(?:[23]\w|f[cd])\w\w:|fe80:|(?:\w+:+){4}")


def emails(view: View) -> Iterator[Hit]:
    data = view.data
    for domain in _DOMAIN.finditer(data):
        at, end = domain.span()
        before = data[max(0, at - 128) : at]
        local = _LOCAL_REVERSED.match(before[::-1])
        if not local or domain[1].lower() in _NO_DOMAINS or local[0] == b"tig":
            continue
        if not (b"://" in before and _USER_OF_URL.search(before)):
            yield Hit("email", at - local.end(), end, 0.95, "email address")


def ips(view: View) -> Iterator[Hit]:
    """Loopback, unspecified and multicast addresses and netmasks point at no one, and are left alone."""
    for dotted in _DOTTED.finditer(view.shape):
        dot, end = dotted.span()
        found = _V4.search(view.data, max(0, dot - 3), end)
        if not found or _PACKAGE.match(view.data, end, end + 12):
            continue
        first = int(view.data[found.start() : dot])
        if 0 < first < 224 and first != 127 and cue(view, found.start()) != "version":
            yield Hit("ip", found.start(), end, 0.9 if len(found[0]) > 7 else 0.5, "IPv4 address")
    for start, end in _V6(view.data):
        if end - start <= 45 and view.alone(start, end) and _is_v6(view.data[start:end]):
            yield Hit("ip", start, end, 0.9, "IPv6 address")


def _is_v6(code: bytes) -> bool:
    """Not a key's fingerprint, the slice in `a[2000::2]`, or a C++ name."""
    if b"::" in code and not (_V6_PREFIX.match(code) and (len(code) > 8 or code[0] in b"fF")):
        return False
    try:
        ipaddress.IPv6Address(code.decode())
    except ValueError:
        return False
    return b"::" in code or code[2] != ord(":")
