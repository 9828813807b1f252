"""The last sweep happens even if fumehood itself is killed."""

import marshal
import os
import sys

import pytest
from parts import eventually

from fumehood.errors import FumehoodWarning

pytestmark = pytest.mark.promise("FS-8")
PLANT = "git init -q; git config core.pager theirs; touch .envrc .mcp.json; echo planted; sleep 60"


@pytest.mark.parametrize("backend", ["native", "landlock"])
@pytest.mark.parametrize("protect", [True, False], ids=["protected", "control"])
def test_the_epilogue_sweeps(start, backend, workspace, host, tmp_path, protect):
    (policy := tmp_path / "policy.toml").write_text(
        f'accept_unenforced = ["FS-7", "PRIV-3"]\n[files]\nprotect = {str(protect).lower()}\n'
        'unprotect = ["~/../ws/.mcp.json"]'
    )
    host("touch .bashrc")
    options = "--policy", policy, "--backend", backend
    owner = start(sys.executable, "-m", "fumehood", "run", *options, "bash", "-c", PLANT, cwd=workspace)
    assert owner.stdout.readline() == b"planted\n"
    owner.kill()
    assert owner.stdout.read() == b""
    if protect:
        eventually(lambda: [path for path in tmp_path.glob("state/journals/*.report") if path.stat().st_size])
        assert "files.quarantine" in host(f"{sys.executable} -m fumehood audit")
    assert sorted(os.listdir(workspace)) == [".bashrc", *[".envrc"] * (not protect), ".git", ".mcp.json"]
    assert ("theirs" in host("git config --list")) != protect


def test_the_next_start_tells_what_the_epilogue_did(program, guarded, workspace, tmp_path):
    script = "box = Sandbox(workspace=sys.argv[1]); box.files.write('.envrc', ''); os._exit(0)"
    assert program(script, workspace).wait() == 0
    report = eventually(lambda: next(tmp_path.glob("state/journals/*.report"), None))
    eventually(lambda: report.stat().st_size and str(report.stat().st_ino) not in open_locks())
    with pytest.warns(FumehoodWarning, match=r"not closed: \.envrc is new"):
        guarded()
    assert not report.exists()


def open_locks():
    with open("/proc/locks") as locks:
        return locks.read()


@pytest.fixture
def leave_journal(guarded, tmp_path):
    """As after a power cut: the journal of a real sandbox, with nobody to act on it."""

    def leave_journal(**changes):
        with guarded():
            (path,) = tmp_path.glob("state/journals/*")
            entries = marshal.loads(path.read_bytes())
        assert not path.exists()
        path.write_bytes(marshal.dumps(entries | changes))
        return path

    return leave_journal


def test_the_next_start_sweeps_before_it_pins(leave_journal, guarded, workspace, quarantined):
    journal = leave_journal()
    (workspace / ".envrc").touch()
    with pytest.warns(FumehoodWarning, match=r"\.envrc is new"):
        guarded()
    assert set(quarantined()) == {".envrc"} and not journal.exists()


def test_what_was_written_since_a_restart_is_the_users(leave_journal, guarded, workspace):
    journal = leave_journal(boot=b"an earlier one")
    (workspace / ".envrc").touch()
    guarded()
    assert (workspace / ".envrc").exists() and not journal.exists()


def test_a_damaged_journal_is_reported_and_stops_no_start(leave_journal, guarded):
    journal = leave_journal()
    journal.write_bytes(journal.read_bytes()[:40])
    with pytest.warns(FumehoodWarning, match="damaged"):
        assert guarded().run("true").ok


def test_a_live_sandboxs_journal_is_left_alone(guarded, tmp_path):
    guarded()
    guarded()
    assert len(list(tmp_path.glob("state/journals/*"))) == 2
