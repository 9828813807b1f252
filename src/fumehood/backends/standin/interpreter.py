"""What the back ends with cells alone have in common: what they refuse, and what they keep."""

from collections.abc import Iterable
from importlib.util import find_spec

from fumehood.backends.plan import Plan
from fumehood.errors import Unsupported
from fumehood.promises import Keeping

_ABSENT = {
    "cells have no files": "FS-1 FS-2 FS-3 FS-4 FS-5 FS-7 FS-8 FS-10 RES-6 RES-7 AUD-3",
    "cells have no sockets": "NET-1 NET-4 NET-5",
    "cells get only the policy's variables": "ENV-1",
    "cells have no descriptors of the host": "ENV-2",
    "cells make no system calls, and have no user id": "PRIV-1 PRIV-2 PRIV-3",
    "cells have no processes": "PROC-1 RES-5",
    "each sandbox has a new process": "STATE-1 STATE-2",
    "the interpreter's process is killed": "PROC-2 RES-1 RES-9",
    "the caller counts it": "RES-8",
}


def lacking(backend: str, what: str) -> Unsupported:
    return Unsupported(
        f"the {backend} back end runs only Python cells and their tools, so it has no {what}; "
        "use a tool for this, or a back end such as native or container"
    )


def need_extra(backend: str, modules: Iterable[str]) -> None:
    for module in modules:
        if not find_spec(module):
            raise Unsupported(f"this needs fumehood's `{backend}` extra, and {module} is not installed")


def keeping(backend: str, plan: Plan, memory: str) -> dict[str, Keeping]:
    """`memory` says how that limit is kept."""
    for is_asked, what in (
        (plan.is_shared, "workspace"),
        (plan.grants, "files to grant by files.read, files.write or files.cache"),
        (plan.networked, "network, which the policy's network or secrets section asks for"),
        (plan.preload, "modules to preload"),
    ):
        if is_asked:
            raise lacking(backend, what)
    kept = {promise: Keeping("enforced", how) for how, ids in _ABSENT.items() for promise in ids.split()}
    kept |= {"RES-3": Keeping("enforced", "cells have one thread"), "RES-4": Keeping("enforced", memory)}
    if plan.limits.cpu_time:
        kept["RES-2"] = Keeping("unkept", "CPU time is not counted", "Use limits.time.")
    if plan.limits.cpus and plan.limits.cpus < 1:
        kept["RES-3"] = Keeping("unkept", "a cell can use one whole CPU", "Set limits.cpus to 1 or more.")
    return kept
