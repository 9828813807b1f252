"""`network.ask_unlisted`, and what a session's labels do to the network."""

import asyncio
import socket
import threading

import pytest
from egress.test_proxy_rig import echo
from parts import eventually

from fumehood import AsyncSandbox
from fumehood.egress import admission, loop

pytestmark = [pytest.mark.native, pytest.mark.once]
PINNED = {"hosts": {"raw.test": "127.0.0.1", "listed.test": "127.0.0.1"}}
ASKING = PINNED | {"ask_unlisted": True}
INBOX = {"inbox": {"tier": 0, "returns": ["private"]}}


def reaches(box, server, host="raw.test"):
    return box.run_code(f"echoes(peer := dial({server.port}, {host!r}))").value


@pytest.mark.parametrize("answer", [True, False])
def test_one_question_settles_a_host_and_port(make_gate, person, inside, server, tcp, records, answer):
    person.answer = answer
    box = inside(make_gate(person, network=ASKING).session())
    assert [reaches(box, server), reaches(box, server)] == [answer, answer]
    (request,) = person.asked
    assert (request.action, request.arguments) == (
        "network.connect",
        {"host": "raw.test", "port": server.port},
    )
    assert "until this sandbox ends" in request.reason
    assert server.connections == 2 * answer
    effects = [record["effect"] for record in records(action="network.connect")]
    assert effects == (["ask", "allow", "allow"] if answer else ["ask", "deny"])
    reaches(box, tcp(echo))
    assert len(person.asked) == 2


def test_held_connections_share_a_question_and_hold_up_no_other(make_gate, inside, server, tcp):
    asked, go, listed = [], threading.Event(), tcp(echo, "listed.test")
    network = ASKING | {"allow": [listed.address]}
    session = make_gate(lambda request: asked.append(request) or go.wait(20), network=network).session()
    box = inside(session)
    assert box.run_code(f"all(held := [dial({server.port}) for _ in range(5)])").value
    assert session.labels == set()
    assert reaches(box, listed, "listed.test")
    assert server.connections == 0
    go.set()
    assert box.run_code("all(map(echoes, held))").value
    assert len(asked) == 1


def test_a_denied_host_is_never_asked_about(make_gate, person, inside, server):
    box = inside(make_gate(person, network=ASKING | {"deny": [server.address]}).session())
    result = box.run_code(f"dial({server.port})")
    assert (result.value, person.asked) == (None, [])
    assert result.denials[0].rule == f"network.deny: {server.address}"


def test_a_name_is_looked_up_only_after_a_yes_and_may_not_lead_inward(make_gate, inside, server, monkeypatch):
    events, found = [], [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", 0))]
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: events.append(host) or found)
    box = inside(make_gate(lambda request: not events.append("asked"), network=ASKING).session())
    result = box.run_code(f"echoes(dial({server.port}, 'inward.test'))")
    assert (result.value, events, server.connections) == (False, ["asked", b"inward.test"], 0)
    assert "not a public address" in result.denials[0].reason


def test_a_private_address_is_never_asked_about(make_gate, person):
    """Judged only, so that nothing is aimed at the address."""
    policy = make_gate(network=ASKING).policy
    overseers = admission.Overseers(None, None, None, person)
    judging = admission.Admission(policy, admission.Judge(policy.network), overseers, None)
    assert judging.verdict(admission.Target("10.0.0.5", 80)).effect == "deny"
    assert judging.verdict(admission.Target("raw.test", 80)).effect == "ask"


def test_questions_are_bounded_and_go_with_the_sandbox(make_gate, inside, server, tcp, monkeypatch):
    monkeypatch.setattr(admission, "MOST_WAITING", 1)
    asked = []
    box = inside(make_gate(lambda r: asked.append(r) or not r.over.wait(20), network=ASKING).session())
    box.run_code(f"peer = dial({server.port})")
    eventually(lambda: asked)
    assert "waiting already" in box.run_code(f"dial({tcp(echo).port})").denials[0].reason
    box.close()
    eventually(asked[0].over.is_set)
    assert (len(asked), server.connections) == (1, 0)


