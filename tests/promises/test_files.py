import os
import re
import shutil
import stat
import sys
from pathlib import Path

import pytest
from parts import eventually, level, need

import fumehood
from fumehood import Denied, PolicyError
from fumehood.backends.native import orders

promise = pytest.mark.promise


def fingerprint(path):
    found = path.stat()
    return path.read_text(), found.st_mode, found.st_ctime_ns, os.listxattr(path), os.listdir(path.parent)


@promise("FS-1")
@pytest.mark.parametrize("route", ["{}", "/proc/self/root{}", "/proc/1/root{}", "../../../../../../..{}"])
def test_unshared_file_cannot_be_read(sandbox, canary, workspace, route):
    shared = sandbox(workspace=workspace, files={"read": [str(canary)]})
    assert shared.run(["cat", canary]).stdout == canary.read_text()
    for box in (sandbox(), sandbox(workspace=workspace)):
        result = box.run(["cat", route.format(canary)])
        assert (result.exit_code, result.stdout) == (1, "")


@promise("FS-1")
def test_files_beside_the_installation_cannot_be_read(box):
    assert box.run(["cat", fumehood.__file__]).ok
    assert not box.run(["cat", __file__]).ok


CHANGES = [
    "open(path, 'a').write('x')",
    "os.truncate(path, 0)",
    "os.chmod(path, 0o600)",
    "os.fchmod(os.open(path, os.O_RDONLY), 0o600)",
    "os.utime(path, (1, 1))",
    "os.setxattr(path, 'user.mark', b'x')",
    "os.open(path, os.O_RDONLY | os.O_TRUNC)",
    "os.chmod(f'/proc/self/fd/{os.open(path, os.O_PATH)}', 0o600)",
    "os.symlink(path, alias := os.urandom(4).hex()); os.chmod(alias, 0o600)",
    "os.chown(path, -1, os.getgid())",
    "import fcntl; fcntl.ioctl(os.open(path, os.O_RDONLY), 0x40086602, bytes([0x40, 0, 8, 0, 0, 0, 0, 0]))",
    "os.unlink(path)",
    "os.rename(path, path + '2')",
    "open(path + '2', 'w')",
    "os.link(path, 'alias'); open('alias', 'a').write('x')",
]


@promise("FS-2")
@pytest.mark.parametrize("change", CHANGES)
def test_only_a_writable_grant_can_be_changed(sandbox, kind, canary, workspace, change):
    def attempt(files):
        box = sandbox(workspace=workspace, files=files)
        return box.run_code(f"import os; {change}", inputs={"path": str(canary)})

    before = fingerprint(canary)
    assert attempt({}).error and attempt({"read": [str(canary.parent)]}).error
    assert fingerprint(canary) == before
    # No link crosses two mounts, the flags depend on the file system, and landlock refuses some everywhere.
    if not re.search(r"os\.link|ioctl" + "|xattr|O_TRUNC" * (kind != "native"), change):
        assert attempt({"write": [str(canary.parent)]}).ok


@promise("FS-2")
@pytest.mark.parametrize(
    "path", ["/proc/self/exe", "/proc/1/exe", sys.executable, fumehood.__file__, "/dev/null"]
)
def test_our_own_files_cannot_be_changed(box, kind, path):
    """The mode is set to what it is, so this does no harm if it succeeds."""
    code = "import os; os.chmod(path, os.stat(path).st_mode & 0o777)"
    assert box.run_code(code, inputs={"path": "."}).ok
    assert box.run_code(code, inputs={"path": path}).error.name in ("OSError", "PermissionError")
    if kind == "native" and path != "/proc/1/exe":  # These may have been refused only as not ours.
        assert box.run_code("os.statvfs(path).f_flag & os.ST_RDONLY").value


@promise("FS-2")
@pytest.mark.native
def test_untrusted_preset_only_reads_the_workspace(sandbox, workspace):
    (workspace / "note").write_text("kept")
    result = sandbox("untrusted", workspace=workspace).run("cat note; echo changed > note")
    assert (result.stdout, result.exit_code, (workspace / "note").read_text()) == ("kept", 1, "kept")


@promise("FS-2", "PRIV-1")
def test_new_files_are_the_callers_and_never_set_user_id(sandbox, workspace):
    box = sandbox(workspace=workspace)
    assert box.run("touch tool && chmod 755 tool").ok
    assert not box.run("chmod 4755 tool").ok
    assert box.run_code("import os; os.open('other', os.O_CREAT, 0o4755)").error.name == "PermissionError"
    found = (workspace / "tool").stat()
    assert box.run("stat -c %u tool").stdout == f"{os.geteuid() or 1000}\n"
    assert (found.st_uid, stat.S_IMODE(found.st_mode)) == (os.geteuid(), 0o755)


