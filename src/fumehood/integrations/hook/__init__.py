"""Claude Code's hook. There is no sandbox here, so all of it is a guard rail.

An `event` comes in, and one of the `replies` goes out. A call is judged in `calls`: one of the built-in
`tools` by the section of the policy that is about it (`shell`, `files`, `web`), and any tool by its
declaration. `results` feeds the session's ledger. A process lasts for one event, so each module is imported
only once it is needed.
"""

import json
import os
import sqlite3

from fumehood.errors import FumehoodError
from fumehood.gate.ledger import ledger_path
from fumehood.integrations.hook.event import Context, parse
from fumehood.policy import resolve


def answer(text: bytes, policy: str | None, workspace: str | None) -> str:
    """What to print. It changes the current folder."""
    event = parse(text)
    # The hook starts wherever the agent last went, and a policy of the agent's own could be waiting there.
    os.chdir(os.environ.get("CLAUDE_PROJECT_DIR") or ".")
    workspace = os.path.realpath(workspace or os.environ.get("CLAUDE_PROJECT_DIR") or event.cwd)
    if not os.path.isdir(workspace):
        raise FumehoodError(f"the workspace {workspace} is not a folder")
    try:
        context = Context(event, resolve(policy), workspace)
        if event.hook_event_name == "PreToolUse":
            from fumehood.integrations.hook.calls import reply
        else:
            from fumehood.integrations.hook.results import reply
        return json.dumps(said) + "\n" if (said := reply(context)) else ""
    except sqlite3.Error as error:
        raise FumehoodError(f"cannot use {ledger_path()}: {error}") from None
