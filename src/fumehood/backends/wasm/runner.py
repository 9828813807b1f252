"""The process that holds one instance. WASI is given no folder, socket or input, and only our variables.

Lines cross as Latin-1 strings, which wasmtime's bindings copy whole and not byte by byte.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from wasmtime import Engine, Store, Trap, WasiConfig, WasmtimeError
from wasmtime.component import Component, Linker

from fumehood import wire
from fumehood.backends.standin import runner

_ADDRESSABLE = 1 << 32


def main() -> None:
    settings, engine = runner.begin(), Engine()
    try:
        component = Component.deserialize_file(engine, settings["image"])
    except WasmtimeError as error:
        runner.give_up(f"{settings['image']} does not load here; remove it, and it is built again ({error})")
    try:
        run = _instantiate(engine, component, settings)
    except (WasmtimeError, Trap) as error:
        runner.give_up(f"limits.memory may be too small for CPython ({error})")
    while True:
        runner.say(runner.READY)
        request, started = runner.hear(), time.process_time()
        try:
            reply = run(request.decode("latin-1")).encode("latin-1")
        except (WasmtimeError, Trap) as error:
            cause = str(error).strip().rpartition("\n")[2].strip()  # The rest is a backtrace.
            runner.say(wire.STDERR, f"fumehood: {cause[:500]}\n".encode(errors="replace"))
            raise
        # WASI has no CPU clock, so the last member of the reply is ours to add.
        runner.say(wire.REPLY, b"%b,%f]\n" % (reply.rpartition(b",")[0], time.process_time() - started))
        if reply.startswith(b'[null,["MemoryError"'):
            runner.give_up("")  # Its variables may fill the memory, so that not even a `del` would run.


def _instantiate(engine: Engine, component: Component, settings: dict[str, Any]) -> Callable[[str], str]:
    wasi = WasiConfig()
    wasi.env = settings["env"]
    wasi.stdout_custom = partial(runner.say, wire.STDOUT)
    wasi.stderr_custom = partial(runner.say, wire.STDERR)
    store = Store(engine)
    store.set_wasi(wasi)
    store.set_limits(memory_size=min(settings["memory"] or _ADDRESSABLE, _ADDRESSABLE))
    linker = Linker(engine)
    linker.add_wasip2()
    with linker.root() as root:
        root.add_func("call", _call)
    function = linker.instantiate(store, component).get_func(store, "run")
    assert function

    def run(request: str) -> str:
        reply: str = function(store, request)
        function.post_return(store)
        return reply

    return run


def _call(_: object, request: str) -> str:
    """Exactly one line, or the answers would be out of step."""
    return runner.ask(request.encode("latin-1").replace(b"\n", b"") + b"\n").decode("latin-1")
