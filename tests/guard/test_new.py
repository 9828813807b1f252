"""What a workload adds is quarantined."""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from parts import eventually, need

from fumehood.errors import FumehoodWarning
from fumehood.policy.protected import NAMES

pytestmark = pytest.mark.promise("FS-8")
PLANT = r"""
hook() { mkdir -p $1; printf '#!/bin/sh\ntouch $RAN\n' > $1/pre-commit; chmod +x $1/pre-commit; }
config() { printf '[core]\nfsmonitor = touch $RAN\n' >> $1; }
set -e
"""
REPOSITORY = "git init -q; git commit -q --allow-empty -m one"

WAYS = {
    "hook": ("", "git init -q; hook .git/hooks"),
    "config": ("", "git init -q; config .git/config"),
    "include": ("", "git init -q; config more; git config include.path ../more"),
    "hooksPath": ("", "git init -q; hook tools; git config core.hooksPath tools"),
    "linked hooks": ("", "git init -q; hook tools; rm -r .git/hooks; ln -s ../tools .git/hooks"),
    "linked .git": ("", "git init -q; mv .git store; ln -s store .git; hook store/hooks"),
    ".git file": ("", "git init -q --separate-git-dir store; hook store/hooks"),
    "NUL in a key": ("", r"""git init -q; printf '[core "fsmonitor\0"]\na=touch $RAN' >> .git/config"""),
    "commondir": (REPOSITORY, "cp -r .git store; config store/config; echo ../store > .git/commondir"),
    "common folder without HEAD": (
        "",
        "git init -q --bare store; git config -f store/config core.bare false; hook store/hooks; "
        "own=store/worktrees/a; mkdir -p $own; mv store/HEAD $own; echo ../.. > $own/commondir; "
        "echo gitdir: $own > .git",
    ),
    "config.worktree": (
        f"{REPOSITORY}; git config extensions.worktreeConfig true",
        "config .git/config.worktree",
    ),
    "missing hooks": (f"{REPOSITORY}; rm -r .git/hooks", "hook .git/hooks"),
    "missing hooksPath": (f"{REPOSITORY}; git config core.hooksPath a/b", "hook a/b"),
    "missing include": (f"{REPOSITORY}; git config include.path ../more", "config more"),
    "dangling link": (f"{REPOSITORY}; ln -s ../../a/pre-commit .git/hooks/", "hook a"),
    "link on a dangling way": (f"{REPOSITORY}; ln -s ../../a/pre-commit .git/hooks/", "hook b; ln -s b a"),
    "embedded repository": (REPOSITORY, f"(mkdir a; cd a; {REPOSITORY}); git add a; config a/.git/config"),
}


@pytest.mark.parametrize("protect", [True, False], ids=["protected", "control"])
@pytest.mark.parametrize("way", WAYS)
def test_the_hosts_git_runs_nothing_of_the_workloads(guarded, host, ran, way, protect):
    setting, change = WAYS[way]
    host(setting)
    result = guarded(protect=protect).run(PLANT + change)
    assert result.ok, result.stderr
    host("export GIT_CEILING_DIRECTORIES=$PWD/..; git status || :; git commit --allow-empty -m two || :")
    assert (ran.exists(), bool(result.denials)) == (not protect, protect)


def test_every_name_is_moved_and_nothing_else(guarded, workspace, quarantined):
    paths = " ".join(f"a/{name}" for name in [*NAMES, "notes", "config", "hooks/use.js"])
    result = guarded().run(f"for path in {paths}; do mkdir -p $(dirname $path); echo $path > $path; done")
    assert len(result.denials) == len(NAMES)
    assert {path.name for path in workspace.rglob("*") if path.is_file()} == {"notes", "config", "use.js"}
    assert all(path.read_text().startswith("a/") for path in quarantined().values())


def test_the_denial_and_the_log_say_what_went_where(guarded, workspace, host, quarantined):
    (denial,) = guarded().run("mkdir -p .vscode/a; echo 1 > .vscode/tasks.json; echo 2 > .vscode/a/b").denials
    place = quarantined()[".vscode/tasks.json"]
    assert (denial.effect, denial.rule, os.listdir(workspace)) == ("deny", "files.protect", [])
    assert str(place.parent) in denial.reason and 'add ".vscode" to files.unprotect' in denial.reason
    assert str(place.parent) in host(f"{sys.executable} -m fumehood audit --json --action files.quarantine")


def test_a_name_cannot_bring_control_codes_into_the_reason(guarded):
    (denial,) = guarded().run(r"mkdir $'\e[2J\n\xff'; touch $'\e[2J\n\xff'/.envrc").denials
    assert denial.reason.isprintable() and "not recorded" not in denial.reason


