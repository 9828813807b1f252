import json
import re

import pytest
from parts import eventually
from server.dashboards import Viewer, embedded, recorded, words
from starlette.requests import Request

from fumehood import Policy
from fumehood.promises import PROMISES
from fumehood.server.dashboard import assurance, controls
from fumehood.server.keys import Key
from fumehood.server.store.dashboard import verifications
from fumehood.server.store.scope import Scope
from fumehood.server.store.tables import records, tenants

STRICT = {
    "limits": {"time": "1min", "cpus": 1},
    "filters": {"output": ["secrets"]},
    "audit": {"syslog": "udp://127.0.0.1:514"},
}
FOR_EVER = Key("id", "digest", "acme", None, "ada", "admin", (), 0, None, None)
HELD = dict.fromkeys(PROMISES, "held")


def states(page):
    return dict(re.findall(r'<details id="(\w+)" data-state="(\w+)"', page.text))


def settled(member):
    def state():
        with member.served.database.transaction(scope := Scope(member.name), writes=False) as connection:
            return connection.execute(scope.select(verifications)).one().state

    eventually(lambda: state() != "running", 110)
    return state()


def change(member, table, **values):
    with member.served.database.transaction(scope := Scope(member.name)) as connection:
        connection.execute(scope.update(table).values(values))


def unmet(document=None, **changes):
    """Nothing is started, so nothing is sent to the sink."""
    facts = controls.Facts(Policy.from_dict(STRICT | (document or {})), [], True, False, True, True, HELD)
    findings = (each for group in controls.assess(facts._replace(**changes)).values() for each in group)
    return [each.control.id for each in findings if each.state != "met"]


@pytest.mark.parametrize(
    ("control", "document", "changes"),
    [
        ("files neighbours", {"files": {"write": ["/srv/shared"]}}, {}),
        ("neighbours", {}, {"shares_landlock": True}),
        ("waivers", {"accept_unenforced": ["FS-4"]}, {}),
        ("hosts", {"network": {"allow": ["*"], "require_tls": True}}, {}),
        ("hosts", {"network": {"ask_unlisted": True, "require_tls": True}}, {}),
        ("tls", {"network": {"allow": ["api.example.com"]}}, {}),
        ("secrets", {"env": {"pass": ["AWS_*"]}}, {}),
        ("output", {"filters": {"output": [{"scan": "secrets", "action": "flag"}]}}, {}),
        ("output", {"filters": {"output": [{"scan": "secrets", "severity": "critical"}]}}, {}),
        ("space", {"limits": {"time": "1min", "cpus": 1, "memory": "none"}}, {}),
        ("time", {"limits": {"cpus": 1}}, {}),
        ("cpus", {"limits": {"time": "1min"}}, {}),
        ("approvals", {"approvals": {"tiers": {"3": "once"}}}, {}),
        ("chain", {}, {"is_chain_whole": False}),
        ("redacted", {"filters": {"output": ["secrets"], "audit": []}}, {}),
        ("sinks", {"audit": {}}, {}),
        ("keys", {}, {"keys": [FOR_EVER]}),
        ("rows", {}, {"has_row_security": False}),
        ("transport", {}, {"is_private_line": False}),
    ],
)
def test_each_weakened_setting_loses_its_own_tick(control, document, changes):
    assert unmet() == []
    assert unmet(document, **changes) == control.split()


def test_a_local_viewer_does_not_make_an_open_server_private():
    headers = [(b"host", b"localhost:8787")]
    request = Request({"type": "http", "path": "/", "headers": headers, "client": ("127.0.0.1", 1)})
    assert [assurance._is_local(request, host) for host in ("127.0.0.1", "0.0.0.0")] == [True, False]


@pytest.mark.parametrize("verdict", ["broken", "not shown", "unkept", "waived"])
def test_a_promise_that_did_not_hold_loses_its_tick(verdict):
    assert unmet(verdicts=HELD | {"PRIV-2": verdict}) == ["privilege"]


