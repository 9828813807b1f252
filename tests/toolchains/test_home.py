"""git's identity, and the caches that last."""

import os
import subprocess
import sys

import pytest
from parts import need_program

from fumehood import PolicyError

COMMIT = "git init -q; git commit -q --allow-empty -m one; git log -1 --format='%an <%ae>'"
ADA = "[user]\nname = Ada\nemail = ada@example.com\n"
ALWAYS = "core.checkstat=minimal\ngc.worktreepruneexpire=never\n"
PIP = {"cache": ["~/.cache/pip"]}


@pytest.fixture(autouse=True)
def _git():
    need_program("git")


@pytest.mark.parametrize("name", [".gitconfig", ".config/git/config"])
def test_a_commit_has_the_users_name(home, shell, name):
    home.write(name, ADA + "[init]\ndefaultBranch = trunk\n")
    assert shell(f"{COMMIT}; git branch --show-current") == "Ada <ada@example.com>\ntrunk"


def test_nothing_but_the_identity_and_preferences_is_carried(home, shell):
    secret = home.secret
    text = f"""[user]\nname = Ada # {secret}\nsigningKey = {secret}\n[credential]\nhelper = !echo {secret}
        [url "https://{secret}@example.com/"]\ninsteadOf = https://example.com/\n[user "x"]\nname = {secret}
        [http]\nextraHeader = {secret}\n[core]\nhooksPath = {secret}\n[alias]\nx = a \\\nname = {secret}\n"""
    home.write(".gitconfig", text)
    assert home.host("git", "config", "--global", "--list").count(secret) == 7
    assert shell("git config --global --list") == ALWAYS + "user.name=Ada"
    assert secret not in shell("cat ~/.gitconfig*")


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff[User] NAME="Zoë \\"Z\\" O\'Neil; #1" ; remark\r\n',
        "# [user]\n[user]\n\tname = Old\n\tname = Ada \\\nLovelace\n",
        '[user]\nname = "a\\n[core]\\nhooksPath = b\\\\"',
    ],
)
def test_a_name_is_read_as_git_reads_it(home, shell, text):
    home.write(".gitconfig", text)
    outside = home.host("git", "config", "--global", "--list").strip()
    assert shell("git config --global --list") == ALWAYS + outside


@pytest.mark.parametrize("condition", ["gitdir:~/../ws/", "gitdir:{workspace}/", "gitdir/i:WS/"])
def test_includes_apply_where_they_would_outside(home, shell, workspace, condition):
    home.write("git/base", ADA)
    home.write("git/work", "[user]\nemail = ada@work.example\n")
    home.write("git/client", "[user]\nemail = ada@client.example\n")
    text = f"""[include]\npath = git/base\n[includeIf "{condition.format(workspace=workspace)}"]
        path = ~/git/work\n[includeIf "gitdir:~/client/"]\npath = git/client\n"""
    home.write(".gitconfig", text)
    assert shell(COMMIT) == "Ada <ada@work.example>"
    assert shell(f"cd /tmp; {COMMIT}") == "Ada <ada@example.com>"
    assert "client" not in shell("cat ~/.gitconfig*")


def test_an_include_that_loops_or_blocks_does_no_harm(home, shell):
    os.mkfifo(home / "pipe")
    home.write(".gitconfig", ADA + "[include]\npath = pipe\npath = missing\npath = .gitconfig\npath\n[broken")
    assert shell("git config user.name") == "Ada"


def test_the_identity_follows_an_edit_and_obeys_a_denial(home, shell, sandbox):
    assert shell("git config --global --list") == ALWAYS.strip()
    home.write(".gitconfig", ADA)
    assert shell("git config user.name") == "Ada"
    home.write(".gitconfig", "[user]\nname = Grace\n")
    assert shell("git config user.name") == "Grace"
    assert shell("git config --global --list", files={"deny": ["~/.gitconfig"]}) == ALWAYS.strip()
    assert sandbox().run("git config user.name").stdout == ""


@pytest.fixture
def git(home, workspace):
    """The host's git, in a repository that has a protected file in its one commit."""

    def git(*words):
        return home.host("git", "-C", workspace, "-c", "user.name=A", "-c", "user.email=a@b", *words)

    (tracked := workspace / ".pre-commit-config.yaml").write_text("repos: []\n")
    os.utime(tracked, (1e9, 1e9))  # Git compares the content of a file as new as the index.
    git("init"), git("add", "-A"), git("commit", "-m", "one")
    return git


