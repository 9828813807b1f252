"""Whether a request's head belongs on this connection, and what of it is sent on. No I/O."""

import re
from urllib.parse import unquote_to_bytes

import h11

from fumehood.decision import Decision
from fumehood.egress.proxy.messages import Headers, is_chunked, is_last, length_of, tokens, without
from fumehood.egress.rules import Target, normalise
from fumehood.errors import Denied

_ABSOLUTE = re.compile(rb"https?://([^/?#]*)(.*)", re.IGNORECASE)
_AUTHORITY = re.compile(rb"(?:\[([0-9a-fA-F:.]+)\]|([^:@\[\]]+))(?::(\d{0,5}))?")
_ONE_HOP = (b"connection", b"upgrade", b"http2-settings", b"proxy-connection", b"proxy-authorization")
_OVERRIDES = (
    b"x-http-method-override",
    b"x-http-method",
    b"x-method-override",
    b"x-original-url",
    b"x-rewrite-url",
)
_FORWARDING = re.compile(rb"forwarded\Z|x[-_]forwarded[-_]", re.IGNORECASE)
# PHP drops a name's leading spaces, reads a dot as an underscore, and ends it at a bracket or NUL.
_METHOD_PARAMETER = re.compile(rb"[ +]*+[_.]method(?![^\[\0])", re.IGNORECASE)


def refusal(reason: str, rule: str = "network.allow") -> Denied:
    return Denied(Decision.deny(rule, reason))


def is_name_of(target: Target, name: bytes) -> bool:
    try:
        return normalise(name.decode("ascii")) == target.host
    except ValueError:
        return False


def _is_authority_of(target: Target, authority: bytes) -> bool:
    match = _AUTHORITY.fullmatch(authority)
    if not match or int(match[3] or target.port) != target.port:
        return False
    return is_name_of(target, match[1] or match[2])


def path_of(request: h11.Request) -> bytes:
    """With its query, and without the scheme and host of an absolute target."""
    if absolute := _ABSOLUTE.fullmatch(request.target):
        return absolute[2] if absolute[2].startswith(b"/") else b"/" + absolute[2]
    return request.target


def check(request: h11.Request, target: Target, ruled: bool) -> None:
    """Refuse what could reach another site, or under request rules (`ruled`) another method or path."""
    if request.method.upper() == b"CONNECT":
        raise refusal("CONNECT is not carried: connect to the host itself, with no proxy setting")
    if request.http_version not in (b"1.0", b"1.1"):
        raise refusal("only HTTP/1.0 and HTTP/1.1 can be checked")
    claims = [value for name, value in request.headers if name == b"host"]
    if absolute := _ABSOLUTE.fullmatch(request.target):
        claims.append(absolute[1])
    if not all(_is_authority_of(target, claim) for claim in claims):
        raise refusal(f"the request names another Host than {target}, which it was sent to")
    if not path_of(request).startswith(b"/") and (request.method, request.target) != (b"OPTIONS", b"*"):
        raise refusal("the request's target is neither a path nor an HTTP URL")
    if is_chunked(request) and (request.http_version == b"1.0" or tokens(request.headers, b"content-length")):
        raise refusal("the length of the request's body is ambiguous")
    for name, _ in request.headers:
        if ruled and name.replace(b"_", b"-") in _OVERRIDES:
            raise refusal(f"{name.decode()} could change the method or path after it was judged")
    if ruled and _names_a_method(request.target.partition(b"?")[2]):
        raise refusal("_method in the query could change the method after it was judged")


def _names_a_method(query: bytes) -> bool:
    names = {parameter.partition(b"=")[0] for parameter in re.split(rb"[&;]", query)}
    return any(_METHOD_PARAMETER.match(unquote_to_bytes(name)) for name in names)


def wants_websocket(request: h11.Request) -> bool:
    asks = request.method == b"GET" and tokens(request.headers, b"upgrade") == [b"websocket"]
    return asks and not _has_body(request)


def _has_body(request: h11.Request) -> bool:
    return is_chunked(request) or bool(length_of(request))


def ends_connection(request: h11.Request) -> bool:
    """A server that expects no body with a method may read one as the next request, which nobody judged."""
    return is_last(request) or (_has_body(request) and request.method not in (b"POST", b"PUT", b"PATCH"))


def outgoing(request: h11.Request, target: Target, ruled: bool) -> Headers:
    """Any upgrade but to a WebSocket is left out, and the server answers as if it had not been offered."""
    headers = without(request.headers.raw_items(), *_ONE_HOP)
    if ruled:
        headers = _without_forwarding(headers)
    if not tokens(headers, b"host"):
        headers.insert(0, (b"Host", str(target).encode()))
    if wants_websocket(request):
        return [*headers, (b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
    return [*headers, (b"Connection", b"close")] if ends_connection(request) else headers


def outgoing_trailers(trailers: Headers) -> Headers:
    """Some servers merge trailers into the head."""
    framing = (b"host", b"content-length", b"transfer-encoding")
    return _without_forwarding(without(trailers, *framing, *_ONE_HOP, *_OVERRIDES))


def _without_forwarding(headers: Headers) -> Headers:
    """A server that takes us for its gateway would believe these about the host, method or path."""
    return [(name, value) for name, value in headers if not _FORWARDING.match(name)]


def for_scrubbing(headers: Headers) -> Headers:
    """Ask for an answer in which a secret would be whole and legible."""
    slicing = (b"range", b"if-range", b"request-range")
    packing = (b"accept-encoding", b"te", b"sec-websocket-extensions")
    return [*without(headers, *slicing, *packing), (b"Accept-Encoding", b"identity")]


def for_watching(headers: Headers) -> Headers:
    """Ask only for a coding that we can read."""
    known = [item for item in tokens(headers, b"accept-encoding") if item.startswith((b"gzip", b"deflate"))]
    return [*without(headers, b"accept-encoding"), (b"Accept-Encoding", b", ".join(known) or b"identity")]
