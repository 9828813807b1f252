"""The last sweep of a sandbox whose owner was killed."""

import marshal
import os
import time
import warnings
from contextlib import suppress

from fumehood.errors import FumehoodWarning
from fumehood.sandbox.guard import journal
from fumehood.sandbox.guard.disk import Disk
from fumehood.sandbox.guard.scope import Scope
from fumehood.sandbox.guard.survey import Baseline, Survey
from fumehood.sandbox.guard.tree import Tree
from fumehood.sandbox.guard.verdicts import Verdicts


def epilogue(path: str) -> None:
    """Nobody is listening, so what there is to say is left for the next start."""
    os.environ["FUMEHOOD_HOME"] = _state(path)
    if reasons := _settle(path):
        journal.write(f"{path}.report", {"reasons": reasons}).close()


def recover(path: str) -> None:
    for reason in _settle(path):
        warnings.warn(f"after a sandbox that was not closed: {reason}", FumehoodWarning, stacklevel=1)


def _settle(path: str) -> list[str]:
    try:
        with open(path, "rb") as file:
            entries = marshal.load(file)
    except FileNotFoundError:
        return []
    except (EOFError, ValueError, TypeError):
        entries = {"format": 1, "reasons": [f"its journal {path} was damaged, so nothing was swept"]}
    if entries["format"] != 1:
        return []
    reasons: list[str] = entries.get("reasons", [])
    if "scope" in entries:
        scope, base = Scope(**entries["scope"]), Baseline()
        vars(base).update(entries["baseline"])
        # No workload outlives a restart, so what was written since one is the user's.
        uptime = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
        until = float("inf") if entries["boot"] == journal.boot() else time.time_ns() - uptime
        with Disk() as disk:
            survey = Survey(disk, scope, base, Tree(scope, may_watch=False).marks(disk), first=False)
            verdicts = Verdicts(disk, scope, base, survey, _state(path), os.path.basename(path))
            reasons = [denial.reason for denial in verdicts.carry_out(survey.differences(until))]
    with suppress(FileNotFoundError):
        os.unlink(path)
    return reasons


def _state(path: str) -> str:
    return os.path.dirname(os.path.dirname(path))