@pytest.mark.parametrize("stores", ["services"])
def test_the_score_comes_from_verify_and_falls_with_the_configuration(server, join):
    acme = join({"limits": {"time": "1min"}})
    viewer, other = Viewer(server, acme.keys["approver"]), Viewer(server, join().keys["approver"])
    before = viewer.get("/compliance")
    assert "Verification has not run" in before.text and "%" not in words(before)
    assert states(before)["privilege"] == states(before)["time"] == "unknown"

    assert viewer.post("/compliance/verify").status_code == 303
    assert "one verification at a time" in other.post("/compliance/verify").text
    assert re.search(rf"Tried \d+ of {len(PROMISES)} promises", viewer.get("/compliance").text)
    settled(acme)
    found = states(after := viewer.get("/compliance"))
    missed = [control for control, state in found.items() if state != "met"]
    assert missed == ["output", "cpus", "sinks"], server.log.read_text()
    assert "85% 18 of 21 controls are met" in words(after)
    assert {each["action"] for each in recorded(acme)} == {"login", "request"}
    assert "Verification has not run" in other.get("/compliance").text
    assert "less than a minute ago" in viewer.post("/compliance/verify").text

    acme.issue(lifetime=None)
    assert states(after := viewer.get("/compliance")) == found | {"keys": "unmet"}
    assert "80% 17 of 21" in words(after)

    change(acme, tenants, policy=json.dumps({"approvals": {"tiers": {"3": "allow"}}}))
    found = states(after := viewer.get("/compliance"))
    assert (found["approvals"], found["time"], found["privilege"]) == ("unmet", "unmet", "unknown")
    assert "no longer counts" in after.text and "%" not in words(after)


@embedded
def test_a_policy_that_cannot_run_is_explained_only_to_the_operator(server, join):
    acme = join({"files": {"read": [state := server.variables["FUMEHOOD_HOME"]]}})
    viewer = Viewer(server, acme.keys["admin"])
    viewer.post("/compliance/verify")
    radius = viewer.get("/radius").text
    settled(acme)
    compliance = viewer.get("/compliance").text
    assert "did not finish" in compliance and "No sandbox would start" in radius
    assert state in server.log.read_text() and state not in radius + compliance


@embedded
def test_the_blast_radius_leaves_out_what_a_sandbox_could_not_learn(server, join, tmp_path):
    (shared := tmp_path / "shared").mkdir()
    for name in ("hidden-denied", "hidden-source"):
        (shared / name).write_text("hidden-value-of-some-length")
    hosts = ["api.example.com"]
    policy = {
        "files": {"read": [str(shared)], "deny": [str(shared / "hidden-denied")]},
        "env": {"pass": ["HIDDEN_TOKEN"], "set": {"MODE": "hidden-setting"}},
        "network": {"allow": [*hosts, "*"], "hosts": {"api.example.com": "127.0.0.77"}},
        "secrets": {
            "FIRST": {"from": f"file:{shared}/hidden-source", "hosts": hosts},
            "SECOND": {"from": "env:HIDDEN_VARIABLE", "hosts": hosts},
        },
    }
    page = Viewer(server, join(policy).keys["approver"]).get("/radius")
    for shown in (
        str(shared),
        "api.example.com",
        "MODE",
        "the secret FIRST",
        "storage_put",
        "Every public host",
    ):
        assert shown in words(page)
    assert not re.search(r"hidden[-_]|127\.0\.0\.77|secrets' files|/usr|/etc", words(page), re.I)
    assert str(server.home) not in page.text


@embedded
def test_the_chain_is_checked_only_when_asked_and_a_forged_copy_shows(serve):
    server = serve()
    acme = server.tenant()
    viewer = Viewer(server, acme.keys["approver"])
    assert "has not been checked" in viewer.get("/audit").text
    viewer.post("/audit/chain")
    change(acme, records, effect="ask")
    assert "The chain was whole" in viewer.get("/audit").text
    eventually(lambda: viewer.post("/audit/chain") and "The chain is broken" in viewer.get("/audit").text)
    assert states(viewer.get("/compliance"))["chain"] == "unmet"

    viewer.post("/compliance/verify")
    server.process.terminate()
    assert settled(acme) == "failed"  # A server that stops cuts its run short.
