"""What goes to which sink, and what becomes of it when the sink or the log misbehaves."""

import json
import shutil
import stat

import pytest

from fumehood import Approval, Denied, FumehoodWarning, Gate, Policy
from fumehood.audit import Log, open_log
from fumehood.audit.sinks import sender, store
from fumehood.audit.trail import Trail
from fumehood.errors import AuditError
from fumehood.gate import grants

pytestmark = [pytest.mark.once, pytest.mark.usefixtures("no_senders")]


def test_questions_answers_and_denials_go_and_ordinary_calls_do_not(hook, flush):
    policy = Policy.from_dict({"audit": {"webhook": hook.url}})
    gate = Gate(policy, approver=lambda request: Approval(request.arguments["to"] == "bo", "cy"))

    @gate.tool(tier=0, returns=[])
    def look() -> None: ...

    @gate.tool(tier=3)
    def send(to: str) -> None: ...

    session = gate.session(user="ada", task="mail")
    session.call("look", {})
    session.call("send", {"to": "bo"})
    with pytest.raises(Denied):
        session.call("send", {"to": "eve"})
    assert (flush().delivered, hook.kinds) == (4, ["question", "approval", "question", "denial"])
    assert {(e["data"]["user"], e["data"]["session"], e["data"]["task"]) for e in hook.events} == {
        ("ada", session.id, "mail")
    }
    assert "approved by cy" in hook.events[1]["data"]["reason"]
    assert (flush().delivered, len(hook.requests)) == (4, 4)


def test_a_sink_gets_its_policys_events_and_the_folders_but_no_history(receiver, deny, flush, home):
    one, two, unnamed = receiver(), receiver(), Trail(Policy.preset("standard"))
    grants.issue(unnamed, "users.rate", "1min", "before any sink")
    deny("one's", webhook=one.url)
    deny("two's", webhook=two.url)
    deny("nobody's")
    with next(home.glob("audit/*.jsonl")).open("ab") as file:
        file.write(b'{"v":1,"se')
    grants.issue(unnamed, "users.rate", "1min", "for everyone").revoke()
    flush()
    shared = ["fumehood.recovery", "fumehood.grant", "fumehood.grant"]
    assert (one.marks, two.marks) == (["one's", *shared], ["two's", *shared])


def test_a_sandboxs_limit_and_quarantine_go_to_its_own_sinks(receiver, sandbox, workspace, deny, flush):
    own, other = receiver(), receiver()
    deny(webhook=other.url)
    box = sandbox(audit={"webhook": own.url}, workspace=workspace)
    box.run("sleep 60", timeout=0.05)
    box.run("mkdir -p sub/.vscode; echo {} > sub/.vscode/tasks.json")
    box.close()
    flush()
    assert (own.kinds, other.kinds) == (["limit", "quarantine"], [])


@pytest.mark.filterwarnings("ignore::fumehood.FumehoodWarning")
def test_a_waived_promise_goes(hook, sandbox, flush):
    waiving = {"files": {"exec_tmp": False}, "accept_unenforced": ["FS-3", "PRIV-3"]}
    sandbox(audit={"webhook": hook.url}, backend="landlock", **waiving)
    flush()
    assert hook.kinds == ["waiver"]


@pytest.mark.parametrize("status", [301, 400, 401, 404, 429, 500, 503])
def test_a_sink_that_refuses_everything_loses_nothing(status, hook, deny, flush):
    hook.answer = lambda _: status
    deny("a", "b", webhook=hook.url)
    flush()
    report = flush()
    assert (report.backlog, report.gaps, f"status {status}" in report.error) == (2, 0, True)
    hook.answer = lambda _: 200
    assert (flush().backlog, hook.marks) == (0, ["a", "b"])
    assert hook.requests[0].headers["webhook-id"] == hook.events[0]["id"] != hook.events[1]["id"]


@pytest.mark.parametrize("status", [400, 403, 500])
def test_a_poison_event_is_passed_over_in_the_open(status, hook, deny, flush, audit):
    hook.answer = lambda request: status if b"poison" in request.body else 200
    deny("a", "poison", "poison", "b", webhook=hook.url)
    report = flush()
    assert (report.backlog, report.gaps) == (0, 2)
    assert hook.marks == ["a", *["fumehood.refused"] * 2, "b", *["fumehood.gap"] * 2]
    assert [json.loads(line)["first"] for line in audit("--event", "gap", "--json")[1].splitlines()] == [2, 3]
    assert "gaps: 2" in audit("sinks")[1]
    assert audit("verify")[0] == 0


