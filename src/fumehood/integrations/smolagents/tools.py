"""An agent's tools and managed agents, as functions of a gate.

A gate keeps a name for good, while agents come and go and may share it. So what is registered is a stand-in,
which finds the tool among those of the agent whose step is running.
"""

import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import reduce
from inspect import Parameter, Signature, signature
from operator import or_
from typing import Any
from weakref import WeakKeyDictionary

from smolagents import MultiStepAgent  # type: ignore[import-untyped]

from fumehood import Gate

running: ContextVar[Mapping[str, Any]] = ContextVar("running")
_registered: WeakKeyDictionary[Gate, dict[str, Signature]] = WeakKeyDictionary()
_lock = threading.Lock()
_TYPES: dict[str, Any] = {
    "string": str,
    "boolean": bool,
    "integer": int,
    "number": int | float,
    "null": type(None),
}


def register(gate: Gate, name: str, tool: Any) -> None:
    wanted = signature_of(tool)
    with _lock:
        known = _registered.setdefault(gate, {})
        if name not in known:
            gate.tool(_stand_in(name, tool.description, wanted), check=lambda *_: _is_given(name))
            known[name] = wanted
        elif known[name] != wanted:
            raise ValueError(f"this gate has a tool named {name} with other inputs; rename one of the two")


def _is_given(name: str) -> bool | str:
    return name in running.get({}) or f"this agent was not given {name}"


def _stand_in(name: str, description: str, takes: Signature) -> Callable[..., object]:
    def call(**arguments: object) -> object:
        return running.get()[name](**arguments)

    call.__name__, call.__doc__, vars(call)["__signature__"] = name, description, takes
    return call


def signature_of(tool: Any) -> Signature:
    """With the function's own defaults, so that the gate judges the values that will be used."""
    own = {} if isinstance(tool, MultiStepAgent) else signature(tool.forward).parameters
    parameters: list[Parameter] = []
    kind: Any = Parameter.POSITIONAL_OR_KEYWORD
    for name in own if own.keys() == tool.inputs.keys() else tool.inputs:
        schema = tool.inputs[name]
        default = own[name].default if name in own else schema.get("default", Parameter.empty)
        if name not in own and default is Parameter.empty and schema.get("nullable"):
            default = None
        if default is Parameter.empty and any(p.default is not p.empty for p in parameters):
            kind = Parameter.KEYWORD_ONLY  # Python has no other place for it after an optional one.
        parameters.append(Parameter(name, kind, default=default, annotation=_annotation(schema)))
    return Signature(parameters)


def _annotation(schema: Mapping[str, Any]) -> Any:
    """An "array" or an "object" may stand for a tuple, a set or a class, so those take any plain data."""
    names = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
    if not _TYPES.keys() >= set(names):
        return Any
    return reduce(or_, (_TYPES[name] for name in (*names, *["null"] * bool(schema.get("nullable")))))
