"""A generator does its work as it is read, so it is read to its end while the call still holds."""

from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import aclosing, closing
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from fumehood.decision import Decision
from fumehood.errors import Denied, Unsupported
from fumehood.gate.steps import Wait, calling

LAZY = frozenset((GeneratorType, AsyncGeneratorType))
MOST_ITEMS = 10_000


def drained(source: Any, stopping: Callable[[], Decision | None]) -> Wait:
    items: list[object] = []

    def keep(item: object) -> None:
        if stop := stopping():
            raise Denied(stop)
        if len(items) == MOST_ITEMS:
            raise Unsupported(
                f"the tool yields more than {MOST_ITEMS} items; have it return a page at a time"
            )
        items.append(item)

    def read(generator: Generator[object, None, None] = source) -> list[object]:
        with closing(generator):
            for item in generator:
                keep(item)
        return items

    async def aread(generator: AsyncGenerator[object, None] = source) -> list[object]:
        async with aclosing(generator):
            async for item in generator:
                keep(item)
        return items

    return calling(read, False) if type(source) is GeneratorType else calling(aread, True)
