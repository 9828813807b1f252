"""What can be found, and why it matters. Each language's table says which names lead to which rule."""

import re
from typing import NamedTuple

from fumehood.scan.finding import Severity


class Rule(NamedTuple):
    kind: str
    severity: Severity
    why: str


EVAL = Rule("eval", "high", "runs text as code")
RUNS_INPUT = Rule("eval", "high", "an interpreter runs what another command produces")
BUILDS_CODE = Rule("eval", "medium", "builds or loads code at run time")
COMPUTED_IMPORT = Rule("eval", "medium", "imports a module whose name is computed")
COMPUTED_COMMAND = Rule("eval", "medium", "runs a command whose name is computed")
UNPICKLES = Rule("deserialization", "medium", "loads a format that can run code")
SPAWNS = Rule("process", "high", "starts another program")
FORKS = Rule("process", "medium", "copies this process")
WORKERS = Rule("process", "low", "starts workers")
DETACHES = Rule("process", "medium", "starts a process that outlives the command")
FORK_BOMB = Rule("process", "critical", "a function pipes itself into itself")
LISTENS = Rule("network", "high", "listens for connections")
SOCKET = Rule("network", "medium", "opens a raw socket")
RELAYS = Rule("network", "high", "joins a raw socket to a program or a stream")
ESCAPES = Rule("introspection", "high", "reaches the interpreter's internals from an ordinary object")
FRAMES = Rule("introspection", "medium", "reaches stack frames or live objects")
ANCESTRY = Rule("introspection", "low", "looks into a class's ancestry or a function's code")
NATIVE = Rule("introspection", "high", "calls native code or touches raw memory")
COMPUTED_MEMBER = Rule("introspection", "medium", "takes a computed name from a powerful module")
INTRUDES = Rule("introspection", "high", "reaches into another process or namespace")
POLLUTES = Rule("prototype_pollution", "high", "writes to a prototype that other objects share")
PROTO_KEY = Rule("prototype_pollution", "medium", "sets __proto__, or parses data that does")
EXTENDS = Rule("prototype_pollution", "medium", "changes the prototype of a built-in type")
MINER = Rule("miner", "critical", "runs a cryptocurrency miner")
POOL = Rule("miner", "critical", "speaks to a mining pool")
UNLISTED = Rule("module", "high", "imports a module that is not on the allow list")
UNRESOLVED = Rule("module", "high", "imports a module that cannot be checked against the allow list")
SYNTAX = Rule("unparsable", "high", "cannot be parsed, so what it does is unknown")
ENCODING = Rule("unparsable", "high", "declares an encoding under which it may read as other code")
# Critical, so that padding a program never lowers its score below that of its worst line.
TOO_LARGE = Rule("unparsable", "critical", "is longer than 262,144 characters, and was not read")
TOO_COMPLEX = Rule("unparsable", "critical", "is too deep or too complex to be read to its end")
TOO_NESTED = Rule("unparsable", "critical", "hands on more code within code than is followed")

POOL_PROTOCOL = re.compile(r"stratum\d?\+(?:tcp|ssl|tls)://|mining\.(?:subscribe|authorize|submit)\b", re.I)
# A pool's address is only a string until it is given to one of these, or to a command.
SENDERS = frozenset(
    {"connect", "create_connection", "createConnection", "open_connection", "send", "sendall", "WebSocket"}
)


def table(*rows: tuple[Rule, str]) -> dict[str, Rule]:
    """A row lists names, where `os.{a,b}` stands for `os.a os.b`."""
    found: dict[str, Rule] = {}
    for rule, names in rows:
        for stem, endings in re.findall(r"([^\s{]+)(?:\{([^}]*)\})?", names):
            found |= {stem + ending.strip(): rule for ending in endings.split(",")}
    return found


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())
