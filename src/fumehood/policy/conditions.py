"""Conditions and costs, written in CEL. Whoever evaluates one treats a `Failure` as a denial."""

import sys
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from threading import Lock
from typing import Any

from fumehood.policy import values
from fumehood.policy.mistakes import Mistake, shown

LONGEST = 2000
_DEEPEST = 16
_MOST_OPERATORS = 200
_MACROS = ("all", "exists", "exists_one", "map", "filter")
_loading = Lock()


class Failure(Exception):
    """The expression has no value for these variables, or one of the wrong type."""


def reader(*variables: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        expression = values.text(value)
        bound = {part.partition(",")[0].strip() for m in _MACROS for part in expression.split(f".{m}(")[1:]}
        if unknown := set(_compiled(expression)[1]) - {*variables, *bound}:
            raise Mistake(f"{shown(min(unknown))} is not known here; use {' and '.join(variables)}")
        return expression

    return read


def holds(expression: str, variables: Mapping[str, object]) -> bool:
    if not isinstance(answer := evaluate(expression, variables), bool):
        raise Failure("its value is neither true nor false")
    return answer


def evaluate(expression: str, variables: Mapping[str, object]) -> object:
    try:
        program, names = _compiled(expression)
        return program.execute({name: variables[name] for name in names if name in variables})
    except KeyError as missing:
        raise Failure(f"there is no key {missing}") from None
    except Exception as error:
        raise Failure(str(error).partition(". ")[0][:200]) from None


@lru_cache(maxsize=4096)
def _compiled(expression: str) -> tuple[Any, list[str]]:
    """With the variables that it reads, since handing one over costs more than running it."""
    # The parser recurses in native code, where too deep a stack ends the process.
    depth, deepest = 0, 0
    for character in expression:
        depth = max(depth + (character in "([{") - (character in ")]}"), 0)
        deepest = max(depth, deepest)
    operators = sum(map(expression.count, ".+-*/%?!<>=(["))
    if len(expression) > LONGEST or deepest > _DEEPEST or operators > _MOST_OPERATORS:
        raise Mistake(
            f"the expression is too large; the most is {LONGEST} characters, {_MOST_OPERATORS} operators "
            f"and {_DEEPEST} levels of brackets"
        )
    try:
        program = _engine().compile(expression)
    except ValueError as error:
        cause = str(error).partition("ERROR: <input>:")[2].partition("\n")[0].partition(" expecting")[0]
        raise Mistake(f"{shown(expression)} is not valid CEL, at {cause}") from None
    return program, program.variables()


@cache
def _engine() -> Any:
    """The extension alone. Its package also imports a command line, which takes a third of a second."""
    with _loading:
        if "cel.cel" not in sys.modules:
            package = find_spec("cel")
            spec = package and PathFinder.find_spec("cel.cel", package.submodule_search_locations)
            if not spec or not spec.loader:
                raise Mistake("conditions need the package common-expression-language; reinstall fumehood")
            spec.loader.exec_module(module := module_from_spec(spec))
            sys.modules["cel.cel"] = module  # It can be started only once, so the package must find it.
        return sys.modules["cel.cel"]
