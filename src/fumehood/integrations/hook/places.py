"""The paths that no policy lists: the hook's own files, and what Claude Code needs for its ordinary work."""

import os
import sys
from contextlib import suppress

from fumehood import hostpaths
from fumehood.hostpaths import within
from fumehood.policy import Policy
from fumehood.policy.protected import IN_A_GIT_FOLDER, NAMES

_SETTINGS = ("settings.json", "settings.local.json")
_MANAGED = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")


def the_hooks(policy: Policy, workspace: str) -> list[str]:
    """Real paths: its policy, the settings that install it, and its code."""
    folders = (_config(), f"{workspace}/.claude")
    settings = [f"{folder}/{name}" for folder in folders for name in _SETTINGS]
    settings += [os.path.expanduser("~/.claude.json"), f"{_config()}/.claude.json", *_MANAGED]
    code = (os.path.dirname(hostpaths.__file__), sys.argv[0])
    return [os.path.realpath(path) for path in (*policy.sources, *settings, *code)]


def is_the_hooks(path: str, own: list[str]) -> bool:
    if path.lower().endswith(tuple(f"/.claude/{name}" for name in _SETTINGS)):
        return True
    return any(within(path, each) or _is_same_file(path, each) for each in own)


def behind_protected_links(workspace: str) -> dict[str, str]:
    """Where the protected names at the top of the workspace and the home lead, each with its reason."""
    names = NAMES | {f".git/{name}": why for name, why in IN_A_GIT_FOLDER.items()}
    tops = {workspace, os.path.realpath(os.path.expanduser("~"))}
    paths = ((f"{top}/{name}", why) for top in tops for name, why in names.items())
    return {
        real: why for path, why in paths if os.path.lexists(path) and (real := os.path.realpath(path)) != path
    }


def scratch(transcript: str | None) -> list[str]:
    """Its plans, its temporary files, and the project's memory. A link in place of one grants nothing."""
    temporary = os.path.realpath(os.environ.get("CLAUDE_CODE_TMPDIR") or "/tmp")
    memory = [f"{os.path.realpath(os.path.dirname(transcript))}/memory"] if transcript else []
    return [f"{_config()}/plans", f"{temporary}/claude-{os.getuid()}", *memory]


def reference(transcript: str | None) -> list[str]:
    """Its skills and plug-ins, the long results that it has put aside, and the system's programs."""
    folders = [f"{_config()}/skills", f"{_config()}/plugins", *_SYSTEM]
    if transcript and transcript.endswith(".jsonl"):
        folders.append(transcript.removesuffix(".jsonl"))
    return [os.path.realpath(folder) for folder in folders]


def _config() -> str:
    return os.path.realpath(os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude"))


def _is_same_file(path: str, other: str) -> bool:
    """By a hard link, or on a file system that ignores case."""
    with suppress(OSError):
        return os.path.samefile(path, other)
    return False
