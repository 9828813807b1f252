"""Use a sandbox through the official MCP client. Needs `pip install 'fumehood[mcp]'`."""

import asyncio
import sys

from mcp import Client, StdioServerParameters

from fumehood.state import state_path


async def main():
    command = StdioServerParameters(
        command=sys.executable,
        args=["-m", "fumehood", "mcp", "--scratch"],
        env={"FUMEHOOD_HOME": state_path()},  # A client passes on few variables.
    )
    async with Client(command) as client:
        for tool, arguments in (
            ("write_file", {"path": "numbers.txt", "content": "40\n2\n"}),
            ("run_command", {"command": "wc -l numbers.txt"}),
            ("run_code", {"code": "sum(map(int, open('numbers.txt')))"}),
        ):
            print(f"{tool}:", (await client.call_tool(tool, arguments)).content[0].text)


asyncio.run(main())
