"""`run_code` and contexts, through E2B's SDK."""

import asyncio
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from types import SimpleNamespace

import pytest
from parts import eventually, need_program

embedded = pytest.mark.parametrize("stores", ["embedded"])
SECRET = "ada.lovelace@example.com"


@pytest.fixture
def under(sdk, join):
    """A sandbox of a tenant with this policy."""

    def under(policy):
        sdk.aim(member := join(policy))
        return sdk.interpreter.Sandbox.create(), member

    return under


def printed(execution):
    return "".join(execution.logs.stdout)


def test_state_output_results_and_counts(box):
    first = box.run_code("import sys; x = 40; print('out \\u2028 é'); print('err', file=sys.stderr)")
    assert (printed(first), "".join(first.logs.stderr)) == ("out \u2028 é\n", "err\n")
    assert (first.results, first.error, first.execution_count) == ([], None, 1)
    second = box.run_code("display('shown'); x + 2")
    assert [(r.text, r.is_main_result) for r in second.results] == [("shown", False), ("42", True)]
    assert (second.text, second.execution_count) == ("42", 2)
    assert box.run_code("{'a': [1, float('nan')], (1, 2): None}").results[0].json == {
        "a": [1, None],
        "[1, 2]": None,
    }
    assert box.run_code("\n    import asyncio\n    await asyncio.sleep(0, 'slept')\n").text == "slept"
    assert box.run_code("x;").results == []
    error = box.run_code("x / 0").error
    assert (error.name, error.value, "x / 0" in error.traceback) == (
        "ZeroDivisionError",
        "division by zero",
        True,
    )


@pytest.mark.asyncio
async def test_output_comes_while_the_cell_runs(async_box):
    other, seen = await async_box.create_code_context(), []

    async def answer(message):
        seen.append(message.line)
        await async_box.run_code("open('go', 'w')", context=other)

    code = "import os, time\nprint('waiting')\nwhile not os.path.exists('go'): time.sleep(0.01)\n7"
    execution = await async_box.run_code(code, on_stdout=answer, on_result=seen.append, timeout=60)
    assert seen == ["waiting\n", *execution.results]
    assert execution.text == "7"


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import os; print(os.getenv('A'), os.getenv('B', ''))"),
        ("js", "console.log(process.env.A, process.env.B ?? '')"),
        ("bash", """sh -c 'echo "$A $B"'"""),
    ],
)
@embedded
def test_variables_last_for_their_cell(sdk, language, code):
    need_program("node")
    box = sdk.interpreter.Sandbox.create(envs={"A": "sandbox"})
    assert printed(box.run_code(code, language=language, envs={"A": "it's", "B": "$(b)"})) == "it's $(b)\n"
    assert printed(box.run_code(code, language=language)) == "sandbox \n"
    with pytest.raises(sdk.e2b.SandboxException, match=r"400.*cannot be the name of a variable"):
        box.run_code(code, language=language, envs={"a; b": ""})


@embedded
def test_languages(sdk, under):
    need_program("node")
    box, _ = under({"code": {"interpreters": {"sh": "sh"}}})
    box.run_code("let n = 1", language="javascript")
    (result,) = box.run_code("({n})", language="javascript").results
    assert (result.text, result.json, result.is_main_result) == ("{ n: 1 }", {"n": 1}, True)
    assert box.run_code("null.x", language="javascript").error.name == "TypeError"
    assert box.run_code("false", language="bash").error.value == "the cell ended with status 1"
    assert printed(box.run_code("echo $A", language="sh", envs={"A": "a"})) == "a\n"
    with pytest.raises(sdk.e2b.SandboxException, match=r"no language 'java'; use one of python, .*sh"):
        box.run_code("1", language="java")
    with pytest.raises(sdk.e2b.SandboxException, match="no language 'java'"):
        box.create_code_context(language="java")
    with pytest.raises(sdk.e2b.SandboxException, match="nothing lasts between sh cells"):
        box.create_code_context(language="sh")


@pytest.mark.parametrize("start", ["pass", "print()"])
@embedded
def test_a_timeout_interrupts_the_cell_and_keeps_the_state(sdk, box, start):
    box.run_code("import time; how = None")
    with pytest.raises(sdk.e2b.TimeoutException):
        box.run_code(f"try: {start}; time.sleep(300)\nexcept BaseException as e: how = type(e)", timeout=1)
    assert box.run_code("how.__name__", timeout=30).text == "KeyboardInterrupt"