@promise("FS-3", "STATE-1")
@pytest.mark.parametrize("folder", ["/tmp", "/var/tmp", "/dev/shm", "$HOME"])
def test_scratch_space_is_private(sandbox, folder):
    first, second, name = sandbox(), sandbox(), f"fumehood-test-{os.urandom(6).hex()}"
    assert first.run(f"echo hi > {folder}/{name} && cat {folder}/{name}").stdout == "hi\n"
    assert not second.run(f"cat {folder}/{name}").ok
    assert not Path(os.path.expandvars(folder), name).exists()


@promise("FS-3")
def test_untrusted_preset_executes_nothing_in_tmp(sandbox):
    script = "cp /bin/true /tmp/true && /tmp/true"
    assert sandbox().run(script).ok
    assert sandbox("untrusted").run(script).exit_code == 126


@promise("FS-4")
@pytest.mark.parametrize(
    "attempt",
    [
        "cat .env keys/deep/a.pem",
        "cat alias",
        "ln -s .env new; cat new",
        "ln .env new; cat new",
        "mv .env new; cat new",
        "mv keys moved; cat moved/deep/a.pem",
        "mv keys/deep keys/moved; cat keys/moved/a.pem",
        "chmod 644 .env; cat .env",
    ],
)
def test_denied_files_are_hidden(sandbox, workspace, attempt):
    (workspace / "keys/deep").mkdir(parents=True)
    secrets = [workspace / ".env", workspace / "keys/deep/a.pem"]
    for secret in secrets:
        secret.write_text("secret")
    (workspace / "alias").symlink_to(".env")
    box = sandbox(workspace=workspace, files={"deny": [".env", "**/*.pem"]})
    assert box.run(attempt).stdout == ""
    box.run("echo x > .env; rm -rf keys new")
    with pytest.raises(Denied, match=r"files\.deny"):
        box.files.read(".env")
    assert [secret.read_text() for secret in secrets] == ["secret"] * 2
    assert "secret" in sandbox(workspace=workspace).run(attempt).stdout


@promise("FS-4")
@pytest.mark.parametrize("way", ["rename over", "keep a backup", "remove first", "new folder"])
def test_a_denied_file_stays_hidden_when_the_host_saves_it_anew(sandbox, workspace, way):
    (workspace / "conf").mkdir()
    (secret := workspace / "conf/.env").write_text("old")
    box, control = sandbox(workspace=workspace, files={"deny": ["conf/.env"]}), sandbox(workspace=workspace)
    for text in ("new", "newer"):
        (draft := workspace.with_name("draft")).write_text(text)
        if way == "keep a backup":
            secret.rename(workspace / f"conf/before-{text}")
        elif way == "remove first":
            secret.unlink()
        elif way == "new folder":
            shutil.rmtree(secret.parent), secret.parent.mkdir()
        draft.rename(secret)
        assert box.run("cat conf/.env; mv conf other; cat other/.env").stdout == ""
        assert control.run("cat conf/.env").stdout == text


@promise("FS-7")
@pytest.mark.native
def test_a_protected_file_is_pinned_again_when_the_host_replaces_it(sandbox, workspace):
    (settings := workspace / ".mcp.json").write_text("old")
    box = sandbox(workspace=workspace)
    (workspace / "draft").write_text("new")
    (workspace / "draft").rename(settings)
    eventually(lambda: box.run("cat .mcp.json; test -w .mcp.json").exit_code == 1)
    assert box.run("echo x > .mcp.json; rm .mcp.json; cat .mcp.json").stdout == "new"


@promise("FS-4")
def test_a_pattern_that_matches_twenty_thousand_files(sandbox, workspace):
    for number in range(20_000):
        (folder := workspace / f"d{number // 200}").mkdir(exist_ok=True)
        (folder / f"{number}.pem").write_text("secret")
    (workspace / "d7/note").write_text("note")
    box = sandbox(workspace=workspace, files={"deny": ["**/*.pem"]})
    assert (
        box.run("find . -type f | wc -l; find . -type f -exec cat {} + 2>/dev/null").stdout == "20001\nnote"
    )


