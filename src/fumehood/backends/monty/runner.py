"""The process that drives one Monty worker, and turns what a cell asks of its host into tool calls.

A request whose inputs are bytes resumes a saved cell. The caller sends those only once it has checked them.
"""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import pydantic_monty as monty

from fumehood import wire
from fumehood.backends.monty import crossing
from fumehood.backends.standin import runner
from fumehood.wire import values

_PRELUDE = "Denied = PermissionError\nToolError = Exception"
_UNCOUNTED, _AGES = 1 << 62, 1e9
_SURROGATE = "Monty's text cannot hold a lone surrogate"
_NOTHING = {"return_value": None}
_ENTRY_SIZE = 400


class _Saved(Exception):
    """The cell has gone to the caller."""


class _Unfit(Exception):
    """Monty's bindings would refuse it halfway, and leave the worker waiting or our count of cells wrong."""


class _Full(Exception):
    """What we hold for the cell, which Monty's allocator does not see, is over the memory limit."""


def main() -> None:
    settings = runner.begin()
    try:
        pool = monty.Monty(binary_path=settings["program"], max_checkouts_per_worker=1, min_processes=0)
        kernel = Kernel(pool.__enter__(), settings)
    except (monty.MontyError, OSError, RuntimeError) as error:
        runner.give_up(f"Monty did not start under this limits.memory, or is damaged ({error})")
    runner.say(runner.READY)
    while kernel.answer(*values.unpack(runner.hear())):
        runner.say(runner.READY)
    runner.give_up("")


