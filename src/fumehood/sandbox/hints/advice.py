"""Hold a complaint against the plan and the host, and word the remedy.

A hint repeats nothing on the workload's word alone: each path in one is in the plan or on the host,
but for the plain name of a new folder beside the workspace.
"""

import os
import re
import shlex
from functools import lru_cache
from stat import S_ISREG

from fumehood.backends.landlock.rules import scratch_base
from fumehood.backends.local.system import System
from fumehood.backends.plan import HOME, Plan
from fumehood.hostpaths import within
from fumehood.policy import Policy
from fumehood.policy.paths import denying
from fumehood.policy.spelling import as_pattern, quoted
from fumehood.sandbox.hints.complaints import Complaint
from fumehood.sandbox.hints.host import Found, Host

_SCRATCH = re.compile(r"/fumehood-[0-9a-f]{12}/(home|tmp)(?=/|$)")
"""Where a back end without mounts keeps a sandbox's private folders on the host."""
_PLAIN_NAME = re.compile(r"(?!bin$)\w[\w.-]{0,63}", re.ASCII)
"""A login shell puts a new ~/bin on PATH."""


class Adviser:
    def __init__(self, policy: Policy, plan: Plan, cwd: str, bare: bool) -> None:
        """A `bare` sandbox has no namespaces."""
        self._policy, self._plan, self._cwd, self._bare = policy, plan, cwd, bare
        self._host = Host(plan.workspace)
        self._system = _system_paths(plan.toolchains)

    def on(self, complaint: Complaint) -> str | None:
        if complaint.trouble == "no program":
            return self._on_program(complaint.name)
        name = HOME + complaint.name[1:] if complaint.name.startswith("~/") else complaint.name
        path = os.path.join(self._cwd, name)
        if private := _SCRATCH.search(path):
            if private[1] == "tmp":
                return None
            path = HOME + path[private.end() :]
        named, found = os.path.normpath(path), self._host.find(path)
        if within(named, HOME) and not self._granted(named):
            if not name.startswith("/") or complaint.trouble != "missing":
                return None
            if private or self._host.home != HOME:
                return None if complaint.writing else self._on_twin(os.path.relpath(named, HOME))
        real = found.real if found else named
        if hidden := _holder(self._plan.hidden, named, real):
            return self._on_hidden(hidden)
        if complaint.trouble != "missing" and (hint := self._on_pinned(complaint, named, real)):
            return hint
        if complaint.trouble == "busy":
            return None
        if not found and complaint.writing and complaint.trouble != "missing":
            named, found = self._first_missing(named)  # It was making the folders on the way.
        if not found:
            return None
        return self._on_access(complaint, named, found) or self._on_new(complaint, found)

    def on_git_file(self, name: str) -> str | None:
        """Git names it from the top of the repository, wherever the command stood."""
        for top in (self._plan.workspace, self._cwd):
            path = os.path.normpath(os.path.join(top, name))
            if (hidden := _holder(self._plan.hidden, path)) and (denial := self._on_hidden(hidden)):
                return (
                    f"{denial}. Git needs to read it: list it in .gitignore and, if it is tracked, run "
                    "git rm --cached on it outside the sandbox. What was committed stays readable in history"
                )
            if hint := self._on_pinned(Complaint("read-only", name, writing=True), path, path):
                return f"git left a file as it was: {hint}"
        return None

    def on_git_config(self, name: str) -> str | None:
        """Git names it from the top of the repository, wherever the command stood."""
        protected, name = self._plan.protected, os.path.normpath(name)
        likeliest = [os.path.normpath(os.path.join(top, name)) for top in (self._cwd, self._plan.workspace)]
        for path in (*likeliest, *(path for path in protected if path.endswith("/" + name))):
            if path in protected:
                return (
                    f"git could not record that, because {self._short(path)} is read-only: it can name "
                    "programs that git would run on the host. Run that git command outside the sandbox, pass "
                    f"a setting with git -c, or allow changes in the policy: {self._unprotect(path)}"
                )
        return None

    def on_no_repository(self) -> str | None:
        top = self._plan.workspace
        while self._granted(self._plan.workspace) and top != "/":
            top = os.path.dirname(top)
            if (found := self._host.find(f"{top}/.git")) and found.mode:
                if self._visible(found.real) or not self._host.may_suggest(top):
                    return None
                cause = f"the workspace is only a part of the git repository {_word(top)}"
                return f"{cause}; start from there, or {_grant('read', top)}"
        return None

    def _on_hidden(self, path: str) -> str | None:
        """With no remedy: what is denied by name is meant to stay so."""
        entry = denying(self._policy.files, path, self._plan.workspace)
        return (
            entry and f"{self._short(path)} is hidden by {quoted(entry)} in files.deny, which beats any grant"
        )

    def _on_pinned(self, complaint: Complaint, named: str, real: str) -> str | None:
        plan = self._plan
        pinned = _holder(plan.protected, named, real)
        if not pinned and complaint.trouble == "busy" and all(grant.path != real for grant in plan.grants):
            if hidden := next((path for path in plan.hidden if within(path, real)), None):
                return self._on_hidden(hidden)
            pinned = next((path for path in plan.protected if within(path, real)), None)
        if not pinned or not complaint.writing:
            return None
        if pinned in self._policy.sources:
            return f"{self._short(pinned)} is the policy in use, which only you can change, from outside"
        if not _holder(plan.guarded, pinned):
            return None
        return (
            f"{self._short(pinned)} is protected, because the host may execute what it says. "
            f"Change it outside the sandbox, or allow changes in the policy: {self._unprotect(pinned)}"
        )

    def _on_access(self, complaint: Complaint, named: str, found: Found) -> str | None:
        visible, granted = self._visible(found.real) or named in self._system, self._granted(found.real)
        # Where Landlock does the refusing, reading what is visible or missing is never what it refused.
        refused = complaint.trouble == "refused" and (granted or not (visible or found.mode))
        writing = complaint.writing or refused
        if visible and (not writing or complaint.trouble == "missing"):
            return None
        # A grant through a link that a workload could have made is refused.
        path = found.real if any(map(self._granted, found.links)) or not found.links else named
        if not found.mode:
            if not writing:
                return None
            path = os.path.dirname(path)
        if self._granted(found.real, writable=True) or not self._host.may_suggest(path):
            return None
        if denial := self._on_hidden(path):
            return denial
        if visible and not granted:
            return (
                f"{_word(path)} belongs to the system or a toolchain, which is read-only; "
                "install into the workspace, or from outside the sandbox"
            )
        if writing and (not os.access(path, os.W_OK) or (not visible and self._is_a_setting(path))):
            return None
        cause = "is read-only in the sandbox" if visible else "is on the host, but not granted"
        return f"{_word(path)} {cause}; {_grant('write' if writing else 'read', path)}"

    def _first_missing(self, path: str) -> tuple[str, Found | None]:
        for _ in range(8):
            if found := self._host.find(path := os.path.dirname(path)):
                return path, None if found.mode else found
        return path, None

    def _on_new(self, complaint: Complaint, found: Found) -> str | None:
        """For something new in a folder that is too wide to suggest as any other, such as /tmp or a home."""
        path, (folder, name) = found.real, os.path.split(found.real)
        if found.mode or complaint.trouble == "missing" or self._granted(path, writable=True):
            return None
        if self._bare and folder == "/tmp":
            cause = "this back end has no private /tmp; use $TMPDIR"
            shared = f", or, to share all that is in the host's, {_grant('write', folder)}"
            return cause + shared * (scratch_base() != folder)
        is_beside = self._plan.is_shared and folder == os.path.dirname(self._plan.workspace)
        if not (complaint.folder and is_beside and _PLAIN_NAME.fullmatch(name)) or self._on_hidden(path):
            return None
        if self._host.is_sensitive(path) or self._is_a_setting(path) or not os.access(folder, os.W_OK):
            return None
        return f"{path} is outside the workspace; to have that folder made, {_grant('write', path)}"

    def _on_twin(self, name: str) -> str | None:
        twin = os.path.join(self._host.home, name)
        if any(within(name, entry[0]) for entry in self._plan.home) or not self._may_suggest(twin):
            return None
        cause = f"the sandbox has a HOME of its own, so name your file in full, as {_word(twin)}"
        return cause if self._visible(twin) else f"{cause}, and {_grant('read', twin)}"

    def _on_program(self, name: str) -> str | None:
        inside = dict(self._plan.environment).get("PATH", "").split(":")
        for folder in os.environ.get("PATH", "").split(":")[:100]:
            path = os.path.join(folder, name)
            found = self._host.find(path) if folder.startswith("/") else None
            if not found or not S_ISREG(found.mode) or not found.mode & 0o111:
                continue
            if hidden := _holder(self._plan.hidden, path, found.real):
                return self._on_hidden(hidden)
            cause = f"{_word(path)} is on your PATH, but not on the sandbox's"
            if self._visible(found.real):
                return None if folder in inside else f"{cause}; run it as {_word(found.real)}"
            if not self._policy.files.toolchains:
                return f"{cause}; show your toolchains in the policy: files.toolchains = true"
            if self._may_suggest(found.real):
                return f"{cause}; run it as {_word(found.real)}, and {_grant('read', found.real)}"
            return None
        return None

    def _may_suggest(self, path: str) -> bool:
        return not denying(self._policy.files, path, self._plan.workspace) and self._host.may_suggest(path)

    def _is_a_setting(self, path: str) -> bool:
        """The host acts on these, so a workload may not ask to change one."""
        return within(path, "/etc") or path.startswith(os.path.join(self._host.home, "."))

    def _granted(self, path: str, writable: bool = False) -> bool:
        return any(within(path, grant.path) and grant.writable >= writable for grant in self._plan.grants)

    def _visible(self, path: str) -> bool:
        return self._granted(path) or bool(_holder(self._system, path))

    def _relative(self, path: str) -> str:
        return os.path.relpath(path, self._plan.workspace) if within(path, self._plan.workspace) else path

    def _short(self, path: str) -> str:
        return _word(self._relative(path))

    def _unprotect(self, path: str) -> str:
        return f"files.unprotect = [{quoted(as_pattern(self._relative(path)))}]"


@lru_cache(maxsize=4)
def _system_paths(toolchains: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(System(toolchains).items)


def _holder(folders: tuple[str, ...], *paths: str) -> str | None:
    """The folder that is or holds one of the paths. There may be tens of thousands."""
    known = set(folders)
    for path in paths:
        while path:
            if path in known:
                return path
            path = path.rpartition("/")[0]
    return None


def _grant(access: str, path: str) -> str:
    flag = f"grant it with --{access} {_word(path)}"
    is_text = not any("\ud800" <= character <= "\udfff" for character in path)
    return f"{flag} or, in the policy, files.{access} = [{quoted(path)}]" if is_text else flag


def _word(path: str) -> str:
    """One word for a shell, in printable characters."""
    if path.isprintable():
        return shlex.quote(path)
    spelled = (chr(b) if 32 <= b < 127 and chr(b) not in "'\\!" else f"\\x{b:02x}" for b in os.fsencode(path))
    return f"$'{''.join(spelled)}'"
