"""`Monty`: cells and tools in pydantic-monty, whose runs can pause at a call that needs approval."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from fumehood.backends.interface import Instance
from fumehood.backends.plan import Plan
from fumehood.backends.standin.interpreter import keeping, need_extra
from fumehood.errors import FumehoodError, Unsupported
from fumehood.promises import Keeping

if TYPE_CHECKING:
    from fumehood.gate.asking import Approval, Request

Listener = Callable[[str], object] | None


class Paused(FumehoodError):
    """A cell has stopped at a tool call that needs approval. The call has not run.

    `request` is what to show the person. `saved` is for `Monty.resume`. `result` has the output so far.
    """

    def __init__(self, request: "Request", saved: bytes, result: Any) -> None:
        super().__init__(f"the cell is paused until {request.action} is approved ({request.rule})")
        self.request, self.saved, self.result = request, saved, result


class Monty:
    """Python cells and their tools, in pydantic-monty. It has no commands, files or network.

    With `pause`, a call that needs approval raises `Paused`, and the gate's approver is not asked.
    """

    name = "monty"

    def __init__(self, *, pause: bool = False) -> None:
        self._pauses = pause

    def keeps(self, plan: Plan) -> dict[str, Keeping]:
        need_extra(self.name, ["pydantic_monty"])
        return keeping(self.name, plan, "Monty's allocator refuses more")

    def start(self, plan: Plan) -> Instance:
        from fumehood.backends.standin.instance import InterpreterInstance

        return InterpreterInstance("fumehood.backends.monty.runner", plan, program=_program())

    @staticmethod
    def resume(
        box: Any,
        saved: bytes,
        approval: "bool | Approval",
        *,
        timeout: float | str | None = None,
        on_stdout: Listener = None,
        on_stderr: Listener = None,
    ) -> Any:
        """Go on with a paused cell in this sandbox, whose variables it replaces. That can be done once.

        `approval` answers the request that was shown. It returns as `box.run_code` does: await it if the
        sandbox is an `AsyncSandbox`.
        """
        if not hasattr(getattr(box, "_core", None), "resume"):
            raise Unsupported('a paused run goes on in a sandbox with backend="monty" and a session')
        return box._driver.run(box._core.resume(saved, approval, timeout, (on_stdout, on_stderr)))

    def __repr__(self) -> str:
        return f"Monty(pause={self._pauses})"


def _program() -> str:
    """The one that was installed with the bindings, whatever $MONTY_BIN and $PATH say."""
    from importlib.metadata import PackageNotFoundError, files

    try:
        return next(
            str(file.locate()) for file in files("pydantic-monty-runtime") or () if file.stem == "monty"
        )
    except (PackageNotFoundError, StopIteration):
        raise Unsupported(
            "this needs fumehood's `monty` extra, and pydantic-monty-runtime is not installed"
        ) from None
