"""Credentials where a protocol or a client puts them: in URLs, headers and arguments."""

import re
from binascii import a2b_base64
from collections.abc import Callable
from functools import cache, partial

from fumehood.scan.credentials.judging import is_placeholder, is_random
from fumehood.scan.finding import Finding

_ARGUMENT = r"""(?P<value>[^\s"'\\]{3,256})"""
_SIGN = r"""\\{0,7}["']?\]?[ \t]{0,9}[:=,][ \t]{0,9}\\{0,7}["']?"""
_USER = r"""[^\s:/@"'\\<>\[\]]"""
_URL = rf"""(?::\\?/\\?/){_USER}{{0,128}}+:(?P<value>[^\s/"\\<>]{{1,512}})@[\w\[$%{{/]"""
_URL_TOKEN = r"://(?P<value>[\w-]{20,256}+):?@\w"
_HEADER = rf"(?i:authorization){_SIGN}(?:[A-Za-z-]{{3,12}} )?(?P<value>[\w+/=.~:|-]{{6,8192}}+)"
_BEARER = r"(?i:bearer) (?P<value>[\w+/=.~|-]{16,8192}+)"
_CRUMB = r"""[^\s"'\\;]{1,4096}+"""
_COOKIE = rf"(?i:cookie){_SIGN}(?P<value>[\w.-]{{1,64}}={_CRUMB}(?:; ?{_CRUMB}){{0,50}})"
_SIGNATURE = r"(?:(?<=[?&;])sig|(?<=X-Amz-)Signature|(?<=X-Goog-)Signature)=(?P<value>[\w%+/=-]{32,1024}+)"
_CURL = r"""curl (?:(?!curl )[^\n|;]){0,300}?(?<= )(?:-u ?|--user[ =])["']?[^\s:"']{1,64}:""" + _ARGUMENT
_MYSQL = r"""mysql[a-z]{0,6} (?:(?!mysql[a-z]{0,6} )[^\n|;]){0,200}?(?<= )-p["']?""" + _ARGUMENT


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def _look(
    kind: str, pattern: str, accepts: Callable[[str], bool], text: str, at: int
) -> Finding | int | None:
    if not (match := _compiled(pattern).match(text, at)):
        return None
    if not accepts(match["value"]):
        return match.end()
    return Finding(kind, *match.span("value"), 0, "high", 0.8, "where credentials go")


def _is_given(value: str) -> bool:
    """Here, even `password` is somebody's password."""
    return value in ("password", "secret", "pass") or not is_placeholder(value)


def _is_opaque(value: str) -> bool:
    return not is_placeholder(value) and is_random(value)


def _is_authorization(value: str) -> bool:
    try:
        pair = a2b_base64(value, strict_mode=True).decode()
    except ValueError:
        pair = ""
    if ":" in pair and pair.isprintable():
        return True
    if value.startswith("AWS4-") or is_placeholder(value) or ("." in value and not is_random(value)):
        return False
    return sum(map(str.isdigit, value)) > 1 or (len(value) >= 16 and is_random(value))


def _has_session(cookies: str) -> bool:
    values = (cookie.partition("=")[2] for cookie in cookies.split(";"))
    return any(len(value) >= 16 and _is_opaque(value) for value in values)


LOOKS: list[tuple[str, Callable[[str, int], Finding | int | None]]] = [
    (word, partial(_look, kind, pattern, accepts))
    for word, kind, pattern, accepts in (
        ("://", "url_credentials", _URL, _is_given),
        (":\\/\\/", "url_credentials", _URL, _is_given),
        ("://", "url_credentials", _URL_TOKEN, _is_opaque),
        ("authorization", "authorization", _HEADER, _is_authorization),
        ("bearer ", "authorization", _BEARER, _is_opaque),
        ("cookie", "cookie", _COOKIE, _has_session),
        ("sig=", "url_signature", _SIGNATURE, _is_opaque),
        ("signature=", "url_signature", _SIGNATURE, _is_opaque),
        ("curl ", "password", _CURL, _is_given),
        ("mysql", "password", _MYSQL, _is_given),
    )
]
