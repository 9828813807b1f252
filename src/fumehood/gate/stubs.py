"""The tools as a cell sees them: their names in its language, and typed declarations for a prompt."""

import inspect
import keyword
import math
import re
import textwrap
from collections.abc import Iterable, Mapping
from inspect import Parameter
from typing import Any

from fumehood.errors import Unsupported
from fumehood.gate.plain import plain
from fumehood.gate.shapes import TYPING, Field, Shapes, members
from fumehood.gate.signature import Function

_RESERVED = {
    "python": " ".join(keyword.kwlist),
    "javascript": """arguments await break case catch class const continue debugger default delete do else
        enum eval export extends false finally for function if implements import in instanceof interface let
        new null package private protected public return static super switch this throw true try typeof var
        void while with yield undefined NaN Infinity globalThis require process console setImmediate""",
    "bash": """case coproc do done elif else esac exit fi for function if in select then time until while
        alias break builtin cd command continue declare echo eval exec export false local printf pwd read
        return set shift source test trap true unset wait""",
}
_HEADS = {
    "python": """\
# These are defined already; do not import or define them. Call a tool for its result, or await it.
# Calls under asyncio.gather run at the same time. A refusal raises Denied, which has .rule and .reason.""",
    "javascript": """\
// These are defined already; do not import or define them. Each returns a promise.
// Calls under Promise.all run at the same time. A refusal throws Denied, which has .rule and .reason.""",
    "bash": """\
# These commands take NAME=VALUE words, or one JSON object. They print text as it is, and all else as JSON.
# A refusal has the status 126.""",
}


class Stubs:
    def __init__(self, functions: Mapping[str, Function], language: str) -> None:
        if language not in _HEADS:
            raise Unsupported(f"tools can be called from {', '.join(_HEADS)}, and not from {language!r}")
        self._functions, self._language = functions, language
        self.spellings = _spellings(functions, language)
        """What a cell calls each tool."""
        self._shapes = Shapes(language == "python", self.spellings.values())
        spell = {"python": self._python, "javascript": self._typescript, "bash": self._bash}[language]
        self.declarations = {name: spell(self.spellings[name], each) for name, each in functions.items()}
        self.types = self._shapes.declarations

    def preamble(self) -> str:
        """All that the declarations refer to."""
        types = "\n\n".join(self.types.values())
        if self._language != "python":
            return types
        used = {*re.findall(r"\w+", " ".join((types, *self.declarations.values())))}
        imports = ["from __future__ import annotations"] * bool(types) + ["from enum import Enum"] * (
            "Enum" in used
        )
        if names := [name for name in TYPING if name in used]:
            imports.append(f"from typing import {', '.join(names)}")
        return "\n\n".join(filter(None, ("\n".join(imports), types)))

    def __str__(self) -> str:
        tools = (
            self._documented(self.declarations[name], each.about) for name, each in self._functions.items()
        )
        return "\n\n".join(filter(None, (_HEADS[self._language], self.preamble(), *tools))) + "\n"

    def _documented(self, declaration: str, about: str) -> str:
        about = "".join(each if each.isprintable() or each == "\n" else " " for each in about)
        if self._language == "python":
            text = re.sub(r'"(?=""|$)', r"\"", about.replace("\\", "\\\\")) + "\n" * ("\n" in about)
            body = textwrap.indent(f'"""{text}"""', "    ")
            return f"{declaration}\n{body}" if about else f"{declaration} ..."
        if not about:
            return declaration
        if self._language == "bash":
            return f"{textwrap.indent(about, '# ', lambda _: True)}\n{declaration}"
        return f"/** {about.replace('*/', '* /')} */\n{declaration}"

    def _python(self, spelling: str, function: Function) -> str:
        parameters = [
            parameter.replace(
                annotation=_Text(self._spell(parameter.annotation)), default=_default(parameter.default)
            )
            for parameter in function.signature.parameters.values()
        ]
        returns = _Text(self._spell(function.returns()))
        return f"def {spelling}{inspect.Signature(parameters, return_annotation=returns)}:"

    def _typescript(self, spelling: str, function: Function) -> str:
        fields, rest = self._fields(function)
        optional = "?" * (not any(field.is_required for field in fields))
        given = f"args{optional}: {members(fields, *['[name: string]: any'] * rest)}" * bool(fields or rest)
        return f"declare function {spelling}({given}): Promise<{self._spell(function.returns())}>;"

    def _bash(self, spelling: str, function: Function) -> str:
        fields, rest = self._fields(function)
        words = [("{}=<{}>" if is_required else "[{}=<{}>]").format(*field) for *field, is_required in fields]
        return " ".join(
            (spelling, *words, *["[NAME=VALUE]..."] * rest, "->", self._spell(function.returns()))
        )

    def _fields(self, function: Function) -> tuple[list[Field], bool]:
        """And whether it takes any other name too."""
        parameters = function.signature.parameters.values()
        named = [each for each in parameters if each.kind is not each.VAR_KEYWORD]
        fields = [
            Field(each.name, self._spell(each.annotation), each.default is each.empty) for each in named
        ]
        return fields, len(named) < len(parameters)

    def _spell(self, kind: Any) -> str:
        return self._shapes.spell(Any if kind is Parameter.empty else kind)


class _Text(str):
    __repr__ = str.__str__


def _default(value: object) -> object:
    if value is Parameter.empty:
        return value
    try:
        data = plain(value)
    except (TypeError, ValueError):
        return _Text("...")
    is_simple = isinstance(data, str | int | None) or (isinstance(data, float) and math.isfinite(data))
    return data if is_simple or data in ([], {}, ()) else _Text("...")


def _spellings(names: Iterable[str], language: str) -> dict[str, str]:
    """A name that needs no change keeps it, whatever the others become."""
    reserved = {*_RESERVED[language].split(), "Denied", "ToolError"}
    found = {name: name for name in names if name.isidentifier() and name not in reserved}
    taken = reserved | found.keys()
    for name in sorted({*names} - found.keys()):
        spelling = re.sub(r"\W", "_", name)
        while spelling in taken:
            spelling += "_"
        found[name] = spelling
        taken.add(spelling)
    return found
