"""A sandbox's own actions, as tools. The docstrings of the structs are what the model reads."""

import base64
import inspect
from typing import Annotated, Any, Literal

import msgspec
from mcp.types import CallToolResult, Tool, ToolAnnotations
from msgspec import Meta, Struct

from fumehood import AsyncSandbox, Policy, Result, Session
from fumehood.integrations.mcp.content import LONGEST_TEXT, image, scrubbed, text, told
from fumehood.policy import format_size
from fumehood.policy.actions import languages

_LARGEST_FILE = 16 << 20
_MOST_LISTED = 2000
Path = Annotated[str, Meta(description="Absolute, or relative to the workspace")]
Seconds = Annotated[float, Meta(gt=0, description="Stop it after this many seconds")]


class Arguments(Struct, forbid_unknown_fields=True):
    pass


class RunCommand(Arguments):
    """Run a line of bash in the sandbox. Files last between calls; the folder and variables do not."""

    command: str
    stdin: str | None = None
    cwd: Path | None = None
    timeout: Seconds | None = None


class RunCode(Arguments):
    """Run code in the sandbox, as a notebook's cell: variables last, and the last expression is the value.
    Figures of matplotlib come back as images."""

    code: str
    language: str = "python"
    timeout: Seconds | None = None


class ReadFile(Arguments):
    """Read a text file or an image. A long text comes in pieces, each of which says where the next starts."""

    path: Path
    offset: Annotated[int, Meta(ge=0, description="In characters")] = 0


class WriteFile(Arguments):
    """Create or replace a file, and make its folders."""

    path: Path
    content: str
    encoding: Literal["text", "base64"] = "text"


class ListFiles(Arguments):
    """List a folder. A name that ends in / is a folder."""

    path: Path = "."
    recursive: bool = False


_TOOLS: dict[str, type[Arguments]] = {
    "run_command": RunCommand,
    "run_code": RunCode,
    "read_file": ReadFile,
    "write_file": WriteFile,
    "list_files": ListFiles,
}


class Workbench:
    def __init__(self, box: AsyncSandbox, session: Session) -> None:
        self._box, self._session = box, session
        self.instructions = f"These tools work in a sandbox, in {box.workspace}.\n{session.guidance()}"
        self._tools = [tool for name in _TOOLS if (tool := described(name, box.policy))]

    async def refresh(self) -> None:
        """Its tools never change."""

    def tools(self) -> list[Tool]:
        return self._tools

    async def call(self, name: str, arguments: dict[str, Any]) -> CallToolResult:
        if name not in _TOOLS:
            raise ValueError(f"there is no tool {name!r:.130}; there are {', '.join(_TOOLS)}")
        box = self._box
        match msgspec.convert(arguments, _TOOLS[name]):
            case RunCommand(command, stdin, cwd, timeout):
                return _reported(await box.run(command, stdin=stdin, cwd=cwd, timeout=timeout))
            case RunCode(code, language, timeout):
                return _reported(await box.run_code(code, language=language, timeout=timeout))
            case ReadFile(path, offset):
                return await self._read(path, offset)
            case WriteFile(path, content, encoding):
                data = content.encode() if encoding == "text" else _decoded(content)
                await box.files.write(path, data)
                return CallToolResult(content=[text(f"wrote {len(data)} bytes to {path}")])
            case ListFiles(path, recursive):
                return await self._list(path, recursive)
        raise AssertionError(name)

    async def _read(self, path: str, offset: int) -> CallToolResult:
        if (await self._box.files.stat(path, follow=True)).size > _LARGEST_FILE:
            raise ValueError(f"{path} is over {format_size(_LARGEST_FILE)}; read a part with run_command")
        if picture := image(data := await self._box.files.read(path)):
            return CallToolResult(content=[picture])
        if b"\0" in data:
            raise ValueError(f"{path} is neither text nor an image of a usable size; try run_command")
        # All of it, since a secret that is cut in two would not be recognised.
        whole = await self._filtered("read_file", data.decode(errors="replace"))
        end = offset + LONGEST_TEXT
        more = f"\n[{len(whole) - end} more characters; go on with offset {end}]" * (end < len(whole))
        return CallToolResult(content=[text(whole[offset:end] + more or "[no text]")])

    async def _list(self, path: str, recursive: bool) -> CallToolResult:
        found = await self._box.files.list(path, recursive=recursive)
        lines = [entry.path + "/" * (entry.kind == "folder") for entry in found[:_MOST_LISTED]]
        lines += [f"[and {len(found) - _MOST_LISTED} more]"] * (len(found) > _MOST_LISTED)
        return CallToolResult(
            content=[text(await self._filtered("list_files", "\n".join(lines) or "[empty]"))]
        )

    async def _filtered(self, tool: str, words: str) -> str:
        """A sandbox's file calls are not filtered, but what these return goes to a model."""
        return str(await self._session.aobserve(tool, scrubbed(self._session, words)))


def described(name: str, policy: Policy) -> Tool | None:
    """None if the policy has no use for it."""
    (schema,) = msgspec.json.schema_components([_TOOLS[name]])[1].values()
    if name == "run_code":
        if not (allowed := list(languages(policy.code, policy.commands))):
            return None
        schema["properties"]["language"]["enum"] = allowed
        if "python" not in allowed:
            del schema["properties"]["language"]["default"]
            schema["required"].append("language")
    return Tool(
        name=name,
        description=inspect.getdoc(_TOOLS[name]),
        input_schema={key: part for key, part in schema.items() if key not in ("title", "description")},
        annotations=ToolAnnotations(read_only_hint=name in ("read_file", "list_files")),
    )


def _decoded(content: str) -> bytes:
    try:
        return base64.b64decode("".join(content.split()), validate=True)
    except ValueError as error:
        raise ValueError(f"content is not base64: {error}") from None


def _reported(result: Result) -> CallToolResult:
    words, pictures = told(result)
    return CallToolResult(content=[text(words), *pictures], is_error=not result.ok)
