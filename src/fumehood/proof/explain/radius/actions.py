"""What the gate lets through. Lines appear only where the policy says more than the default."""

from collections.abc import Iterator

from fumehood.policy.actions import LANGUAGES, Commands, Tool, Users, languages
from fumehood.proof.explain.report import Line
from fumehood.proof.explain.situation import Situation
from fumehood.proof.explain.widening.actions import spelled, spelled_limit

_HOW = {
    "allow": (True, "tools, unasked", "GATE-1"),
    "once": (True, "tools, with one approval a session", "GATE-2"),
    "ask": (True, "tools, with approval each time", "GATE-2"),
    "deny": (False, "tools of a refused tier", "GATE-1"),
}


def running(situation: Situation) -> Iterator[Line]:
    commands, code = situation.policy.commands, situation.policy.code
    if commands != Commands():
        destructive = ("what the built-in rules find destructive",)
        for can, kind, text, rules, promise in (
            (True, "allow", "commands, and whatever they start", commands.allow, "GATE-1"),
            (True, "ask", "with approval", commands.ask, "GATE-2"),
            (False, "deny", "directly, though a script can", commands.deny, "GATE-1"),
        ):
            items = (*map(spelled, rules), *destructive * (commands.destructive == kind != "allow"))
            if items:
                yield Line("run", can, f"commands-{kind}", text, items, (promise,))
    if commands.is_restrictive:
        yield Line("run", False, "other-commands", "any other command directly", promises=("GATE-1",))
    if (named := languages(code, commands)) != LANGUAGES:
        text = "cells, which can start any command, in" if named else "cells"
        yield Line("run", bool(named), "cells", text, named, ("GATE-1",))


def calling(situation: Situation) -> Iterator[Line]:
    policy = situation.policy
    if not policy.tools:
        return
    by_verdict: dict[str | None, list[str]] = {}
    for name, tool in policy.tools.items():
        asking = None if tool.tier is None else policy.approvals.asking(tool.tier)
        by_verdict.setdefault(asking, []).append(name + _bounds(tool))
    for verdict, (can, text, promise) in _HOW.items():
        if verdict in by_verdict:
            yield Line("call", can, f"tools-{verdict}", text, tuple(by_verdict[verdict]), (promise,))
    text = "any tool that a decorator declares, at the tier given there"
    yield Line("call", True, "decorated-tools", text, tuple(by_verdict.get(None, ())), ("GATE-1",))
    text = "after untrusted input, a tool unasked with a destination that nothing vouches for"
    yield Line("call", False, "suspect-destinations", text, promises=("GATE-3",))
    if policy.flow.destinations:
        text = "tools unasked, even after untrusted input, towards"
        yield Line("call", True, "vouched", text, policy.flow.destinations, ("GATE-3",))
    for limit in _limits(policy.users):
        text = f"over {limit} on tools, for each user"
        yield Line("spend", False, "user-limit", text, promises=("GATE-1",))


def asking(situation: Situation) -> Iterator[Line]:
    if situation.networked and situation.policy.network.ask_unlisted:
        yield Line("reach", True, "asked-hosts", "any other public host, with approval", promises=("GATE-2",))


def unguarded_senders(situation: Situation) -> list[str]:
    policy = situation.policy
    return [
        name
        for name, tool in policy.tools.items()
        if tool.tier == 3 and policy.approvals.asking(3) in ("allow", "once")
        if not tool.destinations and tool.tainted in (None, "check")
    ]


def _limits(holder: Tool | Users) -> list[str]:
    return [*map(spelled_limit, holder.rate or ()), *map(spelled_limit, holder.budget or ())]


def _bounds(tool: Tool) -> str:
    bounds = [f"when {tool.when}"] * bool(tool.when)
    bounds += [f"up to {limit}" for limit in _limits(tool)]
    bounds += [f"{name} in a scope" for scope in (tool.paths, tool.urls, tool.sql) for name in scope or ()]
    return f" ({'; '.join(bounds)})" if bounds else ""
