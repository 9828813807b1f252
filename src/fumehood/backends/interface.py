"""What a back end is. All features live above it, written once against the stream that it returns."""

from _socket import socket
from typing import Any, Protocol

from fumehood.backends.plan import Plan
from fumehood.promises import Keeping


class Instance(Protocol):
    """One started sandbox. Its methods may be called from any thread.

    One on this host may also have a `handle`: a pidfd that stays open until `close`, and the signal that ends
    it all. `fumehood stop` then ends it even while its owner is suspended.
    """

    @property
    def stream(self) -> socket:
        """Speaks `fumehood.wire` with the guest. It is the caller's to close."""

    @property
    def home(self) -> str:
        """Its private HOME, which is `plan.HOME` where paths can be mapped."""

    @property
    def doorway(self) -> Any:
        """An `egress.service.Doorway`, if the plan is `networked` and the back end keeps NET-3."""

    def refresh(self) -> None:
        """An action is about to start. Catch up with what the host has done to the hidden files."""

    def limits_hit(self) -> dict[str, int]:
        """How often each limit has struck so far, by its name in `Result.limit`.

        Only a limit whose every strike is counted may be listed as 0.
        """

    def kill(self) -> None:
        """Start the end of every process in it, without waiting."""

    def close(self) -> None:
        """Kill it, wait, and free what it held."""


class Backend(Protocol):
    """One that parts a sandbox from the host's kernel also has `isolation(plan)`, which names how."""

    name: str

    def keeps(self, plan: Plan) -> dict[str, Keeping]:
        """How each promise that bears on the plan is kept here. Raises `Unsupported` if nothing can run."""

    def start(self, plan: Plan) -> Instance: ...
