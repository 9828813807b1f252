"""A first policy for a project: look through its folder, and write down what suits it.

The folder may be a stranger's clone, and huge. So the search goes by levels and stops at a count, follows no
link, and lets a name into the policy only as a quoted entry of `deny`. Git is not run, since it would obey
the clone's settings.
"""

import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from fumehood.policy.secrets import looks_secret
from fumehood.policy.spelling import as_pattern, quoted

POLICY, SCHEMA = "fumehood.toml", "fumehood.schema.json"

# The files that give each tool away, and where it keeps what it has fetched or built.
_TOOLS = {
    "pip": ("pyproject.toml setup.py setup.cfg requirements.txt Pipfile", "~/.cache/pip"),
    "uv": ("uv.lock uv.toml", "~/.cache/uv"),
    "npm": ("package.json", "~/.npm"),
    "pnpm": ("pnpm-lock.yaml pnpm-workspace.yaml", "~/.cache/pnpm ~/.local/share/pnpm/store"),
    "Yarn": ("yarn.lock", "~/.cache/yarn ~/.yarn/berry"),
    "Cargo": ("Cargo.toml", "~/.cargo/registry ~/.cargo/git"),
    "Go": ("go.mod go.work", "~/.cache/go-build ~/go/pkg/mod"),
    "Maven": ("pom.xml", "~/.m2/repository"),
    "Gradle": ("build.gradle build.gradle.kts gradlew", "~/.gradle/caches ~/.gradle/wrapper"),
}
_SIGNS = {sign: tool for tool, (signs, _) in _TOOLS.items() for sign in signs.split()}
# What is fetched or built, and made-up keys that a test suite needs.
_SKIPPED = """.git .hg .venv venv .tox site-packages __pycache__ node_modules vendor target
    fixtures __fixtures__ testdata"""
# Files of these kinds are more often harmless, and needed.
_TELLTALES = {".pem": (b"PRIVATE KEY",), ".npmrc": (b"_auth", b"_password")}
_MOST_ENTRIES, _MOST_IN_A_FOLDER, _MOST_DENIED, _SHORT_LIST = 50_000, 10_000, 200, 12
_LARGEST_INDEX = 64 << 20

_TRACKED = """\
# Git tracks these. Hiding one breaks git diff, stash and commit -a, and its history
# stays readable. To hide one, first git rm --cached it and add it to .gitignore.
"""
_UNHIDEABLE = """\
# NOT hidden: on the landlock back end, which this host uses, a denial within the
# workspace refuses the start (FS-4). Move these out, or see `fumehood doctor`.
"""
_TEXT = """\
#:schema ./{schema}
# What a sandbox may do in this project. It is read only when named:
#   fumehood run --policy {policy} -- COMMAND
extends = "standard"  # This folder, your toolchains read-only, no network unless listed.

[files]
# Hidden from the sandbox, whatever else is granted.
{deny}
# Folders of the sandbox's private HOME that last from run to run.
{cache}
# More of the host's files, to read or to change.
# read = ["~/datasets"]
# write = ["../output"]
# Files that the host executes, such as git hooks, cannot be changed. Except:
# unprotect = [".vscode"]

[env]
# None of your variables enters unless it is named.
# pass = ["CI", "LC_*"]
# set = {{ TZ = "UTC" }}

[limits]
# time = "10min"
# memory = "4GB"
"""


class Survey(NamedTuple):
    tools: list[str]
    cache: list[str]
    deny: list[str]
    complete: bool
    """False if the folder holds too much to look through or to list."""
    tracked: list[str]
    """Secrets that are left out of `deny` because git tracks them."""
    unhideable: list[str]
    """Those that are left out because this host cannot hide them."""


def survey(folder: str, can_hide: Callable[[], bool]) -> Survey:
    signs, secrets, complete = set(), [], True
    for entry in _files(folder):
        if entry is None:
            complete = False
        elif entry.name in _SIGNS:
            signs.add(_SIGNS[entry.name])
        elif looks_secret(entry.name) and _may_hold_a_secret(entry):
            secrets.append(os.path.relpath(entry.path, folder))
    tools = [tool for tool in _TOOLS if tool in signs]
    cache = [place for tool in tools for place in _TOOLS[tool][1].split()]
    tracked = _tracked(folder, secrets)
    deny = _entries([path for path in secrets if path not in tracked], set(map(os.path.basename, tracked)))
    complete = complete and max(len(deny), len(tracked)) <= _MOST_DENIED
    deny, shown = sorted(deny[:_MOST_DENIED]), sorted(map(as_pattern, tracked))[:_MOST_DENIED]
    if deny and not can_hide():
        return Survey(tools, cache, [], complete, shown, deny)
    return Survey(tools, cache, deny, complete, shown, [])


