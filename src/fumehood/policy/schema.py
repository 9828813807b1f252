"""Every key of a policy: how it is read, how it merges, and when it counts as stated.

A document is checked into `Settings`, a flat mapping from dotted key to value. A new section needs its
struct, its rows in `KEYS`, a field of `Policy` and a rule in `narrowing`. A new reader needs its shape in
`json_schema`.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from fumehood.policy import values
from fumehood.policy.actions import Tool
from fumehood.policy.mistakes import Mistake, closest, shown, suggestion
from fumehood.policy.sections import FrozenTable

Settings = dict[str, Any]


def accumulate(old: tuple[values.T, ...], new: tuple[values.T, ...]) -> tuple[values.T, ...]:
    return tuple(dict.fromkeys(old + new))


def _overlay(old: FrozenTable[object], new: FrozenTable[object]) -> FrozenTable[object]:
    return FrozenTable({**old, **new})


def _overlay_tools(old: FrozenTable[Tool], new: FrozenTable[Tool]) -> FrozenTable[Tool]:
    return FrozenTable({**old, **{name: tool.over(old.get(name)) for name, tool in new.items()}})


def _is_off(allowed: bool) -> bool:
    return not allowed


class Key(NamedTuple):
    read: Callable[[object], Any]
    about: str
    restricts: Callable[[Any], bool] = lambda value: False
    merge: Callable[[Any, Any], Any] = lambda old, new: new


KEYS = {
    "extends": Key(values.parent, "The preset or file that this policy is laid over."),
    "accept_unenforced": Key(values.waivers, "Promises that may go unkept on this host."),
    "isolation": Key(values.isolation, "The least that must part a sandbox from the host's kernel."),
    "files.read": Key(values.grants, "Host files and folders that can be read."),
    "files.write": Key(values.grants, "Host files and folders that can be read and changed."),
    "files.deny": Key(values.patterns, "Paths or patterns to hide, whatever is granted.", bool, accumulate),
    "files.workspace": Key(values.access, "How a host workspace is seen.", lambda access: access == "read"),
    "files.exec_tmp": Key(values.boolean, "Whether files in scratch space can be executed.", _is_off),
    "files.toolchains": Key(values.boolean, "Whether what PATH leads to is visible, read-only.", _is_off),
    "files.cache": Key(values.caches, "Folders of the sandbox's HOME that last, for each workspace."),
    "files.protect": Key(values.boolean, "Whether files that the host later executes are kept safe.", bool),
    "files.unprotect": Key(values.patterns, "Paths or patterns that files.protect leaves alone."),
    "env.pass": Key(values.passed_names, "Host variables that enter the sandbox, by name or * pattern."),
    "env.set": Key(values.variables, "Variables with fixed values, which beat passed ones.", merge=_overlay),
    "limits.time": Key(values.duration, "Wall time of one command or cell.", bool),
    "limits.cpu_time": Key(values.duration, "CPU time of one command or cell.", bool),
    "limits.lifetime": Key(values.duration, "Wall time of the sandbox.", bool),
    "limits.memory": Key(values.memory, "Memory of the sandbox.", bool),
    "limits.disk": Key(values.size, "Disk space of the sandbox.", bool),
    "limits.file_size": Key(values.size, "The largest file that can be written.", bool),
    "limits.output": Key(values.size, "Output that the caller holds.", bool),
    "limits.cpus": Key(values.cpus, "Share of CPUs.", bool),
    "limits.processes": Key(values.processes, "Processes and threads, fumehood's own two included.", bool),
    "limits.hard": Key(values.boolean, "Refuse to start where a limit can only be watched.", bool),
    "network.allow": Key(values.allowed, "Hosts that can be reached; by default on ports 80 and 443.", bool),
    "network.deny": Key(values.denied, "Hosts that are refused, whatever is allowed.", merge=accumulate),
    "network.hosts": Key(values.pins, "Names pinned to an address, which may be private.", merge=_overlay),
    "network.ca_file": Key(values.path, "More certificates to trust upstream, from the policy file."),
    "network.registries": Key(values.registries, "Tools whose package index can be read.", bool),
    "network.require_tls": Key(values.boolean, "Whether connections without TLS are refused."),
    "network.bytes": Key(values.size, "All that a sandbox may send and receive."),
    "network.publish": Key(values.published, "Ports of the sandbox to offer on the host's loopback."),
    "network.ask_unlisted": Key(values.boolean, "Whether a person is asked about a host that is not listed."),
    "secrets": Key(values.secrets, "Variables whose real value only their hosts receive.", bool, _overlay),
    "commands.allow": Key(values.command_rules, 'Commands that run, by their first words. "*" is any.'),
    "commands.ask": Key(values.command_rules, "Commands that need approval.", merge=accumulate),
    "commands.deny": Key(values.command_rules, "Commands that are refused.", merge=accumulate),
    "commands.destructive": Key(values.effect, "The verdict on what the built-in rules find destructive."),
    "code.languages": Key(values.languages, "The languages that cells may be written in."),
    "code.interpreters": Key(values.interpreters, "More languages, each by its command.", merge=_overlay),
    "code.ask_at": Key(values.score, "The risk score, from 1 to 100, from which a cell needs approval."),
    "code.deny_at": Key(values.score, "The risk score from which a cell is refused."),
    "code.modules": Key(values.modules, "The only modules that a cell may import."),
    "tools": Key(
        values.tools,
        "The host's tools, each with its tier and its rules.",
        lambda tools: not tools,
        _overlay_tools,
    ),
    "users.rate": Key(values.rates, "How often each user may call tools."),
    "users.budget": Key(values.budgets, "How much each user's tool calls may cost."),
    "flow.destinations": Key(values.destinations, "Where a tainted session may send things unasked."),
    "flow.allowed_hosts": Key(values.boolean, "Whether each host that network.allow names is such a place."),
    "approvals.tiers": Key(values.tiers, "What happens to the tools of each tier.", merge=_overlay),
    "approvals.timeout": Key(values.timeout, "How long a question waits, before it counts as refused."),
    "approvals.second_person": Key(values.boolean, "Whether tier 4 needs someone other than the user."),
    "approvals.queue": Key(values.boolean, "Whether questions wait for `fumehood approvals`."),
    "approvals.webhook": Key(values.signed_endpoint, "Where questions are posted."),
    "filters.input": Key(values.filters, "Scanners for the user's prompt."),
    "filters.arguments": Key(values.filters, "Scanners for a tool's arguments."),
    "filters.output": Key(values.filters, "Scanners for a tool's result and a sandbox's output."),
    "filters.audit": Key(values.log_filters, "What is redacted from the audit log. By default, secrets."),
    "audit.syslog": Key(
        values.syslog, "A socket's path, or a udp:// or tcp:// address, for critical events."
    ),
    "audit.webhook": Key(values.endpoint, "Where critical events are posted."),
    "audit.otlp": Key(values.endpoint, "An OpenTelemetry collector for critical events."),
}

_SECTIONS = tuple(dict.fromkeys(key.partition(".")[0] for key in KEYS if "." in key))

# What other tools call the same thing, where the spelling gives no clue.
_SYNONYMS = {
    "timeout": "limits.time",
    "ram": "limits.memory",
    "mem": "limits.memory",
    "pids": "limits.processes",
    "preset": "extends",
    "environment": "env",
    "filesystem": "files",
    "resources": "limits",
    "egress": "network",
    "ports": "network.publish",
}


def check(document: object) -> Settings:
    """The settings that one document makes, apart from whatever it extends."""
    settings = {}
    for key, value in _entries(document, ()):
        dotted = ".".join(key)
        try:
            settings[dotted] = KEYS[dotted].read(value)
        except Mistake as mistake:
            raise Mistake(mistake.problem, key + mistake.key) from None
    return settings


def _entries(table: object, place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], object]]:
    if table is None and place:  # A YAML heading with nothing under it.
        return
    if not isinstance(table, Mapping):
        raise Mistake(f"expected a table of keys and values, not {shown(table)}", place)
    for name, value in table.items():
        key = (*place, str(name))
        if not place and name == "$schema" and isinstance(value, str):
            continue  # It is for editors.
        if not place and name in _SECTIONS:
            yield from _entries(value, key)
        elif ".".join(key) in KEYS and "." not in key[-1]:
            yield key, value
        else:
            raise Mistake(f"unknown key; {_fix(key[-1], ''.join(place))}", key)


def _fix(name: str, section: str) -> str:
    if name == "$schema":
        return "it is for editors, and takes the path of a schema at the top level"
    homes: dict[str, str] = {}
    for home, _, known in (key.rpartition(".") for key in (*KEYS, *_SECTIONS)):
        if known not in homes or home == section:  # Two sections have a "deny".
            homes[known] = home
    leaf = name.rpartition(".")[2]
    leaf = _SYNONYMS.get(leaf.lower(), leaf).rpartition(".")[2]
    neighbours = [other for other, home in homes.items() if home == section]
    meant = leaf if leaf in homes else closest(leaf, neighbours) or closest(leaf, homes)
    if meant is None:
        hint = '; a variable goes in set, like set = { TZ = "UTC" }' if section == "env" else ""
        return suggestion(name, neighbours) + hint
    if homes[meant] == section:
        return f'did you mean "{meant}"?'
    if homes[meant]:
        return f'"{meant}" belongs under [{homes[meant]}]'
    return f'"{meant}" belongs at the top level, which in TOML is above the first [section]'
