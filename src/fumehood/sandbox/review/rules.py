"""Which paths a review never touches, and which it touches only when the user says so."""

import os
from contextlib import closing
from functools import cached_property

from fumehood.hostpaths import within
from fumehood.policy.paths import denied_paths, denying
from fumehood.policy.sections import Files
from fumehood.sandbox.guard.disk import Disk
from fumehood.sandbox.guard.names import HOOK, POINTER, why_in_git_folder, why_protected
from fumehood.sandbox.guard.scope import ANY_DEPTH, Scope, exempts
from fumehood.sandbox.guard.survey import Baseline, Survey
from fumehood.sandbox.guard.tree import Tree
from fumehood.sandbox.review.store import Terms
from fumehood.sandbox.review.trees import above


class Rules:
    def __init__(self, terms: Terms) -> None:
        self._terms, self._top = terms, terms.workspace.rstrip("/") + "/"
        self._deny, self._unprotect = Files(deny=tuple(terms.deny)), tuple(terms.unprotect)
        self.git_folders: set[str] = set()
        """Those that git would take for one, whatever their names. The scan fills this in as it goes."""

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
        for way in (path, *above(path)):
            reasons.append(self._led_to.get((self._top + way).removesuffix("/")))
            if way in self.git_folders:
                reasons.append(why_in_git_folder(path[len(way) :].rstrip("/").split("/"), link=link))
        return next(filter(None, reasons), None)

    @cached_property
    def _led_to(self) -> dict[str, str]:
        """What the host's links and git's config lead to, whatever its name. Some of it may not exist yet."""
        top = self._terms.workspace
        scope, base = Scope(top, [top], {top: ANY_DEPTH}, self._terms.kept, [*self._unprotect]), Baseline()
        with Disk() as disk, closing(Tree(scope)) as tree:
            survey = Survey(disk, scope, base, tree.marks(disk), first=True)
        hooks = [f for paths in base.hook_paths.values() for f in paths]
        named = {os.path.join(start, folder): HOOK for start in survey.work_trees for folder in hooks}
        named |= base.targets | {link: survey.files[link][1] for link in base.links if link in survey.files}
        found = {os.path.realpath(path): why for path, why in named.items() if why != POINTER}
        found |= {path: why for path, (_, why, _) in survey.files.items()}
        found |= {root: why for root, why, _ in survey.files.values()}
        return {path: why for path, why in found.items() if path != top}

    @cached_property
    def _denied_through_links(self) -> set[str]:
        return set(denied_paths(self._deny, self._terms.workspace, [self._terms.workspace]))
