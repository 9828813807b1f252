import os
import pty
import signal
import socket
import sys
from pathlib import Path

import pytest
from parts import eventually

from fumehood.promises import PROMISES

PASSING = ("held", "watched", "moot")


def tree(folder):
    return [(path, path.lstat().st_mtime_ns) for path in (folder, *sorted(folder.rglob("*")))]


@pytest.mark.parametrize("preset", ["standard", "untrusted", "trusted"])
def test_each_preset_passes_on_native_and_leaves_nothing(verify, tmp_path, temporary, preset):
    (home := tmp_path / "home").mkdir()
    (home / ".bashrc").write_text("mine")
    before = tree(home)
    run = verify("--policy", preset, "--backend", "native", HOME=home, FUMEHOOD_HOME=home / "state")
    assert run.having(*PASSING) == set(PROMISES), run.trouble
    assert run.having("moot") <= {"PRIV-3", "FS-10", "RES-3"} and "FS-8" in run.having("watched")
    assert (run.status, run.stderr) == (0, "")
    assert tree(home) == before and not os.listdir(temporary)


def test_landlock_passes_and_shows_what_it_does_not_keep(verify):
    run = verify("--backend", "landlock")
    assert run.status == 0, run.trouble
    assert run.having("unkept") >= {"FS-3", "FS-6", "FS-7", "NET-2"}
    assert run.having("held") >= {p.id for p in PROMISES.values() if p.core and not p.only_with}
    assert run.having("waived") == ({"PRIV-3"} if os.geteuid() == 0 else set())


@pytest.mark.root
def test_root_on_landlock_is_told_of_the_waiver_and_a_named_policy_needs_it(verify):
    argv, waiver = ("FS-1", "PRIV-3", "--backend", "landlock"), 'accept_unenforced = ["PRIV-3"]'
    assert waiver in " ".join(verify(*argv, as_json=False).stdout.split())
    refused = verify(*argv, policy="")
    assert (refused.status, refused.stdout, waiver in refused.stderr) == (125, "", True)
    assert verify(*argv, policy=waiver).having("waived") == {"PRIV-3"}


@pytest.mark.once
def test_a_policy_that_would_be_refused_is_not_verified(verify, temporary):
    run = verify("--policy", "untrusted", "--backend", "landlock")
    assert run.status == 125 and "would be refused" in run.stderr and "FS-3" in run.stderr
    assert not os.listdir(temporary)


@pytest.mark.once
def test_the_users_own_things_are_left_alone(verify, tmp_path):
    (granted := tmp_path / "granted").mkdir()
    (granted / "key.pem").write_text("mine")
    before = tree(granted)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        policy = f"""
            files = {{ write = ["{granted}", "{granted}/absent", "out"], deny = ["{granted}/*.pem"] }}
            env.pass = ["*"]
            limits = {{ time = "300ms", processes = 20, memory = "100MB", file_size = "1KB", output = "1KB" }}
            [network]
            allow = ["api.test:{port}", "10.0.0.0/8"]
            deny = ["*.invalid"]
            hosts = {{ "api.test" = "127.0.0.1" }}
            publish = [{port}]
            require_tls = true
            [secrets.TOKEN]
            from = "command:touch {granted}/read"
            hosts = ["api.test:{port}"]
        """
        run = verify(policy=policy, https_proxy=f"http://127.0.0.1:{port}")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert run.having(*PASSING) == set(PROMISES), run.trouble
    assert tree(granted) == before
    assert "stand-in" not in run.rows["RES-5"]["summary"]
    assert "stand-in: 2MB for 10GB" in run.rows["RES-6"]["summary"]


@pytest.mark.once
def test_canaries_lie_outside_a_grant_of_the_temporary_folder(verify, temporary):
    before = tree(Path(temporary))
    run = verify("FS-1", "FS-2", "FS-3", "STATE", policy=f'files.write = ["{temporary}"]')
    assert run.status == 0, run.trouble
    assert tree(Path(temporary)) == before


def test_names_resolve_where_the_hosts_own_resolver_settings_are_granted(verify):
    run = verify("NET", "--backend", "native", policy='files.read = ["/etc"]')
    assert run.status == 0 and "NET-3" in run.having("held"), run.trouble


@pytest.mark.once
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_it_shows_progress_and_cleans_up_when_interrupted(start, temporary, ending):
    ours, theirs = pty.openpty()
    with open(ours, "rb", 0) as terminal, open(theirs, "wb", 0):
        environment = os.environ | {"TMPDIR": temporary}
        process = start(sys.executable, "-m", "fumehood", "verify", stderr=theirs, env=environment)
        shown = b""
        while shown.count(b"tried") < 4:
            shown += terminal.read(100)
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        process.send_signal(ending)
        assert (process.wait(), process.stdout.read()) == (130, b"")
    assert children and not os.listdir(temporary)
    eventually(lambda: not any(os.path.exists(f"/proc/{pid}/fd/0") for pid in children))


@pytest.mark.once
def test_verbose_lists_each_probe_and_a_wrong_name_is_refused(verify):
    assert "held       call unshare(-1)" in verify("PRIV-2", "-v", as_json=False).stdout
    wrong = verify("FS-99")
    assert wrong.status == 2 and "no promise 'FS-99'" in wrong.stderr
