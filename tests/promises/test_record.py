import json
import shutil

import pytest

from fumehood import AuditError, Denied, FumehoodWarning

promise = pytest.mark.promise


@pytest.fixture
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("FUMEHOOD_HOME", str(tmp_path / "state"))
    return tmp_path / "state"


def records(state):
    lines = [line for path in sorted(state.glob("audit/*.jsonl")) for line in path.read_text().splitlines()]
    return [record for record in map(json.loads, lines) if "action" in record]


@promise("AUD-1")
def test_the_decision_is_on_record_while_the_action_runs(state, sandbox):
    box, seen = sandbox(), []
    box.run("echo hi; exit 3", env={"TOKEN": "hush"}, on_stdout=lambda _: seen.append(records(state)[-1]))
    decision, outcome = records(state)[-2:]
    assert seen == [decision]
    assert decision["what"] == {"command": "echo hi; exit 3", "env": ["TOKEN"]}
    assert (decision["sandbox"], decision["policy"]) == (box.id, box.policy.digest)
    assert decision["user"] and decision["rule"] and decision["effect"] == "allow"
    assert (outcome["of"], outcome["exit_code"], outcome["ok"]) == (decision["seq"], 3, False)


@promise("AUD-1")
def test_every_action_has_a_decision_and_an_outcome(state, sandbox, workspace):
    with sandbox(files={"deny": ["secret"]}) as box:
        box.run("true"), box.run_code("1"), box.spawn("true").wait()
        box.files.write("a", "x"), box.files.read("a"), box.files.list(), box.files.stat("a")
        box.files.download("a", workspace), box.files.remove("a"), box.files.upload(workspace)
        with pytest.raises(Denied):
            box.files.read("secret")
    calls = [f"files.{call}" for call in ("write", "read", "list", "stat", "download", "remove", "upload")]
    actions = ["sandbox.create", "run", "run_code", "spawn", *calls]
    expected = [(action, effect) for action in actions for effect in ("allow", None)]
    expected += [("files.read", "deny"), ("sandbox.close", "allow"), ("sandbox.close", None)]
    assert [(record["action"], record.get("effect")) for record in records(state)] == expected


@promise("AUD-1")
def test_an_action_that_cannot_be_recorded_does_not_run(state, sandbox, workspace):
    box = sandbox(workspace=workspace)
    assert box.run("touch before").ok

    def break_the_log(_):
        shutil.rmtree(state / "audit")
        (state / "audit").write_text("in the way")

    with pytest.warns(FumehoodWarning, match="not recorded"):
        assert box.run("echo hi", on_stdout=break_the_log).stdout == "hi\n"
    for action in (
        lambda: box.run("touch after"),
        lambda: box.spawn("touch after"),
        lambda: box.run_code("open('after', 'w')"),
        lambda: box.files.write("after", ""),
        lambda: sandbox(files={"write": [str(workspace / "after")]}),
    ):
        with pytest.raises(AuditError):
            action()
    box.close()
    assert [path.name for path in workspace.iterdir()] == ["before"]
