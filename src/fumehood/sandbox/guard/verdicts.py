"""Judge the protected files that differ from the baseline: let them be, report them, or quarantine them."""

import os
import shlex
import stat
from functools import cached_property, lru_cache
from itertools import count

from fumehood.audit import open_log
from fumehood.backends.repository import LARGEST, Setting, parse_config, pointed_at
from fumehood.decision import Decision
from fumehood.errors import AuditError
from fumehood.escape import printable
from fumehood.hostpaths import within
from fumehood.policy.protected import CONFIG, POINTER, why_protected
from fumehood.sandbox.guard import quarantine
from fumehood.sandbox.guard.disk import Disk, can_be_pinned
from fumehood.sandbox.guard.inert import as_config, is_inert
from fumehood.sandbox.guard.scope import Scope
from fumehood.sandbox.guard.survey import GONE, Baseline, Survey, stamp

_parse = lru_cache(maxsize=64)(parse_config)
_LONGEST_SHOWN = 300


class Verdicts:
    def __init__(
        self, disk: Disk, scope: Scope, base: Baseline, survey: Survey, state: str, sandbox: str
    ) -> None:
        self._disk, self._scope, self._base, self._survey = disk, scope, base, survey
        self._sandbox, self._store = sandbox, f"{state}/quarantine/{sandbox}"
        self._numbers = count(1)
        self._originals = {old for path, old in base.stamps.items() if can_be_pinned(path)}

    def carry_out(self, paths: list[str]) -> list[Decision]:
        policy, present = self._base.policy.keys() & paths, self._survey.files.keys() & paths
        denials: list[Decision | None] = [self._policy_changed(path) for path in sorted(policy)]
        denials += self._removed({*paths} - policy - present)
        new: dict[str, list[str]] = {}
        for path in sorted(present - policy):
            top, why, found = self._survey.files[path]
            came_along = stamp(found) in self._originals  # A folder above it was renamed.
            if (came_along and self._base.sealed) or self._is_out_of_reach(path, found):
                self._base.stamps[path] = stamp(found)
            elif came_along or path in self._base.stamps:
                self._base.stamps[path] = stamp(found)
                denials.append(self._changed(path, why))
            elif why == CONFIG and stat.S_ISREG(found.st_mode):
                denials.append(self._new_config(path))
            elif not (self._leads_somewhere_guarded(path) if why == POINTER else self._is_a_copy(path)):
                new.setdefault(top, []).append(path)
        denials += [self._quarantine(top, files) for top, files in new.items()]
        return [denial for denial in denials if denial]

    def _is_out_of_reach(self, path: str, found: os.stat_result) -> bool:
        """Under a read-only mount, only the host can have written it."""
        return found.st_nlink == 1 and any(
            within(path, pin) and (now := self._disk.stat(pin)) and now.st_ino == inode
            for pin, inode in self._base.sealed.items()
        )

    def _is_a_copy(self, path: str) -> bool:
        """A new worktree or clone brings the project's own settings along."""
        for top in self._survey.work_trees:
            twin = self._scope.workspace + path[len(top) :]
            if within(path, top) and twin in self._base.stamps and "/.git/" not in path[len(top) :]:
                ours, theirs, content = self._disk.stat(path), self._disk.stat(twin), self._disk.read(path)
                if ours and theirs and not ours.st_mode & ~theirs.st_mode & 0o100:
                    return content is not None and content == self._disk.read(twin)
        return False

    def _leads_somewhere_guarded(self, pointer: str) -> bool:
        folder, name = os.path.split(pointer)
        if (content := self._disk.read(pointer)) is None:
            return False
        if not (named := pointed_at(content, "" if name == "commondir" else "gitdir: ")):
            return name == ".git"  # Git refuses it. Some tools make one to stop its search.
        if not (target := self._plainly(folder, named)):
            return False
        is_surveyed = target in self._survey.repositories
        if name == "commondir":  # Git needs no HEAD in its target, so a walk would not notice that.
            return is_surveyed and os.path.dirname(folder) == f"{target}/worktrees"
        return is_surveyed or self._scope.is_walked(target)

    def _plainly(self, folder: str, named: str) -> str | None:
        """Where it leads, if that is in a writable folder and through no link."""
        real, links = self._disk.trace(os.path.join(folder, named))
        return real if real and not links and self._scope.writable(real) else None

    def _is_safe_remote(self, path: str) -> bool:
        """Whether any repository that git could find there has only hooks that are the host's."""
        others = (f"{path}/.git", f"{path}.git", f"{path}.git/.git")  # Git tries these too.
        for place in (path, *others):
            real, links = self._disk.trace(place)
            if not real or links:
                return False
            if self._scope.is_beyond_reach(real) or real in self._survey.repositories:
                continue
            if not (self._scope.is_walked(real) and self._scope.writable(real)):
                if place == path or self._disk.kind(real):
                    return False
            elif os.path.basename(real) != ".git" and self._may_be_a_pointer(real):  # No sweep judges it.
                return False
        return True

    def _may_be_a_pointer(self, path: str) -> bool:
        if not (found := self._disk.stat(path)) or not stat.S_ISREG(found.st_mode) or found.st_size > LARGEST:
            return False
        return (content := self._disk.read(path)) is None or content.startswith(b"gitdir: ")

    @cached_property
    def _work_trees(self) -> dict[str, list[str]]:
        return self._survey.work_trees_by_folder()

    def _suspects(self, config: str, settings: list[Setting]) -> list[Setting]:
        own = os.path.dirname(config)

        def may_push_to(named: str) -> bool:
            """A relative path starts where git runs: in the git folder, or at the top of a work tree."""
            starts = [own, *self._work_trees.get(own, ())]
            starts += [os.path.join(own, top) for key, top in settings if top and key == "core.worktree"]
            return all(map(self._is_safe_remote, {os.path.join(start, named) for start in starts}))

        def may_work_in(named: str) -> bool:
            if not (top := self._plainly(own, named)):
                return False
            in_git = any(within(top, folder) for folder in self._survey.repositories)
            return not in_git and self._scope.is_walked(top) and not why_protected(self._name(top), link=True)

        return [setting for setting in settings if not is_inert(setting, may_work_in, may_push_to)]

    def _new_config(self, path: str) -> Decision | None:
        """Read each time, since a write through a mapping need not change a file's times."""
        if (content := self._disk.read(path)) is None:
            return self._quarantine(path, [path])
        settings, sound = _parse(content)
        if not (suspects := set(self._suspects(path, settings))) and sound:
            return None
        kept = os.fsencode(as_config([setting for setting in settings if setting not in suspects]))
        keys = _shown(", ".join(sorted({key for key, _ in suspects})) or "lines that git cannot read")
        return self._quarantine(path, [path], kept, f"; a copy without {keys} took its place")

    def _changed(self, path: str, why: str) -> Decision | None:
        """The user may have done this, so it stays."""
        if path in self._base.configs and (content := self._disk.read(path)) is not None:
            (before, _), (now, sound) = _parse(self._base.configs[path]), _parse(content)
            self._base.configs[path] = content
            if sound and self._suspects(path, before) == self._suspects(path, now):
                return None
        reason = (
            f"{_shown(self._name(path))} changed while the sandbox could write it, and {why}. "
            "It was left as it is: check it, unless the change is yours."
        )
        return self._deny("files.changed", {"path": _shown(path)}, reason, path)

    def _removed(self, paths: set[str]) -> list[Decision]:
        """One report for each protected folder. A file that moved with its folder has its own."""
        present = {stamp(found) for _, _, found in self._survey.files.values()}
        lost: dict[str, list[str]] = {}
        for path in sorted(paths):
            if self._base.stamps[path] not in present:
                top = next((folder for folder in self._base.folders if within(path, folder)), path)
                lost.setdefault(top, []).append(path)
            self._base.stamps[path] = GONE
        denials = []
        for top, files in lost.items():
            path, event = (top, f"lost {len(files)} files") if files[1:] else (files[0], "was removed")
            reason = (
                f"{_shown(self._name(path))} {event} while the sandbox could write it, and it is protected. "
                "Restore it, unless the change is yours."
            )
            denials.append(self._deny("files.changed", {"path": _shown(path)}, reason, path))
        return denials

    def _policy_changed(self, path: str) -> Decision:
        now = self._base.policy[path] = stamp(self._disk.stat(path))
        if path in self._base.stamps:
            self._base.stamps[path] = now
        reason = (
            f"{_shown(self._name(path))} {'was removed' if now == GONE else 'changed'} while the sandbox "
            "could write it, and the next start depends on it. Check it, unless the change is yours."
        )
        return self._record("files.changed", {"path": _shown(path)}, reason)

    def _quarantine(self, top: str, files: list[str], kept: bytes | None = None, note: str = "") -> Decision:
        folder = next(name for n in self._numbers if not os.path.lexists(name := f"{self._store}/{n}"))
        place, problem = f"{folder}/{os.path.basename(top)}", None
        for path in files:
            try:
                quarantine.move(self._disk, path, place + path[len(top) :], kept)
            except OSError as error:
                problem = f"{_shown(self._name(path))} could not be moved to quarantine: {error.strerror}"
        if top not in self._base.folders:
            quarantine.remove_emptied(self._disk, files, top)
        subject = files[0] if len(files) == 1 else top
        place += subject[len(top) :]
        outcome = f"But {problem}. Check it." if problem else f"It was moved to {_shown(place)}{note}."
        has = "is new" if len(files) == 1 else f"has {len(files)} new files"
        reason = f"{_shown(self._name(subject))} {has}, and {self._survey.files[files[0]][1]}. {outcome}"
        reason += "" if problem else self._if_tracked(files)
        what = {"path": _shown(subject), "to": _shown(place)}
        return self._deny("files.quarantine", what, reason, subject)

    def _if_tracked(self, files: list[str]) -> str:
        """A checkout may have brought it, and then the next `git commit -a` would delete it."""
        path = os.path.commonpath(files)
        tops = [top for top in self._survey.work_trees if within(path, top)]
        in_git = path.endswith("/.git") or any(within(path, folder) for folder in self._survey.repositories)
        if not tops or in_git:
            return ""
        top = max(tops, key=len)
        there = [] if top == self._scope.workspace else ["-C", self._name(top)]
        command = shlex.join(["git", *there, "restore", "--", *(file[len(top) + 1 :] for file in files)])
        # Once shortened or escaped, it would no longer be safe to paste.
        remedy = (
            f"run `{command}`" if _shown(command) == command and "`" not in command else "use `git restore`"
        )
        return (
            " If git tracks it, git now sees a deletion: read it, and once the sandbox has ended "
            f"{remedy} outside."
        )

    def _deny(self, action: str, what: dict[str, str], reason: str, path: str) -> Decision:
        entry = _shown(self._name(path)).replace("\\", "?").replace('"', "?")
        return self._record(action, what, f'{reason} To allow this, add "{entry}" to files.unprotect.')

    def _record(self, action: str, what: dict[str, str], reason: str) -> Decision:
        record = {"event": "decision", "pid": os.getpid(), "sandbox": self._sandbox, "action": action}
        try:
            open_log().append(
                record | {"what": what, "effect": "deny", "rule": "files.protect", "reason": reason}
            )
        except AuditError as error:
            reason += f" This was not recorded: {error}"
        return Decision.deny("files.protect", reason)

    def _name(self, path: str) -> str:
        return path.removeprefix(self._scope.workspace + "/")


def _shown(text: str) -> str:
    half = _LONGEST_SHOWN // 2
    return printable(text if len(text) <= _LONGEST_SHOWN else f"{text[:half]}...{text[-half:]}")
