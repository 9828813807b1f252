"""What the gate can ask of its driver, which is only ever to wait, and the two drivers."""

from collections.abc import Awaitable, Callable, Generator
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Wait(NamedTuple):
    """The same wait, for each kind of caller."""

    blocking: Callable[[], Any]
    awaitable: Callable[[], Awaitable[Any]]


Steps = Generator[Wait, Any, T]


def drive(steps: Steps[T]) -> T:
    try:
        step = next(steps)
        while True:
            try:
                answer = step.blocking()
            except BaseException as error:
                step = steps.throw(error)
            else:
                step = steps.send(answer)
    except StopIteration as stop:
        result: T = stop.value
        return result


async def adrive(steps: Steps[T]) -> T:
    try:
        step = next(steps)
        while True:
            try:
                answer = await step.awaitable()
            except BaseException as error:
                step = steps.throw(error)
            else:
                step = steps.send(answer)
    except StopIteration as stop:
        result: T = stop.value
        return result


def calling(function: Callable[[], Any], is_async: bool) -> Wait:
    """A function of the user's. A blocking one is kept off the caller's loop."""

    def blocking() -> Any:
        return finish(answer) if isinstance(answer := function(), Awaitable) else answer

    async def awaitable() -> Any:
        import asyncio

        answer = function() if is_async else await asyncio.to_thread(function)
        return await answer if isinstance(answer, Awaitable) else answer

    return Wait(blocking, awaitable)


def finish(awaitable: Awaitable[T]) -> T:
    """On a loop of its own, and on a thread of its own if this one has a loop running, as in a notebook."""
    import asyncio
    import contextvars
    from concurrent.futures import ThreadPoolExecutor

    async def whole() -> T:
        return await awaitable

    if not asyncio._get_running_loop():
        return asyncio.run(whole())
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(contextvars.copy_context().run, asyncio.run, whole()).result()