@pytest.mark.asyncio
@embedded
async def test_cancelling_interrupts_the_cell(async_box):
    begun = asyncio.Event()
    code = "import time; x = 1; print(); time.sleep(300)"
    running = asyncio.create_task(async_box.run_code(code, on_stdout=lambda _: begun.set()))
    await begun.wait()
    running.cancel()
    assert (await async_box.run_code("x", timeout=30)).text == "1"


@embedded
def test_limits_are_the_cells_errors(under):
    box, _ = under({"limits": {"time": "1s", "output": "1KB"}})
    assert box.run_code("while True: pass").error.name == "TimeoutError"
    assert box.run_code("'x' * 2_000_000").error.name == "OutputLimitError"
    died = box.run_code("import os; os._exit(3)")
    assert (died.error.name, "its variables with it" in died.logs.stderr[0]) == ("InterpreterDied", True)


def test_a_sandbox_that_is_killed_says_so(sdk, box):
    with pytest.raises(sdk.e2b.TimeoutException, match="was killed"):
        box.run_code("import time; print(); time.sleep(300)", on_stdout=lambda _: box.kill())
    with pytest.raises(sdk.e2b.TimeoutException, match="was not found"):
        box.run_code("1")


def test_contexts(sdk, box):
    first, second = box.create_code_context(cwd="/home/user/new"), box.create_code_context("~/new", "bash")
    assert box.list_code_contexts()[-2:] == [first, second]
    assert [(c.language, c.cwd) for c in (first, second)] == [
        ("python", "/home/user/new"),
        ("bash", "/home/user/new"),
    ]
    assert printed(box.run_code("pwd", context=second)) == "/home/user/new\n"
    box.run_code("x = 'default'")
    box.run_code("import os; x = 'first'; os.chdir('/')", context=first)
    assert [box.run_code("x", context=context).text for context in (first, None)] == ["first", "default"]
    box.restart_code_context(first)
    again = box.run_code("import os; os.getcwd(), 'x' in dir()", context=first)
    assert (again.text, again.execution_count, again.logs.stderr) == ("('/home/user/new', False)", 1, [])
    box.remove_code_context(first)
    assert first not in box.list_code_contexts()
    for call in (box.remove_code_context, box.restart_code_context, lambda c: box.run_code("1", context=c)):
        with pytest.raises(sdk.e2b.NotFoundException):
            call(first)
    box.restart_code_context("python")
    assert box.run_code("x").error.name == "NameError"


@pytest.mark.asyncio
@embedded
async def test_contexts_are_bounded_and_a_failure_takes_no_room(sdk, async_box):
    for cwd in ("/usr/nowhere", "a\0"):
        with pytest.raises(sdk.e2b.SandboxException, match=r"^40[03]"):
            await async_box.create_code_context(cwd=cwd)
    made = [await async_box.create_code_context() for _ in range(16)]
    with pytest.raises(sdk.e2b.SandboxException, match="16 contexts"):
        await async_box.create_code_context()
    await async_box.restart_code_context(made[1])
    await async_box.remove_code_context(made[0])
    assert await async_box.create_code_context() in await async_box.list_code_contexts()


@embedded
def test_contexts_need_this_sandboxs_token(sdk, server, box):
    def status(token):
        headers = {"E2b-Sandbox-Id": box.sandbox_id, "E2b-Sandbox-Port": "49999"}
        headers |= {"E2B-Traffic-Access-Token": token} if token else {}
        return server.client().get("/contexts", headers=headers).status_code

    other = sdk.interpreter.Sandbox.create()
    assert [status(t) for t in (box.traffic_access_token, other.traffic_access_token, None)] == [
        200,
        502,
        401,
    ]


