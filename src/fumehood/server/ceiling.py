"""What a request may say of its sandbox's policy. The tenant's is a ceiling, and nothing else is read.

Keys are checked against a list before any value is parsed, since reading some of them touches the host.
"""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from fumehood.errors import PolicyError
from fumehood.policy import Policy, overlap
from fumehood.policy.actions import Commands
from fumehood.policy.mistakes import Mistake
from fumehood.policy.policy import laid_over
from fumehood.policy.presets import PRESETS
from fumehood.policy.schema import KEYS, check
from fumehood.policy.sections import Env, FrozenTable
from fumehood.server.problems import Problem

_OPEN = {
    "files": "workspace exec_tmp toolchains protect",
    "env": "set",
    "limits": "time cpu_time lifetime memory disk file_size output cpus processes hard",
    "network": "allow deny registries require_tls bytes ask_unlisted",
    "commands": "allow ask deny destructive",
    "code": "languages ask_at deny_at modules",
    "flow": "destinations allowed_hosts",
    "approvals": "tiers timeout second_person",
    "filters": "input arguments output",
}
MAY_NAME = frozenset(f"{section}.{key}" for section, keys in _OPEN.items() for key in keys.split())
_PLAIN_FILTER = {"scan", "action", "severity"}
_MOST_ENTRIES, _LONGEST_VARIABLES = 100, 1 << 17


def under(ceiling: Policy, wish: Mapping[str, object] | None) -> Policy:
    """What the wish leaves unsaid stays as the ceiling has it. Its `env.set` adds to the ceiling's."""
    if not wish:
        return ceiling
    for key, value in _entries(wish):
        _admit(key, value)
    try:
        settings = {
            key: value for key, value in check(wish).items() if key in (*MAY_NAME, "extends", "tools")
        }
        preset, variables = settings.pop("extends", None), settings.pop("env.set", {})
        _refuse_unreachable(ceiling, settings)
        bare = replace(ceiling, tools=FrozenTable(), stated=ceiling.stated - {"tools"})
        policy = ceiling.narrow(laid_over(bare, settings)) if settings else ceiling
    except Mistake as mistake:
        raise mistake.at("policy") from None
    policy = policy.narrow(Policy.preset(preset)) if preset else policy
    return _with_variables(policy, ceiling, variables) if variables else policy


def _entries(wish: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    for name, value in wish.items():
        if isinstance(value, Mapping) and name not in KEYS:
            yield from ((f"{name}.{key}", entry) for key, entry in value.items())
        else:
            yield name, value


def _admit(key: str, value: object) -> None:
    if key not in KEYS or value in ([], {}):  # An unknown key is reported with its likely spelling.
        return
    entries = list(value.values()) if isinstance(value, Mapping) else value
    entries = entries if isinstance(entries, list) else [entries]
    tables = [entry for entry in entries if isinstance(entry, Mapping)]
    if len(entries) > _MOST_ENTRIES and key != "env.set":
        raise PolicyError(f"policy: {key}: a request can give at most {_MOST_ENTRIES} entries")
    if key == "extends":
        if value not in PRESETS:
            raise _refusal("extends can name only a preset")
    elif key == "tools":
        if any(set(table) - {"tier"} for table in tables):
            raise _refusal("tools can only be listed, each with its tier")
    elif key not in MAY_NAME:
        raise _refusal(f"{key} is for the operator alone to set")
    elif key.startswith("commands.") and tables:  # A condition would be code that runs on the server.
        raise _refusal(f"{key} can have no conditions")
    elif key.startswith("filters.") and any(set(table) - _PLAIN_FILTER for table in tables):
        raise _refusal(f"{key} can give only scan, action and severity")


def _refuse_unreachable(ceiling: Policy, settings: Mapping[str, object]) -> None:
    """Dropping it in silence would look like success."""
    for rule in settings.get("network.allow") or ():  # type: ignore[attr-defined]
        if not overlap.rules(ceiling.network.allow, (rule,)):
            raise _refusal(f"network.allow: {rule} is beyond this tenant's policy")


def _with_variables(policy: Policy, ceiling: Policy, variables: Mapping[str, str]) -> Policy:
    if ceiling.commands != Commands():
        raise _refusal(
            "variables for a whole sandbox could evade the command rules; give them to each command"
        )
    if taken := sorted(variables.keys() & {*ceiling.env.set, *ceiling.secrets}):
        raise _refusal(f"the tenant's policy sets {', '.join(taken)}")
    if sum(len(name) + len(value) for name, value in variables.items()) > _LONGEST_VARIABLES:
        raise PolicyError(f"policy: env.set: more than {_LONGEST_VARIABLES} characters; write a file instead")
    return replace(policy, env=Env(policy.env.pass_, FrozenTable({**policy.env.set, **variables})))


def _refusal(why: str) -> Problem:
    return Problem(403, f"a request can only narrow its tenant's policy: {why}")
