"""From the marks to every protected file there is now.

The first survey follows links, `.git` files and git's config wherever they lead, and notes the way in a
baseline. Later ones go only that way, so nothing that a workload plants can steer them.
"""

import os
from stat import S_IFDIR, S_IFLNK

from fumehood.backends.repository import parse_config, pointed_at
from fumehood.policy.protected import (
    CONFIG,
    HOOK,
    IN_A_GIT_FOLDER,
    NAMES,
    NESTS,
    POINTER,
    STARTING_WITH,
    is_git_folder,
    is_sample,
)
from fumehood.sandbox.guard.disk import Disk, can_be_pinned
from fumehood.sandbox.guard.scope import ANY_DEPTH, Scope

Stamp = tuple[int, int, int, int]
GONE: Stamp = (0, 0, 0, 0)
_INCLUDED = "git's config includes it"
_EVERY_REPOSITORY = ""
_MOST_INCLUDES = 10
_NEAR_THE_TOP = 2
_DISPENSABLE = ("logs", ".lock", "ORIG_HEAD", "FETCH_HEAD", "COMMIT_EDITMSG")


class Baseline:
    """What was there before the workload. Plain values, so that a journal can hold them."""

    def __init__(self) -> None:
        self.stamps: dict[str, Stamp] = {}
        self.configs: dict[str, bytes] = {}
        self.links: dict[str, str] = {}
        self.folders: set[str] = set()
        self.repositories: set[str] = set()
        self.targets: dict[str, str] = {}
        """Paths that are protected for what leads to them, with the reason. They need not exist."""
        self.hook_paths: dict[str, list[str]] = {}
        """The values of core.hooksPath, by git folder."""
        self.sealed: dict[str, int] = {}
        """The inodes that are known to be under a read-only mount."""
        self.policy: dict[str, Stamp] = {}
        """The policy's files and the links to them, where the workload can write them."""


def stamp(found: os.stat_result | None) -> Stamp:
    return (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns) if found else GONE


