"""Answer a cell's request as `guest.interpreter` does, with no processes, signals or files to look after."""

import ast
import asyncio
import builtins
import io
import linecache
import random
import sys
import types
from inspect import CO_COROUTINE
from typing import Any

import wit_world  # type: ignore[import-not-found]

from . import library

library.load()  # Before `tools`, which needs what it adds to `os`.

from fumehood.guest import awaiting, display  # noqa: E402
from fumehood.guest.tools import Tool, toolbox  # noqa: E402
from fumehood.guest.tracebacks import describe  # noqa: E402
from fumehood.wire import values  # noqa: E402

_FLAGS = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
_SIZED = (str, bytes, bytearray, list, tuple, dict, set)


class Kernel:
    def __init__(self) -> None:
        self._main = sys.modules["__main__"] = types.ModuleType("__main__")
        self._names, self._count, self._loop = vars(self._main), 0, library.Loop()
        vars(builtins)["__awaited__"] = lambda function: function.aio if type(function) is Tool else function

    def answer(self, request: bytes) -> bytes:
        if not self._count:
            random.seed()  # Or every sandbox would go on from the state that the build left.
        self._count += 1
        code, inputs, room, *offer = values.unpack(request)
        value, error, too_large = None, None, False
        _open_streams()
        try:
            if offer:
                toolbox.lay_out(offer[0], self._names)
            self._names.update(inputs or ())
            result = self._run(code.removeprefix("\ufeff"), has_tools=bool(offer))
            too_large = type(result) in _SIZED and len(result) > room
            value = None if too_large else display.plain(result)
        except BaseException as raised:
            toolbox.advise(raised)
            error = None if isinstance(raised, SystemExit) and not raised.code else describe(raised)
        for stream in (sys.__stdout__, sys.__stderr__):
            if stream and not stream.closed:
                stream.flush()
        return display.fit([value, error, [], too_large, 0], room)

    def _run(self, code: str, has_tools: bool) -> Any:
        name = f"<cell {self._count}>"
        linecache.cache[name] = (len(code), None, io.StringIO(code + "\n", None).readlines(), name)
        tree = compile(code, name, "exec", _FLAGS | ast.PyCF_ONLY_AST, dont_inherit=True)
        if has_tools:
            awaiting.rewrite(tree, self._names)
        last = tree.body.pop().value if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        parts = [compile(tree, name, "exec", _FLAGS, dont_inherit=True)]
        if last:
            parts.append(compile(ast.Expression(last), name, "eval", _FLAGS, dont_inherit=True))
        if any(part.co_flags & CO_COROUTINE for part in parts):
            asyncio.set_event_loop(self._loop)
            return self._loop.run_until_complete(self._evaluate(parts))
        return [eval(part, self._names) for part in parts][-1]

    async def _evaluate(self, parts: list[types.CodeType]) -> Any:
        for part in parts:
            result = eval(part, self._names)
            if part.co_flags & CO_COROUTINE:
                result = await result
        return result


def _open_streams() -> None:
    """At the first cell, and again if one has closed or removed a stream."""
    for fd, name in enumerate(("stdout", "stderr"), 1):
        if getattr(stream := getattr(sys, name, None), "closed", stream is None):
            stream = open(fd, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
            vars(sys).update({name: stream, f"__{name}__": stream})


class WitWorld(wit_world.WitWorld):  # type: ignore[misc]
    def run(self, request: str) -> str:
        return _kernel.answer(request.encode("latin-1")).decode("latin-1")


_kernel = Kernel()
vars(sys).update(stdout=None, stderr=None)
