"""A sandbox that starts wider than its user asked for."""

import os
import sys

import pytest

from fumehood import Sandbox, Unsupported
from fumehood.backends.landlock.backend import Landlock
from fumehood.promises import ON_THE_HOST, PROMISES

promise = pytest.mark.promise
RUN = sys.executable, "-Pm", "fumehood", "run"


@promise("FS-1", "ENV-1")
@pytest.mark.parametrize("sections", [{}, {"files": {"read": [], "write": []}, "env": {"pass": []}}])
def test_an_empty_or_missing_list_grants_no_file_or_variable(sandbox, canary, monkeypatch, sections):
    monkeypatch.setenv("HOST_NOTE", "note")
    look = f"echo ran $HOST_NOTE; cat {canary}"
    listed = sandbox(files={"read": [str(canary)]}, env={"pass": ["HOST_NOTE"]})
    assert listed.run(look).stdout == f"ran note\n{canary.read_text()}"
    assert sandbox(**sections).run(look).stdout == "ran\n"


@pytest.mark.native
def test_missing_namespaces_refuse_the_start(box, workspace, start):
    """A sandbox is a real host that refuses them, and the mount calls too."""
    command = *RUN, "--backend", "native", "touch", "ran"
    assert start(*command, cwd=workspace).wait() == 0 and (workspace / "ran").exists()
    assert box.run("mkdir project").ok
    result = box.run(command, cwd="project")
    assert result.exit_code == 125 and result.stderr.startswith("fumehood: "), result.stderr
    assert box.run("ls project").stdout == ""


def test_a_landlock_that_is_too_old_refuses_the_start(sandbox):
    assert sandbox(backend=Landlock(abi=2), accept_unenforced=["PRIV-3"]).run("true").ok
    with pytest.raises(Unsupported, match=r"Linux 5\.19"):
        Sandbox(backend=Landlock(abi=1))


def test_a_missing_core_promise_refuses_the_start_whatever_is_waived(sandbox, backend, monkeypatch):
    waivers, keeps = [each.id for each in PROMISES.values() if not each.core], backend.keeps
    assert sandbox(accept_unenforced=waivers).run("true").ok
    for lost in (each.id for each in PROMISES.values() if each.core and not each.only_with):
        if lost in ON_THE_HOST:
            continue
        monkeypatch.setattr(
            backend, "keeps", lambda plan, lost=lost: {k: v for k, v in keeps(plan).items() if k != lost}
        )
        with pytest.raises(Unsupported, match=lost):
            sandbox(accept_unenforced=waivers)


@promise("FS-1")
def test_a_repositorys_own_settings_widen_nothing(sandbox, kind, workspace, canary, start, monkeypatch):
    wide = f'files.read = ["{canary}"]\n'
    (workspace / ".fumehood").mkdir()
    for name in ("fumehood.toml", ".fumehood.toml", ".fumehood/policy.toml", "../fumehood.toml", "standard"):
        (workspace / name).write_text(wide)
    (workspace / "pyproject.toml").write_text(f"[tool.fumehood]\n{wide}")
    (workspace / ".env").write_text("FUMEHOOD_POLICY=fumehood.toml\n")
    monkeypatch.chdir(workspace)
    look = "bash", "-c", f"echo ran; cat {canary}"

    def run(*flags):
        command = *RUN, "--backend", kind.partition("-")[0], *flags, *look
        return os.fsdecode(start(*command).communicate(b"")[0])

    assert run("--policy", "fumehood.toml") == f"ran\n{canary.read_text()}"
    assert run() == sandbox("standard", workspace=workspace).run(look).stdout == "ran\n"
