"""The caller's handle on one native template: a fork server within namespaces, behind its launcher."""

from __future__ import annotations

import _socket
import os

from fumehood.backends.local.forkserver import ForkServer, SetUpFailed, python
from fumehood.backends.native import layout
from fumehood.hostpaths import within
from fumehood.template import messages

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fumehood.backends.plan import Plan


class Template(ForkServer):
    def _command(self) -> tuple[list[str], dict[str, str]]:
        environment = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
        return python("-IS", "template.launcher"), environment

    def _config(self) -> dict[str, Any]:
        steps = layout.for_template(self.system)
        self.programs = [
            path + "/" * is_folder
            for kind, path, is_folder in steps
            if kind == "system" and not path.startswith("/etc/")
        ]
        places = ("/var/tmp", "/dev/shm")
        scratch = next(
            place for place in places if not any(within(path, place) for path in self.system.items)
        )
        argv, environment = self._server_command("template.server")
        return {
            "host_id": self.host_id,
            "layout": steps,
            "argv": argv,
            "environment": environment,
            "server": self._server_settings() | {"scratch": scratch, "attach": ["allowed", "everywhere"]},
        }

    def borrow(self, grants: dict[str, bool], plan: Plan) -> list[int]:
        wanted = [
            (path, writable, plan.overlay if path == plan.workspace else None)
            for path, writable in grants.items()
        ]
        return self._ask(("lend", wanted, plan.epilogue))

    def keep_covered(self, sandbox: int, kinds: dict[str, str]) -> None:
        self._ask(("cover", kinds), (sandbox,))

    def sockets_inside(self, sandbox: int) -> list[int]:
        return self._ask(("sockets",), (sandbox,))

    def settle(self) -> None:
        """Wait until each file that the host has replaced so far is covered again."""
        self._ask(("settle",))

    def _ask(self, request: tuple[object, ...], fds: tuple[int, ...] = ()) -> list[int]:
        with self._lock:
            try:
                messages.send(self._lifeline, request, fds)
                report, trees = messages.receive(self._lifeline)
            except BaseException:
                # An answer may be on its way, and must never be taken for the next sandbox's.
                self._server.shutdown(_socket.SHUT_RDWR)
                raise
        if report:
            raise SetUpFailed(report)
        return trees
