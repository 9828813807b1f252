"""Each step of a `CodeAgent` is a cell. Its tools stay on the host, and only plain data comes back."""

import io
import os
import warnings
from collections.abc import Iterable
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import cloudpickle  # type: ignore[import-untyped]
from PIL import Image
from smolagents import FinalAnswerTool  # type: ignore[import-untyped]
from smolagents.local_python_executor import (  # type: ignore[import-untyped]
    DEFAULT_MAX_LEN_OUTPUT,
    CodeOutput,
    InterpreterError,
    LocalPythonExecutor,
    PythonExecutor,
)
from smolagents.utils import truncate_content  # type: ignore[import-untyped]

from fumehood import FumehoodWarning, Gate, Policy, PolicyError, Result, Sandbox, SandboxError, Session
from fumehood.escape import printable
from fumehood.integrations.smolagents.tools import register, running, signature_of

if TYPE_CHECKING:
    from fumehood.backends.interface import Backend

_PRELUDE = "exec({!r}, {{}})".format(files(__package__).joinpath("prelude.py").read_text() + "install()")
_UNPICKLE = "{0} = __import__('pickle').loads({0})"
_NOT_OFFERED = (
    "The policy refuses every call of {0}. To allow it, approvals.tiers must admit tools.{0}.tier, "
    "and any narrowing policy with [tools] must have [tools.{0}]."
)
_MOST_PIXELS = 25_000_000
_STATE_LOST = "The interpreter was restarted, so the variables and imports of your earlier steps are gone."