@pytest.mark.parametrize("access", ["write", "read"])
def test_an_index_written_on_the_host_is_up_to_date(git, shell, access):
    assert shell("git diff-index --name-only HEAD", files={"workspace": access}) == ""


def test_a_reset_leaves_an_unchanged_protected_file_alone(git, shell):
    assert shell("git reset --hard").startswith("HEAD is now at")


def test_git_status_leaves_nothing_to_review(git, sandbox, workspace):
    with sandbox(workspace=workspace, review=True) as box:
        assert box.run("git diff-index --quiet HEAD && git status").ok
    assert not box.review().changes
    os.utime(workspace / ".pre-commit-config.yaml", (2, 2))
    with sandbox(workspace=workspace, review=True) as box:
        assert box.run("git status").ok
    assert not box.review().changes


def test_a_worktree_that_is_out_of_sight_is_not_pruned(git, shell, workspace, tmp_path):
    git("worktree", "add", tmp_path / "feature")
    for path in (workspace / ".git/worktrees/feature").iterdir():
        os.utime(path, (1e9, 1e9))
    assert shell("git gc -q 2>&1") == ""
    assert git("-C", tmp_path / "feature", "branch", "--show-current") == "feature\n"


@pytest.mark.root
@pytest.mark.parametrize("access", ["read", "write"])
def test_a_host_folder_named_as_the_private_home_gets_no_settings(workspace, access):
    run = f"{sys.executable} -P -m fumehood run --{access} /home/user -- ls -A /home/user"
    script = f"mount -t tmpfs none /home && mkdir -p /home/user/own && {run}"
    assert subprocess.check_output(["unshare", "-m", "sh", "-c", script], cwd=workspace) == b"own\n"


@pytest.mark.promise("STATE-1")
def test_a_cache_lasts_for_its_workspace_alone(home, shell, sandbox, tmp_path):
    home.write(".cache/pip/of-the-host", "")
    shell("touch ~/.cache/pip/kept ~/.cache/lost", files=PIP)
    assert shell("cd ~/.cache; ls . pip/", files=PIP).split() == [".:", "pip", "pip/:", "kept"]
    assert shell("ls -A ~") == ".gitconfig"
    (other := tmp_path / "other/ws").mkdir(parents=True)
    assert sandbox(workspace=other, files=PIP).run("ls ~/.cache/pip/ && echo end").stdout == "end\n"
    (kept,) = (home / ".cache/fumehood").glob("*/*/kept")
    assert {folder.stat().st_mode & 0o777 for folder in kept.parents[:3]} == {0o700}


@pytest.mark.promise("FS-1")
def test_a_link_in_a_cache_does_not_redirect_a_nested_one(home, shell):
    outer = {"cache": ["~/.cache"]}
    shell(f"ln -s {home / '.ssh'} ~/.cache/pip", files=outer)
    assert shell("readlink ~/.cache/pip", files=outer) == str(home / ".ssh")
    for entries in (["~/.cache/pip"], ["~/.cache", "~/.cache/pip"], ["~/.cache/pip/a", "~/.cache"]):
        assert shell("cat ~/.cache/pip/id_rsa || echo hidden", files={"cache": entries}) == "hidden"


def test_a_cache_that_was_replaced_by_a_link_is_refused(home, shell):
    shell("true", files=PIP)
    (folder,) = (home / ".cache/fumehood").glob("*/*")
    folder.rmdir()
    folder.symlink_to(home / ".ssh")
    with pytest.raises(PolicyError, match="is a link"):
        shell("true", files=PIP)


def test_a_cache_that_cannot_be_kept_says_why(home, shell, sandbox, monkeypatch):
    with pytest.raises(PolicyError, match="host workspace"):
        sandbox(files=PIP)
    with pytest.raises(PolicyError, match=r"files\.deny has"):
        shell("true", files=PIP | {"deny": ["~/.cache"]})
    monkeypatch.setenv("XDG_CACHE_HOME", os.environ["FUMEHOOD_HOME"])
    with pytest.raises(PolicyError, match="state folder"):
        shell("true", files=PIP)
