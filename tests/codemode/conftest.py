import asyncio
import dataclasses
import enum
import threading
from contextlib import ExitStack

import pydantic
import pytest

from fumehood import AsyncSandbox, Gate, Policy, Sandbox


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


@dataclasses.dataclass
class Point:
    x: int
    colour: Colour = Colour.RED


class Drawing(pydantic.BaseModel):
    points: list[Point]
    title: str | None = None


class OutOfStock(LookupError):
    pass


class Host:
    """A gate with some tools, and what they have done."""

    def __init__(self, approver=None, **sections):
        self.gate = gate = Gate(Policy.from_dict(sections), approver)
        self.sent, self.entered, self.release = [], threading.Event(), threading.Event()
        trio = threading.Barrier(3)

        @gate.tool(tier=0)
        def add(a: int, b: int = 1) -> int:
            """Add two numbers."""
            return a + b

        @gate.tool(tier=0)
        async def echo(value=None):
            return value

        @gate.tool(tier=0)
        def meet(n: int) -> int:
            """It returns only when three calls are running at once."""
            trio.wait(20)
            return n

        @gate.tool(tier=0)
        def hold() -> str:
            self.entered.set()
            self.release.wait(60)
            return "stale"

        @gate.tool(tier=0)
        def fail():
            raise OutOfStock("no more")

        @gate.tool(tier=0, name="draw-it")
        def draw(point: Point) -> Drawing:
            return Drawing(points=[point])

        @gate.tool(tier=1, when="args.text != 'rude'")
        def note(text: str) -> None:
            self.sent.append(text)

        @gate.tool(tier=3)
        def send(to: str) -> str:
            self.sent.append(to)
            return "sent"

        self.session = gate.session(user="ada")


@pytest.fixture
def hosted():
    """Make a host and its sandbox."""
    with ExitStack() as stack:

        def hosted(approver=None, policy=None, backend="auto", **sections):
            host = Host(approver, **sections)
            stack.callback(host.release.set)
            return host, stack.enter_context(Sandbox(policy, session=host.session, backend=backend))

        yield hosted


@pytest.fixture
def host():
    yield (host := Host())
    host.release.set()


@pytest.fixture(scope="module")
def shared():
    with Sandbox(session=Host().session) as box:
        yield box


@pytest.fixture(params=["threads", "asyncio"])
def run(request, host):
    """`run_code`, under each driver."""
    if request.param == "threads":
        with Sandbox(session=host.session) as box:
            yield box.run_code
        return
    with asyncio.Runner() as runner:
        box = AsyncSandbox(session=host.session)
        yield lambda code, **options: runner.run(box.run_code(code, **options))
        runner.run(box.close())
