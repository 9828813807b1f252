"""Put steps of the server's own in the place of an action's."""

from collections.abc import Callable
from typing import Any, TypeVar

from fumehood.sandbox.steps import Step, Steps

T = TypeVar("T")


def intercepted(steps: Steps[T], perform: Callable[[Step], Steps[Any]]) -> Steps[T]:
    """Each step is answered by what `perform` returns or raises for it."""
    try:
        step = next(steps)
        while True:
            try:
                answer = yield from perform(step)
            except BaseException as error:
                step = steps.throw(error)
            else:
                step = steps.send(answer)
    except StopIteration as stop:
        result: T = stop.value
        return result
