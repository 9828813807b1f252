"""Follow PATH to the installations behind it, and collect the parts of them that `layouts` allows.

Nothing in a hostile folder is read, and no link in one is followed. Any other folder may have been a
workspace once, so there a link counts only if it leads to a program and not out of a project, and a part only
if it is really there.
"""

from __future__ import annotations

import os

from fumehood.backends.toolchains.layouts import HARMLESS, LAYOUTS, PROGRAM_FOLDERS, PROJECT_MARKS
from fumehood.hostpaths import trace, within

SYSTEM = ("/usr/", "/bin/", "/sbin/", "/lib/", "/lib64/", "/nix/store/", "/etc/alternatives/")
_NEVER = ("/proc/", "/sys/", "/dev/", *(f"/mnt/{drive}/" for drive in "cd"))  # WSL's drives are slow to list.
_MOST_LOOSE_PROGRAMS = 32


class Survey:
    def __init__(self, hostile: tuple[str, ...], private: list[str]) -> None:
        """No folder that is or holds one of `private` is shown."""
        self._hostile = tuple(folder.rstrip("/") + "/" for folder in hostile)
        self._private = [folder + "/" for folder in private]
        self._shown = list(SYSTEM)
        self._ways: dict[str, dict[str, str]] = {}
        self._traced: dict[str, tuple[str, dict[str, str]]] = {"": ("/", {})}
        self._environments: set[str] = set()
        self.met: set[str] = set()
        """Every path whose being hostile would have changed the outcome."""

    def paths(self) -> tuple[str, ...]:
        """The fewest real paths, and names for some of them whose links must exist too."""
        reals: list[str] = []
        for path in sorted(set(self._shown[len(SYSTEM) :])):
            if not (reals and path.startswith(reals[-1])):
                reals.append(path)
        ways = [way for way, links in self._ways.items() if not all(map(self._is_shown, links))]
        return (*(path[:-1] for path in reals), *sorted(ways))

    def is_hostile(self, path: str) -> bool:
        self.met.add(path)
        return (path + "/").startswith(self._hostile)

    def resolve(self, named: str) -> str | None:
        """The real path, unless a workload could have a say in it."""
        try:
            real, links = self._trace(named)
        except OSError:
            return None
        return None if any(map(self.is_hostile, (real, *links))) or (real + "/").startswith(_NEVER) else real

    def follow(self, named: str) -> str | None:
        """As `resolve`, but not by a link out of a project, which an earlier run there could have left."""
        if not (real := self.resolve(named)):
            return None
        for folder in self._trace(named)[1]:
            while not within(real, folder := os.path.dirname(folder)) and not self._is_private(folder):
                if any(os.access(f"{folder}/{mark}", os.F_OK) for mark in PROJECT_MARKS):
                    return None
        return real

    def program_folder(self, named: str) -> str | None:
        """As `follow`, and by a link only if there is a program to find."""
        real = self.follow(named)
        if real and self._trace(named)[1] and not self._is_shown(real):
            return real if any(_is_program(os.path.realpath(entry)) for entry in _entries(real)) else None
        return real

    def path_folder(self, named: str) -> None:
        real = self.program_folder(named)
        if not real or (real.startswith(SYSTEM) and not real.startswith("/usr/local/")):
            self._note_way(named)  # The system's own folders are too large to search at every start.
            return
        prefix, _, name = real.rpartition("/")
        entries = _entries(real)
        if name in PROGRAM_FOLDERS:
            self.installation(os.path.dirname(named.rstrip("/")), prefix)
            self._show(real)
        elif not self._is_shown(real):
            programs = sorted(e.path for e in entries if not e.is_symlink() and _is_program(e.path))
            for program in programs[:_MOST_LOOSE_PROGRAMS]:
                self._show(program)
                self._note_way(f"{named}/{os.path.basename(program)}")
            if programs:
                self.installation(named, real)
        self._note_way(named)
        if not os.path.lexists(f"{prefix}/pyvenv.cfg"):  # Of an environment's links, only Python's counts.
            for entry in entries:
                if entry.is_symlink() and not (self._is_shown(real) and "/" not in os.readlink(entry)):
                    self.program(f"{named}/{entry.name}")

    def program(self, named: str, called: tuple[str, ...] = ()) -> None:
        """A link may lead out of a project only to a program whose name starts as one in `called`."""
        if not (real := self.resolve(named)):
            return
        folder, _, name = real.rpartition("/")
        is_new = not self._is_shown(real)
        if is_new and (name.startswith(called) if called else self.follow(named)) and _is_program(real):
            packages, found, _ = real.partition("/node_modules/")
            if found:
                self._show(packages + "/node_modules")
            elif os.path.basename(folder) in PROGRAM_FOLDERS:
                self.installation(prefix := os.path.dirname(folder), prefix)
            self._show(real)
        self._note_way(named)

    def installation(self, named: str, real: str) -> None:
        if self._is_private(real) or real in ("/usr", "/usr/local"):
            return
        names = {entry.name for entry in _entries(real)}
        self.parts(named, real, next(parts for marks, parts in LAYOUTS if names.issuperset(marks.split())))
        if "pyvenv.cfg" in names and real not in self._environments:
            self._environments.add(real)
            for python in (f"{real}/bin/python", *_base_python(real)):
                self.program(python, called=("python", "pypy"))

    def parts(self, named: str, real: str, parts: str) -> None:
        for part in parts.split():
            if part.endswith("*"):
                self._store(f"{real}/{part}"[:-2])
            elif is_really_there(real, part):
                self._show(f"{real}/{part}")
            elif part != "lib64" or not is_lib_alias(real):
                continue
            if named != real or part == "lib64":
                self._note_way(f"{named}/{part}".removesuffix("/*"))

    def _store(self, real: str) -> None:
        if self._is_shown(real) or self.resolve(real) != real:
            return
        entries = [entry for entry in _entries(real) if entry.name not in HARMLESS]
        links = [entry.path for entry in entries if entry.is_symlink()]
        others = [entry.path for entry in entries if not entry.is_symlink()]
        plain = [path for path in others if _is_plain(path)]
        if entries and plain == others:
            self._show(real)
            return
        for path in others:
            if path in plain:
                self._show(path)
            else:
                self.installation(path, path)
        for link in links:
            self._note_way(f"{link}/bin")
            self._note_way(link)

    def _show(self, real: str) -> None:
        if not (self._is_shown(real) or self.is_hostile(real) or self._is_private(real)):
            self._shown.append(real + "/")

    def _note_way(self, named: str) -> None:
        """Keep the links by which `named` reaches something that is shown."""
        if (real := self.resolve(named)) and real != named and self._is_shown(real):
            self._ways[named] = self._trace(named)[1]

    def _trace(self, named: str) -> tuple[str, dict[str, str]]:
        """As `trace`, but each folder on the way is looked at once."""
        if named not in self._traced:
            folder, _, name = named.rpartition("/")
            real, links = self._trace(folder)
            real = f"{real.rstrip('/')}/{name}"
            if name in ("", ".", "..") or os.path.islink(real):
                real, more = trace(real)
                links = links | more
            self._traced[named] = real, links
        return self._traced[named]

    def _is_shown(self, real: str) -> bool:
        return (real + "/").startswith(tuple(self._shown))

    def _is_private(self, real: str) -> bool:
        folder = real.rstrip("/") + "/"
        return any(private.startswith(folder) for private in self._private)


