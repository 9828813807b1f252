"""Which paths a review never touches, and which it touches only when the user says so."""

from functools import cached_property

from fumehood.hostpaths import within
from fumehood.policy.paths import denied_paths, denying
from fumehood.policy.sections import Files
from fumehood.sandbox.guard.names import why_protected
from fumehood.sandbox.review.store import Terms


class Rules:
    def __init__(self, terms: Terms) -> None:
        self._terms, self._top = terms, terms.workspace.rstrip("/") + "/"
        self._deny, self._unprotect = Files(deny=tuple(terms.deny)), Files(deny=tuple(terms.unprotect))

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

    def protected(self, path: str) -> str | None:
        if not self._terms.protect or denying(self._unprotect, self._top + path, self._terms.workspace):
            return None
        return why_protected(path.removesuffix("/"))

    @cached_property
    def _denied_through_links(self) -> set[str]:
        return set(denied_paths(self._deny, self._terms.workspace, [self._terms.workspace]))
