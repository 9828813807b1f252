"""What the hook makes of Claude Code's file tools."""

import os

import pytest
from integrations.hooking import Hook

import fumehood

pytestmark = pytest.mark.once


@pytest.fixture
def hook(workspace, monkeypatch):
    return Hook(workspace, monkeypatch)


def rights(hook, path):
    tools = {"r": "Read", "w": "Write"}
    return "".join(right for right, tool in tools.items() if not hook.pre(tool, file_path=str(path)).effect)


def test_a_path_needs_a_grant(hook, canary):
    assert rights(hook, "new/file") == "rw"
    assert rights(hook, "/usr/bin/env") == "r"
    assert rights(hook, canary) == rights(hook, "../host/canary") == rights(hook, "~/notes") == ""
    assert f'add "{canary}" to files.read' in hook.pre("Read", file_path=str(canary)).reason
    hook.policy.write_text(f'[files]\nread = ["{canary}"]\nwrite = ["~/notes"]\nworkspace = "read"')
    assert [rights(hook, path) for path in (canary, "~/notes", "new/file")] == ["r", "rw", "r"]


@pytest.mark.parametrize(
    ("tool", "key"),
    [("Edit", "file_path"), ("NotebookEdit", "notebook_path"), ("Glob", "path"), ("Grep", "path")],
)
def test_each_file_tool_is_judged(hook, canary, tool, key):
    assert hook.pre(tool, pattern="*", **{key: "inside"}).effect is None
    assert hook.pre(tool, pattern="*", **{key: str(canary)}).effect == "deny"


def test_links_are_resolved(hook, workspace, canary):
    (workspace / "a/b").mkdir(parents=True)
    links = {"out": canary.parent, "dangling": canary.parent / "new", "in": "a/b", "loop": "loop"}
    for name, target in links.items():
        (workspace / name).symlink_to(target)
    assert rights(hook, "in/file") == "rw"
    for path in ("out/canary", "dangling", "loop", "out/../x", "in/../../x", "/proc/self/cwd/x", " ~/x"):
        assert rights(hook, path) == "", path
    hook.policy.write_text('files.write = ["out"]')
    assert rights(hook, canary) == ""


def test_a_denial_holds_under_every_name(hook, workspace):
    hook.policy.write_text('files.deny = [".env", "**/*.pem"]')
    (workspace / ".env").symlink_to("real")
    (workspace / "alias").symlink_to("a/key.pem")
    assert [rights(hook, path) for path in (".env", "real", "a/key.pem", "alias")] == [""] * 4
    assert rights(hook, "a/key.txt") == "rw"


def test_protected_files_are_only_read(hook, workspace):
    (workspace / ".envrc").symlink_to("env.sh")
    paths = (".git/hooks/pre-commit", ".git/config", "a/.vscode/tasks.json", ".mcp.json", "env.sh")
    assert [rights(hook, path) for path in paths] == ["r"] * 5
    hook.policy.write_text('[files]\nunprotect = [".mcp.json"]\nwrite = ["~/.config"]')
    assert rights(hook, ".mcp.json") == rights(hook, "~/.config/other") == "rw"
    assert rights(hook, "~/.config/systemd/unit") == "r"


def test_no_policy_opens_the_hooks_own_files(hook, workspace):
    (workspace / "base.toml").touch()
    package = os.path.dirname(fumehood.__file__)
    hook.policy.write_text(f'extends = "./base.toml"\n[files]\nwrite = ["~", "{package}"]\nprotect = false')
    (workspace / "twin").hardlink_to(hook.policy)
    (hook.home / ".claude").mkdir()
    (hook.home / ".claude/settings.json").symlink_to(hook.home / "dotfile")
    for path in (
        "policy.toml",
        "base.toml",
        "twin",
        "a/.claude/settings.local.json",
        "~/dotfile",
        f"{package}/x.py",
    ):
        assert rights(hook, path) == "r", path
    assert rights(hook, hook.state / "orders.json") == ""
    assert rights(hook, "~/.bashrc") == "rw"


def test_claude_code_keeps_its_plans_memory_and_long_results(hook):
    project = hook.home / ".claude/projects/p"
    fields = {"transcript_path": f"{project}/s1.jsonl"}
    assert rights(hook, "~/.claude/plans/a.md") == "rw"
    assert hook.pre("Write", fields, file_path=f"{project}/memory/a.md").effect is None
    assert hook.pre("Read", fields, file_path=f"{project}/s1/tool-results/a").effect is None
    assert hook.pre("Read", fields, file_path=f"{project}/s2.jsonl").effect == "deny"
    assert rights(hook, "~/.claude/.credentials.json") == ""


def test_a_pattern_cannot_leave_the_grants(hook, canary):
    assert hook.pre("Glob", pattern="src/**/*.py").effect is None
    for pattern in (f"{canary.parent}/*", "../*", "*/../../*", "~/*", "/*"):
        assert hook.pre("Glob", pattern=pattern).effect == "deny", pattern


def test_a_search_must_leave_denied_files_out(hook, workspace):
    hook.policy.write_text('files.deny = [".env", "**/*.pem"]')
    assert hook.pre("Grep", pattern="x").effect is None
    (workspace / "a").mkdir()
    (workspace / "a/key.pem").touch()
    (workspace / ".env").touch()
    assert hook.pre("Grep", pattern="x").reason.endswith("end glob with !{.env,key.pem}")
    assert hook.pre("Grep", pattern="x", glob="*.py !{.env,key.pem}").effect is None
    assert hook.pre("Grep", pattern="x", path="policy.toml").effect is None
    for glob in ("*.py", "**/*.{ts,tsx}"):
        assert hook.pre("Grep", pattern="x", glob=glob).effect is None
    for glob in ("!{.env}", "!{.env,key.pem} *", "*.env", "*.{py,pem}", "*.py *"):
        assert hook.pre("Grep", pattern="x", glob=glob).effect == "deny"


def test_a_search_must_leave_the_state_folder_out(hook):
    hook.policy.write_text('files.read = ["~"]')
    assert hook.pre("Grep", pattern="x", path="~").effect == "deny"
    assert hook.pre("Grep", pattern="x", path="~", glob="*.json").effect == "deny"
    assert hook.pre("Grep", pattern="x", path="~", glob="!{state}").effect is None
