"""A shell line: the command rules, and a look at the paths that it names outright.

What a program goes on to open cannot be known, so the second catches mistakes and plain attempts only.
"""

import os
import re
from collections.abc import Iterator

from msgspec.structs import replace

from fumehood.decision import Decision
from fumehood.gate import commands
from fumehood.gate.commands.model import Part, Word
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
        return files.forbidding(_at_home(words[0]), writes=True)
    if part.kind != "command" or not words:
        return None
    names = [os.path.basename(word.rstrip("/")) for word in words]
    if _loosens(names):
        return Decision("ask", "hook", f"`{spelled(part)}` could loosen the rules that this agent is under")
    writes = names[0] in _WRITERS or (names[0] in _EDITORS and any(map(_IN_PLACE.match, words)))
    if writes and ".claude" in names:
        return Decision("ask", "hook", f"`{spelled(part)}` could change the settings that install this hook")
    paths = dict.fromkeys(_named_by(words[1:]), writes)
    if part.stdin and part.stdin.origin[:1] == (Word("<"),):
        paths.setdefault(part.stdin.origin[1].text, False)
    for path, is_written in paths.items():
        if 0 < len(path) < _LONGEST_PATH and (found := files.forbidding(_at_home(path), writes=is_written)):
            return Decision("ask", found.rule, f"`{spelled(part)}` names a path, and {found.reason}")
    return None


def _loosens(names: list[str]) -> bool:
    if "fumehood" not in names:
        return False
    after = [name.partition("=")[0] for name in names[names.index("fumehood") + 1 :]]
    return "--accept" in after if after[:1] == ["mcp"] else not _LOOSENING.isdisjoint(after[:1])


def _named_by(words: list[str]) -> Iterator[str]:
    """As in `--file=x`, `of=x` and curl's `@x`."""
    return (word.rpartition("=")[2].removeprefix("@") for word in words)


def _at_home(path: str) -> str:
    return re.sub(r"^\$(HOME|\{HOME\})(?=/)", "~", path)
