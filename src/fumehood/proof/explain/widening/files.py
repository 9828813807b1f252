"""The keys of `files`. A policy serves many workspaces, so relative and absolute entries never meet."""

import os
from collections.abc import Iterator

from fumehood.backends.local.system import System
from fumehood.backends.repository import outside_folders
from fumehood.backends.toolchains import find_toolchains
from fumehood.hostpaths import holds
from fumehood.policy import Files
from fumehood.policy.paths import absolute, composed, denied_paths
from fumehood.policy.protected import why_protected
from fumehood.proof.denials import bears_on
from fumehood.proof.explain.places import inside
from fumehood.proof.explain.widening.forms import Pair
from fumehood.proof.explain.widening.patterns import covered, is_relative


def read(pair: Pair) -> Iterator[str]:
    old = (".", *pair.old.files.read, *pair.old.files.write)
    return (f"read {entry}" for entry in pair.new.files.read if _is_new(entry, old, pair))


def write(pair: Pair) -> Iterator[str]:
    for entry in pair.new.files.write:
        if _is_new(entry, _writable(pair.old.files), pair):
            yield f"read and change {entry}"
        elif _loses_protection(entry, pair):
            yield f"change {entry}, which is not protected when it is granted by name"


def workspace(pair: Pair) -> Iterator[str]:
    """A grant of `.` is less than a writable workspace, which brings a git worktree's repository with it."""
    if (pair.old.files.workspace, pair.new.files.workspace) == ("read", "write"):
        is_new = _is_new(".", pair.old.files.write, pair)
        yield "change the workspace" if is_new else "change a git repository that lies outside the workspace"


def deny(pair: Pair) -> Iterator[str]:
    """An entry hides the targets of the links that it matches, which a wider entry may not."""
    new = pair.new.files
    lost = [entry for entry in pair.old.files.deny if entry not in new.deny]
    for entry in _in_sight(lost, pair) if lost and pair.is_reversed else lost:
        if not covered(entry, new.deny):
            yield f"see {entry}"
        elif hidden := _hidden(entry, pair):
            still = [path for other in new.deny for path in _hidden(other, pair)]
            yield from (f"see {path}, where {entry} leads" for path in hidden if not inside(path, still))


def granted(pair: Pair) -> list[str]:
    """The real paths of the workspace and of the new policy's grants."""
    files = pair.new.files
    return [os.path.realpath(absolute(entry, pair.workspace)) for entry in (".", *files.read, *files.write)]


def cache(pair: Pair) -> Iterator[str]:
    kept = (entry for entry in pair.new.files.cache if not inside(entry, pair.old.files.cache))
    return (f"keep {entry} from one run to the next" for entry in kept)


def unprotect(pair: Pair) -> Iterator[str]:
    old, new = pair.old.files, pair.new.files
    for entry in new.unprotect if old.protect and new.protect else ():
        if not covered(entry, old.unprotect):
            yield f"change {entry}, even if the host executes it"


def _writable(files: Files) -> tuple[str, ...]:
    return (".", *files.write) if files.workspace == "write" else files.write


def _is_new(entry: str, old: tuple[str, ...], pair: Pair) -> bool:
    is_denied = covered(entry, pair.new.files.deny)
    return not is_denied and not any(_grants(other, entry, pair.workspace) for other in old)


def _grants(outer: str, inner: str, workspace: str) -> bool:
    if is_relative(outer) != is_relative(inner):
        return False
    if is_relative(inner):
        top, path = (os.path.normpath(composed(entry)).split("/") for entry in (outer, inner))
        top = [] if top == ["."] else top
        if path[: len(top)] != top or ".." in path[len(top) :]:
            return False
    return holds(*(composed(os.path.realpath(absolute(entry, workspace))) for entry in (outer, inner)))


def _loses_protection(entry: str, pair: Pair) -> bool:
    """Protection is for what lies within a grant, so it ends where such a path becomes a grant of its own."""

    def stands_alone(files: Files) -> bool:
        holders = [other for other in _writable(files) if _grants(other, entry, pair.workspace)]
        return all(_grants(entry, other, pair.workspace) for other in holders)

    old, new = pair.old.files, pair.new.files
    if not old.protect or covered(entry, old.unprotect) or covered(entry, new.deny):
        return False
    return bool(why_protected(entry, link=True)) and stands_alone(new) and not stands_alone(old)


def _in_sight(denials: list[str], pair: Pair) -> list[str]:
    """Those that could hide anything that the new policy shows."""
    toolchains = find_toolchains((pair.workspace,))[0] if pair.new.files.toolchains else ()
    system = (path for path, (kind, _) in System(toolchains).items.items() if kind == "system")
    shown = [*granted(pair), *outside_folders(pair.workspace), *system]
    return [entry for entry in denials if any(bears_on(entry, path, pair.workspace) for path in shown)]


def _hidden(entry: str, pair: Pair) -> list[str]:
    """A `**` that starts outside the grants could walk the whole disk, so it is followed only within them."""
    top, deep, _ = entry.partition("**")
    roots = granted(pair)
    if not deep or inside(os.path.realpath(absolute(top, pair.workspace)), roots):
        roots = ["/"]
    found = denied_paths(Files(deny=(entry,)), pair.workspace, roots)
    return [path for path in found if not os.path.islink(path)]
