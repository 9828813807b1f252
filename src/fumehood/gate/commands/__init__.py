"""Judge a command by every part of it. Nothing is run to do so.

`script`, `words` and `atoms` read a line as bash does, and `grammar` parses its outline with tree-sitter.
`walk` turns that into parts, with `launches`, `wrappers` and `runners` for what starts what, `variables` for
what poisons a command, and `streams` for what flows into one. `verdicts` judges each part by the policy's
lists, through `matching`, and by the `destructive` rules. The strictest verdict wins.

This is a guard rail. The sandbox is the boundary.
"""

from collections.abc import Mapping, Sequence

from fumehood.decision import Decision
from fumehood.gate.commands.model import Overflow, Part, Word
from fumehood.gate.commands.verdicts import ALLOW, strictest, verdict
from fumehood.gate.commands.walk import parts
from fumehood.gate.orders import Lift
from fumehood.policy.actions import Commands


def judge(
    commands: Commands, command: str | Sequence[str], env: Mapping[str, str], lifts: Sequence[Lift]
) -> Decision:
    """A str is a line for bash, and a sequence an argv. `env` is judged as assignments are."""
    return overall(explain(commands, command, env, lifts))


def overall(judged: list[tuple[Part, Decision]]) -> Decision:
    decisions = [decision for _, decision in judged]
    worst = strictest(decisions)
    if worst.effect == "deny" and worst.rule == ALLOW:
        # `bash f.sh` is refused as a command, and then as a script. The latter's entry admits both.
        argv = judged[decisions.index(worst)][0].argv
        return [d for part, d in judged if part.argv == argv and d[:2] == worst[:2]][-1]
    if worst.effect != "ask":
        return worst
    # One answer covers the whole line, so the person is told of every rule that asks.
    others = dict.fromkeys(d.rule for d in decisions if d.effect == "ask" and d.rule != worst.rule)
    return worst._replace(reason=worst.reason + f" (also {', '.join(others)})" * bool(others))


def explain(
    commands: Commands, command: str | Sequence[str], env: Mapping[str, str], lifts: Sequence[Lift]
) -> list[tuple[Part, Decision]]:
    try:
        return [(part, verdict(commands, part, lifts)) for part in parts(command, env)]
    except Overflow as overflow:
        has_rules = commands.ask or commands.deny or commands.destructive in ("ask", "deny")
        if not (has_rules or commands.is_restrictive):
            return []
        refusal = Decision.deny(ALLOW, f"the command is too large to judge: {overflow}; split it up")
        return [(Part("unknown", (Word("..."),), str(overflow)), refusal)]
