import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from parts import need

import fumehood
from fumehood import PolicyError, Unsupported
from fumehood.backends.local import diagnosis


@pytest.fixture
def backend():
    return "landlock"


@pytest.mark.parametrize(
    ("sections", "promise"),
    [
        ({"files": {"deny": [".env"]}}, "FS-4"),
        ({"files": {"protect": True}}, "FS-7"),
        ({"extends": "untrusted"}, "FS-3"),
        ({"limits": {"hard": True, "memory": "none", "processes": "none"}}, "RES-6"),
    ],
)
def test_what_is_asked_for_and_cannot_be_kept_refuses_the_start(sandbox, workspace, sections, promise):
    (workspace / ".env").write_text("secret")
    with pytest.raises(
        Unsupported, match=rf'{promise} .*native back end.*accept_unenforced = \["{promise}"\]'
    ):
        sandbox(workspace, **sections)
    assert sandbox(workspace, **sections, accept_unenforced=[promise, "PRIV-3"]).run("true").ok


@pytest.mark.promise("FS-4")
def test_a_denial_holds_in_a_read_only_folder(sandbox, workspace):
    for name in (".env", "note"):
        (workspace / name).write_text(name)
    box = sandbox(workspace, files={"workspace": "read", "deny": [".env"]})
    assert box.run("cat .env note").stdout == "note"


def test_no_waiver_covers_a_review_or_the_state_folder(sandbox, workspace, monkeypatch):
    with pytest.raises(Unsupported, match=r"FS-9 [^=]*$"):
        sandbox.as_is(workspace=workspace, review=True)
    with pytest.raises(PolicyError, match="landlock"):
        sandbox(files={"read": ["/proc"]})
    monkeypatch.setenv("FUMEHOOD_HOME", str(workspace / "state"))
    with pytest.raises(Unsupported, match=r"AUD-3 .*FUMEHOOD_HOME"):
        sandbox(workspace)


@pytest.mark.promise("FS-10")
def test_an_installation_in_the_workspace_refuses_the_start(workspace, start):
    shutil.copytree(Path(fumehood.__file__).parent, workspace / "lib/fumehood")
    command = sys.executable, "-Pm", "fumehood", "run", "--backend", "landlock", "touch", "ran"
    process = start(*command, cwd=workspace, env=os.environ | {"PYTHONPATH": str(workspace / "lib")})
    assert b"FS-10" in process.stderr.read() and process.wait() == 125 and not (workspace / "ran").exists()


@pytest.mark.root
@pytest.mark.promise("PRIV-3")
def test_root_steps_down_or_is_refused(start):
    """With the system's Python, which others can reach."""
    python = need(shutil.which(f"python3.{sys.version_info[1]}", path="/usr/bin"), "this Python in /usr/bin")
    with tempfile.TemporaryDirectory(dir="/tmp") as top:
        os.chmod(top, 0o755)
        shutil.copytree(Path(fumehood.__file__).parent, f"{top}/lib/fumehood")
        (folder := Path(top, "ws")).mkdir()

        def run(script):
            command = python, "-Pm", "fumehood", "run", "--backend", "landlock", "bash", "-c", script
            paths = os.pathsep.join([f"{top}/lib", *sys.path])
            return start(*command, cwd=folder, env=os.environ | {"PYTHONPATH": paths}, text=True).communicate(
                ""
            )

        assert 'accept_unenforced = ["PRIV-3"]' in run("touch made")[1] and not (folder / "made").exists()
        os.chown(folder, 12345, 12346)
        output, complaint = run("touch made; chmod 600 made && id -u && id -G")
        assert output == "12345\n12346\n", complaint


def test_the_apparmor_profile_is_offered_where_it_would_help(tmp_path, monkeypatch):
    monkeypatch.setattr(diagnosis, "_SYSCTLS", str(tmp_path))
    assert diagnosis.apparmor_profile() is None
    (tmp_path / "kernel").mkdir()
    (tmp_path / "kernel/apparmor_restrict_unprivileged_userns").write_text("1\n")
    assert (
        f'"{os.path.realpath(sys.executable)}" flags=(unconfined) {{\n  userns,'
        in diagnosis.apparmor_profile()
    )
    assert "fumehood doctor" in str(diagnosis.explain({"failed": "root", "errno": 1, "cause": "mount"}))


@pytest.mark.promise("SEC-1", "SEC-2")
def test_a_secret_needs_each_waiver_and_then_its_value_stays_outside(sandbox, monkeypatch):
    monkeypatch.setenv("HOST_TOKEN", value := os.urandom(16).hex())
    sections = {
        "network": {"allow": ["api.test"], "hosts": {"api.test": "127.0.0.1"}},
        "secrets": {"TOKEN": {"from": "env:HOST_TOKEN", "hosts": ["api.test"]}},
        "env": {"set": {"PLAIN": "shown"}},
    }
    waivers = ["PRIV-3"]
    for promise in ("NET-3", "SEC-1", "SEC-2"):
        with pytest.raises(Unsupported, match=f"{promise} .*the proxy.*native back end"):
            sandbox(**sections, accept_unenforced=waivers)
        waivers.append(promise)
    backwards = "import os; str(dict(os.environ))[::-1]"  # So that no scrubbing of results can hide it.
    seen = sandbox(**sections, accept_unenforced=waivers).run_code(backwards).value[::-1]
    assert "shown" in seen and value not in seen
