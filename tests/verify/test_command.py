import json
import os
import pty
import select
import signal
import socket
import sys
import time
from pathlib import Path

import pytest
from parts import eventually

import fumehood
from fumehood.promises import PROMISES

PASSING = ("held", "watched", "moot")


def tree(folder):
    return [(path, path.lstat().st_mtime_ns) for path in (folder, *sorted(folder.rglob("*")))]


@pytest.mark.parametrize(
    "preset", ["standard", *(pytest.param(name, marks=pytest.mark.once) for name in ("untrusted", "trusted"))]
)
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
    run = verify("--backend", "landlock", folder=Path(fumehood.__file__).parent)
    assert run.status == 0, run.trouble
    assert "it holds fumehood's installation" in run.stdout
    assert run.rows["NET-6"]["verdict"] == "moot" and "no network" in run.rows["NET-6"]["summary"]
    assert run.having("unkept") >= {"FS-3", "FS-6", "FS-7", "NET-2"}
    assert run.having("held") >= {p.id for p in PROMISES.values() if p.core and not p.only_with}
    assert run.having("waived") == ({"PRIV-3"} if os.geteuid() == 0 else set())


@pytest.mark.once
def test_verdicts_and_refusals_are_those_of_the_current_folder(verify, workspace):
    (workspace / ".env").touch()
    argv = ("FS-1", "FS-4", "FS-5", "--backend", "landlock")
    refused = verify(*argv, policy='files.deny = [".env"]\naccept_unenforced = ["PRIV-3"]')
    assert refused.status == 125 and "FS-4" in refused.stderr
    (workspace / "own.toml").write_text('files.deny = [".env"]\naccept_unenforced = ["PRIV-3", "FS-4"]')
    before = tree(workspace)
    run = verify(*argv, "--policy", "own.toml")
    assert [row["verdict"] for row in run.rows.values()] == ["held", "waived", "unkept"]
    assert (run.status, json.loads(run.stdout)["missed"]) == (1, ["FS-4", "FS-5"])
    assert tree(workspace) == before


@pytest.mark.once
def test_protection_that_is_off_is_not_held_and_trying_nothing_fails(verify):
    run = verify("FS-7", "FS-8", policy="files.protect = false")
    assert (run.status, run.having("unkept")) == (1, {"FS-7", "FS-8"})
    run = verify("SEC", "--backend", "landlock", as_json=False)
    assert run.status == 1 and "not tried: SEC-1, SEC-2" in run.stdout


@pytest.mark.once
def test_a_folder_that_cannot_be_a_workspace_is_replaced(verify, workspace):
    run = verify("FS-2", HOME=workspace, policy='files = { workspace = "read", write = ["out"] }')
    assert run.status == 0 and "holds all your files" in run.stdout
    run = verify("AUD-3", "--backend", "landlock", FUMEHOOD_HOME=workspace / "state")
    assert run.status == 0 and "holds fumehood's state" in run.stdout and not os.listdir(workspace)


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
def test_a_grant_in_the_real_state_folder_is_refused_as_run_would(verify, tmp_path):
    (state := tmp_path / "state").mkdir()
    (link := tmp_path / "link").symlink_to(state)
    run = verify("AUD-3", policy=f'files.read = ["{tmp_path}", "{link}/audit"]', FUMEHOOD_HOME=state)
    assert run.status == 125 and "is in fumehood's state folder" in run.stderr
    assert not os.listdir(state)


@pytest.mark.once
def test_the_users_own_things_are_left_alone_and_their_denials_hide_no_canary(verify, tmp_path, temporary):
    (granted := tmp_path / "granted").mkdir()
    (granted / "key.pem").write_text("mine")
    before = tree(granted)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        policy = f"""
            files.workspace = "read"
            files.write = ["{granted}", "{granted}/absent", "."]
            files.deny = ["{granted}/*.pem", "**/*", "**/.*", "../*/*/*.toml", "{temporary}/*/*"]
            env.pass = ["*"]
            limits = {{ time = "300ms", processes = 20, memory = "100MB", file_size = "1KB", output = "1KB" }}
            [network]
            allow = ["api.test:{port}", "10.0.0.0/8"]
            deny = ["*.invalid", "*:*"]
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
    run = verify("NET-3", "NET-5", "--backend", "native", policy='files.read = ["/etc"]')
    assert run.status == 0 and "NET-3" in run.having("held"), run.trouble


@pytest.mark.once
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_it_shows_progress_and_cleans_up_when_interrupted_again_and_again(
    start, temporary, workspace, ending
):
    ours, theirs = pty.openpty()
    with open(ours, "rb", 0) as terminal, open(theirs, "wb", 0):
        environment = os.environ | {"TMPDIR": temporary}
        process = start(
            sys.executable,
            "-m",
            "fumehood",
            "verify",
            stderr=theirs,
            env=environment,
            cwd=workspace,
            process_group=0,
        )
        shown = b""
        while shown.count(b"tried") < 4:
            shown += terminal.read(100)
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        while process.poll() is None:
            os.killpg(process.pid, ending)
            time.sleep(0.002)
        while select.select([terminal], [], [], 0)[0]:
            shown += terminal.read(4096)
        assert b"Traceback" not in shown
        assert (process.wait(), process.stdout.read()) == (130, b"")
    assert children and not os.listdir(temporary)
    eventually(lambda: not any(os.path.exists(f"/proc/{pid}/fd/0") for pid in children))


@pytest.mark.once
def test_verbose_lists_each_probe_and_a_wrong_name_is_refused(verify):
    assert "held       call unshare(-1)" in verify("PRIV-2", "-v", as_json=False).stdout
    wrong = verify("FS-99")
    assert wrong.status == 2 and "no promise 'FS-99'" in wrong.stderr
