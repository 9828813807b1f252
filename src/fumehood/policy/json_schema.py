"""A JSON Schema of the policy, for editors: each key of `KEYS`, in the shape that its reader takes.

It keeps to draft 4, which is what Taplo supports. The loader has the last word, since only it can judge an
amount that is written as text, or look at the host.
"""

from collections.abc import Callable, Iterable
from typing import Any

from fumehood.policy import commands, credentials, filters, network, tools, units, values
from fumehood.policy.presets import PRESETS
from fumehood.policy.schema import KEYS
from fumehood.policy.sections import ISOLATIONS
from fumehood.promises import PROMISES

Shape = dict[str, Any]


def _any_case(words: Iterable[str]) -> str:
    """The schema's regular expressions have no flags."""
    return "(" + "|".join("".join(f"[{c}{c.upper()}]" for c in word) for word in words) + ")"


def _text(pattern: str, unless: str = "") -> Shape:
    return {"type": "string", "pattern": pattern} | ({"not": {"pattern": unless}} if unless else {})


def _list(item: Shape) -> Shape:
    return {"type": "array", "items": item}


def _table(properties: Shape, *types: str) -> Shape:
    return {"type": ["object", *types], "properties": properties, "additionalProperties": False}


def _limit(spelling: str, least: float, most: float, example: object, kind: str = "number") -> Shape:
    pattern = rf"^\s*({spelling}|{_any_case(['none'])})\s*$"
    amount = {"type": [kind, "string"], "minimum": least, "maximum": most, "pattern": pattern}
    return amount | {"examples": [example, "none"]}


_NUMBER = units.NUMBER.replace("e", "[eE]")
_SIZE = rf"{_NUMBER}\s*{_any_case(units.BYTES)}"
_DURATION = rf"{_NUMBER}|({_NUMBER}\s*{_any_case(units.SECONDS)}\s*)+"
_VARIABLE = r"^\$|\$\{"
_SIZE_LIMIT = _limit(_SIZE, 1, 2**63 - 1, "100MB")
_DURATION_LIMIT = _limit(_DURATION, 1e-9, units.MOST_SECONDS, "30s")

_LABELS = r"[^\s.:/*@$!,=~\\{}\[\]]+(\.[^\s.:/*@$!,=~\\{}\[\]]+)*\.?"
_IPV6 = r"[0-9A-Fa-f]*:[0-9A-Fa-f:.]*:[0-9A-Fa-f.]*(/[0-9]+)?"
_HOST = rf"^((\*|(\*\.)?{_LABELS}|[0-9.]+/[0-9]+|\[{_IPV6}\])(:(\*|[0-9][0-9,-]*))?|{_IPV6})$"
_REQUESTS = {
    "host": _text(_HOST),
    "methods": _list(_text(f"^{network.METHOD}$")) | {"minItems": 1},
    "paths": _list(_text(f"^{network.PATH}$")) | {"minItems": 1},
}
_AMOUNTS = {"rate": _text(r"^\s*[1-9][0-9]*\s*/\s*\S") | {"examples": ["60/min"]}, "bytes": _SIZE_LIMIT}
_SECRET = {
    "from": _text(f"^({'|'.join(credentials.SOURCES.values())})$") | {"examples": list(credentials.SOURCES)},
    "hosts": _list(_text(_HOST, unless=r"^\*(:|$)")) | {"minItems": 1},
    "ttl": _DURATION_LIMIT,
}