def is_really_there(prefix: str, part: str) -> bool:
    """Whether it exists beneath the real folder `prefix`, and no link leads there."""
    path = f"{prefix}/{part}"
    return (
        os.access(path, os.F_OK)
        and not os.path.islink(path)
        and ("/" not in part or is_really_there(prefix, os.path.dirname(part)))
    )


def is_lib_alias(prefix: str) -> bool:
    return os.path.islink(link := f"{prefix}/lib64") and os.readlink(link) == "lib"


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder or "/"))
    except OSError:
        return []


def _is_plain(folder: str) -> bool:
    try:
        return HARMLESS.issuperset(os.listdir(folder))
    except OSError:
        return False


def _head(path: str, size: int) -> bytes:
    try:
        if os.path.isfile(path):
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb", 0) as file:
                return file.read(size) or b""
    except OSError:
        pass
    return b""


def _is_program(real: str) -> bool:
    """The mode alone would not tell: on some file systems every file is executable."""
    return os.access(real, os.X_OK) and _head(real, 4).startswith((b"#!", b"\x7fELF"))


def _base_python(environment: str) -> list[str]:
    """An environment made with `--copies` has no link to its Python."""
    settings = (line.partition(b"=") for line in _head(f"{environment}/pyvenv.cfg", 4096).splitlines())
    homes = [os.fsdecode(value.strip()) for key, _, value in settings if key.strip() == b"home"]
    return [f"{home}/python3" for home in homes[:1] if home.startswith("/") and "\0" not in home]
