"""Protected names, and downloads, which leave them out."""

import pytest

from fumehood.policy.protected import why_protected

PROTECTED = """
    .git a/.git .git/config .git/hooks/pre-push .git/hooks/a/b.sample .git/modules/a/b/config
    a.git/hooks/update .git/worktrees/a/commondir .git/config.worktree a/.VSCode/tasks.json
    .claude/hooks/a/b ./.envrc"""
ORDINARY = """
    .gitignore .git/HEAD .git/hooks/pre-push.sample .git/refs/heads/config .git/refs/heads/hooks/a src/hooks/a
    config a.git .claude .claude/projects/a settings.json .envrc.example"""


@pytest.mark.once
def test_which_paths_are_protected():
    assert list(filter(why_protected, PROTECTED.split() + ORDINARY.split())) == PROTECTED.split()


@pytest.mark.promise("FS-8")
@pytest.mark.parametrize("protect", [True, False], ids=["protected", "control"])
def test_a_download_leaves_out_what_the_host_would_run(sandbox, tmp_path, protect):
    box = sandbox(files={"protect": protect, "unprotect": [str(tmp_path / "out/.mcp.json")]})
    made = box.run(
        "git init -q out; cd out; git init -q --bare store; mkdir a; ln -s a .claude; "
        "touch .envrc .mcp.json a/config .git/hooks/pre-commit store/hooks/update"
    )
    assert made.ok
    left_out = box.files.download("out", tmp_path / "out")
    for name in (
        ".envrc",
        ".claude",
        ".git/config",
        ".git/hooks/pre-commit",
        "store/config",
        "store/hooks/update",
    ):
        assert (name in left_out) == protect != (tmp_path / "out" / name).exists()
    assert all((tmp_path / "out" / name).exists() for name in (".mcp.json", "a/config", ".git/HEAD"))


@pytest.mark.promise("FS-8")
def test_a_download_of_one_file_is_refused_by_where_it_would_land(box, tmp_path):
    box.files.write(".envrc", "theirs")
    with pytest.raises(PermissionError, match=r"files\.unprotect"):
        box.files.download(".envrc", tmp_path)
    box.files.download(".envrc", tmp_path / "to-read")
    assert (tmp_path / "to-read").read_text() == "theirs" and not (tmp_path / ".envrc").exists()
