"""The variables, neighbours and limits of the workload's processes. No variable's value is ever shown."""

import os
from collections.abc import Iterator

from fumehood.backends.toolchains.layouts import CHOICE_VARIABLES, HOMES, PREFIX_VARIABLES
from fumehood.promises import PROMISES
from fumehood.proof.explain.amounts import LIMITS
from fumehood.proof.explain.report import Line
from fumehood.proof.explain.situation import Situation

_OF_TOOLCHAINS = {"PATH", *CHOICE_VARIABLES, *PREFIX_VARIABLES, *(home[0] for home in HOMES)}
AT_A_TERMINAL = ("TERM", "COLORTERM")
"""What `fumehood run` passes to a command that it gives a terminal."""
_NEIGHBOURS = (
    ("sockets", "a Unix socket outside the grants", ("NET-4",)),
    ("processes", "other processes or sandboxes", ("PROC-1", "STATE-2")),
    ("privilege", "a capability, or an unlisted system call", ("PRIV-1", "PRIV-2")),
)


def variables(situation: Situation) -> Iterator[Line]:
    policy, passed = situation.policy, situation.passed
    entering = dict(situation.plan.environment).keys() & os.environ.keys() - {*passed, *policy.env.set}
    tools = (
        sorted(entering & _OF_TOOLCHAINS)
        if policy.files.toolchains and situation.backend != "container"
        else []
    )
    terminal = [name for name in AT_A_TERMINAL if name not in (*passed, *policy.env.set)]
    for kind, text, names in (
        ("variables", "host variables", [*passed, *tools]),
        ("variables-if-set", "host variables, if set", [p for p in policy.env.pass_ if p not in os.environ]),
        ("terminal-variables", "host variables, at a terminal", terminal * situation.plan.is_shared),
        ("fixed-variables", "variables that the policy sets", sorted(policy.env.set)),
    ):
        if names := [name for name in names if name not in policy.secrets]:
            yield Line("read", True, kind, text, tuple(names), ("ENV-1",))
    yield Line("read", False, "other-variables", "any other host variable", promises=("ENV-1",))


def neighbours(situation: Situation) -> Iterator[Line]:
    for kind, text, promises in _NEIGHBOURS:
        is_open = any(situation.enforcement(promise).is_missing for promise in promises)
        yield Line("reach", is_open, kind, text, promises=promises)
    if situation.enforcement("PRIV-3").is_missing:
        yield Line("reach", True, "root", "its grants as the host's root", promises=("PRIV-3",))


def limits(situation: Situation) -> Iterator[Line]:
    values = {key: getattr(situation.plan.limits, key) for key in LIMITS}
    lifted = tuple(LIMITS[key].name for key, value in values.items() if value is None)
    streams_freely = values["output"] is not None and "limits.output" not in situation.policy.stated
    if lifted := lifted + ("streamed output",) * streams_freely:
        yield Line("spend", True, "unlimited", "without limit", lifted)
    for key, value in values.items():
        if value is not None:
            promise = next(p.id for p in PROMISES.values() if f"limits.{key}" in p.asked_by)
            is_open, text = situation.enforcement(promise).is_missing, f"over {LIMITS[key].words(value)}"
            text += " held in a result" * (key == "output" and streams_freely)
            yield Line("spend", is_open, "limit", text, (), (promise,), {"key": key, "value": value})
