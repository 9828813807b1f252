"""The sections that the gate reads: which commands, cells and tool calls may happen, and who is told."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct, field

from fumehood.policy.sections import FrozenTable, Rate

Effect = Literal["allow", "ask", "deny"]
Asking = Literal["allow", "once", "ask", "deny"]
"""From the mildest to the strictest. "once" asks the first time in a session."""
TIERS: tuple[Asking, ...] = ("allow", "allow", "once", "ask", "ask")
LANGUAGES = ("python", "javascript", "bash")


class CommandRule(Struct, frozen=True):
    """The words that a command starts with, and conditions that must all hold. No words is any command."""

    prefix: tuple[str, ...] = ()
    when: tuple[str, ...] = ()

    def __str__(self) -> str:
        import shlex

        return shlex.join(self.prefix) or "*"


ANY_COMMAND = CommandRule()


class Commands(Struct, frozen=True):
    """`destructive` is the verdict of the built-in rules. Unsaid, it is left to the way in."""

    allow: tuple[CommandRule, ...] = (ANY_COMMAND,)
    ask: tuple[CommandRule, ...] = ()
    deny: tuple[CommandRule, ...] = ()
    destructive: Effect | None = None

    @property
    def is_restrictive(self) -> bool:
        return ANY_COMMAND not in self.allow


class Code(Struct, frozen=True):
    """`interpreters` adds languages, each by the command that runs a file of it."""

    languages: tuple[str, ...] | None = None
    interpreters: Mapping[str, tuple[str, ...]] = field(default_factory=FrozenTable)
    ask_at: int | None = None
    deny_at: int | None = None
    modules: tuple[str, ...] | None = None


def languages(code: Code, commands: Commands) -> tuple[str, ...]:
    """A cell could run any command, so a restrictive list of those leaves only the languages named."""
    if code.languages is not None:
        return code.languages
    return () if commands.is_restrictive else (*LANGUAGES, *code.interpreters)


class Budget(Struct, frozen=True):
    """At most this much cost in any window of `seconds`, or in all."""

    amount: float
    seconds: float | None = None


class SqlScope(Struct, frozen=True):
    statements: tuple[str, ...] = ()
    tables: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()
    dialect: str | None = None


class Tool(Struct, frozen=True):
    """One declaration. What it leaves as `None` comes from the one beneath it. Scopes are by argument."""

    tier: int | None = None
    returns: tuple[str, ...] | None = None
    destinations: tuple[str, ...] | None = None
    tainted: Literal["check", "ask_if_no_destination", "ask"] | None = None
    when: str | None = None
    rate: tuple[Rate, ...] | None = None
    budget: tuple[Budget, ...] | None = None
    cost: str | None = None
    paths: Mapping[str, tuple[str, ...]] | None = None
    urls: Mapping[str, tuple[str, ...]] | None = None
    sql: Mapping[str, SqlScope] | None = None

    def over(self, base: "Tool | None") -> "Tool":
        if base is None:
            return self
        pairs = ((getattr(self, name), getattr(base, name)) for name in self.__struct_fields__)
        return Tool(*(beneath if own is None else own for own, beneath in pairs))


class Users(Struct, frozen=True):
    """What each user may spend on all tools together."""

    rate: tuple[Rate, ...] = ()
    budget: tuple[Budget, ...] = ()


class Flow(Struct, frozen=True):
    """The destinations that the policy vouches for, and whether hosts named in `network.allow` are such."""

    destinations: tuple[str, ...] = ()
    allowed_hosts: bool = True


class Endpoint(Struct, frozen=True):
    """`secret` is the name of the host's variable that holds it."""

    url: str
    secret: str | None = None


class Approvals(Struct, frozen=True):
    tiers: Mapping[str, Asking] = field(default_factory=FrozenTable)
    timeout: float = 300.0
    second_person: bool = False
    queue: bool = False
    webhook: Endpoint | None = None

    def asking(self, tier: int) -> Asking:
        return self.tiers.get(str(tier)) or TIERS[tier]


class Model(Struct, frozen=True):
    name: str
    labels: tuple[str, ...] | None = None
    threshold: float = 0.5


class Review(Struct, frozen=True):
    """`key` is the name of the host's variable that holds it."""

    url: str
    model: str
    key: str | None = None
    timeout: float = 30.0


class Filter(Struct, frozen=True):
    """`severity` is the least that counts, and `options` are the scanner's own."""

    scan: str
    action: Literal["flag", "redact", "ask", "block"] = "redact"
    severity: Literal["low", "medium", "high", "critical"] = "low"
    tools: tuple[str, ...] | None = None
    options: Mapping[str, Any] = field(default_factory=FrozenTable)

    def is_for(self, tool: str | None) -> bool:
        return self.tools is None or tool in self.tools

    @property
    def uses_models(self) -> bool:
        return bool(self.options.get("classifier") or self.options.get("reviewers"))

    @property
    def variables(self) -> list[str]:
        return [review.key for review in self.options.get("reviewers", ()) if review.key]


class Filters(Struct, frozen=True):
    input: tuple[Filter, ...] = ()
    arguments: tuple[Filter, ...] = ()
    output: tuple[Filter, ...] = ()
    audit: tuple[Filter, ...] = (Filter("secrets"),)


class Audit(Struct, frozen=True):
    """Where critical events are sent, beside the log."""

    syslog: str | None = None
    webhook: Endpoint | None = None
    otlp: Endpoint | None = None
