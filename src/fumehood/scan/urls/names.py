"""Whether a host's name imitates another."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache

from ada_url import idna
from publicsuffixlist import PublicSuffixList

from fumehood.policy.hosts import block
from fumehood.scan.normalising import fold

_WELL_KNOWN = """adobe.com airbnb.com alibaba.com alipay.com amazon.com americanexpress.com anthropic.com
    apple.com atlassian.com baidu.com bankofamerica.com binance.com bitbucket.org booking.com chase.com
    chatgpt.com cloudflare.com coinbase.com dhl.com discord.com docker.com docusign.com dropbox.com ebay.com
    example.com facebook.com fedex.com github.com gitlab.com gmail.com google.com icloud.com
    instagram.com linkedin.com microsoft.com microsoftonline.com mozilla.org netflix.com office.com okta.com
    openai.com outlook.com paypal.com python.org reddit.com salesforce.com slack.com spotify.com
    stackoverflow.com steampowered.com stripe.com taobao.com telegram.org tiktok.com twitter.com usps.com
    wellsfargo.com whatsapp.com wikipedia.org yahoo.com youtube.com zoom.us""".split()  # noqa: SIM905
_COMMON_ENDINGS = (".com", ".org", ".net", ".edu", ".gov", ".io", ".co", ".xyz", ".ru", ".cn", ".uk", ".de")
_SHAPES = str.maketrans("01i5", "olls")
_EAST_ASIAN = {"CJK", "HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "IDEOGRAPHIC", "HANGUL", "BOPOMOFO"}
_ALPHABET_OF_ENDING = {"CYRILLIC": ("ru", "su", "ua", "by", "bg", "kz", "rs", "mk"), "GREEK": ("gr", "cy")}
_SHORTEST_FOR_TYPOS = 6  # A shorter name is one slip away from too many honest ones.
_LONGEST_NAME = 253


@cache
def _suffixes() -> PublicSuffixList:
    return PublicSuffixList(accept_unknown=False)


def owner(host: str) -> str:
    """The part of a name that someone registered."""
    if _is_address(host):
        return host
    return str(_suffixes().privatesuffix(host[-_LONGEST_NAME:], accept_unknown=True) or host)


def is_host(name: str, *, has_path: bool) -> bool:
    """Whether a name with no scheme is more likely a host's than a file's, like `notes.md`."""
    if name.startswith("www.") or name.endswith(_COMMON_ENDINGS):
        return True
    return has_path and bool(_suffixes().publicsuffix(name[-_LONGEST_NAME:]))


class Names:
    """The well-known names, and those in some host patterns."""

    def __init__(self, patterns: Iterable[str]) -> None:
        names = [pattern.removeprefix("*.") for pattern in patterns if not block(pattern)]
        self._owners = {owner(name) for name in (*_WELL_KNOWN, *names) if "." in name}
        self._shapes = {_shape(name): name for name in sorted(self._owners)}
        self._slips = {slip: name for name in sorted(self._owners) for slip in _slips(name)}
        self._joined = {name.replace(".", "-"): name for name in sorted(self._owners)}

    def imitation(self, host: str) -> str | None:
        host = host[-_LONGEST_NAME:]
        if _is_address(host) or (registered := owner(host)) in self._owners:
            return None
        if name := self._shapes.get(_shape(registered)):
            return f"it looks like {name}"
        if name := next((self._slips[s] for s in _blanked(registered) if s in self._slips), None):
            return f"it is one slip away from {name}"
        if name := self._inside(host.removesuffix(registered) + registered.partition(".")[0]):
            return f"it holds {name}, but belongs to another domain"
        return _odd_letters(host)

    def _inside(self, front: str) -> str | None:
        words = re.split("[.-]", front)
        runs = ("-".join(words[at : at + size]) for at in range(len(words)) for size in range(2, 6))
        return next((self._joined[run] for run in runs if run in self._joined), None)


def _is_address(host: str) -> bool:
    return ":" in host or host.rpartition(".")[2].isdigit()


def _unicode(name: str) -> str:
    return idna.decode(name) if "xn--" in name else name


def _shape(name: str) -> str:
    return fold(_unicode(name)).translate(_SHAPES).replace("rn", "m").replace("vv", "w")


def _slips(name: str) -> set[str]:
    """With a letter dropped, swapped with the next, changed or added. "?" stands for any."""
    label, _, ending = name.partition(".")
    if len(label) < _SHORTEST_FOR_TYPOS:
        return set()
    slips = {f"{label}?"}
    for at, letter in enumerate(label):
        before, after = label[:at], label[at + 1 :]
        slips |= {before + after, before + after[:1] + letter + after[1:]}
        if at:  # With another first letter, a name reads as another word.
            slips |= {f"{before}?{after}", f"{before}?{letter}{after}"}
    return {f"{slip}.{ending}" for slip in slips}


def _blanked(name: str) -> list[str]:
    return [name, *(f"{name[:at]}?{name[at + 1 :]}" for at in range(name.find(".")))]


def _odd_letters(host: str) -> str | None:
    *labels, ending = _unicode(host).split(".")
    for label in labels:
        if label.isascii():
            continue
        scripts = {unicodedata.name(c, "?").split()[0] for c in label if c.isalpha()} - _EAST_ASIAN
        if len(scripts) > 1:
            return "its name mixes alphabets"
        at_home = not ending.isascii() or any(ending in _ALPHABET_OF_ENDING.get(s, ()) for s in scripts)
        if scripts - {"LATIN"} and fold(label).isascii() and not at_home:
            return "its name is in another alphabet, but reads as Latin"
    return None
