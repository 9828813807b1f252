import math
import os
from datetime import UTC, datetime
from functools import partial

import pytest
from parts import need_program

from fumehood import Denied, Unsupported

once = pytest.mark.once


@pytest.fixture
def js(shared):
    need_program("node")
    return partial(shared.run_code, language="javascript")


@pytest.fixture
def bash(shared):
    return partial(shared.run_code, language="bash")


@once
@pytest.mark.parametrize(
    ("cells", "value"),
    [
        (["const a = 1; let b; class C {}", "let a = 2; const b = 3; class C {}", "a + b + C.name"], "5C"),
        (["function f() { return g() }\nfunction g() { return 1 }", "function g() { return 2 }", "f()"], 2),
        (["const { p, q: [r = 2, ...s] } = { p: 1, q: [] }\n;[p, r, s]"], [1, 2, []]),
        (["for (var i = 0; i < 3; i++) {}\nfor (var k in { z: 1 }) {}", "[i, k]"], [3, "z"]),
        (["{ let own = 1 }", "typeof own"], "undefined"),
        (["let u = 1", "let u", "u"], None),
        (["const early = hoisted()\nfunction hoisted() { return 7 }early"], 7),
        (["import { sep } from 'path'", "sep + require('os').EOL + (await import('path')).sep"], "/\n/"),
        (["require('fs').writeFileSync('m.mjs', 'export default 5')", "import m from './m.mjs'\nm //"], 5),
        (["const fetch = 1, crypto = 2", "fetch + crypto"], 3),
        (["async function main() { return await add(1) }\nmain()"], 2),
        (["await Promise.all([meet(0), meet({ n: 1 }), meet(2)])"], [0, 1, 2]),
        (["(await Promise.all(Array.from({ length: 200 }, (_, n) => add(n, 0)))).length"], 200),
        (["(await draw_it({ point: { x: 1 } })).points"], [{"x": 1, "colour": "red"}]),
        (["(await echo('é'.repeat(1e6))).length"], 10**6),
        (["await note('rude').catch((e) => [e instanceof Denied, e.rule])"], [True, "tools.note.when"]),
        (["await fail().catch((e) => [e.name, e.message])"], ["OutOfStock", "no more"]),
        (["let late; add(1).then((n) => { late = n }); 0", "late"], 2),
    ],
)  # fmt: skip
def test_javascript_cells(js, cells, value):
    results = list(map(js, cells))
    assert [result.error for result in results] == [None] * len(cells)
    assert results[-1].value == value


@once
def test_javascript_values_output_and_errors(js):
    data = [None, -(2**70), 2**60, math.inf, "é😀", b"\xff", {"a": [1.5]}, datetime(2020, 1, 2, tzinfo=UTC)]
    assert js("given", inputs={"given": data}).value == data
    assert js("const loop = {}; loop.loop = loop; loop").value.startswith("<ref")
    result = js("console.log('x'.repeat(300000)); console.error('e')\n\nnull.x")
    assert (len(result.stdout), result.stderr, result.error.name) == (300001, "e\n", "TypeError")
    assert ":3:" in result.error.traceback and "kernel" not in result.error.traceback
    assert js("let = = 1").error.name == "SyntaxError"
    assert js("await new Promise(() => setTimeout(() => { throw new RangeError('r') }))").error.message == "r"
    assert "nothing can settle" in js("await new Promise(() => {})").error.message
    assert js("process.exit(0)").ok
    assert js("given.length").value == len(data)


@once
def test_javascript_timeouts(hosted):
    need_program("node")
    host, box = hosted()
    js = partial(box.run_code, language="javascript")
    js("const kept = 1")
    for code in ("while (true) {}", "await hold(); await note('after')"):
        result = js(code, timeout=0.3)
        assert (result.error.name, result.state_lost) == ("TimeoutError", False)
    host.release.set()
    assert (js("await add(kept)").value, host.sent) == (2, [])
    assert js("await 0; while (true) {}", timeout=0.1).state_lost
    assert js("[typeof kept, await add(1)]").value == ["undefined", 2]


