"""The two steps of a build. Each has a process of its own, in the scratch folder."""

import os
import sys


def linking() -> None:
    """This runs what is `inside` up to the end of its imports, and keeps the memory as it then stands."""
    import componentize_py  # type: ignore[import-untyped]

    sys.argv[1:] = ["-d", "source/cells.wit", "-w", "cells", "componentize", "app", "-p", "source"]
    componentize_py.script()


def compiling() -> None:
    from wasmtime import Engine
    from wasmtime.component import Component

    with open("cells.cwasm", "wb") as file:
        file.write(Component.from_file(Engine(), "index.wasm").serialize())
        file.flush()
        os.fsync(file.fileno())