def test_a_refused_gap_breeds_no_more(hook, deny, flush):
    hook.answer = lambda request: 200 if b"fumehood.refused" in request.body else 400
    deny("a", webhook=hook.url)
    report = flush()
    assert (report.backlog, report.gaps) == (0, 2)


def test_a_sink_that_comes_back_for_the_stand_in_gets_the_event_too(hook, deny, flush):
    hook.answer = lambda _: 500 if len(hook.requests) <= 3 else 200
    deny("a", webhook=hook.url)
    assert (flush().gaps, hook.marks) == (0, ["fumehood.refused", "a"])


def test_the_place_follows_rotation_pruning_and_a_new_log(hook, deny, flush, home):
    deny(webhook=hook.url)
    log = Log(home, segment_bytes=1)

    def write(*marks):
        for mark in marks:
            log.append({"effect": "deny", "what": {"mark": mark}, "sinks": [store.known(str(home))[0].id]})

    write("a", "b")
    flush()
    write("pruned", "c")
    for path in sorted(home.glob("audit/*.jsonl"))[:3]:
        path.unlink()
    flush()
    assert (hook.events[-1]["data"]["first"], hook.events[-1]["data"]["last"]) == (3, 3)
    shutil.rmtree(home / "audit")
    write("d")
    flush()
    assert hook.marks == ["a", "b", "c", "fumehood.gap", "d"]


def test_a_spoilt_place_sends_again_with_the_same_id(hook, deny, flush, home):
    deny("a", webhook=hook.url)
    flush()
    next(home.glob("sinks/*/progress.json")).write_bytes(b"")
    flush()
    first, second = hook.events
    assert first == second


def test_events_wait_for_the_secret_and_are_never_sent_unsigned(hook, deny, flush, monkeypatch, home, audit):
    with pytest.warns(FumehoodWarning, match=r"\$HOOK_KEY is not set"):
        deny("a", webhook={"url": hook.url, "secret": "env:HOOK_KEY"})
    assert (flush().error, hook.requests) == ("$HOOK_KEY is not set", [])
    monkeypatch.setenv("HOOK_KEY", "s3cret")
    assert flush().backlog == 0
    assert hook.requests[0].headers["webhook-signature"].startswith("v1,")
    stored = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    assert not any(b"s3cret" in content for content in stored.values())
    (holder,) = [path for path, content in stored.items() if b"t0ken" in content]
    assert (holder.name, stat.S_IMODE(holder.stat().st_mode)) == ("address.json", 0o600)
    assert hook.origin in (shown := audit("sinks")[1]) and "t0ken" not in shown


def test_a_huge_event_is_cut_and_its_text_is_not_the_agents(hook, deny, flush):
    deny("<!channel> " * 99999, [["x" * 99] * 99] * 99, webhook=hook.url)
    flush()
    assert [(event["cut"], event["data"]["rule"]) for event in hook.events] == [
        (True, "commands.deny: x")
    ] * 2
    assert max(len(request.body) for request in hook.requests) <= 32768
    assert "channel" not in hook.events[0]["text"]


def test_a_sender_backs_off_and_gives_up(hook, deny, home, monkeypatch):
    now, pauses = [0.0], []
    monkeypatch.setattr(sender, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    monkeypatch.setattr(sender, "_attempt", _with_real_time(sender.deliver))
    monkeypatch.setattr(sender, "_sleep", lambda _, s: (pauses.append(s), now.__setitem__(0, now[0] + s)))
    hook.answer = lambda _: (429, {"Retry-After": "40"}, b"") if len(hook.requests) == 9 else 503
    deny("a", webhook=hook.url)
    assert sender.serve(store.known(str(home))[0]) is False
    assert pauses[:6] == sorted(pauses[:6]) and pauses[0] <= 0.25 and pauses[8] == 40
    assert sum(pauses) == pytest.approx(300) and max(pauses[9:]) <= 15


def _with_real_time(deliver):
    def attempt(sink, _):
        with pytest.raises(sender.Failure) as caught:
            deliver(sink, float("inf"))
        return caught.value

    return attempt


def test_flush_adds_a_policys_sinks_and_forget_removes_one(hook, flush, audit, tmp_path, home):
    assert audit("flush") == (0, "No policy that was used here names a sink.\n")
    assert not home.exists()
    (policy := tmp_path / "policy.toml").write_text(f'[audit]\nwebhook = "{hook.url}"')
    sink = flush("--policy", policy).id
    open_log().append({"event": "decision", "action": "stop", "effect": "allow"})
    assert audit("forget", sink)[1] == f"Forgot {sink}. Its backlog of 1 stays in the log, unsent.\n"
    assert not list((home / "sinks").iterdir())
    with pytest.raises(AuditError, match="there is no sink"):
        audit("forget", "../audit")
