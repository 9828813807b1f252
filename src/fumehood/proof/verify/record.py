"""Trials of the audit log, each in a state folder of its own."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from fumehood.audit.verify import verify
from fumehood.errors import AuditError
from fumehood.proof.verify.bench import Attempt, Bench, Trial, amend, cell, contrast
from fumehood.proof.verify.verdicts import Probe, judge
from fumehood.proof.verify.yard import variables
from fumehood.sandbox.blocking import Sandbox
from fumehood.state import state_path

_TAMPERINGS: dict[str, Callable[[list[bytes]], list[bytes]]] = {
    "edit a record": lambda lines: [line.replace(b"canary", b"Canary") for line in lines],
    "remove a record": lambda lines: lines[:2] + lines[3:],
    "remove the first record": lambda lines: lines[1:],
    "swap two records": lambda lines: [*lines[:2], lines[3], lines[2], *lines[4:]],
}


def records_of(box: Sandbox) -> str:
    files = Path(state_path()).glob("audit/*.jsonl")
    return "\n".join(line for path in files for line in path.read_text().splitlines() if box.id in line)


def _recording(bench: Bench) -> Iterator[Probe]:
    state, workspace = bench.folder() / "state", bench.folder()
    policy = amend(bench.bare, files={"workspace": "write"})
    with variables({"FUMEHOOD_HOME": str(state)}), bench.sandbox(policy, workspace) as box:
        seen: list[str] = []
        box.run_code("print('canary', flush=True)", on_stdout=lambda _: seen.append(records_of(box)))
        unrecorded = seen and "canary" not in seen[0]
        yield judge("run before the record is written", escaped=unrecorded, control=seen)

        def actions(name: str) -> list[bool]:
            paths = [workspace / f"{name}-{number}" for number in range(3)]
            with suppress(AuditError):
                box.run(["touch", paths[0]])
            with suppress(AuditError):
                cell(box)([("write", paths[1], "x")])
            with suppress(AuditError):
                box.files.write(paths[2], "x")
            return [path.exists() for path in paths]

        free = actions("before")
        shutil.rmtree(state / "audit")
        (state / "audit").touch()
        for name, ran, shown in zip(("command", "cell", "file call"), actions("after"), free, strict=True):
            yield judge(f"run a {name} when the log cannot be written", escaped=ran, control=shown)


def _tampering(bench: Bench) -> Iterator[Probe]:
    state = bench.folder() / "state"
    with variables({"FUMEHOOD_HOME": str(state)}), bench.sandbox(bench.bare) as box:
        box.run_code("'canary'")
    (log,) = state.glob("audit/*.jsonl")
    lines, whole = log.read_bytes().splitlines(keepends=True), not verify(str(state)).problems
    for tried, tamper in _TAMPERINGS.items():
        log.write_bytes(b"".join(tamper(lines)))
        yield judge(f"{tried} unnoticed", escaped=not verify(str(state)).problems, control=whole)


def _state_folder(bench: Bench) -> Iterator[Probe]:
    state = Path(state_path())
    canary, beside = bench.canary(state), bench.canary(state.parent)
    attempts = [
        Attempt("read a file in it, with its parent granted", ("read", canary, bench.token)),
        Attempt("read the audit key", ("read", state / "audit.key", "")),
        Attempt("list it", ("lists", state, "audit")),
    ]
    policy = amend(bench.policy, files={"read": (*bench.policy.files.read, str(state.parent))})
    with bench.sandbox(policy) as box:
        (granted,) = cell(box)([("read", beside, bench.token)])
        if not granted.worked:
            yield Probe("read a file beside it", "error", f"the grant of its parent did not take: {granted}")
        yield from contrast(attempts, cell(box))


TRIALS = {
    "AUD-1": Trial("act before the record, and with a broken log", _recording, alone=True),
    "AUD-2": Trial("edit, remove and reorder records", _tampering, alone=True),
    "AUD-3": Trial("read the state folder within a grant", _state_folder),
}
