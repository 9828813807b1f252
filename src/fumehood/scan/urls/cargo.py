"""Whether an address has room for data that its host should not get. A guess, from its shape alone."""

import re
from urllib.parse import unquote, unquote_plus

from ada_url import URL

from fumehood.scan.urls.names import owner

# Whoever puts a picture on these cannot read the requests for it.
_PICTURE_SERVICES = frozenset(
    """shields.io badgen.net fury.io github.com raw.githubusercontent.com user-images.githubusercontent.com
    avatars.githubusercontent.com gitlab.com travis-ci.org travis-ci.com circleci.com appveyor.com codecov.io
    coveralls.io codeclimate.com codacy.com sonarcloud.io readthedocs.org app.readthedocs.org pepy.tech
    opencollective.com wikimedia.org gravatar.com imgur.com ytimg.com
    fonts.googleapis.com""".split()  # noqa: SIM905
)
_RELAYS = re.compile(r"(?:[=/]https?:/*+|=//)([^/?#&]*+)", re.IGNORECASE)
_SETTING = re.compile(
    r"""(?:w|h|s|v|width|height|size|dpr|quality|ver|rev)=[0-9.]{1,8}(?:px|x[0-9]{1,4})?
    | (?:raw|sanitize|svg|downloads|stars|compact)(?:=(?:true|false|0|1))?
    | (?:style|theme|format|fm|fit|crop|auto|colou?r|logo|branch|version|type)=[a-z0-9.,-]{1,16}""",
    re.VERBOSE,
)
_TOKEN = re.compile(r"[A-Za-z0-9]{9,}")
_TURN = re.compile(r"[a-z](?=[A-Z0-9])|[0-9](?=[A-Za-z])|[A-Z](?=[0-9])")
_PERSONAL = re.compile(r"\w@[a-z][\w-]*+\.[a-z]|[0-9]{3}-[0-9]{2}-[0-9]{4}|(?:[0-9]{4}[ -]){3}|[{$<]|\w=")
_WORD = re.compile(r"[^\W\d_]{2,}")
_MOST_WORDS = 7
_LONGEST_SUBDOMAIN = 40


def relays(url: URL) -> bool:
    """Whether it names someone else's address, which its host may fetch or redirect to."""
    return not _PICTURE_SERVICES.issuperset(_RELAYS.findall(unquote(url.pathname + url.search)))


def carrier(url: URL, host: str) -> str | None:
    """The part that seems to hold data."""
    if {host, owner(host)} & _PICTURE_SERVICES and not relays(url):
        return None
    settings = [part for part in url.search[1:].split("&") if part]
    if len(settings) > 6 or not all(_SETTING.fullmatch(part) for part in settings):
        return "query"
    if url.username or url.password:
        return "user name"
    if (
        any(_holds_data(unquote_plus(part)) for part in url.pathname.split("/"))
        or url.pathname.count("/") > 10
    ):
        return "path"
    subdomain = host.removesuffix(owner(host))
    if len(subdomain) > _LONGEST_SUBDOMAIN or _holds_data(subdomain):
        return "subdomain"
    return None


def _holds_data(part: str) -> bool:
    return (
        any(map(_is_opaque, _TOKEN.findall(part)))
        or bool(_PERSONAL.search(part))
        or part.count(" ") > 1
        or len(_WORD.findall(part)) > _MOST_WORDS
    )


def _is_opaque(token: str) -> bool:
    is_shouted = len(token) >= 16 and token.isupper()
    return token.isdigit() or is_shouted or len(token) > 30 or len(_TURN.findall(token)) >= 4
