"""A first policy for a project: look through its folder, and write down what suits it.

The folder may be a stranger's clone, and huge. So the search goes by levels and stops at a count, follows no
link, and lets a name into the policy only as an entry of `deny`.
"""

import os
from collections import deque
from collections.abc import Iterator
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

_TEXT = """\
#:schema ./{schema}
# What a sandbox may do in this project. It is read only when named:
#   fumehood run --policy {policy} -- COMMAND
extends = "standard"  # This folder, your toolchains read-only, and no network.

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


def survey(folder: str) -> Survey:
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
    deny = _entries(secrets)
    return Survey(tools, cache, sorted(deny[:_MOST_DENIED]), complete and len(deny) <= _MOST_DENIED)


def policy_text(found: Survey) -> str:
    deny = _setting("deny", found.deny) if found.deny else '# deny = [".env", "**/*.pem"]'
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
    try:
        with open(os.open(entry.path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            start = file.read(1 << 16) or b""
    except OSError:
        return True
    return any(telltale in start for telltale in telltales)


def _entries(paths: list[str]) -> list[str]:
    """Exact paths while they are few, since `**` costs a walk of the tree at each start."""
    if len(paths) <= _SHORT_LIST:
        return [as_pattern(path) for path in paths]
    return list(
        dict.fromkeys("**/" + as_pattern(os.path.basename(path)).removeprefix("./") for path in paths)
    )


def _setting(key: str, entries: list[str]) -> str:
    line = f"{key} = [{', '.join(map(quoted, entries))}]"
    return line if len(line) <= 80 else "\n".join([f"{key} = [", *(f"  {quoted(e)}," for e in entries), "]"])
