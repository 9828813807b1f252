"""What a command or a cell answers with: `Result`'s fields, by their own names."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from fumehood.sandbox import results


class Decision(BaseModel):
    effect: Literal["allow", "ask", "deny"]
    rule: str
    reason: str


class CellError(BaseModel):
    name: str
    message: str
    traceback: str


class Output(BaseModel):
    kind: str = Field(description="image, table, html or text.")
    mime: str
    data: Any = Field(description="An image in Base64; a table's columns, index, rows and shape; or text.")
    text: str


class Spent(BaseModel):
    wall_time: float
    cpu_time: float


class Result(BaseModel):
    """What the workload does wrong is a result too, with `ok` false."""

    ok: bool
    exit_code: int
    stdout: str
    stderr: str
    stdout_bytes: str = Field(description="The exact bytes, in Base64.")
    stderr_bytes: str
    value: Any = Field(description="Of a cell's last expression.")
    error: CellError | None
    outputs: list[Output]
    truncated: bool
    state_lost: bool
    denials: list[Decision]
    limit: str | None = Field(description="time, cpu, memory, processes, disk, output or denials.")
    flags: list[Decision]
    labels: list[str]
    usage: Spent


def shown(result: results.Result) -> dict[str, object]:
    """Without its hints, which tell of the host."""
    return {name: getattr(result, name) for name in Result.model_fields} | {
        "denials": [decision._asdict() for decision in result.denials],
        "flags": [decision._asdict() for decision in result.flags],
        "labels": sorted(result.labels),
    }
