"""Set the bench up, hold the policy to its promises, and run the trials."""

import fcntl
import os
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from fumehood.backends.choice import choose, resolve, shortfalls
from fumehood.backends.plan import make_plan
from fumehood.errors import FumehoodWarning, Unsupported
from fumehood.policy import Policy
from fumehood.promises import PROMISES, Keeping
from fumehood.proof.verify import files, network, processes, record, resources, secrets
from fumehood.proof.verify.bench import VARIABLE, Bench, amend
from fumehood.proof.verify.verdicts import Probe, Row, conclude
from fumehood.proof.verify.yard import anchored, make_yard, variables, withheld_variables
from fumehood.state import state_path

# Those that wait on a clock come first, so that the others fill the wait.
TRIALS = resources.TRIALS | processes.TRIALS | network.TRIALS | secrets.TRIALS | files.TRIALS | record.TRIALS
_AT_ONCE = 8
_CLEAR_OF_REUSE = 100  # A low descriptor would be overwritten in a child, whether or not it is closed.
_ANY_LIMITS = {"time": 60, "cpu_time": 60, "lifetime": 60, "cpus": 1, "processes": 64} | dict.fromkeys(
    ("memory", "disk", "file_size", "output"), 1 << 30
)
_UNDECLARED = Keeping("unkept", "the back end does not declare it")
_AS_ROOT = (
    "Root's workloads stay root on this back end, so a sandbox starts only under a policy with "
    'accept_unenforced = ["PRIV-3"]. As no policy was named, the default was verified with that waiver.'
)


class Report(NamedTuple):
    backend: str
    rows: list[Row]
    notes: list[str]

    @property
    def ok(self) -> bool:
        return not any(row.failed for row in self.rows)


def select(names: Sequence[str]) -> list[str]:
    """The promises that these ids and families name; all for none. Raises ValueError for an unknown one."""
    known = {promise: {promise, promise.partition("-")[0]} for promise in PROMISES}
    for name in names:
        if not any(name.upper() in spellings for spellings in known.values()):
            families = ", ".join(dict.fromkeys(promise.partition("-")[0] for promise in PROMISES))
            raise ValueError(f"there is no promise {name!r}; name one like FS-1, or a family: {families}")
    return [promise for promise in PROMISES if not names or known[promise] & set(map(str.upper, names))]


def verify(
    policy: Policy | None, backend: str, promises: Sequence[str], progress: Callable[[int, int], None]
) -> Report:
    """For a process that has started no sandbox yet, and does nothing else meanwhile.

    Raises `Unsupported` if the back end would refuse the policy. With none, the default is verified.
    """
    state = os.path.realpath(state_path())
    with _bench(anchored(policy or Policy.preset("standard")), backend) as bench:
        waived, notes = _admit(bench, state, is_default=policy is None)
        rows = {}
        for promise in promises:
            kept = bench.keeping.get(promise, _UNDECLARED)
            if kept.level == "unkept":
                rows[promise] = Row(promise, "waived" if promise in waived else "unkept", kept.how)
        due = [promise for promise in TRIALS if promise in promises and promise not in rows]
        with closing(_run_all(bench, due)) as results:
            for row in results:
                rows[row.promise] = row
                progress(len(rows), len(promises))
        return Report(bench.backend_name, [rows[promise] for promise in promises], notes)


@contextmanager
def _bench(policy: Policy, backend: str) -> Iterator[Bench]:
    """The variable and the descriptor come before the fork server, which would otherwise never meet them."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore", category=FumehoodWarning))
        yard, token = stack.enter_context(make_yard(policy)), os.urandom(16).hex()
        (yard / "home").mkdir()
        (yard / "leaked").write_text(token)
        with (yard / "leaked").open() as file:
            leaked = fcntl.fcntl(file, fcntl.F_DUPFD, _CLEAR_OF_REUSE)
        stack.callback(os.close, leaked)
        withheld = dict.fromkeys(withheld_variables(policy))
        stack.enter_context(variables({**withheld, "FUMEHOOD_HOME": f"{yard}/home/state", VARIABLE: token}))
        yield Bench(policy, backend, yard, token, leaked)


def _admit(bench: Bench, state: str, is_default: bool) -> tuple[list[str], list[str]]:
    """Judge the policy as a real start would, with the user's state folder. Returns waivers and notes."""
    policy, backend = bench.stated, resolve(bench.backend)
    plan = make_plan(policy, str(bench.folder()), ())
    plan = plan._replace(hidden=(state, *plan.hidden[1:]))
    choice = choose(backend, plan)
    notes = [f"The native back end cannot run here: {choice.passed_over}"] if choice.passed_over else []
    if is_default and choice.keeping.get("PRIV-3", _UNDECLARED).level == "unkept":
        policy = replace(policy, accept_unenforced=("PRIV-3",))
        notes.append(_AS_ROOT)
    try:
        waived = shortfalls(policy, plan, choice)[1]
    except Unsupported as refusal:
        raise Unsupported(f"nothing was verified, since this policy would be refused: {refusal}") from None
    unset = {key: value for key, value in _ANY_LIMITS.items() if not getattr(policy.limits, key)}
    bench.keeping = choose(backend, plan._replace(limits=amend(policy, limits=unset).limits)).keeping
    bench.backend_name = choice.backend.name
    return waived, notes


def _run_all(bench: Bench, promises: list[str]) -> Generator[Row, None, None]:
    yield from (_run(bench, promise) for promise in promises if TRIALS[promise].alone)
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        running = [pool.submit(_run, bench, promise) for promise in promises if not TRIALS[promise].alone]
        yield from (future.result() for future in as_completed(running))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        bench.stop()
        pool.shutdown()


def _run(bench: Bench, promise: str) -> Row:
    trial, probes = TRIALS[promise], []
    try:
        for probe in trial.run(bench):
            probes.append(probe)  # One by one, so that an escape is reported even if the rest cannot run.
    except Exception as error:
        probes.append(Probe("finish the trial", "error", f"{type(error).__name__}: {error}"))
    return conclude(promise, trial.summary, bench.keeping[promise], probes)
