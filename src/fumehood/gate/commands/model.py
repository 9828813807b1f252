"""What a shell line is made of, and the bounds on reading one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

LONGEST = 1 << 18
MOST_COMMANDS = 1000
DEEPEST = 24
_MOST_STEPS = 100_000


Hazard = Literal["download", "hidden", "recursion", "truncation"]


class Overflow(Exception):
    """The line is too large to judge."""


class Word(NamedTuple):
    text: str
    """Its value, with what is expanded at run time left as it was written."""
    known: bool = True
    head: str = ""
    tail: str = ""
    """What a word that is not known starts and ends with."""
    splits: bool = False
    """Whether it may become any words at all, or none."""
    inner: tuple["Simple", ...] = ()
    fetched: bool = False
    """Whether it holds what came from the network."""
    template: str = ""
    """The mark in it that `find` or `xargs` replaces."""
    is_pattern: bool = False

    @property
    def is_single(self) -> bool:
        """Whether it stays one word, so that the words after it keep their places."""
        return not (self.splits or self.is_pattern)

    def could_be(self, text: str) -> bool:
        if self.known:
            return self.text == text
        return self.splits or (text.startswith(self.head) and text.endswith(self.tail))

    @property
    def name(self) -> str | None:
        """The program that it names, less the folder."""
        if self.known or ("/" in self.tail and not self.splits):
            return self.text.rpartition("/")[2]
        return None

    def after(self, count: int) -> "Word":
        return self._replace(text=self.text[count:], head=self.head[count:])


Argv = tuple[Word, ...]


class Redirect:
    def __init__(self, operator: str, target: Word) -> None:
        self.operator, self.target, self.descriptor = operator, target, ""


class Simple:
    """One command as it was written, and where it stands."""

    def __init__(self) -> None:
        self.assignments: list[Word] = []
        self.words: list[Word] = []
        self.redirects: list[Redirect] = []
        self.runs = True
        """False for the words of `for`, `case`, `[[` and the like, which are only expanded."""
        self.closes = False
        """Whether it is only the redirections after a compound command."""
        self.upstream: list[Simple] = []
        self.enclosing: Simple | None = None
        """The redirections of the compound command around it."""
        self.function: str | None = None
        self.forks = False


class Stream(NamedTuple):
    """What is known of a command's input, or of a file that the line writes."""

    text: Word | None = None
    fetched: bool = False
    origin: Argv = ()
    """The command at the start of the pipeline."""
    filtered: bool = False
    confirmed: bool = False
    """Whether lines were picked out on the way, and whether a person is asked about each."""


class Part(NamedTuple):
    """One thing to judge.

    An `unknown` part stands for commands that cannot be read. An `opaque` one is a way for a command to run
    what no list has seen; an entry admits it only by naming `key`.
    """

    kind: Literal["command", "write", "opaque", "unknown"]
    argv: Argv
    why: str = ""
    key: str | None = None
    via: tuple[str, ...] = ()
    """The programs that run it, outermost first."""
    stdin: Stream | None = None
    guess: Argv = ()
    """`argv`, with the values that the line itself gives to variables."""
    hazard: Hazard | None = None
    is_guess: bool = False
    """Whether it was read from another language's code. That can refuse a line, but needs no entry."""


class Reading:
    """The parts found so far, and the work that may still be spent on finding more."""

    def __init__(self) -> None:
        self.parts: list[Part] = []
        self._steps, self._commands, self._depth = 0, 0, 0

    def unknown(self, text: str, why: str) -> None:
        self.add(Part("unknown", (Word(text[:200]),), why, hazard="hidden"))

    def malformed(self, text: str, why: str) -> None:
        """Bash runs nothing of a line that it cannot parse, so alone it hides nothing."""
        hazard: Hazard | None = "hidden" if "\n" in text.strip() else None
        self.add(Part("unknown", (Word(text[:200]),), why, hazard=hazard))

    def opaque(self, text: str, why: str, key: str | None = None) -> None:
        self.add(Part("opaque", (Word(text[:200]),), why, key))

    def add(self, part: Part) -> None:
        self.spend(10 + len(part.argv) + sum(len(word.text) for word in part.argv) // 32)
        self.parts.append(part)

    def spend(self, steps: int = 1) -> None:
        self._steps += steps
        if self._steps > _MOST_STEPS:
            raise Overflow("it has too many words and expansions")

    def count_command(self) -> None:
        self._commands += 1
        if self._commands > MOST_COMMANDS:
            raise Overflow(f"it has more than {MOST_COMMANDS} commands")

    @contextmanager
    def deeper(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > DEEPEST:
            raise Overflow(f"it nests more than {DEEPEST} deep")
        try:
            yield
        finally:
            self._depth -= 1
