"""`Policy`, and the ways to come by one.

A policy is a value: frozen, hashable, and complete, with whatever it extends already merged in. It is read
only when named, never found by searching, so a cloned repository cannot widen its own sandbox.
"""

import os
from _blake2 import blake2b
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from typing import Any

from msgspec import Struct, field, structs

from fumehood.errors import PolicyError
from fumehood.policy import layers
from fumehood.policy.actions import Approvals, Audit, Code, CommandRule, Commands, Filters, Flow, Tool, Users
from fumehood.policy.mistakes import Mistake, shown, suggestion
from fumehood.policy.paths import composed
from fumehood.policy.presets import DEFAULT, PRESETS
from fumehood.policy.schema import KEYS, Settings, accumulate
from fumehood.policy.sections import (
    ISOLATIONS,
    Env,
    Files,
    FrozenTable,
    Limits,
    Network,
    Rule,
    Secret,
    passes,
)

_SECTIONS: dict[str, type[Struct]] = {
    "files": Files,
    "env": Env,
    "limits": Limits,
    "network": Network,
    "commands": Commands,
    "code": Code,
    "users": Users,
    "flow": Flow,
    "approvals": Approvals,
    "filters": Filters,
    "audit": Audit,
}
_TOP = ("accept_unenforced", "isolation", "secrets", "tools", "tool_bounds", "unvouched_hosts")


class Policy(Struct, frozen=True, dict=True):
    """What a sandbox may do.

    `sources` are the files that it was read from. `stated` holds the dotted keys that someone asked to have
    restricted, as opposed to a preset's defaults. `tool_bounds` are the tools of each policy that has
    narrowed it, and `unvouched_hosts` are the allowed hosts that only some of those named exactly.
    """

    files: Files
    env: Env
    limits: Limits
    accept_unenforced: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    stated: frozenset[str] = frozenset()
    network: Network = field(default_factory=Network)
    secrets: Mapping[str, Secret] = field(default_factory=FrozenTable)
    commands: Commands = field(default_factory=Commands)
    code: Code = field(default_factory=Code)
    tools: Mapping[str, Tool] = field(default_factory=FrozenTable)
    tool_bounds: tuple[Mapping[str, Tool], ...] = ()
    users: Users = field(default_factory=Users)
    flow: Flow = field(default_factory=Flow)
    approvals: Approvals = field(default_factory=Approvals)
    filters: Filters = field(default_factory=Filters)
    audit: Audit = field(default_factory=Audit)
    unvouched_hosts: tuple[str, ...] = ()
    isolation: str = ISOLATIONS[0]

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Policy":
        """Read a TOML, YAML or JSON file, and whatever it extends."""
        return _build(layers.from_file(os.fsdecode(path)))

    @staticmethod
    def from_dict(mapping: Mapping[str, object]) -> "Policy":
        """Read what a file would hold. A relative `extends` starts at the current folder."""
        return _build(layers.from_document(mapping))

    @staticmethod
    def preset(name: str) -> "Policy":
        """One of "untrusted", "standard", "trusted", "claude-code" and "codex"."""
        if name not in PRESETS:
            raise PolicyError(f"there is no preset {shown(name)}; {suggestion(str(name), PRESETS)}")
        return _preset(name)

    def narrow(self, other: "Policy") -> "Policy":
        """What both policies allow. This one alone declares tools, and names approvers and sinks."""
        from fumehood.policy import narrowing

        secrets = narrowing.secrets(self.secrets, other.secrets)
        unguarded = (_guarded(self.secrets) | _guarded(other.secrets) | _keys_of(other)) - _guarded(secrets)
        bound = (other.tools,) if other.tools or "tools" in other.stated else ()
        network = narrowing.network(self.network, other.network)
        unvouched = _named_hosts(network) - (_vouched_hosts(self) & _vouched_hosts(other))
        dropped = [s for side in (self, other) for name, s in side.secrets.items() if name not in secrets]
        return Policy(
            files=narrowing.files(self.files, other.files, dropped),
            env=narrowing.env(self.env, other.env, unguarded),
            limits=narrowing.limits(self.limits, other.limits),
            accept_unenforced=tuple(id for id in self.accept_unenforced if id in other.accept_unenforced),
            isolation=max(self.isolation, other.isolation, key=ISOLATIONS.index),
            sources=accumulate(self.sources, other.sources),
            stated=self.stated | other.stated,
            network=network,
            secrets=secrets,
            commands=narrowing.commands(self.commands, other.commands),
            code=narrowing.code(self.code, self.commands, other.code, other.commands),
            tools=self.tools,
            tool_bounds=accumulate(self.tool_bounds, (*bound, *other.tool_bounds)),
            users=narrowing.users(self.users, other.users),
            flow=narrowing.flow(self.flow, other.flow),
            approvals=narrowing.approvals(self.approvals, other.approvals),
            filters=narrowing.filters(self.filters, other.filters),
            audit=self.audit,
            unvouched_hosts=tuple(sorted(unvouched)),
        )

    @cached_property
    def digest(self) -> str:
        """A short hash of what the policy means, however and wherever it was written."""
        # Keys left at their defaults are omitted, so that a key added to fumehood changes no digest.
        blank = _settings(Policy(Files(), Env(), Limits()))
        meaning = {key: _canonical(value) for key, value in _settings(self).items() if value != blank[key]}
        if self.code.interpreters:  # The one list whose order matters.
            meaning["code.interpreters"] = sorted(self.code.interpreters.items())
        return blake2b(ascii((sorted(meaning.items()), sorted(self.stated))).encode()).hexdigest()[:16]


