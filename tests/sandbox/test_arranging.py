"""`files.mkdir`, `files.move`, `files.realpath` and `files.stat(follow=True)`."""

import asyncio
import errno
import os

import pytest

from fumehood import AsyncSandbox, Denied, FileError


@pytest.fixture
def box(sandbox, workspace):
    return sandbox(workspace=workspace, files={"deny": ["secret*"]})


def names(box, path="."):
    return [entry.path for entry in box.files.list(path, recursive=True)]


def test_mkdir_makes_parents_and_keeps_what_is_there(box):
    box.files.mkdir("a/b")
    box.files.write("a/b/file", "kept")
    box.files.mkdir("a/b/")
    assert names(box) == ["a", "a/b", "a/b/file"]
    with pytest.raises(FileExistsError):
        box.files.mkdir("a/b/file")
    with pytest.raises(NotADirectoryError):
        box.files.mkdir("a/b/file/below")
    with pytest.raises(PermissionError):
        box.files.mkdir("/usr/made")


def test_move_renames_files_folders_and_links(box):
    assert box.run("mkdir d; echo new > d/f; echo old > g; ln -s g link").ok
    box.files.move("d/", "deep/er/d")
    box.files.move("deep/er/d/f", "g")
    box.files.move("link", "other")
    assert names(box) == ["deep", "deep/er", "deep/er/d", "g", "other"]
    assert (box.files.stat("other").target, box.files.read("g")) == ("g", b"new\n")


def test_a_file_moves_between_file_systems(box, workspace):
    box.files.write("~/big", data := os.urandom(3_000_000), mode=0o750)
    box.files.move("~/big", "out/big")
    assert (workspace / "out/big").read_bytes() == data
    assert box.files.stat("out/big").mode == 0o750
    assert "big" not in names(box, "~")


@pytest.mark.parametrize(
    ("source", "destination", "number"),
    [
        ("missing", "new/name", errno.ENOENT),
        ("file", "folder", errno.EISDIR),
        ("~/file", "folder", errno.EISDIR),
        ("file", "\udcff" * 300, errno.ENAMETOOLONG),
        ("folder", "file", errno.ENOTDIR),
        ("file", "file/below", errno.ENOTDIR),
        ("folder", "folder/inner", errno.EINVAL),
        ("folder", "~/folder", errno.EXDEV),
        ("file", "/usr/file", errno.EROFS),
    ],
)
def test_a_move_that_fails_changes_nothing(box, source, destination, number):
    assert box.run("mkdir folder; touch file folder/file ~/file").ok
    with pytest.raises(FileError) as caught:
        box.files.move(source, destination)
    assert (caught.value.errno, caught.value.filename2) == (number, destination)
    assert names(box) == ["file", "folder", "folder/file"]
    assert "file" in names(box, "~")


def test_stat_follows_a_link_when_asked(box, canary):
    assert box.run(f"echo hi > f; ln -s f link; ln -s loop loop; ln -s {canary} out").ok
    followed = box.files.stat("link", follow=True)
    assert (followed.path, followed.kind, followed.size) == ("link", "file", 3)
    assert box.files.stat("link").kind == "link"
    for name, number in (("loop", errno.ELOOP), ("out", errno.ENOENT)):
        with pytest.raises(FileError) as caught:
            box.files.stat(name, follow=True)
        assert caught.value.errno == number


def test_realpath_agrees_with_pythons(box, workspace):
    assert box.run(
        "mkdir -p a/b; ln -s b a/near; ln -s ../gone a/up; ln -s $PWD/a/near far; ln -s loop loop"
    ).ok
    for path in ("", "a/near/..", "a/up/x", "far/../up", "far//./\udcff/", "missing/../far", "/.."):
        assert box.files.realpath(path) == os.path.realpath(workspace / path)
    with pytest.raises(FileError, match="Too many levels"):
        box.files.realpath("loop/x")
    with pytest.raises(PermissionError):
        box.files.realpath("/proc/self/fd/0")


def test_the_gate_judges_every_path(box):
    box.files.write("plain", "")
    for call, *paths in (("mkdir", "secret"), ("move", "plain", "secret"), ("move", "secret", "plain")):
        with pytest.raises(Denied, match=r"files\.deny"):
            getattr(box.files, call)(*paths)
    for call, *paths in (("mkdir", ""), ("move", "", "x"), ("move", "plain", "")):
        with pytest.raises(ValueError, match="is empty"):
            getattr(box.files, call)(*paths)
    assert names(box) == ["plain"]


def test_awaited_and_on_record(tmp_path, monkeypatch):
    async def arrange():
        async with AsyncSandbox() as box:
            await box.files.mkdir("first")
            await box.files.move("first", "second")
            return await box.files.stat("second", follow=True)

    monkeypatch.setenv("FUMEHOOD_HOME", str(tmp_path / "state"))
    assert asyncio.run(arrange()).kind == "folder"
    log = "".join(path.read_text() for path in tmp_path.glob("state/audit/*.jsonl"))
    assert '"files.mkdir"' in log and '"files.move"' in log and '{"path":"first","to":"second"}' in log


def test_a_move_that_cannot_remove_its_source_leaves_the_destination(box):
    box.files.write("kept", "old")
    with pytest.raises(PermissionError):
        box.files.move("/etc/passwd", "kept")
    assert box.files.read("kept") == b"old"


@pytest.mark.native
def test_stat_follows_no_link_of_the_supervisors(box):
    with pytest.raises(PermissionError):
        box.files.stat("/proc/1/cwd", follow=True)
