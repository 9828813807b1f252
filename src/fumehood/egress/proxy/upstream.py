"""The host's own proxy, as its environment names it. No I/O."""

import base64
import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

from fumehood.egress.rules import Target

_VARIABLES = {80: ("http_proxy", "all_proxy"), 443: ("https_proxy", "all_proxy")}
_FOR_OTHER_PORTS = ("https_proxy", "all_proxy", "http_proxy")


class Unreachable(Exception):
    """The server cannot be reached or understood. The client is told why, so the text holds no credential."""


class Upstream(NamedTuple):
    host: str
    port: int
    tls: bool
    headers: list[tuple[bytes, bytes]]


def read_settings(environment: Mapping[str, str]) -> dict[str, str]:
    names = (*_FOR_OTHER_PORTS, "no_proxy")
    return {name: environment.get(name) or environment.get(name.upper(), "") for name in names}


def upstream_for(target: Target, settings: Mapping[str, str]) -> Upstream | None:
    name = next(filter(settings.get, _VARIABLES.get(target.port, _FOR_OTHER_PORTS)), None)
    exempt = ("localhost", "127.0.0.0/8", "::1", *settings["no_proxy"].lower().replace(",", " ").split())
    if name is None or any(_covers(entry, target) for entry in exempt):
        return None
    try:
        url = urlsplit(settings[name] if "://" in settings[name] else "http://" + settings[name])
        default, port = {"http": 80, "https": 443}[url.scheme], url.port
    except (KeyError, ValueError):
        url = None
    if url is None or not url.hostname:
        raise Unreachable(f"the host's {name.upper()} is not an http:// or https:// URL")
    login = base64.b64encode(unquote_to_bytes(f"{url.username}:{url.password or ''}"))
    headers = [] if url.username is None else [(b"Proxy-Authorization", b"Basic " + login)]
    return Upstream(url.hostname, port or default, url.scheme == "https", headers)


def _covers(entry: str, target: Target) -> bool:
    entry = entry.removesuffix(f":{target.port}").strip("[]")
    with suppress(ValueError):
        return ipaddress.ip_address(target.host) in ipaddress.ip_network(entry, strict=False)
    domain = entry.lstrip("*").strip(".")
    return entry == "*" or target.host == domain or target.host.endswith("." + domain)