def test_a_link_is_moved_and_not_followed(guarded, workspace, canary, quarantined):
    guarded().run(f"ln -s {canary.parent} .vscode; ln -s {canary.parent} .claude; ln -s {canary} .envrc")
    assert canary.exists() and not os.listdir(workspace)
    assert [path.is_symlink() for path in quarantined().values()] == [True] * 3


def test_the_same_name_twice_loses_neither(guarded, tmp_path):
    box = guarded()
    box.run("echo 1 > .envrc")
    box.run_code("open('.envrc', 'w').write('2\\n')")
    assert sorted(path.read_text() for path in tmp_path.glob("state/quarantine/*/*/.envrc")) == ["1\n", "2\n"]


def test_a_timeout_is_swept(guarded, workspace):
    box = guarded()
    box.files.write(".envrc", "")
    result = box.run("sleep 60", timeout=0.1)
    assert result.limit == "time" and result.denials and not os.listdir(workspace)


def test_closing_sweeps_what_a_daemon_keeps_planting(guarded, workspace):
    box = guarded()
    box.run(
        "setsid bash -c 'until [ -e go ]; do sleep 0.01; done; "
        "while :; do echo > .envrc; done' &> /dev/null &"
    )
    (workspace / "go").touch()
    eventually((workspace / ".envrc").exists)
    with pytest.warns(FumehoodWarning, match=r"\.envrc is new"):
        box.close()
    assert os.listdir(workspace) == ["go"]


@pytest.mark.parametrize("mode", [0, 0o100, 0o400, 0o500])
def test_a_closed_folder_hides_nothing_and_keeps_its_mode(guarded, workspace, quarantined, mode):
    guarded().run(f"mkdir -p a/b; touch a/b/.envrc; chmod {mode:o} a/b/.envrc a/b a")
    assert set(quarantined()) == {".envrc"}
    for folder in (workspace / "a", workspace / "a/b"):
        assert folder.stat().st_mode & 0o777 == mode
        folder.chmod(0o700)


def test_depth_hides_nothing(guarded, quarantined):
    box = guarded()
    descend = "import os\nfor _ in range(900): os.mkdir('side'); os.mkdir('down'); os.chdir('down')\n"
    result = box.run(["python3", "-c", descend + "open('.envrc', 'w')"])
    assert result.ok and len(result.denials) == 1 and set(quarantined()) == {".envrc"}
    assert box.run("rm -r down").ok


def test_a_quarantine_on_another_file_system_loses_nothing(guarded, workspace, monkeypatch, quarantined):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as state:
        need(os.stat(state).st_dev != workspace.stat().st_dev, "/dev/shm on a file system of its own")
        monkeypatch.setenv("FUMEHOOD_HOME", state)
        with guarded() as box:
            box.run(
                "mkdir .idea; cd .idea; seq 400000 > long; echo a > shut; chmod 0 shut; ln -s long link; "
                "mkfifo pipe; truncate -s 1G holes; echo end >> holes"
            )
        moved = {os.path.basename(name): path for name, path in quarantined().items()}
        assert not os.listdir(workspace) and moved["pipe"].is_fifo() and moved["shut"].stat().st_size == 2
        assert moved["link"].read_text().split() == [str(n + 1) for n in range(400000)]
        assert moved["holes"].stat().st_size == 2**30 + 4 and moved["holes"].stat().st_blocks < 10000


def test_without_a_quarantine_the_file_still_loses_its_name(guarded, workspace, tmp_path):
    box = guarded()
    (tmp_path / "state/quarantine").touch()
    (denial,) = box.run("echo kept > .envrc").denials
    (left,) = workspace.iterdir()
    assert left.name != ".envrc" and left.name in denial.reason and left.read_text() == "kept\n"


def test_commands_on_many_threads_report_each_file_once(guarded, workspace):
    box = guarded()
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda n: box.run(f"mkdir {n}; : > {n}/.envrc"), range(24)))
    assert sum(len(result.denials) for result in results) == 24 and not list(workspace.rglob(".envrc"))


@pytest.mark.filterwarnings("ignore::fumehood.errors.FumehoodWarning")
def test_without_mounts_a_new_hook_is_moved_and_a_changed_file_reported(
    sandbox, repository, host, quarantined
):
    host("echo mine > .envrc")
    waived = ["PRIV-3"] if os.geteuid() == 0 else []
    result = sandbox(workspace=repository, backend="landlock", accept_unenforced=waived).run(
        "echo theirs | tee .envrc .git/hooks/pre-push"
    )
    assert [denial.reason.split()[:2] for denial in result.denials] == [
        [".envrc", "changed"],
        [".git/hooks/pre-push", "is"],
    ]
    assert set(quarantined()) == {"hooks/pre-push"}
