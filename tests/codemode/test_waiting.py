"""Time limits, cancelling and closing, while a cell waits for a tool or a person."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from parts import eventually

from fumehood import AsyncSandbox, SandboxError
from fumehood.sandbox import execution, toolcalls

pytestmark = pytest.mark.once


@pytest.mark.parametrize("code", ["hold()", "await hold()"])
def test_a_tool_that_hangs_ends_at_the_limit_and_its_answer_is_dropped(run, host, code):
    run("import asyncio; x = add(1)")
    result = run(code, timeout=0.3)
    assert (result.limit, result.state_lost) == ("time", False)
    host.release.set()
    assert run("[add(x), await add(x, 2)]").value == [3, 4]


def test_the_clock_stops_for_a_person(hosted, monkeypatch):
    monkeypatch.setattr(execution, "SLACK", 0.1)
    host, box = hosted(lambda request: time.sleep(1.3) or True)
    box.run_code("add(1)")
    result = box.run_code("print(send('bo'))\nwhile True: pass", timeout=1)
    assert (result.stdout, result.limit, host.sent) == ("sent\n", "time", ["bo"])


def test_questions_cannot_keep_a_cell_alive(hosted):
    _, box = hosted(lambda request: request.over.wait(), approvals={"timeout": 0.2})
    assert box.run_code("while True:\n  try: send('bo')\n  except Denied: pass", timeout=0.2).limit == "time"


def test_a_question_ends_with_its_cell(hosted):
    asked, may_answer = [], threading.Event()
    host, box = hosted(lambda request: asked.append(request) or may_answer.wait(60))

    def give_up(text):
        if asked:
            raise InterruptedError

    code = "import threading, time\ndef talk():\n  while True: print(); time.sleep(0.05)\n"
    code += "threading.Thread(target=talk).start()\nsend('bo')"
    with pytest.raises(InterruptedError):
        box.run_code(code, on_stdout=give_up)
    assert asked[0].over.wait(20)
    may_answer.set()
    assert (box.run_code("add(1)").value, host.sent) == (2, [])


def test_closing_does_not_wait_for_a_tool(hosted):
    host, box = hosted()
    with ThreadPoolExecutor() as pool:
        cell = pool.submit(box.run_code, "hold()")
        assert host.entered.wait(20)
        box.close()
        with pytest.raises(SandboxError, match="closed"):
            cell.result(20)


def test_cancelling_and_closing_under_asyncio(host):
    async def main():
        async with AsyncSandbox(session=host.session) as box:
            cell = asyncio.create_task(box.run_code("x = 1; hold()"))
            assert await asyncio.to_thread(host.entered.wait, 20)
            cell.cancel()
            return await box.run_code("add(x)")

    assert asyncio.run(asyncio.wait_for(main(), 30)).value == 2


def test_a_tool_may_use_the_sandbox_but_not_the_waiting_interpreter(hosted):
    host, box = hosted()
    host.gate.tool(lambda: box.files.write("f", "hi") or box.run("cat f").stdout, name="work", tier=0)
    host.gate.tool(lambda: box.run_code("1"), name="reenter", tier=0)
    assert box.run_code("work()").value == "hi"
    assert "waiting for that tool" in box.run_code("reenter()").error.message


def test_a_call_between_cells_fails(hosted):
    host, box = hosted()
    box.run_code(
        "import os, threading, time\n"
        "def late():\n"
        "    while not os.path.exists('go'): time.sleep(0.01)\n"
        "    try: note('late')\n"
        "    except ToolError as e: open('said', 'w').write(str(e))\n"
        "threading.Thread(target=late).start()"
    )
    box.files.write("go", "")
    assert "only while a cell runs" in eventually(lambda: box.run("cat said").stdout)
    assert not host.sent


def test_a_flood_of_denials_stops_the_cell(hosted, monkeypatch):
    monkeypatch.setattr(toolcalls, "MOST_REFUSALS", 150)
    _, box = hosted()
    result = box.run_code("x = 1\nwhile True:\n  try: note('rude')\n  except Denied: pass")
    assert (result.limit, result.error.name, len(result.denials)) == ("denials", "Denied", 100)
    assert box.run_code("add(x)").value == 2


def test_a_malformed_request_is_answered_with_an_error(hosted):
    host, box = hosted()
    code = """
from fumehood.guest import calling, tools
line = calling.connect(tools.toolbox.door)
[calling.ask(line, request + b"\\n") or calling.hear(line)[:9] for request in requests]"""
    requests = [b"", b"\x80\x04K\x01.", b"[1,2,3]", b'["note",[],{"set":[]}]', b"[" * 100_000]
    requests.append(b'["echo",' + b"[" * 200 + b"]" * 200 + b",null]")
    refused = [b'["nope",[],null]', b'["note",["rude"],null]', b'["note",[],{"dict":[1,2]}]']
    result = box.run_code(code, inputs={"requests": requests + refused})
    assert result.value == [b'["error",'] * len(requests) + [b'["denied"'] * len(refused)
    assert not host.sent
