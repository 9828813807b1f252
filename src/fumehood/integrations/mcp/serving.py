"""Serve a set of tools on stdin and stdout, to clients of the current protocol and of the older ones."""

from typing import Any, Protocol

from mcp import MCPError
from mcp.server import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.types import (
    INTERNAL_ERROR,
    CallToolRequestParams,
    CallToolResult,
    InputRequiredResult,
    ListToolsResult,
    Tool,
)
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from fumehood import FumehoodError, __version__
from fumehood.integrations.mcp.content import failure
from fumehood.integrations.mcp.questions import Context, Questions


class Toolset(Protocol):
    instructions: str

    async def refresh(self) -> None: ...

    def tools(self) -> list[Tool]: ...

    async def call(self, name: str, arguments: dict[str, Any]) -> CallToolResult: ...


async def serve(toolset: Toolset, questions: Questions) -> None:
    """Until the client closes our input."""
    handlers = _Handlers(toolset, questions)
    server: Server[Any] = Server(
        "fumehood",
        version=__version__,
        instructions=toolset.instructions,
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
        on_subscriptions_listen=ListenHandler(handlers.bus),
    )
    options = server.create_initialization_options(NotificationOptions(tools_changed=True))
    try:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, options)
    finally:
        await questions.close()


class _Handlers:
    def __init__(self, toolset: Toolset, questions: Questions) -> None:
        self._toolset, self._questions = toolset, questions
        self._listed: list[Tool] | None = None
        self.bus = InMemorySubscriptionBus()

    async def list_tools(self, context: Context, params: object) -> ListToolsResult:
        try:
            await self._toolset.refresh()
        except (FumehoodError, OSError) as error:
            raise MCPError(INTERNAL_ERROR, str(error)) from None
        self._listed = self._toolset.tools()
        return ListToolsResult(tools=self._listed)

    async def call_tool(
        self, context: Context, params: CallToolRequestParams
    ) -> CallToolResult | InputRequiredResult:
        result = await self._questions.call(context, params, self._perform)
        if self._listed is not None and self._listed != self._toolset.tools():
            self._listed = None
            if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                await self.bus.publish(ToolsListChanged())
            else:
                await context.session.send_tool_list_changed()
        return result

    async def _perform(self, name: str, arguments: dict[str, Any]) -> CallToolResult:
        """A refusal or a mistake is a result, so that the model can read it."""
        try:
            return await self._toolset.call(name, arguments)
        except (FumehoodError, OSError, ValueError) as error:
            return failure(str(error))
