import json
import os
from pathlib import Path

import pytest

from fumehood import Policy, Sandbox

THREE = "[meet(n) for n in range(3)]"
CONCURRENT = [
    "await asyncio.gather(meet(0), meet(1), meet(n=2))",
    f"await asyncio.gather(*{THREE})",
    f"tasks = {THREE}\nawait asyncio.gather(*tasks)",
    "tasks = []\nfor n in range(3):\n    tasks.append(meet(n))\nawait asyncio.gather(*tasks)",
    "tasks = [asyncio.create_task(meet(n)) for n in range(3)]\n[await task for task in tasks]",
    "a, b, c = meet(0), meet(1), meet(2)\nawait asyncio.gather(a, b, c)",
    "by = {n: meet(n) for n in echo([0, 1, 2])}\nawait asyncio.gather(*by.values())",
    "pairs = [(echo(n), meet(n)) for n in range(3)]\n"
    "await asyncio.gather(*(call for n, call in pairs if n >= 0))",
    "await asyncio.gather(*map(meet, range(3)))",
    f"from asyncio import gather as g, run\nasync def main():\n    return await g(*{THREE})\nrun(main())",
    f"sorted([await each for each in asyncio.as_completed({THREE})])",
    "async with asyncio.TaskGroup() as group:\n    ts = [group.create_task(meet(n)) for n in range(3)]\n"
    "[t.result() for t in ts]",
    "async def limited(call):\n    return await call\n"
    "await asyncio.gather(*[limited(meet(n)) for n in range(3)])",
    "def start(n):\n    return meet(n)\nawait asyncio.gather(*[start(n) for n in range(3)])",
    "table = {'m': meet}\nawait asyncio.gather(*[table['m'](n) for n in range(3)])",
    "await asyncio.gather(*[asyncio.to_thread(meet, n) for n in range(3)])",
    "import concurrent.futures as f\nlist(f.ThreadPoolExecutor(3).map(meet, range(3)))",
    "import multiprocessing as m\nwith m.get_context('fork').Pool(3) as p: r = p.map(meet, range(3), 1)\nr",
]
PLAIN = {
    "import json\nr = echo('a')\nisinstance(r, str), json.dumps(r), echo() is None": (True, '"a"', True),
    "r = add(1)\nkind = type(r).__name__\nr = add(2)\nkind, await r": ("int", 3),
    "await add(add(1), b=add(2))": 5,
    "async def main():\n    x = add(1)\n    return x + await add(x)\nasyncio.run(main())": 5,
    "for t in [add(1)]: first = t + 0\nfor t in [add(2)]: second = await t\nfirst, second": (2, 3),
    "import subprocess\nsubprocess.run(echo(['true'])).returncode": 0,
    "await asyncio.wait_for(add(1), echo(30))": 2,
    "calls = {'x': add.aio(1)}\nawait eval(\"calls['x']\"), await asyncio.sleep(0, add.sync(2))": (2, 3),
    "sum(await asyncio.gather(*[add(n, 0) for n in range(300)]))": 44850,
    "len(echo('é' * 1_000_000))": 1_000_000,
    "echo([b'\\xff', 2**70, {'a': 1.5}])": [b"\xff", 2**70, {"a": 1.5}],
    "draw_it(Point(x=1, colour=Colour.BLUE))": {"points": [{"x": 1, "colour": "blue"}], "title": None},
    "import inspect\nadd.__doc__, list(inspect.signature(add).parameters)": ("Add two numbers.", ["a", "b"]),
}


@pytest.mark.once
@pytest.mark.parametrize("code", CONCURRENT)
def test_calls_run_at_the_same_time(shared, code):
    result = shared.run_code(f"import asyncio\n{code}")
    assert (result.error, result.value) == (None, [0, 1, 2])


@pytest.mark.once
@pytest.mark.parametrize("code", PLAIN)
def test_a_call_that_is_not_awaited_gives_its_value(shared, code):
    result = shared.run_code(f"import asyncio\n{code}")
    assert (result.error, result.value) == (None, PLAIN[code])


def test_each_driver_runs_tools_together_and_reports_denials(run, host):
    assert run(f"import asyncio\nawait asyncio.gather(*{THREE})").value == [0, 1, 2]
    result = run("note('kind')\ntry: note('rude')\nexcept Denied as d: seen = d.rule, d.reason\nseen")
    (denial,) = result.denials
    assert result.value == ("tools.note.when", denial.reason)
    assert host.sent == ["kind"]
    assert not run("1").denials