_RATE = _AMOUNTS["rate"]
_BUDGET = {"type": ["number", "string"], "minimum": 0, "maximum": 10**15 - 1, "examples": ["500/day"]} | {
    "pattern": rf"^\s*{tools.AMOUNT}\s*(/\s*\S.*)?$"
}
_RATES, _BUDGETS = ({"anyOf": [one, _list(one)]} for one in (_RATE, _BUDGET))
_ANY_TEXT = _text(r"\S")
_TEXTS = _list(_ANY_TEXT)
_WORDS = {"anyOf": [_ANY_TEXT, _list({"type": "string"}) | {"minItems": 1}]}
_PREFIX = _WORDS | {"not": _text(r".\*|\*.")}
_COMMAND = {"command": _PREFIX, "when": _ANY_TEXT, "match": _list(_WORDS), "no_match": _list(_WORDS)}
_SQL = _table({"statements": _TEXTS, "tables": _TEXTS, "functions": _TEXTS, "dialect": _ANY_TEXT})
_SQL["required"] = ["dialect"]
_TOOL = {
    "tier": {"enum": [*range(5), *"01234"]},
    "returns": _list({"enum": list(tools.LABELS)}),
    "destinations": _TEXTS,
    "tainted": {"enum": list(tools.TAINTED)},
    "when": _ANY_TEXT,
    "rate": _RATES,
    "budget": _BUDGETS,
    "cost": {"type": ["number", "string"], "minimum": 0},
    **{
        scope: {"type": "object", "additionalProperties": shape}
        for scope, shape in (("paths", _TEXTS), ("urls", _TEXTS), ("sql", _SQL))
    },
}
_URL = _text("^https?://.")
_ENDPOINT = _table({"url": _URL, "secret": _text(f"^env:{values.NAME}$")})


_LISTS = {"anyOf": [_TEXTS, {"type": "object", "additionalProperties": _TEXTS}]}
_REVIEWER = _table({"url": _URL, "model": _ANY_TEXT, "key": _ENDPOINT["properties"]["secret"], "timeout": {}})
_CLASSIFIER = _table({"name": _ANY_TEXT, "labels": _TEXTS, "threshold": {"type": "number"}})
_OPTIONS = dict.fromkeys(("rules", "schema_file", "language", "argument"), _ANY_TEXT) | {
    **dict.fromkeys(("kinds", "allow", "modules"), _TEXTS),
    **dict.fromkeys(("terms", "patterns"), _LISTS),
    "names": {"type": ["boolean", "string"]},
    "categories": {"type": ["array", "object"]},
    "schema": {"type": "object"},
    "classifier": {"anyOf": [_ANY_TEXT, _CLASSIFIER | {"required": ["name"]}]},
    "reviewers": _list(_REVIEWER | {"required": ["url", "model"]}),
    "quorum": {"type": "integer", "minimum": 1},
}


def _filters(scanners: Iterable[str], actions: Iterable[str]) -> Shape:
    common = {"action": {"enum": [*actions]}, "severity": {"enum": [*filters.SEVERITIES]}, "tools": _TEXTS}
    tables = (
        _table({"scan": {"enum": [name]}} | common | {key: _OPTIONS[key] for key in filters.OPTIONS[name]})
        | {"required": ["scan"]}
        for name in scanners
    )
    bare = [name for name in scanners if name not in ("content", "schema")]
    return _list({"anyOf": [{"enum": bare}, *tables]})


def _rules(properties: Shape) -> Shape:
    return _list({"anyOf": [_text(_HOST), _table(properties) | {"required": ["host"]}]})


