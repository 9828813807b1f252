"""A Pydantic AI agent whose workspace is a sandbox. Needs `fumehood[pydantic-ai]`.

The model follows a script, so this needs no key. For a real one, pass its name to `Agent`.
"""

import asyncio

from pydantic_ai import Agent, RunContext
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from fumehood import Policy
from fumehood.integrations.pydantic_ai import FumehoodWorkspace


def scripted(messages, info):
    """It runs the prompt as a command, and answers with what that printed."""
    last = messages[-1].parts[-1]
    if isinstance(last, ToolReturnPart):
        return ModelResponse([TextPart(last.content)])
    return ModelResponse([ToolCallPart("shell", {"command": last.content})])


async def shell(ctx: RunContext, command: str) -> str:
    """Run a line of bash."""
    result = await ctx.workspace.run(command, shell=True, timeout=60)
    return f"exit {result.exit_code}: {result.stdout}{result.stderr}".strip()


async def main():
    async with FumehoodWorkspace(Policy.from_dict({"commands": {"deny": ["git push"]}})) as sandboxes:
        agent = Agent(FunctionModel(scripted), tools=[shell], capabilities=[sandboxes])
        first = await agent.run("seq 100 > numbers")
        print(
            "Same conversation:",
            (await agent.run("wc -l numbers", message_history=first.all_messages())).output,
        )
        print("New conversation:", (await agent.run("wc -l numbers")).output)
        print("Refused:", (await agent.run("git push")).output)


asyncio.run(main())
