"""Git works inside, and leaves a repository that works outside."""

import os
import subprocess

import pytest

from fumehood.backends.repository import outside_folders, parse_config
from fumehood.sandbox.guard.inert import as_config


def quietly(box, *scripts):
    for script in scripts:
        result = box.run(f"set -e; {script}")
        assert result.ok and not result.denials, (script, result.stderr, result.denials)


def test_a_new_repository_does_everything(guarded, workspace, host):
    with guarded() as box:
        quietly(
            box,
            "git init -q -b main lib; cd lib; echo a > a; git add -A; git commit -qm a",
            "git clone -q lib app; git clone -q --bare lib store.git",
            "cd app; git config user.name Ada; git switch -qc hooks/config; git push -qu origin HEAD",
            "cd app; git submodule -q add ../lib vendor/lib; git commit -qm sub; git worktree add -q ../tree",
            "git clone -q app copy; cd copy; git submodule -q update --init",
            "cd tree; git submodule -q update --init; git commit -q --allow-empty -m more",
        )
    for name in ("app", "copy", "tree"):
        assert (
            host("git fsck; git status --short; git -C vendor/lib log --format=%s", workspace / name) == "a\n"
        )
    assert list(workspace.glob("app/.git/hooks/*.sample"))


def test_an_existing_repository_takes_commits_worktrees_and_submodules(guarded, repository, host, tmp_path):
    host("git clone -q . ../lib")
    quietly(
        guarded(read=[str(tmp_path / "lib")]),
        "git switch -qc topic; echo two > file; git add -A; git commit -qm two; git gc -q",
        "git worktree add -q tree; git -C tree commit -q --allow-empty -m three; git worktree remove tree",
        f"git submodule -q add {tmp_path}/lib lib; git commit -qm four",
    )
    assert (
        host("git status --short; git log --format=%s; git -C lib log --format=%s") == "four\ntwo\none\none\n"
    )


@pytest.mark.promise("FS-8")
def test_a_new_worktree_keeps_the_projects_settings_until_they_differ(guarded, repository, host):
    host("mkdir tools; echo a > .envrc; echo b > tools/pre-commit; git config core.hooksPath tools")
    host("git add -A; git commit -qm settings")
    box = guarded()
    quietly(box, "git worktree add -q tree")
    assert host("git -C tree status --short") == ""
    assert len(box.run("echo c >> tree/.envrc; echo d >> tree/tools/pre-commit").denials) == 2


@pytest.mark.promise("FS-8")
@pytest.mark.parametrize(
    "setting",
    [
        "alias.st '!true'",
        "remote.origin.uploadpack true",
        "remote.other.url ext::true",
        "branch.main.remote helper://a",
        "submodule.a.update '!true'",
        "core.worktree ../..",
        "core.worktree hooks",
    ],
)
def test_an_accepted_config_is_judged_again_and_keeps_its_inert_keys(guarded, host, quarantined, setting):
    box = guarded()
    quietly(
        box, "git init -q; git remote add origin git@example.com:a.git; git config user.name 'A \"B\" #c'"
    )
    before = host("git config --list --local")
    (denial,) = box.run(f"git config {setting}").denials
    assert setting.split()[0] in denial.reason and host("git config --list --local") == before
    assert setting.split()[0] in host(f"git config --list --file {quarantined()['config']}")
    quietly(box, "git commit -q --allow-empty -m one")


@pytest.mark.promise("FS-8")
def test_a_new_git_file_may_not_lead_out_of_the_guarded_folders(guarded, quarantined):
    box = guarded()
    quietly(box, "mkdir cache; touch cache/.git")
    assert box.run("mkdir a; echo gitdir: /var/tmp/elsewhere > a/.git").denials
    assert set(quarantined()) == {".git"}


@pytest.mark.promise("FS-7")
@pytest.mark.parametrize("kind", ["worktree", "submodule"])
def test_a_workspace_whose_git_folder_is_outside(guarded, repository, host, tmp_path, kind):
    host("git worktree add -q ../tree; git worktree add -q ../other; git submodule -q add ./ sub")
    inner, folder = (
        (tmp_path / "tree", ".git") if kind == "worktree" else (repository / "sub", ".git/modules/sub")
    )
    box = guarded(inner)
    quietly(box, "echo two > file; git commit -qam two")
    for path in (f"{repository}/{folder}/hooks/pre-commit", f"{repository}/{folder}/config", ".git"):
        assert not box.run(f"echo >> {path}").ok
    assert not box.run(f"cat {repository}/file").ok
    assert box.run(f"echo .. > {repository}/{folder}/commondir").denials
    box.run("git worktree prune")
    assert host("git log -1 --format=%s", inner) == "two\n"
    assert host("git status --short", tmp_path / "other") == ""


@pytest.mark.promise("FS-1")
def test_a_planted_git_file_grants_nothing(guarded, repository, host, tmp_path):
    host("git worktree add -q ../tree; git submodule -q add ./ sub; mkdir -p ../planted/worktrees/own")
    planted = tmp_path / "planted"
    host(f"echo {repository}/.git > commondir; echo {planted}/.git > gitdir", planted / "worktrees/own")
    assert guarded(tmp_path / "tree").run(f"cat {repository}/.git/HEAD").ok
    for target in (
        "../ws/.git",
        "../ws/.git/worktrees/tree",
        "../ws/.git/modules/sub",
        "worktrees/own",
        "/",
        "\0",
    ):
        (planted / ".git").write_text(f"gitdir: {target}\n")
        assert outside_folders(str(planted)) == []
        with guarded(planted) as box:
            assert not box.run(f"cat {repository}/.git/HEAD").ok


