"""Pick a back end, and hold it to the policy's promises before anything runs."""

import sys
from functools import cache

from fumehood.backends.interface import Backend
from fumehood.errors import Unsupported
from fumehood.policy import Policy
from fumehood.promises import PROMISES, Keeping

ENTRY_POINTS = "fumehood.backends"


def choose(backend: str | Backend) -> Backend:
    if isinstance(backend, str):
        return _named("native" if backend == "auto" else backend)
    if not (hasattr(backend, "keeps") and hasattr(backend, "start")):
        raise TypeError(f"backend must be a name such as 'auto', or a back end, not {type(backend).__name__}")
    return backend


@cache
def _named(name: str) -> Backend:
    if name == "native":
        if sys.platform != "linux":
            raise Unsupported(f"the native back end needs Linux, and this is {sys.platform}")
        from fumehood.backends.native.backend import Native

        return Native()
    from importlib.metadata import entry_points

    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        known = ", ".join(["auto", "native", *sorted(installed.names)])
        raise Unsupported(f"there is no back end named {name!r}; the installed ones are {known}")
    backend: Backend = installed[name].load()()
    return backend


def shortfalls(policy: Policy, keeping: dict[str, Keeping]) -> tuple[list[str], list[str]]:
    """The promises that will go unkept: those not required, and those waived. Any other refuses the start."""
    unkept: list[str] = []
    waived: list[str] = []
    for promise in PROMISES.values():
        kept = keeping.get(promise.id, _UNDECLARED if promise.core else None)
        must_be_hard = policy.limits.hard and promise.id.startswith("RES-")
        if not kept or kept.level == "enforced" or (kept.level == "watched" and not must_be_hard):
            continue
        if promise.id in policy.accept_unenforced:
            waived.append(promise.id)
        elif promise.core or kept.level == "watched" or not policy.stated.isdisjoint(promise.asked_by):
            raise Unsupported(_refusal(promise.id, kept))
        else:
            unkept.append(promise.id)
    return unkept, waived


def describe(promise: str, kept: Keeping) -> str:
    return f"{promise} ({PROMISES[promise].text}) is {kept.level} here: {kept.how}. {kept.remedy}".strip()


def _refusal(promise: str, kept: Keeping) -> str:
    hard = "limits.hard is set, and " if kept.level == "watched" else ""
    waiver = "" if PROMISES[promise].core else f' To run without it: accept_unenforced = ["{promise}"]'
    return hard + describe(promise, kept) + waiver


_UNDECLARED = Keeping("unkept", "the back end does not declare it")
