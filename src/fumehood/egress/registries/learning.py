"""Which replies may name a file host, and what is taken from them.

The workload chooses what to ask, so a reply counts only if the request had no room for a choice of host: a
project's page, an npm tarball at its usual path, or exactly an address that such a reply gave.
"""

import re
from collections import OrderedDict
from collections.abc import Callable, Mapping
from urllib.parse import unquote, urljoin

from fumehood.egress.registries.index import Index, locate
from fumehood.egress.registries.links import LONGEST, PACKUMENT, PEP_691, HtmlLinks, JsonLinks
from fumehood.egress.rules import Target
from fumehood.policy.hosts import block

MOST_HOSTS = 16
MOST_LINKS = 20_000

_NAME = r"[A-Za-z0-9_][\w.~-]*"
_PAGES = {
    "pip": re.compile(rf"{_NAME}/?", re.A),
    "npm": re.compile(rf"(?:(?:@|%40){_NAME}(?:/|%2[fF]))?{_NAME}", re.A),
}
_TARBALL = re.compile(rf"(@{_NAME}/)?({_NAME})/-/\1?\2-\d[\w.+-]*\.tgz", re.A)
_ARCHIVE = re.compile(r"[^?]*\.(whl|zip|tgz|tar\.(gz|bz2|xz|zst))(\?.*)?")
_FILE = "file"


class Learner:
    """`allow` hears once of each new file host."""

    def __init__(self, indexes: list[Index], allow: Callable[[Target], None]) -> None:
        self._indexes, self._allow = indexes, allow
        self._known = {index.target for index in indexes}
        self._room = MOST_HOSTS
        # By hash, which Python keys afresh in each process: the kind of each address, and who gave it.
        self._given: OrderedDict[int, tuple[str, Index]] = OrderedDict()

    def giver(self, target: Target, path: str) -> Index | None:
        """The index that pointed to exactly this address."""
        return given[1] if (given := self._recall(target, path)) else None

    def watch(
        self, target: Target, path: str, status: int, headers: Mapping[str, str]
    ) -> HtmlLinks | JsonLinks | None:
        if not (asked := self._usual(target, path) or self._recall(target, path)):
            return None
        kind, index = asked
        scheme = index.scheme if target == index.target else "http" if target.port == 80 else "https"
        base = f"{scheme}://{target}{path}"
        if status in (301, 302, 303, 307, 308):
            onward = _follow(base, headers.get("location", ""))
            # A host that the request spelled out is the workload's choice, whatever the reply's form.
            if onward and (onward[0] == target or onward[0].host not in unquote(path).lower()):
                self._learn(*onward, asked)
        if status != 200 or kind == _FILE:  # A range would let the workload choose where the page starts.
            return None
        file = (_FILE, index)

        def found(link: str) -> None:
            if (onward := _follow(base, link)) and (kind == "npm" or _ARCHIVE.fullmatch(onward[1])):
                self._learn(*onward, file)

        media = headers.get("content-type", "").partition(";")[0].strip().lower()
        if media.endswith(("/json", "+json")):
            return JsonLinks(PACKUMENT if kind == "npm" else PEP_691, found)
        return HtmlLinks(found) if kind == "pip" and media.endswith(("/html", "+html")) else None

    def _usual(self, target: Target, path: str) -> tuple[str, Index] | None:
        for index in self._indexes:
            if index.target == target and path.startswith(index.path):
                if _PAGES[index.tool].fullmatch(rest := path[len(index.path) :]):
                    return index.tool, index
                if index.tool == "npm" and _TARBALL.fullmatch(rest):
                    return _FILE, index
        return None

    def _recall(self, target: Target, path: str) -> tuple[str, Index] | None:
        return self._given.get(_key(target, path))

    def _learn(self, target: Target, path: str, given: tuple[str, Index]) -> None:
        if target not in self._known:
            if not self._room or block(target.host):  # A rule for an address would admit a private one.
                return
            self._room -= 1
            self._known.add(target)
            self._allow(target)
        self._given[key := _key(target, path)] = given
        self._given.move_to_end(key)
        if len(self._given) > MOST_LINKS:
            self._given.popitem(last=False)


def _key(target: Target, path: str) -> int:
    return hash(
        (target.host, target.port, path.removesuffix(".metadata"))
    )  # PEP 658 puts that beside a file.


def _follow(base: str, link: str) -> tuple[Target, str] | None:
    try:
        return locate(urljoin(base, link)) if 0 < len(link) <= LONGEST else None
    except ValueError:
        return None