def resolve(policy: Policy | str | os.PathLike[str] | None) -> Policy:
    """The policy that an argument names. A preset's name beats a file of that name."""
    if policy is None:
        named = os.environ.get("FUMEHOOD_POLICY")
        try:
            return resolve(named or DEFAULT)
        except PolicyError as error:
            raise PolicyError(f"$FUMEHOOD_POLICY: {error}") from None
    if isinstance(policy, Policy):
        return policy
    if not isinstance(policy, str | os.PathLike) or policy == "":
        hint = "; Policy.from_dict reads a mapping" if isinstance(policy, Mapping) else ""
        raise PolicyError(f"expected a Policy, a path or a preset's name, not {shown(policy)}{hint}")
    return _preset(policy) if policy in PRESETS else Policy.load(policy)


def with_flags(
    policy: Policy,
    *,
    read: Iterable[str] = (),
    write: Iterable[str] = (),
    env: Iterable[str] = (),
    timeout: str | None = None,
    allow: Iterable[str] = (),
    publish: Iterable[str | int] = (),
    ask: bool = False,
) -> Policy:
    """Add the command line's grants. An `env` entry is NAME to pass, or NAME=VALUE to set."""
    variables = [entry.partition("=") for entry in env]
    flags = (
        ("--read", "files.read", list(read)),
        ("--write", "files.write", list(write)),
        ("--env", "env.pass", [name for name, equals, _ in variables if not equals]),
        ("--env", "env.set", {name: value for name, equals, value in variables if equals}),
        ("--timeout", "limits.time", timeout),
        ("--allow", "network.allow", list(allow)),
        ("--publish", "network.publish", list(publish)),
        ("--ask", "network.ask_unlisted", ask or None),
    )
    stack = start = layers.Stack(_settings(policy), policy.stated, policy.sources)
    for flag, key, typed in flags:
        if typed in (None, [], {}):
            continue
        try:
            value = KEYS[key].read(typed)
            value = accumulate(stack.settings[key], value) if isinstance(value, tuple) else value
            stack = layers.lay(stack, {key: value})
        except Mistake as mistake:
            raise mistake.at(flag) from None
    return policy if stack is start else _build(stack)


def laid_over(policy: Policy, settings: Settings) -> Policy:
    """As if a file with these settings extended it."""
    return _build(layers.lay(layers.Stack(_settings(policy), policy.stated, policy.sources), settings))


def environment(policy: Policy, host: Mapping[str, str]) -> dict[str, str]:
    """The variables that the policy passes from the host, and over them the ones that it sets."""
    passed = {name: host[name] for name in host if passes(policy.env, name)} if policy.env.pass_ else {}
    for name in _guarded(policy.secrets) | _keys_of(policy) if passed else ():
        passed.pop(name, None)
    return {**passed, **policy.env.set}


def _named_hosts(network: Network) -> set[str]:
    return {rule.host for rule in network.allow if "*" not in rule.host}


def _vouched_hosts(policy: Policy) -> set[str]:
    return _named_hosts(policy.network).difference(policy.unvouched_hosts)


def _guarded(secrets: Mapping[str, Secret]) -> set[str]:
    """The host's variables that may hold a secret's real value, and so never enter."""
    sources = (secret.source.partition(":") for secret in secrets.values())
    return {*secrets, *(name for kind, _, name in sources if kind == "env")}


def _keys_of(policy: Policy) -> set[str]:
    """The host's variables that hold the keys of webhooks, sinks and reviewers. They never enter either."""
    endpoints = policy.approvals.webhook, policy.audit.webhook, policy.audit.otlp
    names = {name for stage in structs.astuple(policy.filters) for each in stage for name in each.variables}
    return names | {endpoint.secret for endpoint in endpoints if endpoint and endpoint.secret}


@cache
def _preset(name: str) -> Policy:
    return _build(layers.from_preset(name))


def _keys(section: str) -> Iterable[tuple[str, str]]:
    """Each field of a section, with its dotted key."""
    kind = _SECTIONS[section]
    return zip(
        kind.__struct_fields__, (f"{section}.{key}" for key in kind.__struct_encode_fields__), strict=True
    )


def _build(stack: layers.Stack) -> Policy:
    settings = stack.settings
    sections: dict[str, Any] = {
        section: kind(**{name: settings[key] for name, key in _keys(section) if key in settings})
        for section, kind in _SECTIONS.items()
    }
    top = {key: settings[key] for key in _TOP if key in settings}
    return Policy(**sections, **top, sources=stack.sources, stated=stack.stated)


def _settings(policy: Policy) -> Settings:
    return {key: getattr(policy, key) for key in _TOP} | {
        key: getattr(getattr(policy, section), name) for section in _SECTIONS for name, key in _keys(section)
    }


def _canonical(value: object) -> object:
    if isinstance(value, Mapping):
        return sorted((name, _canonical(entry)) for name, entry in value.items())
    if isinstance(value, Secret):
        return value.source, _canonical(value.hosts), value.ttl
    if isinstance(value, Rule):
        return str(value)
    if isinstance(value, CommandRule):
        return value.prefix, sorted(value.when)
    if isinstance(value, Struct):
        return _canonical({name: entry for name, entry in structs.asdict(value).items() if entry is not None})
    if isinstance(value, tuple):
        return sorted({composed(str(e if isinstance(e, tuple) else _canonical(e))) for e in value})
    return value