def policy_text(found: Survey) -> str:
    deny = _setting("deny", found.deny) if found.deny else '# deny = [".env", "**/*.pem"]'
    for reason, entries in ((_TRACKED, found.tracked), (_UNHIDEABLE, found.unhideable)):
        if entries:
            deny += "\n" + reason + "\n".join(f"#   {quoted(entry)}," for entry in entries)
    cache = _setting("cache", found.cache) if found.cache else '# cache = ["~/.cache"]'
    return _TEXT.format(schema=SCHEMA, policy=POLICY, deny=deny, cache=cache)


def _files(top: str) -> Iterator[os.DirEntry[str] | None]:
    """The regular files, nearest first, and None wherever some are left out."""
    pending, room, skipped = deque([top]), _MOST_ENTRIES, _SKIPPED.split()
    while pending and room > 0:
        with suppress(OSError), os.scandir(pending.popleft()) as entries:
            for entry in islice(entries, _MOST_IN_A_FOLDER):
                room -= 1
                if entry.is_file(follow_symlinks=False):
                    yield entry
                elif entry.is_dir(follow_symlinks=False) and entry.name not in skipped:
                    pending.append(entry.path)
            if next(entries, None):
                yield None
    if pending:
        yield None


def _may_hold_a_secret(entry: os.DirEntry[str]) -> bool:
    telltales = _TELLTALES.get("." + entry.name.rpartition(".")[2])
    if not telltales:
        return True
    start = _read(entry.path, 1 << 16)
    return start is None or any(telltale in start for telltale in telltales)


def _read(path: str, most: int) -> bytes | None:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                return file.read(min(most, os.path.getsize(path)))
    return None


def _tracked(folder: str, paths: list[str]) -> set[str]:
    """Those in the index of the nearest repository, which may be a submodule or lie above the folder."""
    indexes: dict[str, set[bytes]] = {}
    tracked = set()
    for path in paths:
        top = real = os.path.join(os.path.realpath(folder), path)
        while top != "/" and not os.path.lexists(f"{top}/.git"):
            top = os.path.dirname(top)
        if top not in indexes:
            indexes[top] = _indexed(top)
        if os.fsencode(os.path.relpath(real, top)) in indexes[top]:
            tracked.add(path)
    return tracked


def _indexed(top: str) -> set[bytes]:
    own = f"{top}/.git"
    if pointer := re.match(rb"gitdir: ([^\0\r\n]+)", _read(own, 4096) or b""):
        own = os.path.join(top, os.fsdecode(pointer[1]))
    index = _read(f"{own}/index", _LARGEST_INDEX) or b""
    for hash_size in (20, 32):  # SHA-1 or SHA-256. With the wrong one, the names' lengths do not add up.
        with suppress(ValueError, IndexError):
            names = set(_index_names(index, hash_size))
            if split := re.search(rb"link\0...(.{%d})" % hash_size, index, re.DOTALL):
                shared = _read(f"{own}/sharedindex.{split[1].hex()}", _LARGEST_INDEX) or b""
                names.update(_index_names(shared, hash_size))
            return names
    return set()


def _index_names(index: bytes, hash_size: int) -> Iterator[bytes]:
    """See gitformat-index(5). Version 4 gives each name as a change to the one before, with no padding."""
    is_packed, at, name = index[4:8] == b"\0\0\0\4", 12, b""
    for _ in range(int.from_bytes(index[8:12]) if index.startswith(b"DIRC") else 0):
        start, at = at, at + 42 + hash_size
        flags = int.from_bytes(index[at - 2 : at])
        at += 2 * bool(flags & 0x4000)
        dropped, more = -1, is_packed
        while more and dropped <= len(name):
            dropped, more, at = (dropped + 1) << 7 | index[at] & 127, index[at] > 127, at + 1
        end = index.index(0, at)
        name = (name[: len(name) - dropped] if is_packed else b"") + index[at:end]
        if len(name) != flags & 0xFFF:
            raise ValueError
        at = end + 1 if is_packed else end + 8 - (end - start) % 8
        yield name


def _entries(paths: list[str], spared: set[str]) -> list[str]:
    """Exact paths while they are few, since `**` costs a walk at each start, and for the `spared` names."""
    if len(paths) <= _SHORT_LIST:
        return [as_pattern(path) for path in paths]
    entries = (
        as_pattern(path) if name in spared else "**/" + as_pattern(name).removeprefix("./")
        for path, name in zip(paths, map(os.path.basename, paths), strict=True)
    )
    return list(dict.fromkeys(entries))


def _setting(key: str, entries: list[str]) -> str:
    line = f"{key} = [{', '.join(map(quoted, entries))}]"
    return line if len(line) <= 80 else "\n".join([f"{key} = [", *(f"  {quoted(e)}," for e in entries), "]"])
