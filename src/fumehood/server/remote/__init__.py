"""The server's end of the `remote` back end, whose protocol `backends.remote.messages` describes.

No frame of a client reaches a guest. A stand-in reads each request, and `errands` does it as the real
sandbox's own action, through the tenant's gate, limits, filters and log.
"""

import asyncio

from fastapi import FastAPI, WebSocket

from fumehood.backends.remote.messages import PATH
from fumehood.server.access import needs
from fumehood.server.remote.conversation import Conversation


@needs("sandboxes")
async def remote(websocket: WebSocket) -> None:
    conversation = Conversation(websocket, remote.need)  # type: ignore[attr-defined]
    try:
        if await asyncio.create_task(conversation.begin()):  # A request is in flight while its task runs.
            await conversation.carry_on()
    finally:
        await conversation.end()


def install(app: FastAPI) -> None:
    app.add_api_websocket_route(PATH, remote)
