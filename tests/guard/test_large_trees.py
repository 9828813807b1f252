"""In a large tree the kernel says what is new."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import pytest

pytestmark = pytest.mark.promise("FS-8")


def watchers():
    count = 0
    for fd in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            count += "inotify" in os.readlink(fd)
    return count


@pytest.fixture
def large(guarded, workspace):
    for number in range(1200):
        (workspace / f"old/{number}").mkdir(parents=True)
    before = watchers()
    with guarded() as box:
        assert watchers() == before + 1
        yield box
    assert watchers() == before


def test_names_are_found_in_old_new_and_moved_folders(large, workspace):
    for script in (
        "touch old/7/.envrc",
        "mkdir -p new/a/b; touch new/a/b/.envrc",
        "mv new old/8/moved; touch old/8/moved/a/.envrc",
        "touch old/8/moved/a/b/draft; mv old/8/moved/a/b/{draft,.envrc}",
        "mkdir old/9/tools; touch old/9/tools/tasks.json; mv old/9/{tools,.vscode}",
        "mkdir old/9/.claude; touch old/9/.claude/settings.json",
        "touch old/9/.claude/settings.json",
        "git init -q --bare old/10; git -C old/10 config core.pager theirs",
    ):
        assert len(large.run(script).denials) == 1, script
    assert not list(workspace.rglob(".envrc"))


def test_a_flood_of_events_hides_nothing(large, workspace):
    events = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    flood = f"import os\nopen('0', 'w')\nfor n in range({events}): os.rename(str(n), str(n + 1))\n"
    assert large.run(["python3", "-c", flood + "os.mkdir('late'); open('late/.envrc', 'w')"]).denials
    assert large.run("touch late/.envrc").denials


def test_a_sweep_lists_only_the_folders_that_are_new(program, workspace):
    for number in range(1200):
        (workspace / str(number)).mkdir()
    script = """
with Sandbox(workspace=sys.argv[1]) as box:
    listed = []
    sys.addaudithook(lambda event, _: event == "os.scandir" and listed.append(event))
    box.run("touch 1/file; mkdir 2/new")
    print(len(listed))
"""
    assert 1 <= int(program(script, workspace).communicate()[0]) < 100


def test_a_tree_that_outgrows_the_watches_is_walked(large, workspace):
    (watcher,) = sys.modules["fumehood.sandbox.guard.inotify"]._watchers
    watcher._most = 0  # The real limit is shared with the user's other programs.
    assert large.run("mkdir -p a/b; touch a/b/.envrc").denials
    assert large.run("touch a/b/.envrc").denials and not watcher.close.alive


def test_a_small_folder_loads_little(program, workspace):
    script = """
with Sandbox(workspace=sys.argv[1]) as box:
    box.run("true")
print(*sys.modules)
"""
    loaded = {
        name.removeprefix("fumehood.sandbox.guard.")
        for name in program(script, workspace).stdout.read().split()
    }
    assert "survey" in loaded and loaded.isdisjoint({"inotify", "verdicts", "recovery"})