@once
def test_a_missing_node_is_named(sandbox):
    box = sandbox(env={"set": {"PATH": "/nowhere"}})
    with pytest.raises(Unsupported, match=r"Node\.js"):
        box.run_code("1", language="javascript")
    assert box.run_code("1").value == 1


@once
def test_bash_keeps_its_state_whatever_ends_a_cell(bash):
    assert bash("mkdir -p d; cd d; declare -A m=([k]=v); f() { echo $1 $x; }", inputs={"x": "it's\n$y"}).ok
    for code, status in [
        ("g() { exit 3; echo no; }; g; echo no", 3),
        ("set -e\ng() { false; echo no; }\ng\necho no", 1),
        ("set -u\n: $unset\necho no", 1),
        ("echo 'open", 2),
        ("cat; (exit 4)", 4),
        ("set -e; false || true; (false; echo no) || exit 0", None),
        ("", 0),
    ]:
        result = bash(code)
        assert (result.exit_code, result.stdout) == ((0, "no\n") if status is None else (status, ""))
    for code in ("while :; do :; done", "g() { while :; do sleep 60; done; }; g; echo no"):
        result = bash(code, timeout=0.2)
        assert (result.limit, result.stdout, result.state_lost) == ("time", "", False)
    result = bash("false; f ${m[k]}; basename $PWD $unset")
    assert (result.stdout, result.stderr) == ("v it's $y\nd\n", "")


@once
def test_bash_tools_are_commands(bash):
    code = """add a=1 b=2; add '{"a": 4}'; add 6; draw_it point='{"x": 1}'; note text=007"""
    assert bash(code).stdout == '3\n5\n7\n{"points": [{"x": 1, "colour": "red"}], "title": null}\n'
    assert bash("seq 3 | xargs -P3 -n1 meet | sort").stdout == "1\n2\n3\n"
    refused, failed = bash("note text=rude"), bash("fail")
    assert (refused.exit_code, refused.denials[0].rule) == (126, "tools.note.when")
    assert (failed.exit_code, failed.stderr) == (1, "fail: OutOfStock: no more\n")


@once
def test_bash_cells_meet_the_command_rules(sandbox):
    box = sandbox(commands={"deny": ["touch"]})
    with pytest.raises(Denied, match="touch"):
        box.run_code("true && touch made", language="bash")
    assert box.run_code("ls", language="bash").stdout == ""


@once
def test_a_policy_restricts_and_adds_languages(sandbox):
    need_program("perl")
    box = sandbox(code={"languages": ["perl"], "interpreters": {"perl": "perl -l"}})
    result = box.run_code("print $ENV{n} * 2; exit 3", language="perl", inputs={"n": 21})
    assert (result.stdout, result.exit_code) == ("42\n", 3)
    assert box.run_code("1 while 1", language="perl", timeout=0.2).limit == "time"
    with pytest.raises(Denied, match=r"code\.languages"):
        box.run_code("1")
    with pytest.raises(Unsupported, match="python, javascript, bash, perl"):
        box.run_code("1", language="cobol")


@pytest.mark.parametrize("preset", ["standard", "untrusted"])
@pytest.mark.parametrize("backend", ["auto", "landlock"])
def test_each_language_calls_tools_on_each_back_end(hosted, backend, preset):
    need_program("node")
    waived = ["PRIV-3"] * (os.geteuid() == 0) + ["FS-3", "FS-5", "FS-6", "FS-7", "FS-8", "NET-2"]
    _, box = hosted(backend=backend, extends=preset, accept_unenforced=waived * (backend == "landlock"))
    assert box.run_code("add(1) + await add(1)").value == 4
    assert box.run_code("await add(1)", language="javascript").value == 2
    assert box.run_code("add a=1", language="bash").stdout == "2\n"
