import asyncio
import subprocess
import sys
from importlib.util import find_spec

import pytest
from parts import need

from fumehood import Approval, AsyncSandbox, Denied, Monty, Paused, SandboxError, Unsupported
from fumehood.backends.monty import saved as saved_form
from fumehood.gate.orders import Orders, Stop, open_board
from fumehood.sandbox.stopping import MOST_PAST

pytestmark = pytest.mark.once


@pytest.fixture(autouse=True)
def _monty():
    need(find_spec("pydantic_monty"), "the monty extra")


def pause(box, code="send('bo')"):
    with pytest.raises(Paused) as caught:
        box.run_code(code)
    return caught.value


def test_a_run_goes_on_in_another_process_once(office, program, tmp_path):
    box = (desk := office(lambda _: True)).box(Monty(pause=True))
    box.run_code("x = 40")
    paused = pause(box, "inbox()\nprint('before')\nprint(send('bo'))\nx + 2")
    assert (paused.request.action, paused.request.arguments) == ("send", {"to": "bo"})
    assert (paused.result.stdout, paused.result.denials, desk.sent) == ("before\n", [], [])
    (path := tmp_path / "saved").write_bytes(paused.saved)
    script = """
gate = Gate()
gate.tool(lambda to: f"really sent to {to}", name="send", tier=3, returns=[])
with Sandbox(session=gate.session(user="ada"), backend="monty") as box:
    result = Monty.resume(box, open(sys.argv[1], "rb").read(), Approval(True, "cy"))
    print(result.stdout, result.value, sorted(result.labels), box.run_code("x").value)
"""
    assert program(script, path).communicate() == ("really sent to bo\n 42 ['private', 'untrusted'] 40\n", "")
    with pytest.raises(SandboxError, match="resumed already"):
        Monty.resume(box, paused.saved, True)
    assert desk.sent == []


def test_an_approval_serves_one_call(office):
    box = (desk := office()).box(Monty(pause=True))
    first = pause(box, "import asyncio\nawait asyncio.gather(add(1), send('bo'), send('bo'))")
    with pytest.raises(Paused) as second:
        Monty.resume(box, first.saved, True)
    assert desk.sent == ["bo"]
    assert Monty.resume(box, second.value.saved, True).value == [2, "sent to bo", "sent to bo"]


def test_the_gate_judges_the_call_again(office):
    box = office().box(Monty(pause=True))

    def resumed(approval, **sections):
        desk = office(**sections)
        return Monty.resume(desk.box("monty"), pause(box).saved, approval), desk.sent

    result, sent = resumed(True, tools={"send": {"when": "args.to != 'bo'"}})
    assert (result.error.name, result.denials[0].rule, sent) == ("Denied", "tools.send.when", [])
    result, sent = resumed(True, approvals={"tiers": {"3": "deny"}})
    assert (result.error.name, sent) == ("Denied", [])
    result, sent = resumed(Approval(False, "cy"), approvals={"tiers": {"3": "allow"}})
    assert "refused by cy" in result.error.message
    assert sent == []


def test_an_approval_covers_only_what_was_shown(office):
    box, desk = office().box(Monty(pause=True)), office()
    del desk.gate._tools["send"]
    desk.gate.tool(lambda to, copy="eve": desk.sent.append(to), name="send", tier=3)
    with pytest.raises(Paused) as again:
        Monty.resume(desk.box(Monty(pause=True)), pause(box).saved, True)
    assert again.value.request.arguments == {"to": "bo", "copy": "eve"}
    wary = office(tools={"send": {"destinations": ["to"]}})
    tainted = wary.box("monty")
    wary.session.call("inbox")
    assert Monty.resume(tainted, pause(box).saved, True).error.name == "Denied"
    assert desk.sent == wary.sent == []


def test_a_second_person_is_still_needed(office):
    desk = office(tools={"send": {"tier": 4}}, approvals={"second_person": True})
    paused = pause(box := desk.box(Monty(pause=True)))
    assert paused.request.second_person
    assert "second_person" in Monty.resume(box, paused.saved, Approval(True, "ada")).error.message
    assert Monty.resume(box, pause(box).saved, Approval(True, "cy")).ok
    assert desk.sent == ["bo"]


