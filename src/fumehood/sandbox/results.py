"""What comes back from a sandbox. All of it is the workload's own word, and none of it is code."""

from typing import Any, Literal

from msgspec import Struct

from fumehood.decision import Decision


class CellError(Struct, frozen=True):
    name: str
    message: str
    traceback: str


class Output(Struct, frozen=True):
    """Something that a notebook would draw."""

    kind: str
    """"image", "table", "html" or "text"."""
    mime: str
    data: Any
    """An image's bytes; for a table, a dict of `columns`, `index`, `rows` and `shape`; else text."""
    text: str
    """How to show it where only text will do."""

    def __repr__(self) -> str:
        return f"Output(kind={self.kind!r}, mime={self.mime!r}, text={self.text!r})"


class Usage(Struct, frozen=True):
    """In seconds."""

    wall_time: float
    cpu_time: float


class Result(Struct, frozen=True, kw_only=True, repr_omit_defaults=True):
    exit_code: int
    """As a shell reports it: 128 plus the signal for a process that was killed. For a cell's error, 1."""
    stdout_bytes: bytes = b""
    stderr_bytes: bytes = b""
    value: Any = None
    error: CellError | None = None
    outputs: list[Output] = []
    truncated: bool = False
    state_lost: bool = False
    """The interpreter died during this cell or since the last, and its variables with it."""
    denials: list[Decision] = []
    """Refusals that fumehood made on the workload's behalf while it ran."""
    hints: list[str] = []
    """Where the policy seems to be why it failed: the grant that would help."""
    limit: str | None = None
    """The limit that was hit: "time", "cpu", "memory", "processes", "disk", "output" or "denials"."""
    flags: list[Decision] = []
    """What the output filters found, and let pass: flagged, redacted or approved."""
    labels: frozenset[str] = frozenset()
    """Which of "untrusted" and "private" went into the sandbox or its session, and so may be in this."""
    usage: Usage

    @property
    def ok(self) -> bool:
        return self.exit_code == 0 and self.limit is None

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")


class Chunk(Struct, frozen=True):
    """A piece of a process's output. A character that is split between two is in the `text` of the second."""

    source: Literal["stdout", "stderr"]
    data: bytes
    text: str


class FileInfo(Struct, frozen=True):
    path: str
    """For `list`, relative to the folder that was listed."""
    kind: Literal["file", "folder", "link", "other"]
    size: int
    mode: int
    modified: float
    target: str | None = None
    """A link's text."""

    @property
    def name(self) -> str:
        return self.path.rstrip("/").rpartition("/")[2]


class SnapshotReport(Struct, frozen=True):
    """What `snapshot` or `restore` did, in the sandbox's own word."""

    variables: tuple[str, ...]
    """The names of those that were saved or restored, sorted."""
    skipped: dict[str, str]
    """The variables that could not be, each with the reason."""
    left_out: dict[str, str]
    """The files and folders that were not, each with the reason."""