@embedded
def test_ipythons_dialect(box):
    code = """%matplotlib inline
name = 'a b'
text = '''
!not a command
'''
rest = (7
% 4)
for n in range(2):
    !echo {n} $name '$name' | awk '{{print}}'
lines = !echo x; echo y | awk '{print $1}'
%cd /tmp
!pwd
lines, rest, text"""
    execution = box.run_code(code)
    assert printed(execution) == "0 a b $name\n1 a b $name\n/tmp\n/tmp\n"
    assert execution.text == repr((["x", "y"], 3, "\n!not a command\n"))
    assert "line 3" in box.run_code("!true \\\n  really\n1 / 0").error.traceback
    script = box.run_code("%%bash\necho one\nexit 3")
    assert (printed(script), script.error.name) == ("one\n", "CalledProcessError")
    for unknown in ("%timeit 1", "%%sql\nselect 1"):
        error = box.run_code(unknown).error
        assert (error.name, "is not supported; there are !command" in error.value) == ("UsageError", True)


@embedded
def test_what_pip_installs_can_be_imported(box):
    wheel = BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "answer = 42")
        archive.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("tiny-1.dist-info/RECORD", "")
    other = box.create_code_context()
    box.run_code(f"open('tiny-1-py3-none-any.whl', 'wb').write({wheel.getvalue()!r})")
    execution = box.run_code("%pip install --no-index tiny-1-py3-none-any.whl\nimport tiny; tiny.answer")
    assert execution.text == "42", execution
    assert box.run_code("import tiny; tiny.answer", context=other).text == "42"


@pytest.mark.parametrize(
    "code", ["!touch a", "x = !touch a", "%%bash\ntouch a", "!cat <<END\n!touch a\n!END", "%pip install x"]
)
@embedded
def test_each_command_line_meets_the_rules(sdk, under, code):
    box, _ = under({"commands": {"deny": ["touch", "pip install"]}})
    with pytest.raises(sdk.e2b.SandboxException, match=r"403.*denied by commands"):
        box.run_code(code)
    assert printed(box.run_code("!ls; echo allowed")) == "allowed\n"


@embedded
def test_a_judged_line_takes_no_value_from_python(under):
    box, member = under({"commands": {"deny": ["touch"]}})
    assert box.run_code("rest = '; touch a'\n!echo {rest}").error.name == "UsageError"
    assert box.run_code("import os; os.path.exists('a')").text == "False"
    records = eventually(lambda: member.admin.get("/v1/records", params={"action": "run_code.shell"}).json())
    assert "echo {rest}" in json.dumps(records)


def test_an_approval_holds_a_command_line(under):
    box, member = under({"commands": {"ask": ["echo"]}})
    with ThreadPoolExecutor() as pool:
        running = pool.submit(box.run_code, "!echo approved")
        (pending,) = eventually(lambda: member.approver.get("/v1/approvals").json())
        assert not running.done()
        member.approver.post(f"/v1/approvals/{pending['id']}/approve", json={}).raise_for_status()
        assert printed(running.result()) == "approved\n"


@embedded
def test_a_filter_that_blocks_is_an_error_before_and_after_output_began(sdk, under):
    box, _ = under({"filters": {"output": [{"scan": "pii", "action": "block"}]}})
    with pytest.raises(sdk.e2b.SandboxException, match=r"403.*filters.output"):
        box.run_code(repr(SECRET))
    late = box.run_code(f"print('fine\\n' * 2000); {SECRET!r}")
    assert (late.error.name, late.results, "fine" in printed(late)) == ("Denied", [], True)


@embedded
def test_output_that_cannot_be_streamed_comes_at_the_end(under):
    box, _ = under({"filters": {"output": [{"scan": "code", "action": "block"}]}})
    assert box.run_code("print('one'); print('two')").logs.stdout == ["one\ntwo\n"]


@pytest.mark.asyncio
async def test_a_silent_answer_is_kept_alive(monkeypatch):
    from starlette.requests import Request

    from fumehood.server.e2b.interpreter.stream import EventStream

    sent, beaten = [], asyncio.Event()

    async def work(_):
        await beaten.wait()
        return b"last\n"

    async def send(message):
        sent.append(message.get("status") or message["body"])
        if len(sent) == 3:
            beaten.set()

    monkeypatch.setattr("fumehood.server.leases.PACE", 600)
    visit = SimpleNamespace(server=SimpleNamespace(database=None), key=SimpleNamespace(id="unchecked"))
    stream = EventStream(Request({"type": "http", "state": {"visit": visit}}, asyncio.Event().wait), work)
    stream.keep_alive = 0.01
    await stream({"type": "http"}, None, send)
    assert sent[:3] + sent[-2:] == [200, *[b'{"type": "keepalive"}\n'] * 2, b"last\n", b""]