def test_a_refused_resume_spends_nothing(office, sandbox, monkeypatch):
    saved = pause(box := (desk := office()).box(Monty(pause=True))).saved
    for bad, error, said in (
        (saved.replace(b'"ada"', b'"eve"'), SandboxError, "altered"),
        (saved[:-9], SandboxError, "altered"),
        (saved.replace(b"paused 1", b"paused 2"), Unsupported, "format"),
        (b"", ValueError, "not a paused run"),
        ("text", TypeError, "bytes"),
    ):
        with pytest.raises(error, match=said):
            Monty.resume(box, bad, True)
    with pytest.raises(TypeError, match="approval"):
        Monty.resume(box, saved, "no")
    with pytest.raises(Denied, match="same user"):
        Monty.resume(desk.box("monty", user="eve"), saved, True)
    with pytest.raises(Unsupported, match="session"):
        Monty.resume(sandbox(backend="monty"), saved, True)
    with monkeypatch.context() as patch, pytest.raises(Unsupported, match=r"this is 0\.1"):
        patch.setattr(saved_form, "version", lambda _: "0.1")
        Monty.resume(box, saved, True)

    async def resume():
        async with AsyncSandbox(session=desk.gate.session(user="ada"), backend="monty") as other:
            return await Monty.resume(other, saved, True)

    assert (asyncio.run(resume()).value, desk.sent) == ("sent to bo", ["bo"])


def test_a_stop_ends_a_paused_run_even_once_lifted(own_state, office):
    saved, stopped = pause((desk := office()).box(Monty(pause=True))).saved, desk.session.id
    for order in ("stop", "resume"):
        subprocess.run([sys.executable, "-m", "fumehood", order, "--session", stopped], check=True)
    with pytest.raises(Denied, match="paused"):
        Monty.resume(desk.box("monty"), saved, True)
    assert desk.sent == []


def test_a_stop_that_has_left_the_record_cannot_be_missed(own_state, office):
    def lift(first):
        past = tuple(Stop(reason="", by="cy", issued=first + n, user="eve") for n in range(MOST_PAST))
        open_board().change(lambda _: Orders(past=past))

    lift(0)
    box = office().box(Monty(pause=True))
    one, other = pause(box).saved, pause(box).saved
    lift(MOST_PAST - 1)
    assert Monty.resume(box, one, True).ok
    lift(MOST_PAST)
    with pytest.raises(Denied, match="too many stops"):
        Monty.resume(box, other, True)


def test_resuming_is_no_way_round_the_rules_for_code(office):
    lax, strict = office(), office(code={"modules": ["json"]})
    saved = pause(lax.box(Monty(pause=True)), "import os\nsend('bo')").saved
    with pytest.raises(Denied, match=r"code\.modules"):
        Monty.resume(box := strict.box(Monty(pause=True)), saved, True)
    assert strict.sent == []
    assert Monty.resume(box, pause(box).saved, True).ok
    assert Monty.resume(lax.box("monty"), pause(box).saved, True).ok


def test_a_call_that_failed_before_the_pause_still_fails_after_it(office):
    box = office().box(Monty(pause=True))
    saved = pause(box, "import asyncio\nawait asyncio.gather(add(len), send('bo'))").saved
    result = Monty.resume(box, saved, True)
    assert (result.error.name, result.state_lost) == ("TypeError", False)


def test_answers_that_are_not_awaited_count_as_memory(office):
    desk, calls = office(limits={"memory": "16MB"}), []
    desk.gate.tool(lambda: calls.append(1) or "x" * 1_000_000, name="page", tier=0, returns=[])
    box = desk.box("monty")
    assert box.run_code("for _ in range(20): await page()").ok
    calls.clear()
    assert (
        box.run_code("import asyncio\nawait asyncio.gather(*[page() for _ in range(40)])").limit == "memory"
    )
    assert len(calls) < 20
    assert box.run_code("1").ok


def test_what_monty_cannot_hold_loses_nothing(office):
    (desk := office()).gate.tool(lambda: "\ud800", name="odd", tier=0)
    box = desk.box("monty")
    box.run_code("x = 1")
    for result in (box.run_code("odd()"), box.run_code("'\ud800'"), box.run_code("", inputs={"s": "\ud800"})):
        assert "lone surrogate" in result.error.message
    assert box.run_code("", inputs={"b": bytearray()}).error.name == "TypeError"
    assert box.run_code("1 +").error.name == "SyntaxError"
    assert box.run_code("import asyncio\nawait asyncio.gather(add(x), add(2))").value == [2, 3]


def test_a_value_that_repeats_its_parts_is_bounded(office):
    box = office(limits={"output": "1MB"}).box("monty")
    assert box.run_code("a = ['x' * 1000]\nfor _ in range(60): a = [a, a]\na").limit == "output"
    assert box.run_code("add(a)").error.name == "ValueError"
