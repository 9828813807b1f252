"""The files that a host executes or obeys. A name counts at any depth, and a folder with all beneath it.

A coding agent keeps its sessions, logs and credentials beside its settings, and must go on writing those. So
only the parts of its folder that name commands or grant permissions are listed.
"""

from collections.abc import Callable

_TABLE = {
    "a git hook manager runs it": """
        .husky .githooks .pre-commit-config.yaml .pre-commit-config.yml lefthook.yml lefthook.yaml
        .lefthook.yml .lefthook.yaml lefthook-local.yml .lefthook-local.yml .lefthook .lefthook-local""",
    "git runs the programs that it names": ".gitconfig .config/git/config",
    "a shell runs it at start-up": """
        .profile .bashrc .bash_profile .bash_login .bash_logout .bash_aliases .bashrc.d .zshenv .zprofile
        .zshrc .zlogin .zlogout .kshrc .cshrc .tcshrc .login .config/fish/config.fish .config/fish/conf.d
        .config/fish/functions""",
    "a shell runs it on entering the folder": ".envrc .direnvrc .config/direnv",
    "a login session runs it": """
        .xprofile .xinitrc .xsessionrc .pam_environment .config/autostart .config/environment.d
        .config/systemd""",
    "an editor runs the commands in it": """
        .vscode .idea .zed .devcontainer .devcontainer.json .vimrc .exrc .nvimrc .nvim.lua .dir-locals.el
        .emacs .config/nvim .config/Code/User/settings.json""",
    "a coding agent starts the servers that it names": ".mcp.json .roo/mcp.json .kiro/settings",
    "a coding agent takes commands and permissions from it": """
        .claude/settings.json .claude/settings.local.json .claude/hooks .claude/commands .claude/agents
        .claude/skills .claude/plugins .codex/config.toml .codex/hooks.json .codex/rules .codex/prompts
        .codex/skills .cursor/mcp.json .cursor/hooks.json .cursor/hooks .cursor/cli.json .cursor/commands
        .cursor/environment.json .cursor/rules .gemini/settings.json .gemini/.env .gemini/commands
        .gemini/extensions .gemini/hooks .gemini/policies .windsurf/hooks.json .aider.conf.yml
        opencode.json opencode.jsonc .opencode/plugin .opencode/plugins .opencode/tool .opencode/tools
        .pi/settings.json .pi/mcp.json .pi/extensions .pi/skills .pi/prompts .pi/npm .pi/git
        .pi/agent/settings.json .pi/agent/mcp.json .pi/agent/models.json .pi/agent/trust.json
        .pi/agent/extensions .pi/agent/skills .pi/agent/npm .pi/agent/git .pi/agent/bin""",
}
NAMES = {name: why for why, names in _TABLE.items() for name in names.split()}

HOOK = "git runs it as a hook"
CONFIG = "git runs the programs that its config names"
POINTER = "it tells git where to find hooks and config"
IN_A_GIT_FOLDER = {"hooks": HOOK, "config": CONFIG, "config.worktree": CONFIG, "commondir": POINTER}
GIT_FOLDER_SIGNS = (("HEAD", "commondir"), ("HEAD", "objects", "refs"))
NESTS = ("modules", "worktrees")
"""Where a git folder holds others."""

PACKAGES = frozenset(("node_modules", "site-packages"))
"""Packages ship editors' settings by mistake, and nobody opens one as a project. Git's files count."""

STARTING_WITH: dict[str, list[str]] = {}
for _name in NAMES:
    STARTING_WITH.setdefault(_name.partition("/")[0], []).append(_name)


def why_protected(path: str, *, link: bool = False) -> str | None:
    """For a path relative to a workspace: what would run it, or None if it is an ordinary file.

    A `link` also counts where it stands in for a folder on the way to a protected name. Case is ignored, as
    some file systems ignore it. A bare repository is known here only by a name that ends in `.git`.
    """
    parts = [part for part in path.lower().split("/") if part not in ("", ".")]
    for at, part in enumerate(parts):
        if part.endswith(".git") and (why := why_in_git_folder(parts[at + 1 :], link=link)):
            return why
        for name in STARTING_WITH.get(part, ()) if PACKAGES.isdisjoint(parts[:at]) else ():
            wanted = name.lower().split("/")
            found = parts[at : at + len(wanted)]
            if found == (wanted[: len(found)] if link else wanted):
                return NAMES[name]
    return POINTER if parts[-1:] == [".git"] else None


def why_in_git_folder(parts: list[str], *, link: bool = False) -> str | None:
    nested = bool(parts) and parts[0] in NESTS
    for at, part in enumerate(parts if nested else parts[:1]):  # A submodule's name can hold slashes.
        rest = parts[at + 1 :]
        if part == "hooks" and not (len(rest) == 1 and is_sample(rest[0])):
            return HOOK
        if part in IN_A_GIT_FOLDER and not rest:
            return IN_A_GIT_FOLDER[part]
    return POINTER if nested and link else None


def is_git_folder(folder: str, exists: Callable[[str], object]) -> bool:
    """As git decides, except that the content of HEAD is not looked at."""
    return any(all(exists(f"{folder}/{name}") for name in names) for names in GIT_FOLDER_SIGNS)


def is_sample(hook: str) -> bool:
    return hook.endswith(".sample")
