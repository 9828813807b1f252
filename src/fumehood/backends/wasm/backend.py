"""`Wasm`: cells and tools in CPython, compiled to WebAssembly."""

import os

from fumehood.backends.interface import Instance
from fumehood.backends.plan import Plan
from fumehood.backends.standin.interpreter import keeping, need_extra
from fumehood.promises import Keeping
from fumehood.state import state_path

_EXTRA = ("wasmtime", "componentize_py")


class Wasm:
    """Python cells and their tools, in CPython under wasmtime. It has no commands, files or network."""

    name = "wasm"

    def __init__(self) -> None:
        self._state = state_path()

    def build(self) -> None:
        """Build the interpreter now, unless it is cached. Otherwise the first sandbox does."""
        self._image()

    def keeps(self, plan: Plan) -> dict[str, Keeping]:
        need_extra(self.name, _EXTRA)
        return keeping(self.name, plan, "wasmtime caps the linear memory")

    def start(self, plan: Plan) -> Instance:
        from fumehood.backends.standin.instance import InterpreterInstance

        return InterpreterInstance("fumehood.backends.wasm.runner", plan, image=self._image())

    def _image(self) -> str:
        from fumehood.backends.wasm.image import built

        need_extra(self.name, _EXTRA)
        if not os.path.isdir(self._state):
            self._state = state_path()
        return built(self._state)

    def __repr__(self) -> str:
        return "Wasm()"