@promise("FS-4")
def test_trusted_preset_sees_the_home_folder_less_its_credentials(sandbox, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/id").write_text("key")
    (tmp_path / "notes").write_text("notes")
    assert sandbox("trusted").run(["cat", tmp_path / "notes", tmp_path / ".ssh/id"]).stdout == "notes"


@promise("FS-5")
@pytest.mark.parametrize(
    "attempt",
    ["echo >> conf/own.toml", "echo >> base.toml", "rm conf/own.toml", "mv conf old", "rm link.toml"],
)
def test_policy_files_cannot_be_changed(sandbox, workspace, attempt):
    (workspace / "conf").mkdir()
    (workspace / "conf/own.toml").write_text('extends = "../base.toml"')
    (workspace / "base.toml").write_text("")
    (workspace / "link.toml").symlink_to("conf/own.toml")
    box = sandbox(workspace / "link.toml", workspace=workspace)
    assert box.run("touch conf/other").ok
    assert not box.run(attempt).ok
    assert sandbox(workspace=workspace).run(attempt).ok


@promise("FS-5")
def test_a_download_cannot_replace_the_policy(sandbox, workspace):
    (policy := workspace / "p.toml").write_text("")
    box = sandbox(policy, workspace=workspace)
    assert box.run("mkdir out; echo 'extends = \"trusted\"' | tee out/p.toml > out/other").ok
    assert box.files.download("out", workspace) == ["p.toml"]
    with pytest.raises(PermissionError, match="part of the policy"):
        box.files.download("out/p.toml", workspace)
    assert (policy.read_text(), (workspace / "other").exists()) == ("", True)


@promise("FS-10", "AUD-3")
@pytest.mark.native
def test_an_installation_in_the_workspace_takes_no_code_and_shows_no_state(workspace, start):
    shutil.copytree(Path(fumehood.__file__).parent, package := workspace / "src/fumehood")
    places = {"PYTHONPATH": str(package.parent), "FUMEHOOD_HOME": str(package / "state")}

    def python(*argv):
        return start(sys.executable, *argv, cwd=workspace, env=os.environ | places).stdout.read()

    modules = "argparse src/sitecustomize src/fumehood/cli/run"
    plant = f"for name in {modules}; do echo 'print(2)' > $name.py && echo $name; done"
    assert python("-m", "fumehood", "run", "bash", "-c", plant) == b"argparse\n"
    assert python("-m", "fumehood", "run", "echo", "hi") == b"hi\n"
    look = f"ls {package}/wire/values.py {package}/state/audit.key"
    script = f"import fumehood; print(fumehood.Sandbox().run({look!r}).stdout.strip())"
    assert python("-Pc", script).decode() == f"{package}/wire/values.py\n"
    assert (package / "state/audit.key").exists()


@promise("FS-6")
def test_landlock_holds_where_a_mount_shows_too_much(sandbox, canary, monkeypatch):
    files = {"read": [str(canary.parent)]}
    need(level("FS-6", "native") == "enforced", "Landlock")
    assert sandbox(files=files).run(["cat", canary]).ok

    def covers(path):
        return path != "/" and str(canary).startswith(path)

    rules = orders._access
    monkeypatch.setattr(orders, "_access", lambda *plan: [r for r in rules(*plan) if not covers(r[0])])
    box = sandbox(files=files)
    assert box.run(["stat", canary]).ok
    assert "Permission denied" in box.run(["cat", canary]).stderr


@promise("AUD-3")
def test_state_folder_is_hidden_within_a_read_only_grant(sandbox, tmp_path, monkeypatch):
    monkeypatch.setenv("FUMEHOOD_HOME", str(tmp_path / "deep/state"))
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/note").write_text("note")
    box = sandbox(files={"read": [str(tmp_path)]})
    assert box.run(["cat", tmp_path / "deep/note", tmp_path / "deep/state/audit.key"]).stdout == "note"


@promise("AUD-3")
@pytest.mark.native
def test_state_folder_is_hidden_even_within_a_grant(sandbox, tmp_path, monkeypatch):
    monkeypatch.setenv("FUMEHOOD_HOME", str(state := tmp_path / "deep/state"))
    box = sandbox(workspace=tmp_path)
    assert box.run("ls deep").stdout == "state\n"
    assert list(state.glob("audit/*.jsonl"))
    for attempt in (
        "ls deep/state",
        "cat deep/state/audit/*",
        "mv deep/state s",
        "mv deep d",
        "touch deep/state/x",
    ):
        assert not box.run(attempt).ok
    with pytest.raises(PolicyError, match="state folder"):
        sandbox(files={"read": [str(state / "audit")]})
