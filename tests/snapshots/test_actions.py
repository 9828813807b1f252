"""A snapshot as an action: its limits, its turn, its record and its asyncio form."""

import asyncio
import json
import os
from pathlib import Path

import pytest

from fumehood import AsyncSandbox, SandboxError

SLOW_TO_SAVE = (
    "import time\nclass Slow:\n    def __reduce__(self): open('begun', 'w'); time.sleep(60)\nx = Slow()"
)
SLOW_TO_LOAD = "import time\nclass Slow:\n    def __reduce__(self): return time.sleep, (60,)\nx = Slow()"


def test_the_time_limit_stops_both_and_keeps_the_state(box, sandbox, saved, value):
    value(box, SLOW_TO_LOAD + "; rest = bytes(5 << 20)")
    box.snapshot(saved)
    hurried = sandbox(limits={"time": "1s"})
    value(hurried, "kept = 1")
    with pytest.raises(SandboxError, match=r"restore failed.*time limit"):
        hurried.restore(saved)
    value(hurried, SLOW_TO_SAVE)
    with pytest.raises(SandboxError, match=r"snapshot failed.*time limit"):
        hurried.snapshot(saved)
    assert value(hurried, "kept") == 1


def test_an_interpreter_that_dies_meanwhile(box, saved, value):
    value(box, "import os\nclass Fatal:\n    def __reduce__(self): os._exit(3)\nx = Fatal()")
    with pytest.raises(SandboxError, match="status 3, and the interpreter ended"):
        box.snapshot(saved)
    assert box.run_code("1").state_lost and os.listdir(saved.parent) == []


def test_a_malformed_report_is_an_error(box, saved, value):
    value(box, "import json; json.dumps = lambda _: '[]'")
    with pytest.raises(SandboxError, match="malformed report"):
        box.snapshot(saved)
    assert box.run_code("1").state_lost and box.snapshot(saved).variables == ()


def test_output_meanwhile_does_no_harm(carried, value):
    box, _, _ = carried(
        "class Loud:\n    def __reduce__(self): print('x' * 2_000_000); return print, ('y' * 2_000_000,)\n"
        "loud = Loud(); rest = bytes(2 << 20)"
    )
    assert value(box, "loud, len(rest)") == (None, 2 << 20)


def test_each_is_one_audited_action(box, saved, value):
    value(box, "x = 1")
    box.snapshot(saved), box.restore(saved)
    logs = sorted(Path(os.environ["FUMEHOOD_HOME"]).glob("audit/*.jsonl"))
    records = [json.loads(line) for log in logs for line in log.read_text().splitlines()]
    ours = [record for record in records if record.get("sandbox") == box.id][4:]
    assert [record["action"] for record in ours] == ["snapshot"] * 2 + ["restore"] * 2
    assert (ours[0]["what"], ours[1]["variables"]) == ({"path": str(saved)}, 1)


def test_asyncio_takes_turns_and_cancels(saved):
    async def main():
        async with AsyncSandbox() as box, AsyncSandbox() as one, AsyncSandbox() as two:
            _, report, _ = await asyncio.gather(
                box.run_code("import time; time.sleep(0.1); a = 1"),
                box.snapshot(saved),
                box.run_code("b = 2"),
            )
            assert report.variables == ("a", "time")
            assert await asyncio.gather(one.restore(saved), two.restore(saved)) == [report] * 2

            await box.run_code(SLOW_TO_SAVE)
            task = asyncio.create_task(box.snapshot(saved))
            await box.run("until [ -e begun ]; do sleep 0.01; done")
            task.cancel()
            await asyncio.wait([task])
            assert task.cancelled() and (await box.run_code("a + b")).value == 3
            assert await one.restore(saved) == report and os.listdir(saved.parent) == [saved.name]

    asyncio.run(main())