class Survey:
    def __init__(self, disk: Disk, scope: Scope, base: Baseline, marks: list[str], *, first: bool) -> None:
        self._disk, self._scope, self._base, self._first = disk, scope, base, first
        self.files: dict[str, tuple[str, str, os.stat_result]] = {}
        """Everything but folders: the protected path that it is or lies in, the reason, and its status."""
        self.pins: set[str] = set()
        self.repositories: set[str] = set()
        self.work_trees: set[str] = set()
        self._entered: set[str] = set()
        self._included: set[tuple[str, str]] = set()
        self._pending = list(base.targets.items())
        self._git_folders = list(base.repositories)
        if first:
            shared = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
            for path in ("/etc/gitconfig", "~/.gitconfig", f"{shared}/git/config"):
                self._learn(os.path.abspath(os.path.expanduser(path)), _EVERY_REPOSITORY)
        for mark in marks:
            self._start_at(mark)
        while self._git_folders:
            self._repository(self._git_folders.pop())
        for top in self.work_trees:
            self._hooks(top, self._git_folder_of(top))
        while self._pending:
            self._visit(*self._pending.pop())

    def differences(self, until: float = float("inf")) -> list[str]:
        """What is new or changed, with a ctime before `until`, and what is gone though no mount held it."""
        base, disk = self._base, self._disk
        paths = [
            path
            for path, (_, _, now) in self.files.items()
            if base.stamps.get(path) != stamp(now) and now.st_ctime_ns < until
        ]
        paths += [
            path
            for path in base.stamps.keys() - self.files.keys()
            if base.stamps[path] != GONE
            and disk.kind(path) in (0, S_IFDIR)
            and not (base.sealed and can_be_pinned(path))
        ]
        return [*{*paths, *(path for path, old in base.policy.items() if stamp(disk.stat(path)) != old)}]

    def work_trees_by_folder(self) -> dict[str, list[str]]:
        """The work trees that obey the config in each git folder."""
        found: dict[str, list[str]] = {}
        for top in self.work_trees:
            if own := self._git_folder_of(top):
                for folder in (own, own.rpartition("/worktrees/")[0]):
                    found.setdefault(folder, []).append(top)
        return found

    def _start_at(self, mark: str) -> None:
        folder, _, name = mark.rpartition("/")
        if name == "HEAD":
            if is_git_folder(folder, self._disk.kind):
                self._git_folders.append(folder)
        elif name == ".git":
            self.work_trees.add(folder)
            self._pending.append((mark, POINTER))
            if (self._first or self._disk.kind(mark) == S_IFDIR) and (own := self._git_folder_of(folder)):
                self._git_folders.append(own)
        else:
            self._pending += [(f"{folder}/{path}", NAMES[path]) for path in STARTING_WITH[name]]

    def _git_folder_of(self, top: str) -> str | None:
        real = self._disk.trace(f"{top}/.git")[0]
        return real if real and self._disk.kind(real) == S_IFDIR else self._led_to(top, ".git", "gitdir: ")

    def _led_to(self, folder: str, pointer: str, prefix: str = "") -> str | None:
        real = self._disk.trace(f"{folder}/{pointer}")[0]
        if not (real and (named := pointed_at(self._disk.read(real), prefix))):
            return None
        if self._first:
            self._base.targets[os.path.join(folder, named)] = POINTER  # For the links on the way.
            self._pending.append((os.path.join(folder, named), POINTER))
        return self._disk.trace(os.path.join(folder, named))[0]

    def _repository(self, folder: str) -> None:
        if folder in self.repositories:
            return
        self.repositories.add(folder)
        self._pending += [(f"{folder}/{name}", why) for name, why in IN_A_GIT_FOLDER.items()]
        if self._first:
            self._base.repositories.add(folder)
            self._learn(f"{folder}/config", folder)
            self._learn(f"{folder}/config.worktree", folder)
            if shared := self._led_to(folder, "commondir"):
                self._git_folders.append(shared)
                self._pin_worktree(folder)
        self._hooks(folder, folder)  # There, in a bare repository or for a push.
        nests = [f"{folder}/{name}" for name in NESTS] if self._scope.writable(folder) else []
        while nests:
            if (kind := self._disk.kind(path := nests.pop())) == S_IFLNK:
                self._pending.append((path, POINTER))
                if self._first and (real := self._disk.trace(path)[0]):
                    self._git_folders.append(real)
            elif kind == S_IFDIR:
                if is_git_folder(path, self._disk.kind):
                    self._git_folders.append(path)
                    if os.path.dirname(path) != folder:
                        continue
                nests += [f"{path}/{name}" for name in self._disk.names(path)]

    def _pin_worktree(self, folder: str) -> None:
        """One that the sandbox cannot see looks stale from inside, and git would prune it.

        Its folder and its logs stay writable, since `git gc` takes a lock in each.
        """
        if back := pointed_at(self._disk.read(f"{folder}/gitdir")):
            in_reach = self._scope.writable(os.path.normpath(os.path.join(folder, back)))
            in_use = any(self._git_folder_of(top) == folder for top in self.work_trees)
            names = ["gitdir"] if in_reach or in_use else self._disk.names(folder)
            pins = [f"{folder}/{name}" for name in names if not name.endswith(_DISPENSABLE)]
            self.pins.update(filter(self._scope.guards, pins))

    def _learn(self, config: str, owner: str, depth: int = 0) -> None:
        """A relative include starts at the file that holds it. Its condition may come true later."""
        real = self._disk.trace(config)[0]
        if not (real and (content := self._disk.read(real))):
            return
        self._base.configs[real] = content
        if b"path" not in content.lower():
            return
        for key, value in parse_config(content)[0]:
            if value and key == "core.hookspath":
                self._base.hook_paths.setdefault(owner, []).append(os.path.expanduser(value))
            elif value and key.startswith(("include.", "includeif.")) and key.endswith(".path"):
                path = os.path.join(os.path.dirname(config), os.path.expanduser(value))
                self._base.targets[path] = _INCLUDED
                self._pending.append((path, _INCLUDED))
                if depth < _MOST_INCLUDES and (path, owner) not in self._included:
                    self._included.add((path, owner))
                    self._learn(path, owner, depth + 1)

    def _hooks(self, start: str, own: str | None) -> None:
        """A relative core.hooksPath starts where the hooks run, so each worktree has its own."""
        if self._base.hook_paths:
            shared = own and own.rpartition("/worktrees/")[0]
            for owner in {_EVERY_REPOSITORY, own or "", shared or ""}:
                paths = self._base.hook_paths.get(owner, ())
                self._pending += [(os.path.join(start, path), HOOK) for path in paths]

    def _visit(self, path: str, why: str) -> None:
        if self._scope.exempts(path):
            return
        real, links = self._disk.trace(path)
        for link, text in links.items():
            if self._scope.guards(link):
                self._add(link, link, why)
                self.pins.add(link)
                if self._first:
                    self._base.links[link] = text
                elif self._base.links.get(link) != text:
                    return
        if not (real and (kind := self._disk.kind(real)) and self._scope.guards(real)):
            return
        if kind != S_IFDIR:
            self._add(real, real, why)
            self.pins.add(real)
        elif why not in (CONFIG, POINTER) and real not in self._entered:
            self._entered.add(real)
            self._enter(real, why)

    def _enter(self, top: str, why: str) -> None:
        if self._first:
            self._base.folders.add(top)
        if whole := not self._scope.exempts_part_of(top):
            self.pins.add(top)
        bounded = top in self._base.folders and not self._scope.is_walked(top)
        folders = [(top, _NEAR_THE_TOP if bounded else ANY_DEPTH)]
        while folders:
            folder, levels = folders.pop()
            for name in self._disk.names(folder):
                path = f"{folder}/{name}"
                if (why == HOOK and folder == top and is_sample(name)) or self._scope.exempts(path):
                    continue
                if (kind := self._disk.kind(path)) == S_IFLNK:
                    self._pending.append((path, why))
                if kind != S_IFDIR:
                    self._add(path, top, why)
                    if not whole:
                        self.pins.add(path)
                elif levels > 1 and path not in self._scope.skip:
                    folders.append((path, levels - 1))

    def _add(self, path: str, top: str, why: str) -> None:
        """Where one file has two roles, the one that admits no harmless content counts."""
        known = self.files.get(path)
        if (found := self._disk.stat(path)) and (not known or known[1] in (CONFIG, POINTER)):
            self.files[path] = top, why, found
