"""`fumehood doctor`: start a real sandbox, then say how each promise is kept, and how to get the rest."""

import argparse
import json
import os
import platform
import tempfile
import textwrap
from typing import NamedTuple

from fumehood import __version__
from fumehood.backends.choice import choose
from fumehood.backends.plan import make_plan
from fumehood.errors import FumehoodError, SandboxError
from fumehood.policy import Policy
from fumehood.promises import PROMISES, Keeping
from fumehood.sandbox.blocking import Sandbox
from fumehood.state import state_path

# Every limit is set, and the CPU share is a fraction, so that each promise has something to keep.
_EVERY_LIMIT = {"time": 60, "cpu_time": 60, "lifetime": 60, "cpus": 1.5, "file_size": "1GB"}


class _Findings(NamedTuple):
    keeping: dict[str, Keeping]
    problems: list[str]


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="fumehood doctor",
        description="Show what this host can enforce. Exits with 1 if a sandbox cannot run here.",
    )
    parser.add_argument("--backend", metavar="B", default="auto", help="the back end to ask (default: auto)")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse_args(argv)
    findings = _examine(options.backend)
    host = {
        "version": __version__,
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "python": platform.python_version(),
        "state": state_path(),
    }
    print(json.dumps(_as_json(host, findings), indent=2) if options.json else _as_text(host, findings))
    return 1 if findings.problems else 0


def _examine(backend: str) -> _Findings:
    findings = _Findings({}, [])
    try:
        with tempfile.TemporaryDirectory(prefix="fumehood-doctor-") as workspace:
            plan = make_plan(Policy.from_dict({"limits": _EVERY_LIMIT}), workspace, ())
            findings.keeping.update(choose(backend).keeps(plan))
            with Sandbox("standard", workspace=workspace, backend=backend) as box:
                results = box.run("echo ok > trial", timeout=30), box.run_code("6 * 7", timeout=30)
            if results[1].value != 42 or not os.path.exists(f"{workspace}/trial"):
                raise SandboxError(f"a sandbox starts, but a trial command or cell fails in it: {results}")
    except (FumehoodError, OSError) as error:
        findings.problems.append(str(error))
    return findings


def _as_json(host: dict[str, str], findings: _Findings) -> dict[str, object]:
    promises = [
        {
            "id": promise.id,
            "text": promise.text,
            "core": promise.core,
            **findings.keeping[promise.id]._asdict(),
        }
        for promise in PROMISES.values()
        if promise.id in findings.keeping
    ]
    return {"ok": not findings.problems, **host, "problems": findings.problems, "promises": promises}


def _as_text(host: dict[str, str], findings: _Findings) -> str:
    lines = ["fumehood {version} on {system}, Python {python}; state in {state}".format(**host), ""]
    for promise in PROMISES.values():
        if kept := findings.keeping.get(promise.id):
            lines.append(f"{promise.id:8}{kept.level:10}{promise.text}")
            note = f"({kept.how}) {kept.remedy}"
            if kept.level != "enforced" or promise.id.startswith(("RES-3", "RES-4", "RES-5", "FS-6")):
                lines += textwrap.wrap(note, 110, initial_indent=" " * 18, subsequent_indent=" " * 18)
    verdict = [f"Sandboxes do not work here: {problem}" for problem in findings.problems]
    return "\n".join([*lines, "", *(verdict or ["A trial sandbox ran a command and a cell."])]).replace(
        "\n\n\n", "\n\n"
    )
