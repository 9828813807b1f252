"""Where a guard looks, and what the policy exempts. Plain values, so that a journal can hold them."""

import os

from fumehood.backends.plan import Plan
from fumehood.hostpaths import NEVER_IMPLIED, within
from fumehood.policy.paths import denying
from fumehood.policy.sections import Files

ANY_DEPTH = 1 << 60
_NEAR_THE_TOP = 1


class Scope:
    def __init__(
        self,
        workspace: str,
        folders: list[str],
        roots: dict[str, int],
        skip: list[str],
        unprotect: list[str],
        unguarded: tuple[str, ...] = (),
    ) -> None:
        self.workspace, self.folders, self.unprotect = workspace, folders, unprotect
        self.roots = roots
        """Where walks start, each with how many levels of folders it descends."""
        self.skip = skip
        self.unguarded = unguarded
        """The other writable grants, such as caches."""

    def writable(self, path: str) -> bool:
        """The innermost folder that holds it decides."""
        holders = [folder for folder in (*self.folders, *self.skip) if within(path, folder)]
        return bool(holders) and max(holders, key=len) not in self.skip

    def guards(self, path: str) -> bool:
        """What the user granted by its own name is meant to be written."""
        granted = any(within(folder, path) for folder in (*self.folders, self.workspace))
        return not granted and self.writable(path) and not self.exempts(path)

    def is_walked(self, path: str) -> bool:
        return self.roots.get(self.workspace) == ANY_DEPTH and within(path, self.workspace)

    def is_beyond_reach(self, path: str) -> bool:
        """The workload cannot decide what is there. In /proc, a link may appear later."""
        return not self.writable(path) and not any(within(path, top) for top in (*self.unguarded, "/proc"))

    def exempts(self, path: str) -> bool:
        return exempts(tuple(self.unprotect), path, self.workspace)

    def exempts_part_of(self, folder: str) -> bool:
        """Whether an entry names this folder and then something in it, which need not exist yet."""
        name = f"/{os.path.basename(folder)}/"
        rests = [f"/{entry}".rpartition(name)[2] for entry in self.unprotect if name in f"/{entry}"]
        return any(self.exempts(f"{folder}/{rest}") for rest in rests)


def exempts(unprotect: tuple[str, ...], path: str, workspace: str) -> bool:
    return bool(unprotect and denying(Files(deny=unprotect), path, workspace))


def scope_of(files: Files, plan: Plan, folders: list[str], state: str) -> Scope:
    skip = [state, *(path for path in NEVER_IMPLIED if path not in folders)]
    skip += [plan.workspace] if plan.overlay else []
    unprotect = [os.path.expanduser(entry) for entry in files.unprotect]
    unguarded = tuple(path for path, writable in plan.grants if writable and path not in folders)
    scope = Scope(plan.workspace, folders, {}, skip, unprotect, unguarded)
    above = plan.workspace
    while above != "/" and scope.writable(above := os.path.dirname(above)):
        scope.roots[above] = 0  # The workspace may be a part of a repository.
    scope.roots |= dict.fromkeys(folders, _NEAR_THE_TOP)
    if scope.writable(home := os.path.realpath(os.path.expanduser("~"))):
        scope.roots[home] = _NEAR_THE_TOP
    if scope.writable(plan.workspace):
        scope.roots[plan.workspace] = ANY_DEPTH
    return scope
