import os
import socket
import subprocess

import pytest
from explain.reader import items, may
from parts import need_program

from fumehood.cli import relay


def warned(report):
    return {warning["kind"]: warning["items"] for warning in report["warnings"]}


def listen(path):
    """A socket file of the test's own, with nobody behind it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with pytest.MonkeyPatch.context() as patch, socket.socket(socket.AF_UNIX) as unix:
        patch.chdir(path.parent)
        unix.bind(path.name)
    return str(path)


@pytest.mark.parametrize("flags", [[], ["--private"]])
@pytest.mark.parametrize("preset", ["standard", "untrusted"])
def test_an_ordinary_policy_is_one_quiet_screen(explain, printed, preset, flags, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    report = explain(preset, *flags)
    assert report["warnings"] == report["refusals"] == report["notes"] == []
    assert len(printed(preset, *flags).splitlines()) <= 40


def test_it_changes_nothing_and_shows_no_value(printed, tmp_path, monkeypatch):
    monkeypatch.setenv("PASSED", "value-1")
    monkeypatch.setenv("KEPT", "value-2")
    secrets = {"A": "env:KEPT", "B": f"command:touch {tmp_path}/value-3"}
    policy = {
        "files": {"write": ["out", str(tmp_path / "new")], "cache": ["~/.npm"]},
        "env": {"pass": ["PASSED"], "set": {"FIXED": "value-4"}},
        "network": {"allow": ["a.test"]},
        "secrets": {name: {"from": source, "hosts": ["a.test"]} for name, source in secrets.items()},
    }
    before = {*tmp_path.rglob("*"), tmp_path / "policy.json"}
    for form in ("--all", "--json", "--markdown"):
        text = printed(policy, form)
        assert "PASSED" in text and "npm-" in text and "the secret B" in text
        assert "value-" not in text
    assert set(tmp_path.rglob("*")) == before


def test_what_is_implicit_is_shown(explain, workspace, tmp_path, monkeypatch):
    git = [need_program("git"), "-c", "user.name=a", "-c", "user.email=a@a.test", "-C", workspace]
    for words in (["init"], ["commit", "--allow-empty", "-mx"], ["worktree", "add", "../tree"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    (token := tmp_path / "tree" / "token").touch()
    monkeypatch.setenv("PIP_INDEX_URL", "https://ada:password@index.test/simple")
    secret = {"from": f"file:{token}", "hosts": ["a.test"]}
    policy = {"network": {"registries": ["pip"], "publish": [3000]}, "secrets": {"T": secret}}
    report = explain(policy, folder=token.parent)
    assert items(report, "change", "repository") == [f"{workspace}/.git"]
    assert may(report, "read", "/usr/bin/env") and not may(report, "read", token)
    assert not may(report, "change", workspace / ".git/config")
    assert "index.test:443" in items(report, "reach", "rule") and "password" not in str(report)
    assert items(report, "reach", "published") == ["127.0.0.1:3000 to 3000"]


def test_a_refused_policy_is_still_explained(explain, workspace, canary, home):
    (workspace / "link").symlink_to(canary)
    report = explain({"files": {"read": ["link", str(home)]}})
    assert "through the link" in report["refusals"][0]
    assert may(report, "read", home) and not may(report, "read", canary)
    assert "holds all your files" in explain(folder=home)["refusals"][0]


def test_a_missing_promise_is_shown_frankly(explain, workspace):
    (workspace / ".env").touch()
    policy = {"files": {"deny": [".env"]}, "network": {"allow": ["a.test"]}}
    report = explain(policy, "--backend", "landlock")
    assert report["promises"]["FS-4"]["level"] == "unkept" and "FS-4" in report["refusals"][0]
    report = explain(policy | {"accept_unenforced": ["FS-4", "NET-3", "PRIV-3"]}, "--backend", "landlock")
    assert report["promises"]["FS-4"]["level"] == "waived" and not report["refusals"]
    assert may(report, "read", workspace / ".env") and not items(report, "reach", "rule")


@pytest.mark.once
def test_what_run_adds_is_shown(explain):
    report = explain()
    assert items(report, "read", "terminal-variables") == list(relay._TERMINAL_VARIABLES)
    assert "streamed output" in items(report, "spend", "unlimited")
    report = explain({"limits": {"output": "16MB"}}, "--private")
    assert "streamed output" not in str(report) and "TERM" not in str(report)


@pytest.mark.once
def test_loopback_is_the_sandboxs_own(explain):
    hosts = ["localhost:18765", "127.0.0.1:18765", "[::1]:18765"]
    report = explain({"network": {"allow": hosts}})
    reach = {line["kind"]: line for line in report["lines"] if line["verb"] == "reach"}
    assert reach["own-loopback"]["items"] == hosts and "network.hosts" in reach["own-loopback"]["text"]
    assert not any(line["can"] for line in reach.values()) and not warned(report)
    report = explain({"network": {"allow": [*hosts, "a.test:18765"]}})
    assert items(report, "reach", "loopback-by-name") == hosts[1:]


def test_names_stay_text(printed, workspace):
    for name in ("a\x1b[2J\n# b.pem", "c`|<img>[d](e).pem"):
        (workspace / name).touch()
    text, markdown = (printed({"files": {"deny": ["*.pem"]}}, form) for form in ("--all", "--markdown"))
    assert "\x1b" not in text + markdown and r"./a\x1b[2J\n#" in text
    assert r"`./a\x1b[2J\n# b.pem`" in markdown and r"c\`\|\<img\>\[d\](e).pem" in markdown


@pytest.mark.once
@pytest.mark.parametrize(
    ("policy", "kinds"),
    [
        *(({"network": {"allow": [f"*.{n}"]}}, {"public-suffix"}) for n in ("com", "co.uk", "github.io")),
        ({"network": {"allow": ["*.amazonaws.com"]}}, {"public-suffix"}),
        ({"network": {"allow": ["*.example.com", "*.me.github.io", "github.io", "*.internal"]}}, set()),
        ({"network": {"allow": ["*"]}}, {"any-host"}),
        ({"network": {"allow": ["10.0.0.0/8"]}}, {"private-address"}),
        ({"network": {"allow": ["a.test"]}, "files": {"read": ["~"]}}, {"exfiltration"}),
        ({"env": {"pass": ["GH_TOKEN"]}}, {"secret-variable"}),
        ({"env": {"pass": ["CACHE_KEY_SECRET"]}}, {"secret-variable"}),
        ({"network": {"registries": ["pip"]}, "files": {"read": ["~"]}}, set()),
        ({"env": {"pass": ["CI", "TOKENIZERS_PARALLELISM", "MAX_TOKENS", "SORT_KEY"]}}, set()),
        ({"files": {"write": ["~/.bashrc"]}}, {"start-up-file"}),
        ({"files": {"write": ["~"], "protect": False}}, {"unprotected"}),
        ({"accept_unenforced": ["FS-4"]}, {"waiver"}),
    ],
)
def test_warnings(explain, policy, kinds):
    assert warned(explain(policy, "--private")).keys() == kinds


def test_every_variable_and_a_credential_store(explain, home):
    (home / ".ssh").mkdir()
    assert "every-variable" in warned(explain("standard", "--env", "*"))
    assert warned(explain("standard", "--read", "~")) == {"credentials": [f"{home}/.ssh"]}
    assert "credentials" not in warned(explain("trusted"))


def test_a_writable_folder_on_the_path(explain, workspace, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/tool").symlink_to(workspace / "tool")
    (tmp_path / "alias").symlink_to(workspace)
    folders = [f"{workspace}/not/yet", f"{tmp_path}/alias", f"{tmp_path}/bin", f"{workspace}2"]
    monkeypatch.setenv("PATH", ":".join([*folders, os.defpath]))
    assert warned(explain()) == {"writable-path": [*folders[:2], f"{tmp_path}/bin/tool"]}
    (program := tmp_path / "bin/program").touch()
    assert warned(explain("untrusted", "--write", program)) == {"writable-path": [str(program)]}
    assert not warned(explain("untrusted")) and not warned(explain("standard", "--review"))


def test_sockets_in_a_read_only_grant(explain, tmp_path, monkeypatch):
    run = tmp_path / "run"
    engine, agent, _ = (listen(run / name) for name in ("deep/podman/podman.sock", "odd", "app.sock"))
    listen(run / "docker-demo/app.sock")
    listen(run / "ssh-demo/app.sock")
    (run / "docker.sock").touch()
    monkeypatch.setenv("SSH_AUTH_SOCK", agent)
    assert not warned(explain())
    assert warned(explain("standard", "--read", run)) == {
        "container-socket": [engine],
        "agent-socket": [agent],
    }
    assert not warned(explain({"files": {"read": [str(run)], "deny": [engine, agent]}}))
