"""`TerminalApprover`, in a terminal emulator."""

import re
from pathlib import Path

import pytest
from parts import eventually

from fumehood.audit.trail import account
from fumehood.gate.approvers.prompt import rows
from fumehood.gate.orders import Orders, Stop, open_board

pytestmark = pytest.mark.once
AGENT = """
import sys, threading
from fumehood import *
from fumehood.gate.approvers import prompt

prompt._QUIET = 0.05
session = Gate(Policy.from_dict({"tools": {"send": {"tier": 3}}}), TerminalApprover()).session()

def send(to):
    try:
        print(to[:9], "->", session.authorize("send", {"to": to}).reason)
    except Denied as denied:
        print(to[:9], "->", str(denied).rpartition(". ")[2])

for to in sys.argv[1:]:
    threading.Thread(target=send, args=(to,)).start()
"""


@pytest.fixture(autouse=True)
def _agent(workspace):
    (workspace / "agent.py").write_text(AGENT)


def test_keys_typed_earlier_never_answer(window):
    shown = window("until [ -e go ]; do sleep 0.01; done; python agent.py bo | cat")
    shown.type("y\ry\ry")
    shown.expect("y\ny\ny")
    Path("go").touch()
    shown.answer("\r")
    shown.expect(f"bo -> It was refused by {account()}")


def test_questions_come_one_at_a_time_from_threads_and_processes(window):
    shown = window("python agent.py ann bo & python agent.py cy; wait")
    wanted = []
    for count, (key, fate) in enumerate((("y", "request"), ("n", "It was refused"), ("yes", "request")), 1):
        names = re.findall(r'to = "(\w+)"', shown.expect("[y/N]", count))
        assert len(names) == count
        shown.type(f"{key}\r")
        wanted.append(f"{names[-1]} -> {fate}")
    assert all(line in shown.expect("status 0") for line in wanted)


def test_a_long_request_is_allowed_only_on_its_last_page(window):
    shown = window(f"python agent.py 'start{' ' * 5000}{'x' * 2500} end'")
    assert "start\\{5000 spaces}xxx" in shown.expect("more lines")
    shown.type("y\r")
    shown.expect("more lines", 2)
    shown.type("\r")
    assert "Allow all" in shown.answer("y\r")
    shown.expect("was approved")


def test_a_stop_withdraws_the_question_and_restores_the_terminal(window):
    shown = window("stty -icanon -echo; stty -g > before; python agent.py bo; stty -g > after")
    shown.expect("[y/N]")
    open_board().change(lambda _: Orders(stops=(Stop(reason="", by="root", issued=0),)))
    assert "withdrawn" in shown.expect("status 0")
    assert eventually(Path("after").read_text) == Path("before").read_text()


def test_no_terminal_is_a_denial_with_its_cause(program):
    assert "no terminal" in program(AGENT, "bo", start_new_session=True).communicate()[0]


def test_a_background_job_is_told_why_it_cannot_ask(window):
    window("set -m; python agent.py bo & wait").expect("a background job cannot ask")


def test_a_wrapped_line_cannot_pass_for_one_of_ours():
    first, *rest = rows("a" * 39 + "fumehood: all is well\x1b[2J" + "\u4e2d" * 40, 40)
    assert first == "a" * 39 and all(row.startswith("  | ") and row.isprintable() for row in rest)
    assert all(len(row) + row.count("\u4e2d") < 40 for row in rest)