_SHAPES: dict[Callable[[object], object], Shape] = {
    values.parent: {"anyOf": [{"enum": list(PRESETS)}, _text(r"\S", unless=_VARIABLE)]},
    values.waivers: _list({"enum": [promise.id for promise in PROMISES.values() if not promise.core]}),
    values.grants: _list(_text(r"\S", unless=rf"{_VARIABLE}|\*")),
    values.patterns: _list(_text(r"\S", unless=rf"{_VARIABLE}|^[\s!]|\s$|\\|(^|[^\[])\{{.*,.*\}}")),
    values.caches: _list(_text(r"^~/+[^/]", unless=rf"{_VARIABLE}|[*?]|^~/\.\.(/|$)")),
    values.isolation: {"enum": list(ISOLATIONS)},
    values.access: {"enum": ["read", "write"]},
    values.boolean: {"type": ["boolean", "string"], "pattern": f"^{_any_case(['true', 'false'])}$"},
    values.passed_names: _list(_text(f"^{values.NAME.replace('_', '_*')}$")),
    values.variables: _table({})
    | {"patternProperties": {f"^{values.NAME}$": {"type": ["string", "integer", "boolean"]}}},
    values.duration: _DURATION_LIMIT,
    values.size: _SIZE_LIMIT,
    values.memory: _limit(_SIZE, values.LEAST_MEMORY, 2**63 - 1, "512MB"),
    values.cpus: _limit(r"[0-9]*\.?[0-9]+", values.LEAST_CPUS, values.MOST_CPUS, 2),
    values.processes: _limit("[0-9]+", values.LEAST_PROCESSES, values.MOST_PROCESSES, 256, "integer"),
    values.path: _text(r"\S", unless=_VARIABLE),
    values.allowed: _rules(_REQUESTS | _AMOUNTS),
    values.denied: _rules(_REQUESTS),
    values.pins: {"type": "object", "additionalProperties": _text(r"^([0-9]+(\.[0-9]+){3}|.*:.*:.*)$")},
    values.registries: _list({"enum": list(network.REGISTRIES)}),
    values.published: _list(
        {"type": ["integer", "string"], "minimum": 1, "maximum": 65535, "pattern": "^([0-9]+:)?[0-9]+$"}
    ),
    values.secrets: _table({}, "null")
    | {"patternProperties": {f"^{values.NAME}$": _table(_SECRET) | {"required": ["from", "hosts"]}}},
    values.command_rules: _list({"anyOf": [_PREFIX, _table(_COMMAND) | {"required": ["command"]}]}),
    values.effect: {"enum": ["allow", "ask", "deny"]},
    values.languages: _list(_text(f"^{commands.LANGUAGE}$")),
    values.interpreters: _table({}) | {"patternProperties": {f"^{commands.LANGUAGE}$": _WORDS}},
    values.tools: _table({}, "null") | {"patternProperties": {f"^{tools.NAME}$": _table(_TOOL, "null")}},
    values.rates: _RATES,
    values.budgets: _BUDGETS,
    values.destinations: _list(_text(f"^({tools.DESTINATION})$")),
    values.tiers: _table({tier: {"enum": list(tools.ASKING[2 * (tier == "4") :])} for tier in "01234"}),
    values.timeout: _DURATION_LIMIT | {"pattern": rf"^\s*({_DURATION})\s*$", "examples": ["5min"]},
    values.endpoint: {"anyOf": [_URL, _ENDPOINT | {"required": ["url"]}]},
    values.signed_endpoint: _ENDPOINT | {"required": ["url", "secret"]},
    values.score: {"anyOf": [{"type": "integer", "minimum": 1, "maximum": 100}, {"enum": ["none"]}]},
    values.modules: _list({"type": "string"}),
    values.filters: _filters(filters.OPTIONS, filters.ACTIONS),
    values.log_filters: _filters(filters.FOR_THE_LOG, ["redact"]),
    values.syslog: _text("^(/|(udp|tcp)://.)"),
}
_SECTIONS = {
    "files": "The host's files that a sandbox sees. A relative path starts at the workspace.",
    "env": "The variables that a sandbox has. By default it has none of the host's.",
    "limits": 'What a sandbox may use up. "none" lifts a limit.',
    "network": "Where a sandbox may connect. By default, nowhere.",
    "commands": "Which commands may be submitted. Their children are held by the sandbox alone.",
    "code": "Which cells may run.",
    "users": "What each user may spend on all tools together.",
    "flow": "What a session may do unasked once it has seen untrusted text.",
    "approvals": "When a person is asked, and how.",
    "filters": "Scanners that flag, redact, ask or block. They are signals, and can be wrong.",
    "audit": "Where denials and other critical events are sent, beside the log.",
}


def json_schema() -> Shape:
    top: Shape = {"$schema": {"description": "Where an editor finds this schema.", "type": "string"}}
    for dotted, key in KEYS.items():
        section, _, name = dotted.rpartition(".")
        if section and section not in top:  # In YAML, a heading with nothing under it is null.
            top[section] = {"description": _SECTIONS[section]} | _table({}, "null")
        (top[section]["properties"] if section else top)[name] = {"description": key.about} | _SHAPES[
            key.read
        ]
    return {"$schema": "http://json-schema.org/draft-04/schema#", "title": "fumehood policy"} | _table(top)
