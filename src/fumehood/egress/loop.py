"""The one background event loop, which serves every sandbox's connections. It starts on first use."""

import asyncio
import os
import threading
from functools import cache

_starting = threading.Lock()


def background() -> asyncio.AbstractEventLoop:
    with _starting:
        return _loop_of(os.getpid())  # A fork inherits the loop, and not its thread.


def is_current() -> bool:
    return asyncio._get_running_loop() is background()


@cache
def _loop_of(pid: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.SelectorEventLoop()
    threading.Thread(target=loop.run_forever, name="fumehood-egress", daemon=True).start()
    return loop
