"""Find whatever a reader's program might follow as a link. Time is linear in the text.

A bare name such as `notes.md` is as often a file as a host, so it counts only with a common ending, `www.`,
a port or a path.
"""

import html
import re
import unicodedata

_COMMON = frozenset(
    """com org net edu gov info biz io co ai app dev me xyz top site online club shop store tech cloud live
    ly gg tv ru cn uk de fr nl eu jp br in us ca au ch it es se no tk ml ga cf gq su ws icu onion""".split()  # noqa: SIM905
)
_ACTIVE = "https?|ftp|wss?|file|mailto|data|javascript|vbscript|tel|sms"
_WORD = re.compile(r"[^\s<>\"`]++")
_START = re.compile(
    rf"""(?P<scheme>(?<![a-z0-9+])(?:[a-z][a-z0-9+]{{0,30}}+:[/\\]{{2}}|(?:{_ACTIVE}):)(?=.))
    | (?<![\w:/\\])[/\\]{{2}}(?=[\w\[])
    | (?<![\w/\\-])(?<![\w-]\.)(?P<host>[\w-]++(?:\.[\w-]++)++)(?P<more>\.?(?:/|\?\w|:[0-9]))?""",
    re.IGNORECASE | re.VERBOSE,
)
_TRAILING = ".,;:!?'*_)]}"
_PARTS = re.compile(r"(?:https?://)?([^/?#]*)(.*)", re.IGNORECASE | re.DOTALL)
_LAST_LABEL = re.compile(r"[a-z]++(?![a-z0-9-])")


def links(text: str) -> list[str]:
    """Each runs to the end of its word, so nothing can trail behind a trusted one."""
    found = []
    for word in _WORD.findall(_as_rendered(text)):
        if "." in word or ":" in word or "//" in word:
            start = next((m.start() for m in _START.finditer(word) if _is_link(m)), None)
            if start is not None:
                found.append(word[start:].rstrip(_TRAILING) or word[start:])
    return found


def canonical(link: str) -> str:
    """Without what does not change where it leads: the web's scheme, the host's case and a last slash."""
    host, rest = _PARTS.match(link).groups()  # type: ignore[union-attr]
    return (host.lower() if host.isascii() else host) + rest.removesuffix("/")


def _is_link(match: re.Match[str]) -> bool:
    if not (host := match["host"]):
        return True
    first, *_, last = labels = host.lower().split(".")
    if all(map(str.isdigit, labels)):
        return len(labels) == 4
    ending = _LAST_LABEL.match(last)
    is_named = last.isalpha() or last.startswith("xn--")
    is_mail = "@" in (
        match.string[match.start() - 1 : match.start()],
        match.string[match.end() : match.end() + 1],
    )
    is_common = bool(ending and ending[0] in _COMMON) and not is_mail
    return first == "www" or is_common or bool(match["more"] and is_named)


def _as_rendered(text: str) -> str:
    text = html.unescape(text).replace("\\.", ".")
    if text.isascii():
        return text
    visible = (c for c in unicodedata.normalize("NFKC", text) if unicodedata.category(c) != "Cf")
    return "".join(visible).replace("\u3002", ".")
