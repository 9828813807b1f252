"""A shell line: the command rules, and a look at the paths that it names outright.

What a program goes on to open cannot be known, so the second catches mistakes and plain attempts only.
"""

import os
import re

from msgspec.structs import replace

from fumehood.decision import Decision
from fumehood.gate import commands
from fumehood.gate.commands.model import Part
from fumehood.gate.commands.verdicts import spelled
from fumehood.integrations.hook.event import Context
from fumehood.integrations.hook.files import Files

_WRITERS = ("cp", "mv", "rm", "ln", "tee", "dd", "install", "truncate", "touch", "chmod", "unlink", "patch")
_EDITORS = ("sed", "perl")
_IN_PLACE = re.compile(r"-[a-z]*i|--in-place")
_LOOSENING = {"grant", "resume", "approvals"}
_LONGEST_PATH = 4096


def judge(context: Context, line: str) -> Decision:
    rules = context.policy.commands
    rules = replace(rules, destructive=rules.destructive or "ask")  # No sandbox stands behind them.
    judged = commands.explain(rules, line, {}, context.orders.lifts(context.caller))
    files = Files(context)
    objections = [(part, found) for part, _ in judged if (found := _objection(part, files))]
    return commands.overall(judged + objections)


def _objection(part: Part, files: Files) -> Decision | None:
    words = [word.text for word in part.guess or part.argv]
    if part.kind == "write":
        return files.forbidding(_path(words[0]), writes=True)
    if part.kind != "command" or not words:
        return None
    names = [os.path.basename(word) for word in words]
    if "fumehood" in names[:3] and _LOOSENING.intersection(names[names.index("fumehood") :][:2]):
        return Decision("ask", "hook", f"`{spelled(part)}` could loosen the rules that this agent is under")
    writes = names[0] in _WRITERS or (names[0] in _EDITORS and any(map(_IN_PLACE.match, words)))
    for word in dict.fromkeys(word for word in words[1:] if 0 < len(word) < _LONGEST_PATH):
        if found := files.forbidding(_path(word), writes=writes):
            return Decision("ask", found.rule, f"`{spelled(part)}` names a path, and {found.reason}")
    return None


def _path(word: str) -> str:
    """As in `--file=x`, `of=x` and `$HOME/x`."""
    return re.sub(r"^\$(HOME|\{HOME\})(?=/)", "~", word.rpartition("=")[2])
