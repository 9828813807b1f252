"""The keys of `files`. A policy serves many workspaces, so relative and absolute entries never meet."""

import os
from collections.abc import Iterator

from fumehood.hostpaths import holds
from fumehood.policy import Files
from fumehood.policy.paths import absolute, composed, denied_paths
from fumehood.policy.protected import why_protected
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
    if pair.new.files.workspace == "write" and _is_new(".", _writable(pair.old.files), pair):
        yield "change the workspace"


def deny(pair: Pair) -> Iterator[str]:
    """An entry hides the targets of the links that it matches, which a wider entry may not."""
    new = pair.new.files
    for entry in pair.old.files.deny:
        if entry in new.deny:
            continue
        if not covered(entry, new.deny):
            yield f"see {entry}"
        elif hidden := _hidden(Files(deny=(entry,)), pair.workspace):
            still = _hidden(new, pair.workspace)
            yield from (f"see {path}, where {entry} leads" for path in hidden if not inside(path, still))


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


def _hidden(files: Files, workspace: str) -> list[str]:
    return [path for path in denied_paths(files, workspace, ["/"]) if not os.path.islink(path)]