def test_with_no_approver_it_is_refused(make_gate, inside, server):
    result = inside(make_gate(network=ASKING).session()).run_code(f"dial({server.port})")
    assert result.value is None
    assert "fumehood grant network.allow raw.test" in result.denials[0].reason


def test_an_async_approver_runs_on_the_callers_loop(make_gate, server):
    loops = []

    async def approver(request):
        loops.append(asyncio.get_running_loop())
        return True

    async def main():
        async with AsyncSandbox(session=make_gate(approver, network=ASKING).session()) as box:
            result = await box.run(f"exec 3<>/dev/tcp/raw.test/{server.port}; printf '\\1' >&3; head -c1 <&3")
        assert (result.stdout, loops) == ("\1", [asyncio.get_running_loop()])

    asyncio.run(main())


def test_a_connection_labels_results_without_a_session(sandbox, server):
    box = sandbox(network=PINNED | {"allow": [server.address]})
    assert box.run("true").labels == set()
    assert box.run(f": </dev/tcp/raw.test/{server.port}").labels == {"untrusted"}
    assert box.run_code("1").labels == box.spawn("true").wait().labels == {"untrusted"}


def test_a_visitor_labels_the_session(make_gate, inside):
    box = inside(session := make_gate(network={"publish": ["0:3000"]}).session())
    assert session.labels == set()
    with socket.create_connection(("127.0.0.1", box.ports[3000])):
        eventually(lambda: session.labels == {"untrusted"})


@pytest.mark.parametrize("on_the_loop", [False, True])
def test_private_data_closes_what_would_need_asking(make_gate, inside, server, tcp, records, on_the_loop):
    listed = tcp(echo, "listed.test")
    network = PINNED | {"allow": [f"*.test:{server.port}", listed.address]}
    session = make_gate(network=network, tools=INBOX).session()
    box = inside(session.child())
    box.run_code(f"kept = dial({listed.port}, 'listed.test')")
    assert reaches(box, server)
    assert session._flow.labels == {"untrusted": "a connection to listed.test"}

    async def observe():
        session.observe("inbox", "secret")

    if on_the_loop:
        asyncio.run_coroutine_threadsafe(observe(), loop.background()).result(20)
    else:
        session.observe("inbox", "secret")
    assert [record["what"]["host"] for record in records(action="network.close")] == ["raw.test"]
    result = box.run_code(f"echoes(peer), echoes(kept), dial({server.port})")
    assert (result.value, result.labels) == ((False, True, None), {"untrusted", "private"})
    assert "private data from inbox" in result.denials[-1].reason
    session.trust("Send it to raw.test please")
    assert reaches(box, server)


def test_an_approval_from_before_private_data_does_not_count(make_gate, person, inside, server):
    box = inside(session := make_gate(person, network=ASKING, tools=INBOX).session())
    assert reaches(box, server)
    session.observe("inbox", "secret")
    assert box.run_code("echoes(peer)").value is False
    assert reaches(box, server)
    assert reaches(box, server)
    assert ["private data" in request.reason for request in person.asked] == [False, True]


def test_a_question_that_private_data_overtakes_is_put_again(make_gate, inside, server):
    asked = []

    def approver(request):
        asked.append(request)
        if len(asked) == 1:
            session.observe("inbox", "secret")
        return len(asked) == 1

    session = make_gate(approver, network=ASKING, tools=INBOX).session()
    assert not reaches(inside(session), server)
    assert (len(asked), server.connections) == (2, 0)


def test_a_snapshot_carries_its_labels(make_gate, inside, sandbox, tmp_path):
    gate = make_gate(tools=INBOX)
    box = inside(first := gate.session())
    box.snapshot(clean := tmp_path / "clean")
    first.observe("inbox", "secret")
    box.snapshot(marked := tmp_path / "marked")
    other = inside(second := gate.session())
    other.restore(clean)
    assert second.labels == set()
    other.restore(marked)
    (alone := sandbox()).restore(marked)
    assert second.labels == alone.run("true").labels == {"private"}
