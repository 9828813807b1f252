"""The compliance view's controls. Each rests on promises that `verify` tried, a setting, or both. No I/O."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from fumehood.policy import Policy
from fumehood.policy.actions import Audit, Filter
from fumehood.server.keys import Key

_KEPT = ("held", "watched", "moot")
"""A promise is moot where there is nothing to break, as with root's id under a server that is not root."""


class Facts(NamedTuple):
    policy: Policy
    keys: Sequence[Key]
    """Those that work today."""
    has_row_security: bool
    shares_landlock: bool
    is_private_line: bool
    is_chain_whole: bool | None
    verdicts: Mapping[str, str]
    """Empty unless `verify` has lately run for this very policy."""


class Setting(NamedTuple):
    text: str
    holds: Callable[[Facts], bool | None]
    """None if it is not known."""


class Control(NamedTuple):
    id: str
    title: str
    promises: str = ""
    setting: Setting | None = None


class Finding(NamedTuple):
    control: Control
    state: Literal["met", "unmet", "unknown"]
    verdicts: dict[str, str | None]
    is_set: bool | None


def _limited(*names: str) -> Setting:
    text = ", ".join(f"limits.{name}" for name in names) + (" are set" if names[1:] else " is set")
    return Setting(text, lambda facts: all(getattr(facts.policy.limits, name) for name in names))


def _removes_secrets(stage: Sequence[Filter]) -> bool:
    """No credential is rated below medium, so that severity misses none."""
    thorough = (each for each in stage if each.tools is None and each.severity in ("low", "medium"))
    return any(each.scan == "secrets" and each.action != "flag" for each in thorough)


def _writes_on_host(facts: Facts) -> bool:
    return any(each.startswith(("/", "~", "..")) for each in facts.policy.files.write)


CONTROLS = {
    "Isolation": (
        Control(
            "files",
            "The host's files cannot be changed, or read beyond the grants",
            "FS-1 FS-2 FS-3 FS-10",
            Setting("files.write names no folder of the host", lambda facts: not _writes_on_host(facts)),
        ),
        Control("privilege", "A workload has no privilege, and gains none", "PRIV-1 PRIV-2 PRIV-3"),
        Control(
            "neighbours",
            "Sandboxes cannot reach one another",
            "PROC-1 PROC-2 STATE-1 STATE-2 NET-2",
            Setting(
                "tenants do not share the landlock back end, nor sandboxes a folder of files.write",
                lambda facts: not (facts.shares_landlock or _writes_on_host(facts)),
            ),
        ),
        Control(
            "waivers",
            "No promise is waived",
            setting=Setting("accept_unenforced is empty", lambda facts: not facts.policy.accept_unenforced),
        ),
    ),
    "Network and secrets": (
        Control(
            "hosts",
            "Only listed hosts can be reached",
            "NET-1 NET-3 NET-4 NET-5 NET-6",
            Setting(
                "no rule of network.allow is for every host, and network.ask_unlisted is off",
                lambda facts: (
                    not any(r.host == "*" or r.host.endswith("/0") for r in facts.policy.network.allow)
                    and not facts.policy.network.ask_unlisted
                ),
            ),
        ),
        Control(
            "tls",
            "Nothing leaves a sandbox in the clear",
            "NET-1 NET-3",
            Setting(
                "network.require_tls is on, or no host is allowed",
                lambda facts: (
                    (network := facts.policy.network).require_tls
                    or not (network.allow or network.registries or network.ask_unlisted)
                ),
            ),
        ),
        Control(
            "secrets",
            "Secrets and the host's variables stay outside",
            "SEC-1 SEC-2 ENV-1 ENV-2",
            Setting("env.pass is empty", lambda facts: not facts.policy.env.pass_),
        ),
        Control(
            "output",
            "Credentials are taken out of results",
            setting=Setting(
                'filters.output has "secrets"', lambda facts: _removes_secrets(facts.policy.filters.output)
            ),
        ),
    ),
    "Resources": (
        Control(
            "space",
            "Memory, processes, disk and output are capped",
            "RES-4 RES-5 RES-6 RES-8",
            _limited("memory", "processes", "disk", "output"),
        ),
        Control("time", "No command runs for ever", "RES-1", _limited("time")),
        Control("cpus", "No sandbox can take every CPU", "RES-3", _limited("cpus")),
    ),
    "Human oversight": (
        Control(
            "approvals",
            "A tool of tier 3 or 4 needs a person each time",
            "GATE-1 GATE-2",
            Setting(
                "approvals.tiers leaves tier 3 at ask or deny",
                lambda facts: facts.policy.approvals.asking(3) in ("ask", "deny"),
            ),
        ),
        Control("flow", "Untrusted text cannot choose where a tool sends", "GATE-3"),
        Control("stop", "An emergency stop ends the work", "GATE-4"),
    ),
    "Audit": (
        Control("recorded", "Every action is recorded first, out of the workload's reach", "AUD-1 AUD-3"),
        Control(
            "chain",
            "Tampering with the record shows",
            "AUD-2",
            Setting("the chain was whole when last checked", lambda facts: facts.is_chain_whole),
        ),
        Control(
            "redacted",
            "Credentials are kept out of the record",
            setting=Setting(
                'filters.audit has "secrets"', lambda facts: _removes_secrets(facts.policy.filters.audit)
            ),
        ),
        Control(
            "sinks",
            "Critical events are sent to another system",
            setting=Setting(
                "audit names a syslog, webhook or otlp sink", lambda facts: facts.policy.audit != Audit()
            ),
        ),
    ),
    "Access": (
        Control(
            "keys",
            "Every key expires",
            setting=Setting(
                "no key of this tenant lasts for ever", lambda facts: all(key.expires for key in facts.keys)
            ),
        ),
        Control(
            "rows",
            "The database itself keeps tenants apart",
            setting=Setting(
                "it is PostgreSQL, with row-level security", lambda facts: facts.has_row_security
            ),
        ),
        Control(
            "transport",
            "Keys do not cross a network in the clear",
            setting=Setting(
                "this page came by https, or the server listens only on loopback",
                lambda facts: facts.is_private_line,
            ),
        ),
    ),
}


def assess(facts: Facts) -> dict[str, list[Finding]]:
    return {group: [_finding(each, facts) for each in controls] for group, controls in CONTROLS.items()}


def _finding(control: Control, facts: Facts) -> Finding:
    verdicts = {promise: facts.verdicts.get(promise) for promise in control.promises.split()}
    is_set = control.setting.holds(facts) if control.setting else True
    grounds = {is_set, *(verdict in _KEPT if verdict else None for verdict in verdicts.values())}
    return Finding(
        control, "unmet" if False in grounds else "unknown" if None in grounds else "met", verdicts, is_set
    )
