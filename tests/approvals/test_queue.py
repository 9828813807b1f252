import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from parts import eventually

from fumehood import QueueApprover
from fumehood.cli import main
from fumehood.gate.approvers.queue import Queue, Unanswerable
from fumehood.gate.orders import Orders, Stop, open_board

pytestmark = pytest.mark.once
ASKER = """
policy = Policy.from_dict({"tools": {"send": {"tier": 3}}, "approvals": {"queue": True}})
print(Gate(policy).session().authorize("send", {"to": "bo"}).reason)"""


@pytest.fixture
def approvals(capsys):
    def approvals(*words):
        return main(["approvals", *words]), "".join(capsys.readouterr())

    return approvals


def stop():
    open_board().change(lambda _: Orders(stops=(Stop(reason="", by="root", issued=0),)))


def test_another_process_is_answered_once_and_on_record(program, waiting, approvals, records, state):
    asker, ticket = program(ASKER), waiting()
    (path,) = state.glob("approvals/*")
    assert (path.stat().st_mode & 0o777, json.loads(path.read_text())["v"]) == (0o600, 1)
    assert 'to = "bo"' in approvals()[1]
    assert json.loads(approvals("--json")[1])[0]["arguments"] == {"to": "bo"}
    assert approvals("approve", ticket.id, "--by", "cy", "--digest", ticket.digest)[0] == 0
    assert approvals("deny", ticket.id)[0] == 1
    assert asker.communicate()[0] == f"request {ticket.id} was approved by cy\n"
    (answer,) = records(action="approval.answer")
    assert answer["what"] == {"request": ticket.id, "digest": ticket.digest, "by": "cy"}
    assert not path.exists()
    assert main(["audit"]) == main(["audit", "verify"]) == 0


def test_a_denial_names_who_gave_it(ask, waiting, approvals):
    call = ask(QueueApprover())
    approvals("deny", waiting().id, "--by", "cy")
    assert call.result().reason.endswith("It was refused by cy")


def test_the_first_answer_wins_a_race(ask, waiting):
    call, ticket = ask(queue=True), waiting()

    def answer(number):
        try:
            Queue().answer(ticket, number % 2 == 0, f"person {number}")
        except Unanswerable:
            return []
        return [number]

    with ThreadPoolExecutor(16) as pool:
        (winner,) = (number for won in pool.map(answer, range(16)) for number in won)
    assert call.result().reason.endswith(f"by person {winner}")
    assert call.result().effect == ("deny" if winner % 2 else "allow")


def test_an_answer_is_for_exactly_what_was_shown(ask, waiting, approvals, state):
    call, ticket = ask(queue=True), waiting()
    assert approvals("approve", ticket.id, "--digest", "0" * 64)[0] == 1
    path = state / f"approvals/{ticket.id}.json"
    path.write_text(path.read_text().replace("bo", "cy"))
    with pytest.raises(Unanswerable, match="has changed"):
        Queue().answer(ticket, True, "cy")
    approvals("approve", ticket.id)
    assert call.result().reason.endswith("differs from this one")


@pytest.mark.parametrize("end", ["has ended", "emergency stop", "approvals.timeout"])
def test_a_request_that_is_over_cannot_be_approved(program, waiting, approvals, state, monkeypatch, end):
    asker, ticket = program(ASKER), waiting()
    with Queue()._locked():  # So that it is not frozen while it holds the lock.
        asker.send_signal(signal.SIGSTOP)
    if end == "has ended":
        asker.kill()
        asker.wait()
    elif end == "emergency stop":
        stop()
    else:
        monkeypatch.setattr(time, "time", lambda: ticket.expires)
    status, said = approvals("approve", ticket.id)
    assert (status, end in said, list(state.glob("approvals/*"))) == (1, True, [])


def test_a_stop_ends_the_wait_and_empties_the_queue(ask, waiting, state):
    call, _ = ask(queue=True), waiting()
    stop()
    assert "emergency stop" in call.result().reason
    eventually(lambda: not list(state.glob("approvals/*")))


def test_silence_is_a_denial(ask, state):
    assert "approvals.timeout" in ask(queue=True, timeout="0.2s").result().reason
    eventually(lambda: not list(state.glob("approvals/*")))


def test_a_second_person_is_someone_else(ask, waiting, approvals):
    call, ticket = ask(queue=True, tier=4, second_person=True), waiting()
    status, said = approvals("approve", ticket.id, "--by", " ADA")
    assert (status, "someone else must approve" in said) == (1, True)
    approvals("approve", ticket.id, "--by", "cy")
    assert call.result().effect == "allow"


def test_hostile_arguments_stay_text(ask, waiting, approvals):
    call = ask(queue=True, arguments={"a\n": "\x1b[2J\u202e\x9b", "b": float("nan"), "c": "x" * 5000 + "END"})
    id = waiting().id
    assert f"approvals show {id}" in (listed := approvals()[1]) and "xxx" not in listed
    assert (shown := approvals("show", id)[1]).replace("\n", "").isprintable() and "\\u202e" in shown
    assert json.loads(approvals("deny", id, "--json")[1])["arguments"]["b"] == "NaN"
    assert call.result().effect == "deny"


@pytest.mark.parametrize("id", ["../orders", "0123abcd", "", "\x1b[2J"])
def test_an_unknown_id_is_refused(approvals, id):
    status, said = approvals("approve", id)
    assert (status, "no request" in said, "\x1b" in said) == (1, True, False)


def test_watching_asks_about_each_request(ask, window):
    watcher = window("fumehood approvals --watch --by cy")
    call = ask(queue=True)
    assert 'to = "bo"' in watcher.answer("y\r")
    assert call.result().reason.endswith("approved by cy")
    call = ask(queue=True)
    watcher.expect("? [y/", 2)
    stop()
    watcher.expect("withdrawn")
