"""The detached sender, as real programs start it."""

import os
import sys
import threading

import pytest
from parts import eventually

from fumehood.audit import open_log
from fumehood.audit.sinks import waking

DENY = """
session = Gate(Policy.from_dict({"audit": {"webhook": sys.argv[1]}})).session()
for n in range(int(sys.argv[2])):
    try: session.authorize("undeclared", {})
    except Denied: pass
os._exit(0)
"""


@pytest.fixture
def stalled(hook):
    """The receiver answers nothing until this is set."""
    released = threading.Event()
    hook.answer = lambda _: 200 if released.wait(100) else 500
    yield released
    released.set()


@pytest.fixture
def fumehood(start, workspace, tmp_path, hook):
    (policy := tmp_path / "policy.toml").write_text(
        f'[audit]\nwebhook = "{hook.url}"\n[commands]\ndeny = ["sudo"]'
    )

    def fumehood(*argv, named=True, **options):
        env = os.environ | ({"FUMEHOOD_POLICY": str(policy)} if named else {})
        process = start(sys.executable, "-Im", "fumehood", *argv, cwd=workspace, env=env, **options)
        process.communicate()
        return process.returncode

    return fumehood


def test_a_denied_run_ends_while_its_sink_stalls(fumehood, hook, stalled, senders, workspace, monkeypatch):
    for name in ("json", "sitecustomize", "msgspec", "fumehood"):
        (workspace / f"{name}.py").write_text("raise SystemExit")
    monkeypatch.setenv("PYTHONPATH", str(workspace))
    monkeypatch.setenv("UNRELATED", "canary")
    reader, writer = os.pipe()
    assert fumehood("run", "--", "sudo", "ls", pass_fds=[writer]) == 126
    os.close(writer)
    with open(reader) as pipe:
        assert pipe.read() == ""
    eventually(lambda: hook.requests)
    (sender,) = senders()
    assert (os.getsid(sender), os.readlink(f"/proc/{sender}/cwd"), hook.accepted) == (sender, "/", [])
    with open(f"/proc/{sender}/environ") as environment:
        assert "canary" not in environment.read()
    stalled.set()
    eventually(lambda: not senders())
    assert (hook.kinds, hook.events[0]["data"]["what"]["command"]) == (["denial"], ["sudo", "ls"])


@pytest.mark.once
def test_a_stop_and_a_grant_under_no_policy_arrive(fumehood, hook):
    assert fumehood("audit", "flush") == 0
    assert fumehood("stop", named=False) == fumehood("resume", named=False) == 0
    assert fumehood("grant", "users.rate", "--for", "1min", "--reason", "a test", named=False) == 0
    eventually(lambda: len(hook.kinds) >= 3)
    assert hook.kinds == ["stop", "resume", "grant"]


@pytest.mark.once
def test_many_processes_share_one_ordered_stream(program, hook, flush):
    writers = [program(DENY, hook.url, 25) for _ in range(4)]
    eventually(lambda: hook.requests)
    flush()
    assert [writer.wait() for writer in writers] == [0] * 4
    eventually(lambda: len(hook.requests) >= 100)
    assert [event["data"]["seq"] for event in hook.events] == list(range(1, 101))


@pytest.mark.once
def test_the_next_program_takes_up_after_a_killed_sender(program, hook, stalled, senders):
    assert program(DENY, hook.url, 2).wait() == 0
    eventually(lambda: hook.requests)
    senders.kill()
    stalled.set()
    assert program(DENY, hook.url, 0).wait() == 0
    eventually(lambda: len(hook.accepted) == 3)
    assert [request.headers["webhook-id"][:2] for request in hook.requests] == ["1-", "1-", "2-"]


@pytest.mark.once
def test_a_program_that_lives_on_replaces_a_killed_sender(deny, hook, senders, monkeypatch):
    monkeypatch.setattr(waking, "_WATCH_SECONDS", 0.05)
    hook.answer = lambda _: 200 if hook.requests[1:] else (503, {"Retry-After": "99"}, b"")
    deny("a", webhook=hook.url)
    eventually(lambda: hook.requests)
    os.kill(*senders(), 9)
    assert eventually(lambda: hook.marks) == ["a"]


@pytest.mark.once
def test_a_sender_retries_through_an_outage(deny, hook):
    hook.answer = lambda _: 503 if len(hook.requests) <= 2 else 200
    deny("a", "b", webhook=hook.url)
    eventually(lambda: len(hook.accepted) == 2)
    assert hook.marks == ["a", "b"]


@pytest.mark.once
def test_a_recovery_wakes_a_sender(deny, hook, home):
    deny(webhook=hook.url)
    open_log().append({})
    with next(home.glob("audit/*.jsonl")).open("ab") as file:
        file.write(b'{"v":1,"se')
    open_log().append({})
    assert eventually(lambda: hook.kinds) == ["recovery"]


@pytest.mark.once
def test_a_policy_without_sinks_loads_and_makes_nothing(program, home):
    script = """
try: Gate(Policy.preset("standard")).session().authorize("undeclared", {})
except Denied: print([name for name in sys.modules if "sinks" in name])
"""
    assert program(script).communicate() == ("[]\n", "")
    assert not (home / "sinks").exists()
