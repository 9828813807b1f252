"""Which paths a review never touches, and which it touches only when the user says so."""

import os
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from typing import NamedTuple

from fumehood.hostpaths import within
from fumehood.policy.paths import denied_paths, denying
from fumehood.policy.protected import HOOK, POINTER, why_in_git_folder, why_protected
from fumehood.policy.sections import Files
from fumehood.sandbox.guard.disk import Disk
from fumehood.sandbox.guard.scope import ANY_DEPTH, Scope, exempts
from fumehood.sandbox.guard.survey import Baseline, Survey
from fumehood.sandbox.guard.tree import Tree
from fumehood.sandbox.review.store import Terms
from fumehood.sandbox.review.trees import above

_COMPLETES = "it makes a git folder of one that the host has, so git would obey the config and hooks there"


class _Leads(NamedTuple):
    """Where the host's links and git's config lead, with the reasons. Some of it may not exist yet."""

    ends: dict[str, str]
    ways: dict[str, str]
    """A link in one of these places would move an end."""


class Rules:
    def __init__(self, terms: Terms) -> None:
        self._terms, self._top = terms, terms.workspace.rstrip("/") + "/"
        self._deny, self._unprotect = Files(deny=tuple(terms.deny)), tuple(terms.unprotect)
        self.git_folders: set[str] = set()
        """Those that git would take for one, whatever their names. The scan fills this in as it goes."""
        self.completing: set[str] = set()
        """The names, such as `d/HEAD`, that a host folder lacks to be one of those."""

    def forbidden(self, path: str) -> str | None:
        """Ask from the top down: what lies in a forbidden folder is not always named itself."""
        path = self._top + path
        if entry := denying(self._deny, path, self._terms.workspace):
            return f"files.deny has {entry!r}"
        if path in self._denied_through_links:
            return "a link that files.deny matches leads to it"
        if any(within(path, kept) for kept in self._terms.kept):
            return "it belongs to the policy or to fumehood"
        return None

    def protected(self, path: str, *, link: bool) -> str | None:
        if not self._terms.protect or exempts(self._unprotect, self._top + path, self._terms.workspace):
            return None
        reasons = [why_protected(path, link=link)]
        if link and (why := self._leads.ways.get(self._top + path)):
            reasons.append(f"it is a link on the way to another file, and {why}")
        for way in (path, *above(path)):
            reasons.append(self._leads.ends.get((self._top + way).removesuffix("/")))
            if way in self.git_folders:
                reasons.append(why_in_git_folder(path[len(way) :].rstrip("/").split("/"), link=link))
        return next(filter(None, reasons), _COMPLETES if self.completes(path) else None)

    def completes(self, path: str) -> bool:
        return any(way.removesuffix("/") in self.completing for way in (path, *above(path)))

    @cached_property
    def _leads(self) -> _Leads:
        top = self._terms.workspace
        scope, base = Scope(top, [top], {top: ANY_DEPTH}, self._terms.kept, [*self._unprotect]), Baseline()
        with Disk() as disk, closing(Tree(scope)) as tree:
            survey = Survey(disk, scope, base, tree.marks(disk), first=True)
            hooks = [f for paths in base.hook_paths.values() for f in paths]
            starts = survey.work_trees | survey.repositories
            named = {os.path.join(start, folder): HOOK for start in starts for folder in hooks}
            named |= base.targets | {ln: survey.files[ln][1] for ln in base.links if ln in survey.files}
            ways = {step: why for path, why in named.items() for step in _steps(disk, path)}
        found = {os.path.realpath(path): why for path, why in named.items() if why != POINTER}
        found |= {path: why for path, (_, why, _) in survey.files.items()}
        found |= {root: why for root, why, _ in survey.files.values()}
        return _Leads({path: why for path, why in found.items() if path != top}, ways)

    @cached_property
    def _denied_through_links(self) -> set[str]:
        return set(denied_paths(self._deny, self._terms.workspace, [self._terms.workspace]))


def _steps(disk: Disk, path: str) -> Iterator[str]:
    """Every name that the host looks up on its way there, even one that a `..` leaves again."""
    links = disk.trace(path)[1]
    for way in (path, *(os.path.join(os.path.dirname(link), text) for link, text in links.items())):
        while way.strip("/"):
            way, name = os.path.split(way)
            if folder := disk.trace(way)[0]:
                yield os.path.join(folder, name)
