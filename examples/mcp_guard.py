"""Guard an MCP server, and drive it with the official client. Needs `pip install 'fumehood[mcp]'`."""

import asyncio
import sys
import tempfile
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

from fumehood.state import state_path

POLICY = """
[tools.read_note]
tier = 0

[tools.delete_note]
tier = 3
"""
SERVER = str(Path(__file__).resolve().with_name("mcp_notes.py"))


async def user(context, question):
    """A real client shows the question. This one agrees to lose only the old note."""
    print(question.message)
    return ElicitResult(action="accept", content={"approve": '"old"' in question.message})


async def main(policy):
    guard = ["-m", "fumehood", "mcp", "--policy", policy, "--scratch", "--read", SERVER, "--wrap"]
    command = StdioServerParameters(
        command=sys.executable,
        args=[*guard, "--", sys.executable, SERVER],
        env={"FUMEHOOD_HOME": state_path()},  # A client passes on few variables.
    )
    async with Client(command, elicitation_callback=user) as client:
        print("tools:", *(tool.name for tool in (await client.list_tools()).tools))
        for tool, name in (("read_note", "old"), ("delete_note", "old"), ("delete_note", "shopping")):
            result = await client.call_tool(tool, {"name": name})
            print(f"\n{tool}({name}):", result.content[0].text, end="\n\n")


with tempfile.TemporaryDirectory() as folder:
    Path(folder, "notes.toml").write_text(POLICY)
    asyncio.run(main(f"{folder}/notes.toml"))