@pytest.mark.once
@pytest.mark.parametrize(
    "text",
    [
        b'\xef\xbb\xbf[Core] Bare\r\n[a.B]c=1;x\n[a "B\\"\\x.y"]d = " e " f#g\n',
        b'[a]b=c\\\n[core]pager=d\n# e \\\nf="\\t\\n\\\\" ""\n',
        b"[a][b]\rc=\xff\nd=\ne = a\\",
        b'[a ""]b=1\n[ "c"]d=2',
        *(b'[a]b="c\n', b"[a]b=\\x", b"[a]1=b", b"[a]b #c", b'[a "b" ]', b"[]", b"[a", b"[a]\x0bb=c"),
    ],
)
def test_config_is_read_and_written_as_git_does(tmp_path, text):
    def gits(content):
        (path := tmp_path / "config").write_bytes(content)
        done = subprocess.run(["git", "config", "--file", path, "--list", "-z"], capture_output=True)
        entries = [entry.partition("\n") for entry in os.fsdecode(done.stdout).split("\0")[:-1]]
        return [(key, value if has else None) for key, has, value in entries], done.returncode == 0

    settings, sound = parse_config(text)
    assert (settings, sound) == gits(text)
    assert gits(os.fsencode(as_config(settings))) == (settings, True)


def test_submodules_are_checked_out_although_the_config_is_read_only(guarded, repository, host, tmp_path):
    host(f"git clone -q . ../lib; git submodule -q add {tmp_path}/lib")
    host("git commit -qm sub; git clone -q . ../copy")
    quietly(
        guarded(tmp_path / "copy", read=[str(tmp_path / "lib")]), "git -c submodule.active=. submodule update"
    )
    assert host("git status --short; git -C lib log --format=%s", tmp_path / "copy") == "one\n"


STORE = (
    "git init -q --bare $store; printf '#!/bin/sh\\ntouch $RAN\\n' > $store/hooks/pre-receive; "
    "chmod +x $store/hooks/pre-receive; git init -q -b main; git commit -q --allow-empty -m one"
)


@pytest.mark.promise("FS-8")
@pytest.mark.parametrize("protect", [True, False], ids=["protected", "control"])
@pytest.mark.parametrize(
    "setting",
    [
        "git remote add origin $store",
        "git remote add origin file://${store%.git}%2egit",
        "git remote add origin $(realpath --relative-to . $store)",
        "git remote add origin '~/../wide/a/b/store.git'",
        "ln -s $store way; git remote add origin way",
        "ln -s $store way.git; git remote add origin way",
        "echo gitdir: $store > way; git remote add origin way",
        "ln -s $store origin; git config remote.pushDefault origin",
    ],
)
def test_a_new_remote_may_not_lead_to_unguarded_hooks(guarded, host, ran, tmp_path, setting, protect):
    box = guarded(write=[str(tmp_path / "wide")], protect=protect)
    result = box.run(f"set -e; store={tmp_path}/wide/a/b/store.git; {STORE}; {setting}")
    host("git -c push.default=current push -q || true")
    assert (result.ok, ran.exists(), bool(result.denials)) == (True, not protect, protect)


@pytest.mark.promise("FS-8")
@pytest.mark.parametrize("protect", [True, False], ids=["protected", "control"])
def test_a_new_remote_may_not_lead_to_a_cache(guarded, host, ran, protect):
    box = guarded(cache=["~/.cache/tool"], protect=protect)
    result = box.run(f"set -e; store=$(realpath ~/.cache/tool)/s; {STORE}; git remote add origin $store")
    host("git push -q origin main || true")
    assert (result.ok, ran.exists(), bool(result.denials)) == (True, not protect, protect)


def test_a_new_remote_may_lead_to_a_walked_or_read_only_folder(guarded, repository, host, tmp_path):
    host("git clone -q . ../lib")
    quietly(
        guarded(read=[str(tmp_path / "lib")]),
        "git clone -q ../lib a; git clone -q file://$PWD b; git -C b remote add near ../a",
        "git bundle create -q all.bundle --all; git clone -q all.bundle c",
    )


def test_gc_works_beside_a_worktree_that_is_out_of_sight(guarded, repository, host, tmp_path):
    host("git worktree add -q ../tree; cd ../tree; echo two > file; git commit -qam two; touch a; git add a")
    box = guarded()
    quietly(box, "git -c gc.worktreePruneExpire=never gc -q --prune=now")
    box.run("git worktree prune")
    assert host("git fsck; git status --short; git log --format=%s", tmp_path / "tree") == "A  a\ntwo\none\n"


def test_the_reason_says_how_to_restore_a_tracked_file(guarded, repository, host, tmp_path):
    host("git switch -qc topic; echo a > .envrc; git add -A; git commit -qm two; git switch -q main")
    with guarded() as box:
        (denial,) = box.run("git switch -q topic").denials
    assert "git now sees a deletion" in denial.reason and host("git status --short") == " D .envrc\n"
    assert host(denial.reason.split("`")[1] + "; git status --short; cat .envrc") == "a\n"
    (plain := tmp_path / "plain").mkdir()
    (denial,) = guarded(plain).run("touch .envrc").denials
    assert "deletion" not in denial.reason
