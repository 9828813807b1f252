"""`fumehood mcp`, driven by the official client."""

import asyncio
import base64
import subprocess
import sys
from pathlib import Path

import pytest
from parts import eventually, processes_with

pytestmark = pytest.mark.once
EXAMPLES = Path(__file__).parents[3] / "examples"
KEY = "AKIA" + "Q7ZP4XW2M6RT3JVB"


@pytest.mark.asyncio
async def test_commands_cells_and_files(connect, workspace, canary, marker):
    async def said(tool, is_error=False, **arguments):
        result = await client.call_tool(tool, arguments)
        assert result.is_error == is_error, result
        return result.content[0].text

    policy = {"files": {"deny": [".env"]}, "filters": {"output": ["secrets"]}, "commands": {"ask": ["rm"]}}
    async with connect(**policy) as client:
        assert client.protocol_version == "2026-07-28"
        names = [tool.name for tool in (await client.list_tools()).tools]
        assert names == ["run_command", "run_code", "read_file", "write_file", "list_files"]

        await said("write_file", path="a/b.txt", content="héllo")
        assert (workspace / "a/b.txt").read_text() == "héllo"
        assert await said("read_file", path="a/b.txt") == "héllo"
        assert await said("list_files", recursive=True) == "a/\na/b.txt"
        assert await said("run_command", command="cat b.txt -", cwd="a", stdin="!") == "héllo!"
        assert (
            await said("run_command", True, command="echo no >&2; exit 3") == "[stderr]\nno\n[exit status 3]"
        )
        assert "time limit" in await said("run_command", True, command="sleep 60", timeout=0.1)
        assert await said("run_code", code="x = 40") == "[no output]"
        assert await said("run_code", code="x + 2") == "42"
        assert "\\ud800" in await said("run_code", True, code="raise ValueError('\\ud800')")
        assert len(await said("run_code", code="print('a ' * 100_000)")) < 101_000

        plot = await client.call_tool("run_code", {"code": "import matplotlib.pyplot as p; p.plot([1]);"})
        assert base64.b64decode(plot.content[1].data).startswith(b"\x89PNG")
        await said("write_file", path="p.png", content=plot.content[1].data, encoding="base64")
        assert (await client.call_tool("read_file", {"path": "p.png"})).content == plot.content[1:]

        assert canary.read_text() not in await said("read_file", True, path=str(canary))
        assert "denied by files.deny" in await said("write_file", True, path=".env", content="")
        assert "`command`" in await said("run_command", True)
        assert "no tool 'nope'" in await said("nope", True)
        assert "approvals.queue = true" in await said("run_command", True, command="rm a/b.txt")
        assert (workspace / "a/b.txt").exists()

        (workspace / "long").write_text(" " * 99_990 + KEY + " end")
        first, second = (
            await said("read_file", path="long"),
            await said("read_file", path="long", offset=100_000),
        )
        assert "go on with offset 100000" in first and second.endswith(" end")
        assert "[REDACTED" in first and KEY[:8] not in first and KEY[-8:] not in second

        call = asyncio.create_task(said("run_command", command=f"exec -a {marker} sleep 100"))
        await asyncio.to_thread(eventually, lambda: processes_with(marker))
        call.cancel()
        await asyncio.to_thread(eventually, lambda: not processes_with(marker))
        assert await said("run_code", code="x") == "40"


@pytest.mark.asyncio
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_only_a_clear_yes_approves_and_only_once(connect, user, workspace, mode):
    command = {"command": "tee -a runs", "stdin": "x"}
    async with connect(
        commands={"ask": ["tee"]}, client={"mode": mode, "elicitation_callback": user}
    ) as client:
        assert (client.protocol_version == "2026-07-28") == (mode == "auto")
        for reply, approves in (
            (("accept", {"approve": True}), True),
            (("accept", {"approve": False}), False),
            (("accept", {"approve": "true"}), False),
            (("accept", {"approve": 1}), False),
            (("accept", None), False),
            (("decline", {"approve": True}), False),
            (("cancel", None), False),
        ):
            user.replies.append(reply)
            assert (await client.call_tool("run_command", command)).is_error != approves
            assert not user.replies
    assert (workspace / "runs").read_text() == "x"
    assert 'command = "tee -a runs"' in user.questions[0] and "commands.ask" in user.questions[0]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--wrap"], "name the server"),
        (["--", "server"], "add --wrap"),
        (["--workspace", "missing"], "No such file or directory: 'missing'"),
    ],
)
def test_mistakes_on_the_command_line(fumehood, arguments, complaint):
    done = fumehood("mcp", *arguments)
    assert (done.returncode, done.stdout) == (125, "") and complaint in done.stderr


def test_a_missing_extra_is_named(program):
    process = program("sys.modules['mcp'] = None; from fumehood.cli import main; sys.exit(main(['mcp']))")
    assert "fumehood[mcp]" in process.communicate()[1] and process.returncode == 125


@pytest.mark.parametrize(
    ("example", "lines"),
    [
        ("mcp_server.py", ["run_command: 2 numbers.txt", "run_code: 42"]),
        ("mcp_guard.py", ["tools: read_note delete_note\n", "\ndeleted old\n", "(shopping): denied by"]),
    ],
)
def test_examples(example, lines):
    done = subprocess.run([sys.executable, EXAMPLES / example], capture_output=True, text=True)
    assert all(line in done.stdout for line in lines), done
