"""Does a URL match a scope's patterns? Hosts and paths mean what they do in `network.allow`.

The URL is not rewritten, so it must be one that every client splits in the same places.
"""

import re

from fumehood.policy import hosts, ranges, request_paths
from fumehood.policy.scopes import PORTS, url_rule
from fumehood.policy.spelling import quoted

_LONGEST = 16384
_URL = re.compile(r"([A-Za-z]+)://([^/?#]*)([^?#]*).*")
_AUTHORITY = re.compile(r"(\[[^\]]*:[^\]]*\]|[^:\[\]]+)(?::([1-9][0-9]{0,4}))?")
_COLLAPSIBLE = re.compile(r"//|/(\.|%2e){1,2}(/|$)", re.IGNORECASE)
_LOCAL_ENDINGS = (
    ".localhost",
    ".localdomain",
    ".local",
    ".internal",
    ".lan",
    ".home",
    ".corp",
    ".arpa",
    ".svc",
)


def check(url: str, patterns: tuple[str, ...], key: str) -> None:
    try:
        scheme, host, port, path = split(url)
        rules = [
            rule
            for its_scheme, rule in map(url_rule, patterns)
            if its_scheme == scheme and rule.has_port(port) and covers(rule.host, host)
        ]
        if any(not rule.paths or request_paths.surely(rule.paths, _read(path)) for rule in rules):
            return
    except ValueError as error:
        raise ValueError(f"{url!r:.200} is refused: {error}") from None
    site = f"{scheme}://{f'[{host}]' if ':' in host else host}" + f":{port}" * (port != PORTS[scheme])
    entry = quoted(site + path.partition(";")[0][:200])
    raise ValueError(
        f"{url!r:.200} matches none of [{', '.join(patterns):.300}]; to allow it, add {entry} to {key}"
    )


def split(url: str) -> tuple[str, str, int, str]:
    if len(url) > _LONGEST:
        raise ValueError(f"it is longer than {_LONGEST} characters")
    if not url.isprintable() or " " in url or "\\" in url:
        raise ValueError("it holds a space, a backslash or a control character; percent-encode it")
    if not (found := _URL.fullmatch(url)) or (scheme := found[1].lower()) not in PORTS:
        raise ValueError(f"it does not start with {' or '.join(f'{scheme}://' for scheme in PORTS)}")
    if "@" in found[2]:
        raise ValueError("it has a user's name before its host")
    if not (authority := _AUTHORITY.fullmatch(found[2])) or int(authority[2] or 0) > 65535:
        raise ValueError("its host or port is malformed")
    host = hosts.normalise(authority[1])
    if not authority[1].isascii():
        raise ValueError(f"clients differ over hosts that are not ASCII; write {host}")
    return scheme, host, int(authority[2] or PORTS[scheme]), found[3] or "/"


def covers(pattern: str, host: str) -> bool:
    if pattern != "*":
        return hosts.covers(pattern, host)
    if address := hosts.block(host):
        return not ranges.special(address)
    return "." in host and not host.endswith(_LOCAL_ENDINGS)


def _read(path: str) -> request_paths.Path:
    if _COLLAPSIBLE.search(path):
        raise ValueError('its path has a "//", "." or ".." part, which only some clients remove')
    return request_paths.canonical(path.encode())
