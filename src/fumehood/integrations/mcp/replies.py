"""A wrapped tool's result, taken apart: one value, which the filters read, and media, which they cannot."""

import base64
import json
import re
from contextlib import suppress
from typing import Any

from mcp import types

from fumehood.integrations.mcp.content import MOST_MEDIA, image


def taken_apart(result: types.CallToolResult, is_filtered: bool) -> tuple[Any, list[types.ContentBlock]]:
    texts: list[str] = []
    media: list[types.ContentBlock] = []
    for block in result.content:
        if (words := _words(block)) is not None:
            texts.append(words)
        elif is_filtered:
            texts.append("[fumehood left out binary content, which filters.output cannot read]")
        elif len(media) < MOST_MEDIA and (medium := _medium(block)):
            media.append(medium)
        else:
            texts.append("[fumehood left out binary content: too large, too much, or of an unknown kind]")
    binaries = {data for block in result.content if (data := _binary(block))}
    return _value(texts, _without(binaries, result.structured_content)), media


def _words(block: types.ContentBlock) -> str | None:
    match block:
        case types.TextContent(text=words):
            return words
        case types.EmbeddedResource(resource=types.TextResourceContents(uri=uri, text=words)):
            return f"{uri}:\n{words}"
        case types.ResourceLink(name=name, uri=uri):  # As a link, the client might follow it.
            return f"{name}: {uri}"
    return None


def _binary(block: types.ContentBlock) -> str | None:
    match block:
        case types.ImageContent(data=data) | types.AudioContent(data=data):
            return data
        case types.EmbeddedResource(resource=types.BlobResourceContents(blob=data)):
            return data
    return None


def _medium(block: types.ContentBlock) -> types.ContentBlock | None:
    """Made afresh, so that no text rides along in another field."""
    with suppress(ValueError):
        data = base64.b64decode(_binary(block) or "")
        if not isinstance(block, types.AudioContent):
            return image(data)
        if re.fullmatch(r"audio/[\w.+-]{1,20}", block.mime_type):
            return types.AudioContent(data=base64.b64encode(data).decode(), mime_type=block.mime_type)
    return None


def _without(binaries: set[str], data: Any) -> Any:
    """Servers repeat their media in their structured content, where a model would be given it as text."""
    if binaries and isinstance(data, dict):
        return {key: _without(binaries, value) for key, value in data.items()}
    if binaries and isinstance(data, list):
        return [_without(binaries, value) for value in data]
    return "[binary content]" if isinstance(data, str) and data in binaries else data


def _value(texts: list[str], data: Any) -> Any:
    """Servers repeat their structured content as text, and wrap a lone value in a table."""
    if data is None:
        return "\n".join(texts)
    if isinstance(data, dict) and len(data) == 1:
        ((key, lone),) = data.items()
        if texts == [lone]:
            return lone
        if key == "result" and list(map(_parsed, texts)) != [data]:
            data = lone
    if isinstance(data, list) and data in (texts, list(map(_parsed, texts))):
        return data
    rest = [words for words in texts if data not in (words, _parsed(words))]
    return {"text": "\n".join(rest), "data": data} if rest else data


def _parsed(words: str) -> Any:
    try:
        return json.loads(words)
    except (ValueError, RecursionError):
        return words
