"""What a sandbox's private HOME starts with: git's settings, and links to the caches that last."""

import os

from fumehood.backends.gitconfig import ALWAYS, git_files
from fumehood.backends.local.system import HOME
from fumehood.errors import PolicyError
from fumehood.hostpaths import trace, within
from fumehood.policy import Files
from fumehood.policy.paths import absolute, denying
from fumehood.state import make_private, state_path

Entry = tuple[str, str, str | bytes]
"""A name relative to HOME, "file" or "link", and the file's text or the link's target."""


def furnish(files: Files, workspace: str | None) -> tuple[tuple[Entry, ...], tuple[str, ...]]:
    """The entries, and the real host folders to grant for writing."""
    if not workspace:
        if files.cache:
            raise PolicyError(
                "files.cache: a cache is kept for each host workspace, and this sandbox has none; "
                "pass workspace=, or remove the key"
            )
        return (), ()
    texts = {".gitconfig": ALWAYS}
    if files.workspace == "write" or files.write:  # Otherwise there is nowhere to commit.
        texts = git_files(workspace, lambda path: not _denied(files, path, workspace))
    entries = [(name, "file", text) for name, text in texts.items() if not _is_the_hosts(files, workspace)]
    # An entry within another is part of that one. Its link would lie where the workload could replace it.
    outermost = [a for a in files.cache if not any(a != b and within(a, b) for b in files.cache)]
    caches = {entry[2:]: _cache_folder(files, entry, workspace) for entry in outermost}
    entries += ((name, "link", folder) for name, folder in caches.items())
    return tuple(entries), tuple(caches.values())


def _is_the_hosts(files: Files, workspace: str) -> bool:
    """Whether a grant of the same name takes the private HOME's place. Nothing may be left in that."""
    granted = (workspace, *files.read, *files.write) if os.path.isdir(HOME) else ()
    return any(os.path.realpath(absolute(entry, workspace)) == HOME for entry in granted)


def _denied(files: Files, path: str, workspace: str) -> str | None:
    if not files.deny:
        return None
    return denying(files, os.path.abspath(path), workspace) or denying(
        files, os.path.realpath(path), workspace
    )


def _cache_folder(files: Files, entry: str, workspace: str) -> str:
    """No entry's folder lies within another's, so a sandbox cannot touch the way to one."""
    base = os.environ.get("XDG_CACHE_HOME", "")
    top = os.path.realpath(base if os.path.isabs(base) else os.path.expanduser("~/.cache")) + "/fumehood"
    folder = f"{top}/{_label(workspace)}/{_label(entry)}"
    if links := trace(folder)[1]:
        problem = f"{next(iter(links))!r} is a link, which a workload could have made; remove it"
    elif within(folder, os.path.realpath(state_path())):
        problem = f"{top} is in fumehood's state folder; set XDG_CACHE_HOME or FUMEHOOD_HOME to another place"
    elif denial := _denied(files, folder, workspace):
        problem = f"files.deny has {denial!r}, which covers {top}"
    else:
        return folder
    raise PolicyError(f"files.cache: {entry} cannot be kept: {problem}")


def make_cache(folder: str) -> None:
    for_workspace = os.path.dirname(folder)
    for step in (os.path.dirname(for_workspace), for_workspace, folder):
        make_private(step)


def _label(path: str) -> str:
    """A name that a person can recognise, and that no other path has."""
    from hashlib import sha256

    return f"{os.path.basename(path).lstrip('.')[:40]}-{sha256(os.fsencode(path)).hexdigest()[:24]}"
