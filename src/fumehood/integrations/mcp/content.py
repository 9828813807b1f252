"""Results, in the form in which a model reads them."""

import base64
import json
from typing import Any

from mcp.types import CallToolResult, ContentBlock, ImageContent, TextContent

from fumehood import Denied, Result, Session

LONGEST_TEXT = 100_000
LARGEST_IMAGE = 5 << 20
MOST_MEDIA = 20
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg", b"GIF87a": "gif", b"GIF89a": "gif"}


def text(words: str) -> TextContent:
    """A lone surrogate cannot be sent, and would end the connection."""
    return TextContent(text=words.encode(errors="backslashreplace").decode())


def failure(words: str) -> CallToolResult:
    return CallToolResult(content=[text(words)], is_error=True)


def image(data: bytes) -> ImageContent | None:
    """By what it is, whatever it was called. One that a model's API refuses would spoil the conversation."""
    kind = next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), None)
    kind = "webp" if (data[:4], data[8:12]) == (b"RIFF", b"WEBP") else kind
    if not kind or len(data) > LARGEST_IMAGE:
        return None
    return ImageContent(data=base64.b64encode(data).decode(), mime_type=f"image/{kind}")


def told(result: Result) -> tuple[str, list[ContentBlock]]:
    """What a command or a cell did, and its pictures."""
    parts = [_shortened(result.stdout), result.stderr and f"[stderr]\n{_shortened(result.stderr)}"]
    pictures: list[ContentBlock] = []
    shown = []
    for output in result.outputs:
        if not isinstance(output.data, bytes):
            shown.append(output.text if output.kind == "table" else str(output.data))
        elif len(pictures) < MOST_MEDIA and (picture := image(output.data)):
            pictures.append(picture)
        else:
            shown.append("[an image was left out: too large, too many, or of an unknown kind]")
    if result.value is not None and not any(result.value == output.text for output in result.outputs):
        shown.append(_spelled(result.value))
    if error := result.error:
        shown.append(error.traceback or f"{error.name}: {error.message}")
    parts += [_shortened("\n".join(shown)), *(f"[{remark}]" for remark in _remarks(result))]
    return "\n".join(part.removesuffix("\n") for part in parts if part) or "[no output]", pictures


def scrubbed(session: Session, data: Any) -> Any:
    """Without the values of the policy's secrets, which a granted file may hold."""
    return scrub(data) if (scrub := session._trail.scrub) else data


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _spelled(value: object) -> str:
    try:
        return repr(value)
    except ValueError:
        return "[the value holds a number that is too long to print]"


def _remarks(result: Result) -> list[str]:
    facts = {
        f"exit status {result.exit_code}": result.exit_code and not result.error,
        f"stopped at its {result.limit} limit": result.limit,
        "the output was cut short": result.truncated,
        "the interpreter was restarted, and its variables are gone": result.state_lost,
    }
    denials = (str(Denied(denial)) for denial in result.denials)
    return [*(fact for fact, holds in facts.items() if holds), *dict.fromkeys(denials), *result.hints]


def _shortened(words: str) -> str:
    if (excess := len(words) - LONGEST_TEXT) <= 0:
        return words
    half = LONGEST_TEXT // 2
    return f"{words[:half]}\n[{excess} characters left out]\n{words[-half:]}"
