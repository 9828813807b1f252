"""The child process that runs `verify` or `explain` for a tenant's policy, and prints lines of JSON.

Both change their process as they work, and both learn much of the host. What a tenant may be told is chosen
here, so the rest never reaches a page. Complaints go to stderr, for the operator.
"""

import os
import pickle
import sys

import msgspec
from msgspec.structs import replace

from fumehood.backends.choice import resolve
from fumehood.errors import FumehoodError
from fumehood.policy import Policy
from fumehood.proof.explain import explain
from fumehood.proof.explain.report import Line, Report
from fumehood.proof.explain.situation import Situation
from fumehood.proof.verify.admission import Request
from fumehood.proof.verify.runner import verify

_LISTED = {
    *("grants", "variables", "fixed-variables", "rule", "own-loopback", "loopback-by-name", "secret"),
    *("commands-allow", "commands-ask", "commands-deny", "cells", "unlimited", "vouched"),
    *("tools-allow", "tools-once", "tools-ask", "tools-deny", "decorated-tools"),
    *("any-host", "public-suffix", "unguarded-tool", "waiver"),
}
"""The kinds of line and warning whose items a sandbox could find out. Any other keeps only its own words."""
_UNSAID = {
    *("state", "secret-files", "policy", "installation", "left-out", "variables-if-set", "published"),
    *("writable-path", "start-up-file"),
}
"""Those that tell of the host by being there at all."""


def _for_a_tenant(situation: Situation) -> Report:
    report = explain(situation)

    def line(found: Line) -> Line:
        items = found.items * (found.kind in _LISTED)
        items = tuple(filter(situation.is_granted, items)) if found.kind == "grants" else items
        text = found.text.replace("your ", "the host's ").replace("a decorator", "a client")
        return replace(found, text=text, items=items, detail={})

    print(*report.refusals, sep="\n", end="", file=sys.stderr)
    return replace(
        report,
        refusals=["the server's log says why"] * bool(report.refusals),
        notes=[],
        lines=[line(each) for each in report.lines if each.kind not in _UNSAID],
        promises={id: replace(kept, how="", remedy="") for id, kept in report.promises.items()},
        warnings=[
            replace(each, items=each.items * (each.kind in _LISTED))
            for each in report.warnings
            if each.kind not in _UNSAID
        ],
    )


def _verdicts(policy: Policy, backend: str) -> dict[str, str]:
    """`verify` makes a state folder of its own, so its probes stay out of the server's log and stops."""
    request = Request(policy, False, backend, "", unfit="a server's sandboxes have private workspaces")
    rows = verify(request, (), lambda done, _: _say(done)).rows
    for row in rows:
        for probe in row.probes if row.failed else ():
            if probe.outcome != "held":
                print(f"{row.promise} {probe.outcome}: {probe.tried} ({probe.detail})", file=sys.stderr)
    return {row.promise: row.verdict.lower() for row in rows}


def _say(value: object) -> None:
    print(msgspec.json.encode(value).decode(), flush=True)


def main() -> None:
    os.nice(5)
    job, policy, backend = pickle.load(sys.stdin.buffer)  # From the server itself, never from a client.
    try:
        if job == "verify":
            _say(_verdicts(policy, backend))
        else:
            _say(_for_a_tenant(Situation(policy, None, resolve(backend), review=False)))
    except FumehoodError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("it was cut short")


if __name__ == "__main__":
    main()