class Kernel:
    def __init__(self, pool: monty.Monty, settings: dict[str, Any]) -> None:
        self._pool, self._memory, self._variables = pool, settings["memory"], dict(settings["env"])
        self._held = ExitStack()
        self._count = 0
        self._tools: dict[str, str] = {}
        self._awaited: set[tuple[str, int, int]] = set()
        self._settled: dict[int, tuple[float, Any, int]] = {}
        """The answers to calls and sleeps that the cell has yet to await: when due, what, and how large."""
        self._room: int = self._memory or _UNCOUNTED
        self._last_failure = "", ""
        self._renew()
        self._session.feed_run(_PRELUDE)

    def answer(self, code: str, inputs: Any, room: int, offer: list[Any] | None = None) -> bool:
        """Whether the interpreter is fit for another cell."""
        self._tools = {spelling: name for spelling, name, *_ in offer[0]} if offer else {}
        value, failure, is_cut, is_fit = None, None, False, True
        try:
            step = self._load(inputs) if isinstance(inputs, bytes) else self._feed(code, inputs)
            while not isinstance(step, monty.MontyComplete):
                step = self._advance(step)
            is_cut = not crossing.fits(output := step.output, room)
            value = None if is_cut else crossing.plain(output)
        except _Saved:
            return False
        except monty.MontyCrashedError:
            raise
        except _Full:
            failure, is_fit = ["MemoryError", "memory limit exceeded by answers not yet awaited", ""], False
        except _Unfit as unfit:
            failure = ["ValueError", str(unfit), ""]
        except monty.MontyError as error:
            failure = crossing.described(error)
            if failure[1] == self._last_failure[1]:
                failure[0] = self._last_failure[0] or failure[0]
            # Its variables may fill the heap, so that not even a `del` would run.
            is_fit = not (failure[0] == "MemoryError" and failure[1].startswith("memory limit exceeded"))
        if len(reply := values.line([value, failure, [], is_cut, 0])) > room:
            reply = values.line([None, failure, [], True, 0])
        runner.say(wire.REPLY, reply)
        return is_fit

    def _renew(self) -> None:
        self._held.close()
        checkout = self._pool.checkout(
            limits={"max_memory": self._memory, "max_suspensions": _UNCOUNTED},
            os_policy={"sleep_system_max": math.inf},
            assert_message_annotations=False,
        )
        self._session = self._held.enter_context(checkout)

    def _feed(self, code: str, inputs: dict[str, Any] | None) -> monty.SyncSnapshot:
        code = code.removeprefix("\ufeff")
        if not crossing.is_unicode(values.line(values.pack([code, inputs], repr))):
            raise _Unfit(_SURROGATE)
        earlier = self._awaited, self._count
        self._count += 1
        if self._tools and (spans := crossing.awaited_calls(code)):
            self._awaited = self._awaited | {(f"<python-input-{self._count}>", *span) for span in spans}
        try:
            return self._session.feed_start(code, inputs=inputs, print_callback=_print, os=self._system)
        except monty.MontyConversionError:
            self._awaited, self._count = earlier  # Monty has not counted it.
            raise

    def _load(self, saved: bytes) -> monty.SyncSnapshot:
        self._renew()
        dump, self._count, self._awaited, self._settled, tools = values.unpack(saved)
        self._room = (self._memory or _UNCOUNTED) - sum(size for *_, size in self._settled.values())
        self._tools = tools | self._tools  # One that has gone since is for the gate to refuse.
        return self._session.load_snapshot(dump, print_callback=_print, os=self._system)

    def _advance(self, step: Any) -> Any:
        if isinstance(step, monty.FutureSnapshot):
            call = min(step.pending_call_ids, key=lambda call: (self._settled[call][0], call))
            due, outcome, size = self._settled.pop(call)
            self._room += size
            _sleep(due - time.time())
            return step.resume({call: outcome})
        if isinstance(step, monty.NameLookupSnapshot):
            name = step.variable_name
            return step.resume(value=_named(name)) if name in self._tools else step.resume()
        if step.is_os_function and step.function_name == "system.sleep":
            _sleep(step.args[0])
            return step.resume(_NOTHING)
        if step.is_os_function and step.function_name == "system.async_sleep":
            return self._defer(step, time.time() + step.args[0], _NOTHING)
        if step.is_os_function or step.function_name not in self._tools:
            return step.resume_auto()
        outcome, at = self._call(step), step.position
        if step.allow_eager_await or (at.filename, at.start, at.end) in self._awaited:
            return self._defer(step, 0, outcome)
        return step.resume(outcome)

    def _defer(self, step: monty.FunctionSnapshot, due: float, outcome: Any) -> Any:
        if (room := crossing.room_after(outcome, self._room - _ENTRY_SIZE)) < 0:
            raise _Full
        self._settled[step.call_id], self._room = (due, outcome, self._room - room), room
        return step.resume({"future": ...})

    def _call(self, step: monty.FunctionSnapshot) -> Any:
        given = [list(step.args), step.kwargs or None]
        try:
            if is_short := crossing.fits(given, wire.LONGEST_CALL):
                request = values.line(
                    [self._tools[step.function_name], *values.pack(given, crossing.argument)]
                )
            if not is_short or len(request) > wire.LONGEST_CALL:
                raise ValueError(
                    f"a tool's arguments may take {wire.LONGEST_CALL} bytes, and these take more"
                )
        except (TypeError, ValueError) as error:
            return crossing.refusal(error)
        if (line := runner.ask(request)) == runner.PAUSE:
            state = [step.dump(), self._count, self._awaited, self._settled, self._tools]
            runner.say(runner.SAVED, values.line(values.pack(state, repr)))
            raise _Saved
        if not crossing.is_unicode(line):
            return crossing.refusal(ValueError(f"the tool ran, but {_SURROGATE}"))
        if (answer := values.unpack(line))[0] == "ok":
            return {"return_value": answer[1]}
        name, outcome = crossing.raised(answer)
        self._last_failure = name, outcome["message"]
        return outcome

    def _system(self, *, name: str, args: tuple[Any, ...], kwargs: Any, is_async: bool, **_: Any) -> Any:
        """Whatever is not handled, as every file call is not, raises in the cell."""
        if name == "os.getenv":
            return self._variables.get(*args)
        return self._variables if name == "os.environ" else monty.NOT_HANDLED


def _sleep(seconds: float) -> None:
    if seconds > 0:
        time.sleep(min(seconds, _AGES))


def _named(spelling: str) -> Callable[[], None]:
    def tool() -> None:
        """Never called: Monty takes only its name."""

    tool.__name__ = spelling
    return tool


def _print(stream: str, text: str) -> None:
    runner.say(wire.STDERR if stream == "stderr" else wire.STDOUT, text.encode(errors="backslashreplace"))
