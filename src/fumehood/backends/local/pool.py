"""Fork servers, one for each set of preloaded modules and of toolchains. One that was killed is replaced."""

import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from fumehood.backends.local.diagnosis import explain
from fumehood.backends.local.forkserver import ForkServer, SetUpFailed
from fumehood.backends.local.system import Impossible
from fumehood.backends.plan import Plan
from fumehood.errors import PolicyError, Unsupported

T = TypeVar("T")
Server = TypeVar("Server", bound=ForkServer)
_Key = tuple[tuple[str, ...], tuple[str, ...]]


class Pool(Generic[Server]):
    def __init__(self, kind: type[Server]) -> None:
        self.running: dict[_Key, Server] = {}
        self.owner = os.getpid()
        self._kind = kind
        self._lock = threading.Lock()

    def use(self, plan: Plan, work: Callable[[Server], T]) -> T:
        key = plan.preload, plan.toolchains
        try:
            server = self._ready(key)
            try:
                return work(server)
            except ConnectionError:
                self._drop(server)  # It was killed. Its sandboxes live on, and so do we.
                return work(self._ready(key))
        except SetUpFailed as failure:
            raise explain(failure.args[0]) from None
        except Impossible as reason:
            raise PolicyError(str(reason)) from None
        except OSError as error:
            raise explain({"failed": "sandbox", "errno": error.errno, "cause": str(error)}) from None

    def _ready(self, key: _Key) -> Server:
        with self._lock:
            if not (server := self.running.get(key)):
                if (machine := os.uname().machine) not in ("x86_64", "aarch64"):
                    raise Unsupported(f"this back end runs on x86-64 and arm64, not on {machine}")
                server = self.running[key] = self._kind(*key)
        try:
            server.ready()
        except SetUpFailed:
            self._drop(server)
            raise
        return server

    def _drop(self, server: Server) -> None:
        with self._lock:
            if self.running.get(server.key) is server:
                del self.running[server.key]