class FumehoodExecutor(PythonExecutor):  # type: ignore[misc]
    """The arguments are those of `Sandbox`. `timeout` is for each step, and can shorten `limits.time`."""

    def __init__(
        self,
        policy: Policy | str | os.PathLike[str] | None = None,
        *,
        workspace: str | os.PathLike[str] | None = None,
        backend: "str | Backend" = "auto",
        preload: Iterable[str] = (),
        session: Session | None = None,
        timeout: float | str | None = None,
    ) -> None:
        self.session = session or Gate(policy).session()
        self.sandbox = Sandbox(
            policy if session else None,
            workspace=workspace,
            backend=backend,
            preload=preload,
            session=self.session,
        )
        self.state = {"_print_outputs": ""}
        """Where smolagents looks for what a failed step had printed."""
        self._timeout, self._is_prepared = timeout, False
        self._tools: dict[str, Any] = {}
        self._variables: dict[str, Any] = {}
        self._final_answer = FinalAnswerTool()

    def send_tools(self, tools: dict[str, Any]) -> None:
        gate = self.session._gate
        for name, tool in tools.items():
            declared = gate.policy.tools.get(name)
            if type(tool) is not FinalAnswerTool and (declared is None or declared.tier is None):
                raise PolicyError(f"the agent's tool {name} has no tier; set one under [tools.{name}]")
            if isinstance(getattr(tool, "python_executor", None), LocalPythonExecutor):
                warnings.warn(
                    f"the managed agent {name} runs its code on the host; give it a FumehoodExecutor too",
                    FumehoodWarning,
                    stacklevel=3,
                )
            if name != "final_answer":
                register(gate, name, tool)
        self._tools = dict(tools)
        self._final_answer = self._tools.pop("final_answer", self._final_answer)

    def send_variables(self, variables: dict[str, Any]) -> None:
        for name, value in variables.items():
            self._send(name, value)
            self._variables[name] = value

    def __call__(self, code_action: str) -> CodeOutput:
        self.state["_print_outputs"] = ""
        if not self._is_prepared:
            self._must(_PRELUDE, "final_answer cannot be defined")
            self._is_prepared = True
        token = running.set(self._tools)
        try:
            result = self.sandbox.run_code(code_action, timeout=self._timeout)
        finally:
            running.reset(token)
        logs = self.state["_print_outputs"] = _shown(result.stdout + result.stderr + _remarks(result))
        if result.state_lost:
            self._is_prepared = False
            self.send_variables(self._variables)
        is_final = bool(result.error and result.error.name == "FinalAnswer")
        if not (is_final or result.ok):
            raise InterpreterError(_shown(self._complaint(result)))
        value = self._answer() if is_final else result.value
        text = str(value)  # It raises for a huge number, which in smolagents would end the run.
        return CodeOutput(_shown(text) if isinstance(value, str) and not is_final else value, logs, is_final)

    def cleanup(self) -> None:
        """End the sandbox, and those of the managed agents, which smolagents would leave running."""
        self.sandbox.close()
        tools, self._tools = self._tools, {}
        for tool in tools.values():
            if isinstance(executor := getattr(tool, "python_executor", None), FumehoodExecutor):
                executor.cleanup()

    def _send(self, name: str, value: object) -> None:
        """A pickle only ever goes in, where loading it can do no more than the model's own code."""
        failure = f"the variable {name!r:.80} cannot be sent"
        if not name.isidentifier():
            raise ValueError(f"{failure}: that is not a name in Python")
        try:
            self._must("", failure, {name: value})
        except TypeError:
            try:
                pickled = cloudpickle.dumps(value)
            except Exception as error:
                raise TypeError(f"{failure}: {error}") from None
            self._must(_UNPICKLE.format(name), failure, {name: pickled})

    def _must(self, code: str, failure: str, inputs: dict[str, object] | None = None) -> Result:
        result = self.sandbox.run_code(code, inputs=inputs, timeout=self._timeout)
        self._is_prepared &= not result.state_lost
        if not result.ok:
            cause = result.error.message if result.error else f"it is over the {result.limit} limit"
            raise SandboxError(f"{failure}: {_shown(cause)}")
        return result

    def _answer(self) -> Any:
        result = self._must("__final_answers__.pop()", "the final answer cannot be returned")
        match result.value:
            case [tuple(placed), dict(named)]:
                return self._final_answer(**self._admitted(*placed, **named))
        for output in result.outputs:
            if output.mime == "image/png" and isinstance(output.data, bytes):
                arguments = self._admitted(output.data)
                return self._final_answer(**arguments | {next(iter(arguments)): _picture(output.data)})
        raise InterpreterError("the final answer is neither plain data nor a PNG image")

    def _admitted(self, /, *placed: object, **named: object) -> dict[str, object]:
        """All by name: a tool would unpack a lone dict into other arguments than were judged."""
        bound = signature_of(self._final_answer).bind(*placed, **named)
        bound.apply_defaults()
        if type(self._final_answer) is not FinalAnswerTool:  # The stock tool only returns its argument.
            self.session.authorize("final_answer", bound.arguments)
        return bound.arguments

    def _complaint(self, result: Result) -> str:
        lines = [(result.error.traceback or result.error.message).rstrip()] if result.error else []
        for name in self._tools:  # A cell is not even offered a tool that is always refused.
            if result.error and result.error.message == f"name {name!r} is not defined":
                lines.append(_NOT_OFFERED.format(name))
        if result.limit:
            lines.append(f"The step reached the sandbox's {result.limit} limit.")
        return "\n".join(lines)


def _picture(data: bytes) -> Image.Image:
    """A few kilobytes of PNG can unpack to a gigabyte, here on the host."""
    image = Image.open(io.BytesIO(data), formats=["PNG"])
    if image.width * image.height > _MOST_PIXELS:
        raise InterpreterError(
            f"the image is {image.width} by {image.height}, and may have at most {_MOST_PIXELS:,} pixels"
        )
    return image.copy()


def _remarks(result: Result) -> str:
    refusals = [f"denied by {denial.rule}: {denial.reason}" for denial in result.denials]
    remarks = dict.fromkeys(refusals + result.hints + [_STATE_LOST] * result.state_lost)
    raised = result.error and result.error.message
    return "".join(f"fumehood: {remark}\n" for remark in remarks if remark != raised)


def _shown(text: str) -> str:
    """smolagents prints it on the user's terminal."""
    lines = truncate_content(text, DEFAULT_MAX_LEN_OUTPUT).split("\n")
    return "\n".join("\t".join(map(printable, line.split("\t"))) for line in lines)
