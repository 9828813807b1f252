"""An index, as a tool's settings name it. Messages never quote a setting, which may hold a password."""

import base64
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from fumehood.egress.rules import Target, normalise
from fumehood.errors import Unsupported

PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Index:
    tool: str
    scheme: str
    target: Target
    path: str  # Ends in a slash.
    authorization: str | None = field(default=None, repr=False)

    @property
    def root(self) -> str:
        """The folder that holds its pages and, as a rule, its files."""
        parent, _, last = self.path[:-1].rpartition("/")
        return f"{parent}/" if self.tool == "pip" and last in ("simple", "+simple") else self.path

    @property
    def authority(self) -> str:
        host, port = self.target.host, self.target.port
        return (f"[{host}]" if ":" in host else host) + ("" if port == PORTS[self.scheme] else f":{port}")

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.authority}{self.path}"


@dataclass
class Setup:
    """What one registry name stands for on this machine."""

    indexes: list[Index] = field(default_factory=list)
    pointers: dict[str, list[Index]] = field(default_factory=dict)  # A variable, and the indexes it lists.
    switches: dict[str, str] = field(default_factory=dict)
    certificates: list[str] = field(default_factory=list)
    file_hosts: list[Target] = field(default_factory=list)  # Those that the tool itself knows.


def locate(url: str) -> tuple[Target, str] | None:
    """The server and the request's target, if it is a valid URL of the web."""
    try:
        parts = urlsplit(url)
        if parts.scheme not in PORTS or not parts.hostname or parts.port == 0 or "\\" in parts.netloc:
            return None
        target = Target(normalise(parts.hostname), parts.port or PORTS[parts.scheme])
    except ValueError:
        return None
    return target, (parts.path or "/") + (f"?{parts.query}" if parts.query else "")


def parse_index(tool: str, url: str) -> Index | None:
    """None for a local folder, which needs no network."""
    if not url.lower().startswith(("http:", "https:")):
        return None
    if not (found := locate(url)):
        raise Unsupported(f"network.registries: an index in {tool}'s settings is not a valid URL; correct it")
    parts = urlsplit(url)
    login = basic(unquote(parts.username or ""), unquote(parts.password or ""))
    return Index(tool, parts.scheme, found[0], parts.path.rstrip("/") + "/", login)


def basic(user: str, password: str) -> str | None:
    pair = f"{user}:{password}".encode(errors="surrogateescape")
    return f"Basic {base64.b64encode(pair).decode()}" if user or password else None
