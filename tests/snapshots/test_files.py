import os

import pytest

from fumehood import SandboxError

TREE = r"""
set -e
mkdir -p empty a/b locked; echo text > a/b/c; echo x > locked/x; : > nothing
printf '#!/bin/sh\necho ran' > tool; chmod 751 tool; ln tool twin
for name in $'new\nline' $'\xff\xf5\xf6' ' -é' "$(printf %0255d 0)"; do echo odd > "$name"; done
ln -s a/b/c near; ln -s /etc/passwd far; ln -s missing dangling; ln -s a folder-link
head -c 1500000 /dev/urandom > random; head -c 200000 /dev/zero | tr '\0' '\365' > escapes
touch -h -d '2001-02-03 04:05:06.789' a/b/c a near; chmod 400 locked/x; chmod 500 locked
"""
LISTING = "find . -printf '%p %y %m %n %T@ %l\\n' | sort; find . -type f -exec cksum {} + | sort"


def test_files_come_back_exactly(box, sandbox, saved):
    assert box.run(TREE).ok
    assert box.snapshot(saved).left_out == {}
    other = sandbox()
    for _ in range(2):  # The second time, everything is in the way.
        assert other.restore(saved).left_out == {}
        assert other.run(LISTING).stdout_bytes == box.run(LISTING).stdout_bytes
    assert other.run("./twin").stdout == "ran\n"


def test_what_cannot_be_saved_is_listed_and_tmp_is_not_saved(box, sandbox, saved):
    assert box.run("mkfifo pipe; mkdir shut; touch secret fine ${TMPDIR:-/tmp}/t; chmod 0 shut secret").ok
    assert set(box.snapshot(saved).left_out) == {"~/pipe", "~/shut", "~/secret"}
    (other := sandbox()).restore(saved)
    assert other.run("ls; ls ${TMPDIR:-/tmp}/t").stdout == "fine\n"


def test_a_sparse_file_stays_sparse(box, sandbox, saved):
    assert box.run("truncate -s 1G big; echo middle >> big; truncate -s 2G big").ok
    box.snapshot(saved)
    assert saved.stat().st_size < 3 << 20
    (other := sandbox()).restore(saved)
    assert int(other.run("du -k big").stdout.split()[0]) < 3000
    assert other.run("stat -c %s big; tail -c 1G big | head -1").stdout == f"{2 << 30}\nmiddle\n"


@pytest.mark.native
def test_a_full_disk_can_be_saved_and_too_small_a_one_is_an_error(sandbox, saved, value):
    box = sandbox(limits={"disk": "8MB"})
    value(box, "big = bytes(20 << 20)")
    assert not box.run("cat /dev/urandom > full; echo more > more").ok
    assert box.snapshot(saved).variables == ("big",)
    assert sandbox(limits={"disk": "9MB"}).restore(saved).variables == ("big",)
    assert box.run("rm full; for n in 1 2 3; do head -c 1M /dev/zero > $n; done").ok
    box.snapshot(saved)
    with pytest.raises(SandboxError, match="disk limit"):
        (small := sandbox(limits={"disk": "2MB"})).restore(saved)
    assert value(small, "import os; os.path.exists('1'), os.path.exists('3')") == (True, False)


def test_a_host_workspace_is_neither_saved_nor_overwritten(box, sandbox, saved, workspace, value):
    (workspace / "notes").write_text("the host's")
    (workspace / "sub").mkdir()
    shared = sandbox(workspace=workspace)
    value(shared, "import os; os.chdir('sub'); open(os.path.expanduser('~/mine'), 'w').close()")
    assert list(shared.snapshot(saved).left_out) == [str(workspace)]
    assert b"the host's" not in saved.read_bytes()
    (again := sandbox(workspace=workspace)).restore(saved)
    assert value(again, "os.getcwd(), os.path.exists(os.path.expanduser('~/mine'))") == (
        f"{workspace}/sub",
        True,
    )
    assert list(box.restore(saved).left_out) == [f"{box.workspace}/sub"]

    assert box.run("echo private > notes; mkdir way; echo private > way/notes").ok
    box.snapshot(saved)
    assert shared.run(f"ln -s {workspace} ~/way").ok
    shared.restore(saved)
    assert shared.run("cat notes ~/notes ~/way/notes").stdout == "the host'sprivate\nprivate\n"


def test_a_home_that_is_a_host_folder_is_left_alone(box, sandbox, saved, workspace):
    box.files.write("notes", "private")
    box.snapshot(saved)
    shared = sandbox(workspace=workspace, env={"set": {"HOME": str(workspace)}})
    assert list(shared.restore(saved).left_out) == [str(workspace)]
    assert os.listdir(workspace) == []


@pytest.mark.native
def test_a_grant_beneath_home_is_left_alone_and_home_may_move(sandbox, saved, workspace, value):
    def with_home(home, **files):
        return sandbox(workspace=workspace, env={"set": {"HOME": str(home)}}, files=files)

    home = workspace.parent / "home"  # Inside, it is a private folder that leads to the grant.
    (home / "grant").mkdir(parents=True)
    (home / "grant/notes").write_text("the host's")
    granted = with_home(home, write=[str(home / "grant")])
    assert granted.snapshot(saved).left_out["~/grant"] == "it belongs to the host"
    assert b"notes" not in saved.read_bytes()

    plain = sandbox()
    assert plain.run("mkdir grant sub; echo private | tee grant/notes > sub/file; ln -s ~/sub/file link").ok
    value(plain, "import os; os.chdir('sub')")
    plain.snapshot(saved)
    assert "~/grant" in granted.restore(saved).left_out
    assert (home / "grant/notes").read_text() == "the host's"
    assert value(granted, "os.getcwd(), os.readlink('../link')") == (f"{home}/sub", f"{home}/sub/file")


def test_a_folder_with_content_is_not_removed_for_a_file(box, sandbox, saved):
    box.files.write("name", "a file")
    box.snapshot(saved)
    (other := sandbox()).files.write("name/within", "kept")
    assert list(other.restore(saved).left_out) == ["~/name"]
    assert other.files.read("name/within") == b"kept"


def test_each_sandbox_keeps_what_its_home_was_given(box, sandbox, saved, workspace, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "caches"))
    (home / ".gitconfig").write_text("[user]\nname = Ada Example\n")
    cached = sandbox(workspace=workspace, files={"cache": ["~/.cache"]})
    assert cached.run("grep Ada ~/.gitconfig && echo lasting > ~/.cache/item").ok
    cached.snapshot(saved)
    box.restore(saved)
    assert box.run("ls -A | grep -e cache -e gitconfig").stdout == ""

    assert box.run("mkdir .cache; echo private > .cache/item; echo changed > .gitconfig").ok
    box.snapshot(saved)
    assert "~/.cache" in cached.restore(saved).left_out
    assert cached.run("cat ~/.cache/item ~/.gitconfig").stdout == "lasting\nchanged\n"
