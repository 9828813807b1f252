"""What a request to a model could use at most, and whether it can be metered at all. No I/O."""

import re
from collections.abc import Iterable
from contextlib import suppress
from math import ceil
from typing import Any, NamedTuple, TypedDict
from urllib.parse import unquote

import h11
from msgspec import DecodeError, Raw, json

from fumehood.decision import Decision
from fumehood.egress.models import Refused, Usage
from fumehood.egress.proxy import heads, scrub
from fumehood.egress.proxy.messages import tokens

BYTES_A_TOKEN, USUAL_OUTPUT, MOST_TOKENS = 4, 4096, 1_000_000
_LONGEST_SETTING, _MOST_KEYS = 1 << 16, 50_000
_CEILINGS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens")
_COPIES = ("n", "best_of", "candidateCount", "candidate_count")
_SETTINGS = ("generationConfig", "generation_config", "inferenceConfig")
_OBEYED = {
    "/completions": ("max_tokens", "max_completion_tokens"),
    "/responses": ("max_output_tokens",),
    "generatecontent": ("generationConfig", "generation_config"),
    "/converse": ("inferenceConfig",),
    "/converse-stream": ("inferenceConfig",),
    "": ("max_tokens",),
}
"""By the end of a path, where its API looks for a ceiling. A server may ignore one that stands elsewhere."""
_READ = ("model", "background", "stream", "stream_options", *_CEILINGS, *_COPIES, *_SETTINGS)
_Fields = TypedDict("_Fields", dict.fromkeys(_READ, Raw), total=False)  # type: ignore[misc]
"""Any other key is skipped. Millions would take seconds to build, and no thread could run meanwhile."""
_DEFERRED = re.compile(
    r"/(batches|batchpredictionjobs|fine[_-]tun\w+|tuningjobs|runs|realtime|async)\b|:(batchgen|asyncbatch)"
)
_FREE = re.compile(
    r"(/\w[\w.-]*)*(/count_tokens|/input_tokens|:counttokens|/moderations|/files|/uploads|/parts)"
)
_AMBIGUOUS = re.compile(r"/\.\.?(/|\Z)|//|[;\\]")
_MODEL_IN_PATH = re.compile(r"/(?:models?|deployments)/([^/:]+)")
_STRICT_HOSTS = (".mistral.ai", ".amazonaws.com")
"""The one refuses a key that it does not know, and the other's requests are signed."""


class Call(NamedTuple):
    body: bytes
    estimate: Usage
    was_asked_for_usage: bool = False
    """By us, so the client does not expect that part of the answer."""


def refusal(reason: str, status: int = 403) -> Refused:
    return Refused(Decision.deny("quotas.model_calls", f"{reason}, so it cannot be metered"), status)


def check(request: h11.Request) -> None:
    if heads.wants_websocket(request):
        raise refusal("this is a WebSocket to a model")
    if scrub.codings(request.headers.raw_items()):
        raise refusal("this request to a model is compressed")
    if _AMBIGUOUS.search(_path(request)):
        raise refusal("servers differ on what this path means")
    if request.method not in (b"GET", b"DELETE") and _DEFERRED.search(_path(request)):
        raise refusal("this would have a model work after the request has ended")


def read(request: h11.Request, host: str, body: bytes) -> Call:
    path = _path(request)
    if _FREE.fullmatch(path) or not (body or ":" in path):
        return Call(body, Usage(""))
    try:
        fields: Any = json.decode(body or b"{}", type=_Fields)
    except (DecodeError, UnicodeError, RecursionError):
        if not b"".join(tokens(request.headers, b"content-type")).startswith(b"multipart/form-data"):
            raise refusal("this request to a model is neither a JSON object nor a form") from None
        return Call(
            body, Usage("", min(len(body) // BYTES_A_TOKEN, USUAL_OUTPUT), USUAL_OUTPUT, is_estimate=True)
        )
    if _value(fields, "background"):
        raise refusal("this would have a model work in the background")
    estimate = _estimate(fields, path, len(body))
    if (
        path.endswith("/completions")
        and _value(fields, "stream") is True
        and not host.endswith(_STRICT_HOSTS)
    ):
        options = options if isinstance(options := _value(fields, "stream_options"), dict) else {}
        if options.get("include_usage") is not True and body.count(b":") <= _MOST_KEYS:
            with suppress(DecodeError, UnicodeError):
                whole = json.decode(body, type=dict[str, Raw])
                asking = {**whole, "stream_options": options | {"include_usage": True}}
                return Call(json.encode(asking), estimate, True)
    return Call(body, estimate)


def _estimate(fields: dict[str, Raw], path: str, size: int) -> Usage:
    tables = {name: {name: _value(fields, name)} for name in (*_CEILINGS, *_COPIES)}
    tables |= {name: _value(fields, name) or {} for name in _SETTINGS}

    def most(names: tuple[str, ...], places: Iterable[str] = tables) -> int:
        return max(_number(tables[place].get(name)) for place in places for name in names)

    obeyed = next(places for end, places in _OBEYED.items() if path.endswith(end))
    ceiling = max(most(_CEILINGS), 0 if most(_CEILINGS, obeyed) else USUAL_OUTPUT)
    in_path = _MODEL_IN_PATH.search(path)
    model = in_path[1] if in_path else _value(fields, "model")
    embeds = re.search(r"(/embeddings|/embed|:(batch)?embedcontents?)\Z", path)
    output = 0 if embeds else ceiling * (most(_COPIES) or 1)
    given = min(ceil(size / BYTES_A_TOKEN), MOST_TOKENS)
    return Usage(
        model[:100] if isinstance(model, str) else "", given, min(output, MOST_TOKENS), is_estimate=True
    )


def _path(request: h11.Request) -> str:
    return unquote(heads.path_of(request).partition(b"?")[0]).lower()


def _value(fields: dict[str, Raw], name: str) -> Any:
    if name not in fields:
        return None
    if len(fields[name]) <= _LONGEST_SETTING or name in _SETTINGS:
        with suppress(DecodeError, UnicodeError, RecursionError):
            if name in _SETTINGS:  # It may hold a large schema.
                table: Any = json.decode(fields[name], type=_Fields | None) or {}
                return {key: _value(table, key) for key in (*_CEILINGS, *_COPIES)}
            return json.decode(fields[name])
    raise refusal(f"{name} cannot be read in this request to a model")


def _number(value: Any) -> int:
    """As leniently as any server reads it."""
    with suppress(TypeError, ValueError, OverflowError):
        return max(int(float(value)), 0)
    return 0
