"""Contexts, which are further interpreters by name, and what a cell needs to run as in Jupyter."""

import re
from collections.abc import Mapping, Sequence

from fumehood.errors import SandboxError, Unsupported
from fumehood.gate.actions import Action
from fumehood.policy.actions import LANGUAGES
from fumehood.sandbox.commands import c_text
from fumehood.sandbox.core import Core
from fumehood.sandbox.execution import GRACE, Execution
from fumehood.sandbox.notebooks import Place
from fumehood.sandbox.steps import Steps

MOST = 16
_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)
_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def checked(context: str, language: str = "python") -> str:
    if not isinstance(context, str):
        raise TypeError(f"context must be a str, not {type(context).__name__}")
    if not _NAME.fullmatch(context):
        raise ValueError(f"a context's name is 1 to 64 ASCII letters, digits and any of _.-: {context!r:.80}")
    if language not in LANGUAGES:
        raise Unsupported(f"nothing lasts between {language} cells, so they can have no context")
    return context


def check_room(core: Core, place: Place) -> None:
    if place not in core.notebooks and sum(bool(name) for _, name in list(core.notebooks)) >= MOST:
        raise SandboxError(f"a sandbox's contexts can have {MOST} interpreters in all; end a context first")


def end(core: Core, context: str | None, languages: Sequence[str] = LANGUAGES) -> Steps[None]:
    """With no context, it ends the default interpreters."""
    what: dict[str, object] = {"context": context, "languages": list(languages)}

    def work() -> Steps[None]:
        for language in languages:
            core.notebooks.pop((language, context), None)
        execution = Execution(core, {"job": "end_context", **what}, GRACE, (None, None))
        yield from execution.run(None)
        if not execution.channel.ending:
            raise core.failure()
        if core.is_afar:
            core.afar.remarks(execution.channel)

    return core.act(Action("end_context", what), work(), lambda _: {"ok": True})


class Jupyter:
    """Such a cell has no `value`. Its `outputs` hold every format of each thing that it shows.

    `env` lasts for the cell. `cwd` is where a context's interpreter starts. `shell` lists the command lines
    that are written into the cell.
    """

    def __init__(self, env: Mapping[str, str], cwd: str | None = None, shell: Sequence[str] = ()) -> None:
        for name in env:
            if not _VARIABLE.fullmatch(name):  # It becomes a word of bash.
                raise ValueError(f"{name!r:.80} cannot be the name of a variable")
        self.env = {name: c_text(value, f"the variable {name:.80}") for name, value in env.items()}
        self.cwd, self._shell = cwd, [c_text(command, "a command") for command in shell]

    def recorded(self) -> dict[str, object]:
        return {key: value for key, value in (("env", list(self.env)), ("cwd", self.cwd)) if value}

    def admit(self, core: Core) -> Steps[None]:
        """Each line is judged as a bash cell. Joined, one's open quote could hide the next."""
        for line in self._shell:
            what: dict[str, object] = {"command": line}
            yield from core.admit(
                Action("run_code.shell", what, command=line, env=self.env, language="bash", code=line)
            )
