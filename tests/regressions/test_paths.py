"""A path that means more than its grant."""

import os
import sys
from contextlib import suppress

import pytest
from parts import eventually

from fumehood import FumehoodError, PolicyError

promise = pytest.mark.promise


@promise("FS-1", "FS-2")
@pytest.mark.parametrize("granted", ["nothing", "read"])
def test_a_commands_cwd_widens_nothing(sandbox, workspace, canary, granted):
    def attempt(files):
        box = sandbox(workspace=workspace, files=files)
        return box.run(f"cat canary {canary}; touch new {canary.parent}/new", cwd=canary.parent).stdout

    seen = attempt({"read": [str(canary.parent)]} if granted == "read" else {})
    assert (bool(seen), os.listdir(canary.parent)) == (granted == "read", ["canary"])
    assert attempt({"write": [str(canary.parent)]}) and (canary.parent / "new").exists()


@promise("FS-1", "FS-2")
def test_a_grant_does_not_cover_a_name_that_starts_with_its_own(sandbox, workspace):
    (neighbour := workspace.with_name("ws2")).mkdir()
    for folder in (workspace, neighbour):
        (folder / "note").write_text(folder.name)
    mode = (neighbour / "note").stat().st_mode
    box = sandbox(workspace=workspace)
    assert box.run("cat note ../ws2/note; touch new ../ws2/new; chmod 700 note ../ws2/note").stdout == "ws"
    assert (workspace / "new").exists() and (workspace / "note").stat().st_mode & 0o777 == 0o700
    assert os.listdir(neighbour) == ["note"] and (neighbour / "note").stat().st_mode == mode
    with pytest.raises((OSError, FumehoodError)):
        box.files.read(neighbour / "note")


@pytest.fixture(params=["outside the grants", "denied"])
def linking(request, sandbox, workspace, canary):
    """A sandbox that may not have the canary. `mine` is a folder of its own with a file of the same name."""
    (workspace / "mine").mkdir()
    (workspace / "mine/canary").write_text("mine")
    files = {"read": [str(canary.parent)], "deny": [str(canary)]} if request.param == "denied" else {}
    return sandbox(workspace=workspace, files=files)


def outcome(action):
    with suppress(OSError, FumehoodError):
        return action()
    return None


def routes(box, downloads):
    """Each way to have a file read."""

    def download(path):
        (downloads / "copy").unlink(missing_ok=True)
        box.files.download(path, downloads / "copy")
        return (downloads / "copy").read_bytes()

    return [lambda path: box.run(["cat", path]).stdout_bytes or None, box.files.read, download]


@promise("FS-1", "FS-2")
def test_a_link_leads_neither_outside_nor_past_a_denial(linking, canary, tmp_path):
    before = canary.read_text()
    assert linking.run(f"ln -s mine near; ln -s {canary.parent} far; ln -s {canary} direct").ok
    for read in routes(linking, tmp_path):
        found = [outcome(lambda: read(path)) for path in ("near/canary", "far/canary", "direct")]  # noqa: B023
        assert found == [b"mine", None, None]
    for path in ("near/canary", "far/canary", "direct"):
        outcome(lambda: linking.files.write(path, "changed"))  # noqa: B023
    assert (linking.files.read("mine/canary"), canary.read_text()) == (b"changed", before)


@promise("FS-1")
def test_a_link_cannot_redirect_the_next_sandboxs_grant(sandbox, workspace, canary):
    assert sandbox(workspace=workspace).run(f"ln -s {canary.parent} out; mkdir real").ok
    assert sandbox(workspace=workspace, files={"write": ["real"]}).run("true").ok
    with pytest.raises(PolicyError, match="through the link"):
        sandbox(workspace=workspace, files={"write": ["out"]})


SWAP = """
import ctypes, os, signal, sys, time
signal.alarm(60)
os.symlink(sys.argv[1], "other")
print(flush=True)
while ctypes.CDLL(None).renameat2(-100, b"mine", -100, b"other", 2) == 0:  # RENAME_EXCHANGE
    time.sleep(0.0001)
"""


def race(attempt, rounds):
    """What came of the attempts. They go on until the race has been both won and lost."""
    seen = {outcome(attempt) for _ in range(rounds)}
    eventually(lambda: seen.add(outcome(attempt)) or len(seen) > 1)
    return seen


def keep_swapping(box, target):
    """From now on `mine` is by turns that folder and a link to the target."""
    next(box.spawn([sys.executable, "-Sc", SWAP, target]).stream())


@promise("FS-1", "FS-2")
def test_a_folder_that_turns_into_a_link_under_a_transfer_leads_nowhere(linking, canary, tmp_path):
    before = canary.read_text()
    keep_swapping(linking, canary.parent)
    for read in routes(linking, tmp_path):
        assert race(lambda: read("mine/canary"), 40) == {b"mine", None}  # noqa: B023
    assert race(lambda: linking.files.write("mine/canary", "changed") or "done", 40) == {"done", None}
    assert canary.read_text() == before


@promise("FS-1")
def test_a_grant_that_turns_into_a_link_under_a_start_leads_nowhere(sandbox, workspace, canary):
    (workspace / "mine").mkdir()
    keep_swapping(sandbox(workspace=workspace), canary.parent)

    def attempt():
        with sandbox(workspace=workspace, files={"write": ["mine"]}) as box:
            return box.run(f"echo ran; cat mine/canary other/canary {canary}").stdout

    assert race(attempt, 25) == {"ran\n", None}


PLANTS = {
    "made": "echo planted > app/.mcp.json",
    "moved into place": "echo planted > new; mv new app/.mcp.json",
    "its parent replaced": "mkdir new; echo planted > new/.mcp.json; mv -T app old; mv new app",
}


@promise("FS-8")
@pytest.mark.filterwarnings("ignore:.*is new")
@pytest.mark.parametrize("plant", PLANTS.values(), ids=PLANTS)
@pytest.mark.parametrize("protected", [True, False], ids=["protected", "control"])
def test_a_protected_file_that_was_absent_does_not_reach_the_host(sandbox, workspace, plant, protected):
    (settings := workspace / "app/.mcp.json").parent.mkdir()
    box = sandbox(workspace=workspace, files={} if protected else {"protect": False})
    result = box.run(f"{plant}; cat app/.mcp.json")
    assert (result.stdout, bool(result.denials), settings.exists()) == ("planted\n", protected, not protected)


@promise("FS-7")
@pytest.mark.native
@pytest.mark.parametrize("parent", ["app/.vscode", "app"])
def test_a_protected_file_cannot_be_replaced_by_renaming_a_parent(sandbox, workspace, parent):
    (tasks := workspace / "app/.vscode/tasks.json").parent.mkdir(parents=True)
    tasks.write_text("the user's")
    swap = f"mv {parent} old; mkdir -p app/.vscode; echo planted > app/.vscode/tasks.json"
    with sandbox(workspace=workspace) as box:
        assert not box.run(swap).ok and tasks.read_text() == "the user's"
    assert sandbox(workspace=workspace, files={"protect": False}).run(swap).ok
    assert tasks.read_text() == "planted\n"