@pytest.mark.once
def test_errors_keep_their_name_and_hide_the_host(shared):
    error = shared.run_code("fail()").error
    assert (error.name, error.message) == ("OutOfStock", "no more")
    assert error.traceback.count("File ") == 1
    assert shared.run_code("try: fail()\nexcept LookupError as e: r = isinstance(e, ToolError)\nr").value
    for code, name, said in [
        ("add(1, 2, 3)", "TypeError", "takes 2 arguments"),
        ("add(1, a=2)", "TypeError", "two values"),
        ("add('x')", "Denied", "does not fit"),
        ("echo(object())", "TypeError", "plain data"),
        ("echo('x' * 5_000_000)", "ValueError", "bytes"),
    ]:
        error = shared.run_code(code).error
        assert error.name == name and said in error.message


@pytest.mark.once
def test_a_task_that_one_cell_starts_can_be_awaited_in_the_next(shared):
    assert shared.run_code("import asyncio\ntask = asyncio.create_task(add(4))").ok
    assert shared.run_code("await task").value == 5


def test_the_sandboxs_narrower_policy_decides(hosted):
    narrower = Policy.from_dict({"tools": {"add": {"tier": 0, "when": "args.a < 5"}}})
    host, box = hosted(policy=narrower)
    assert box.run_code("add(1)").value == 2
    assert box.run_code("add(7)").denials[0].rule == "tools.add.when"
    assert box.run_code("note('x')").error.name == "NameError"
    assert box.run_code("type(add)('note', 'note', '', '')('x')").error.name == "Denied"
    assert (host.sent, host.session.call("add", {"a": 7})) == ([], 8)
    assert "untrusted" in host.session.labels


@pytest.mark.once
def test_calls_are_recorded_under_the_sandbox(hosted):
    _, box = hosted()
    box.run_code("add(40, 2)")
    lines = [line for log in Path(os.environ["FUMEHOOD_HOME"]).glob("audit/*.jsonl") for line in log.open()]
    ours = [
        each for each in map(json.loads, lines) if (each.get("sandbox"), each["action"]) == (box.id, "tool")
    ]
    assert [each["event"] for each in ours] == ["decision", "outcome"]
    assert ours[0]["what"] == {"tool": "add", "arguments": {"a": 40, "b": 2}}


@pytest.mark.once
def test_results_and_errors_are_scrubbed_of_secrets(hosted, monkeypatch):
    monkeypatch.setenv("CANARY", secret := f"canary-{os.urandom(8).hex()}")
    pinned = {"allow": ["api.test"], "hosts": {"api.test": "127.0.0.1"}}
    host, box = hosted(network=pinned, secrets={"TOKEN": {"from": "env:CANARY", "hosts": ["api.test"]}})
    host.gate.tool(lambda: {secret: [secret, secret.encode()]}, name="leak", tier=0)
    host.gate.tool(lambda: {}[secret], name="spill", tier=0)
    code = "try: spill()\nexcept KeyError as e: seen = repr((leak(), str(e)))[::-1]\nseen"
    assert secret not in box.run_code(code).value[::-1]
    assert secret in host.session.call("leak")


@pytest.mark.once
def test_later_tools_appear_and_awkward_names_are_respelled(hosted):
    host, box = hosted()
    assert box.run_code("add = 'mine'").ok
    for name in ("import", "a.b", "a_b"):
        host.gate.tool(lambda said=name: said, name=name, tier=0)
    host.gate.tool(lambda: object(), name="opaque", tier=0)
    assert box.run_code("import_(), a_b(), a_b_(), add").value == ("import", "a_b", "a.b", "mine")
    assert "cannot cross" in box.run_code("opaque()").error.message


@pytest.mark.once
def test_tools_stay_out_of_snapshots(hosted, tmp_path):
    _, box = hosted()
    box.run_code("import asyncio\nx = add(1)\nasync def later(): return await asyncio.sleep(0, x)")
    report = box.snapshot(tmp_path / "saved")
    assert (report.variables, report.skipped) == (("asyncio", "later", "x"), {})
    with Sandbox() as bare:
        bare.restore(tmp_path / "saved")
        assert bare.run_code("await later(), 'add' in dir()").value == (2, False)
