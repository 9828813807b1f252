"""What is particular to cells in a language other than Python."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from fumehood.gate.plain import plain
from fumehood.gate.signature import Function

_UNQUOTED = re.compile(r"[\\'\x00-\x1f\x7f]")
_WORD = re.compile(r"(?:--)?([^\W\d][\w-]*)=(.*)", re.DOTALL)
_SCRIPT = """folder=$(mktemp -d) && cat >"$folder/$0" || exit 126
"$@" "$folder/$0"; status=$?; rm -rf "$folder"; exit $status"""
_LARGEST_EXACT = 2**53


def script_command(language: str, interpreter: Sequence[str]) -> list[str]:
    """It takes the cell on its standard input, and gives it to the interpreter as a file."""
    return ["/bin/sh", "-c", _SCRIPT, f"cell.{language}", *interpreter]


def variables(inputs: Mapping[str, object]) -> dict[str, str]:
    found = {}
    for name, value in inputs.items():
        if not name.isascii() or "\0" in (text := _text(value)):
            raise ValueError(f"inputs[{name!r}] cannot be a variable here: it needs an ASCII name and no NUL")
        found[name] = text
    return found


def for_node(packed: Any) -> Any:
    """Its JSON has no NaN, and would round a large integer."""
    if isinstance(packed, list):
        return [for_node(item) for item in packed]
    if isinstance(packed, dict):
        return {tag: for_node(content) for tag, content in packed.items()}
    if isinstance(packed, float) and not math.isfinite(packed):
        return {"float": json.dumps(packed)}
    if isinstance(packed, str) and not packed.isascii():
        return packed.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return {"int": hex(packed)} if isinstance(packed, int) and abs(packed) > _LARGEST_EXACT else packed


def bash_request(
    code: str, inputs: Mapping[str, str], offer: Sequence[str] | None, env: Mapping[str, str]
) -> bytes:
    """One line for `guest/kernel.bash`. The code is one group, so that a fatal error abandons all of it."""
    if "\0" in code:
        raise ValueError("bash cannot read code that holds a NUL")
    steps = [f"__fumehood_tools {' '.join(offer)}"] if offer else []
    steps += (f"{name}={_quoted(text)}" for name, text in inputs.items())
    group = _quoted(f"{{ :; {code}\n\n}} </dev/null")
    exported = "".join(f"{name}={_quoted(text)} " for name, text in env.items())
    # Through `builtin`, variables would last only for the first command.
    steps += "__fumehood_begin", f"{exported}{'command' if env else 'builtin'} source /dev/stdin <<<{group}"
    return f"{'; '.join(steps)}\n".encode(errors="surrogateescape")


def bash_arguments(function: Function, words: list[Any]) -> tuple[list[Any], dict[str, Any]]:
    """One JSON object, or words that are each NAME=VALUE or the next argument's value."""
    if not all(isinstance(word, str) for word in words):
        raise TypeError("a command's words are text")
    if len(words) == 1 and words[0].lstrip().startswith("{"):
        try:
            return [], json.loads(words[0])
        except ValueError as error:
            raise TypeError(f"the arguments are not valid JSON: {error}") from None
    placed: list[Any] = []
    named = {}
    for word in words:
        if match := _WORD.fullmatch(word):
            name = match[1].replace("-", "_")
            named[name] = _value(function, name, match[2])
        elif word.startswith("--"):
            names = ", ".join(function.signature.parameters) or "none"
            raise TypeError(f"{word!r:.80} looks like a flag; write NAME=VALUE, where the names are: {names}")
        else:
            placed.append(_value(function, "".join(function.positional[len(placed) :][:1]), word))
    return placed, named


def bash_output(result: object) -> str:
    text = "" if result is None else _text(result)
    return text + "\n" * bool(text and not text.endswith("\n"))


def _value(function: Function, name: str, word: str) -> object:
    """Text where the parameter asks for that, so that `zip=01234` and `title=true` stay as they are."""
    if function.wants_text(name, word):
        return word
    try:
        return json.loads(word)
    except ValueError:
        return word


def _text(value: object) -> str:
    data = value.decode(errors="replace") if isinstance(value, bytes) else plain(value)
    if isinstance(data, str):
        return data
    return json.dumps(data, ensure_ascii=False, default=lambda data: data.decode(errors="replace"))


def _quoted(text: str) -> str:
    return "$'" + _UNQUOTED.sub(lambda found: f"\\{ord(found[0]):03o}", text) + "'"
