"""What `init --from-audit` proposes, from a log that the test writes."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from egress.test_registries import home  # noqa: F401 (a fixture: the machine's settings are out of the way)

from fumehood import Policy
from fumehood.audit import Log
from fumehood.cli.proposal import MOST_ENTRIES, propose
from fumehood.errors import AuditError


@pytest.fixture
def ran(tmp_path, monkeypatch):
    """Record a sandbox and what it asked for. The segments are small, so a run spans several."""
    monkeypatch.setenv("FUMEHOOD_HOME", str(tmp_path / "state"))
    log = Log(tmp_path / "state", segment_bytes=2000)

    def ran(*asked, sandbox="aa11", workspace=None):
        common = {"event": "decision", "sandbox": sandbox}
        log.append(common | {"action": "sandbox.create", "what": {"workspace": workspace or os.getcwd()}})
        for record in asked:
            log.append(common | record)

    return ran


def asked(host, port=None, method=None, **fields):
    what = {"host": host} | ({"port": port} if port else {}) | ({"method": method} if method else {})
    action = "network." + ("request" if method else "connect" if port else "lookup")
    return {"action": action, "what": what, "effect": "deny", "rule": "network.allow"} | fields


def proposed(sandbox=None):
    document = tomllib.loads(propose(".", sandbox).text())
    Policy.from_dict(document)
    return document["network"]


def test_what_was_asked_for_becomes_entries(ran):
    requests = [asked("api.test", 443, method) for method in (None, "POST", "GET", '"]')]
    ran(asked("web.test"), asked("web.test"), asked("db.test", 5432, effect="allow"), *requests)
    api = {"host": "api.test:443", "methods": ["GET", "POST"]}
    assert proposed() == {"allow": [api, "db.test:5432", "web.test"]}
    assert "Read them before use" in propose(".").text()


def test_the_latest_sandbox_here_or_the_named_one(ran, tmp_path):
    with pytest.raises(AuditError, match="no sandbox in this folder"):
        propose(".")
    ran(asked("old.test"), sandbox="aa11")
    ran(asked("new.test"), sandbox="aa22")
    ran(asked("other.test"), sandbox="bb33", workspace=str(tmp_path))
    assert [proposed(name)["allow"] for name in (None, "aa1", "b")] == [
        ["new.test"],
        ["old.test"],
        ["other.test"],
    ]
    with pytest.raises(AuditError, match="more than one"):
        propose(".", "aa")


def test_only_valid_hosts_are_written(ran):
    names = [
        "*",
        "*.test",
        "10.0.0.0/8",
        'a.test"]\n[files]',
        "a\0.test",
        "\x1b[2J",
        "UP.test",
        "0x7f.1",
        "",
        7,
    ]
    ran(*map(asked, names), asked("a.test", 70000), asked("a.test", "*"), asked("good.test"))
    assert [entry.host for entry in propose(".").entries] == ["good.test"]


def test_private_and_denied_hosts_are_comments(ran):
    ran(
        asked("10.1.2.3", 22),
        asked("64:ff9b::a01:203", 22),
        asked("inner.test", 443, effect="allow"),
        asked("inner.test", 443, reason="inner.test resolves to 10.1.2.3, which is not a public address"),
        asked("ads.test", rule="network.deny: ads.test"),
    )
    assert proposed() == {"allow": []}
    for host in ("10.1.2.3:22", "[64:ff9b::a01:203]:22", "inner.test:443", "ads.test"):
        assert f'# "{host}",' in propose(".").text()


def test_a_registrys_host_becomes_its_name(ran, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "https://index.test/simple")
    monkeypatch.setenv("NPM_CONFIG_REGISTRY", "https://npm.test")
    ran(asked("index.test"), asked("npm.test", 22))
    assert proposed() == {"registries": ["pip"], "allow": ["npm.test:22"]}


def test_the_count_is_bounded(ran):
    ran(*(asked(f"h{number}.test") for number in range(MOST_ENTRIES + 1)))
    assert len(proposed()["allow"]) == MOST_ENTRIES
    assert "The rest are left out" in propose(".").text()


@pytest.mark.native
def test_a_refused_run_becomes_a_policy_that_replaces_none_unasked(http):
    def fumehood(*words):
        argv = [sys.executable, "-P", "-m", "fumehood", *words]
        return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    listed, unlisted, policy = http(), http("wanted.test"), Path("fumehood.toml")
    script = f"import socket; socket.create_connection(({unlisted.name!r}, {unlisted.port}))"
    assert fumehood("run", "--allow", listed.address, "--", sys.executable, "-c", script).returncode == 1
    assert "Read them before use" in fumehood("init", "--from-audit").stdout
    assert [rule.host for rule in Policy.load(policy).network.allow] == ["wanted.test"]
    policy.write_text("# mine")
    again = fumehood("init", "--from-audit")
    assert (again.returncode, policy.read_text()) == (1, "# mine") and "wanted.test" in again.stdout
    assert fumehood("init", "--from-audit", "--force").returncode == 0
    assert "wanted.test" in policy.read_text()
