"""`fumehood hook`: answer one of Claude Code's hook events.

Claude Code lets a call through if its hook crashes or is late, and blocks it on a status of 2. So all the
work, imports included, is done in a child that the kernel kills at the deadline, and any end but a clean one
becomes a 2.
"""

import argparse
import gc
import os
import signal
import sys
from typing import NoReturn

from fumehood import cli

BLOCK = 2
_LARGEST = 1 << 26


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fumehood hook",
        description="Read a Claude Code hook event from standard input, and answer it from the policy. "
        "An allowed call prints nothing, so Claude Code's own permissions still apply.",
        epilog=f"Any failure exits with {BLOCK}, which blocks the call.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--policy", metavar="F", help="a policy file or a preset's name")
    add("--workspace", metavar="DIR", help="by default $CLAUDE_PROJECT_DIR, or else the event's cwd")
    add("--deadline", metavar="SECONDS", type=float, default=10, help="keep it below the hook's timeout (10)")
    return parser


def main(argv: list[str]) -> int:
    options = (parser := _parser()).parse_args(argv)
    if not 0.001 <= options.deadline <= 3600:
        parser.error("--deadline must be from 0.001 to 3600 seconds")
    if sys.stdin.isatty():
        parser.error("it reads an event, as JSON, from standard input")
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        if not (child := os.fork()):
            _work(options)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    except BaseException as error:
        cli.say(f"the hook failed: {error!r}")
        return BLOCK
    if status == -signal.SIGALRM:
        cli.say(f"the hook reached no decision in {options.deadline:g}s; to allow longer, raise --deadline")
    elif status not in (0, BLOCK):
        cli.say(f"the hook crashed, with status {status}")
    return BLOCK if status else 0


def _work(options: argparse.Namespace) -> NoReturn:
    status = BLOCK
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
        signal.setitimer(signal.ITIMER_REAL, options.deadline)
        gc.disable()
        if len(event := sys.stdin.buffer.read(_LARGEST + 1)) > _LARGEST:
            raise ValueError(f"the event is larger than {_LARGEST >> 20}MB")
        cli._import_msgspec()
        from fumehood.integrations.hook import answer

        print(answer(event, options.policy, options.workspace), end="", flush=True)
        status = 0
    except BaseException as error:
        from fumehood.errors import FumehoodError

        kind = "" if isinstance(error, FumehoodError) else f"{type(error).__name__}: "
        cli.say(f"the hook failed: {kind}{error}")
    finally:
        os._exit(status)
