"""Follow `extends` down to a preset, and lay each document over the one beneath it.

Each document is checked by itself before any merging, so a mistake is reported in the file that holds it,
even where a later file overrides the key.
"""

import os
from collections.abc import Sequence
from typing import NamedTuple

from fumehood.errors import PolicyError
from fumehood.escape import printable
from fumehood.policy import presets
from fumehood.policy.mistakes import Mistake, closest
from fumehood.policy.schema import KEYS, Settings, accumulate, check


class Stack(NamedTuple):
    """Documents merged so far."""

    settings: Settings
    stated: frozenset[str] = frozenset()
    sources: tuple[str, ...] = ()


def lay(base: Stack, layer: Settings, sources: tuple[str, ...] = ()) -> Stack:
    settings, stated = dict(base.settings), set(base.stated)
    for name, value in layer.items():
        key = KEYS[name]
        settings[name] = key.merge(settings[name], value) if name in settings else value
        if key.restricts(value):
            stated.add(name)
        elif not key.restricts(settings[name]):
            stated.discard(name)
    return Stack(settings, frozenset(stated), accumulate(sources, base.sources))


def from_preset(name: str) -> Stack:
    settings = check(presets.DOCUMENTS[name])
    return lay(Stack({}), settings) if name in presets.STATING else Stack(settings)


def from_document(document: object) -> Stack:
    try:
        layer = check(document)
    except Mistake as mistake:
        raise mistake.at("policy") from None
    extends = layer.pop("extends", presets.DEFAULT)
    base = from_preset(extends) if extends in presets.PRESETS else from_file(extends, ["policy"])
    return lay(base, layer)


def from_file(path: str, named_by: Sequence[str] = ()) -> Stack:
    chain = list(named_by)
    layers: dict[str, tuple[Settings, tuple[str, ...]]] = {}
    path = os.path.expanduser(path)
    while True:
        layer = _read(path, chain[-1] if chain else None)
        chain.append(path)
        real = os.path.realpath(path)
        if real in layers:
            raise PolicyError(
                printable(f"{chain[-2]}: extends: the files form a cycle: {' -> '.join(chain)}")
            )
        layers[real] = layer, (os.path.abspath(path), real) if os.path.isfile(real) else ()
        extends = layer.pop("extends", presets.DEFAULT)
        if extends in presets.PRESETS:
            break
        path = os.path.join(os.path.dirname(real), os.path.expanduser(extends))
    stack = from_preset(extends)
    for layer, sources in reversed(layers.values()):
        stack = lay(stack, layer, sources)
    return stack


def _read(path: str, named_by: str | None) -> Settings:
    from fumehood.policy import formats

    text = ""
    try:
        text = formats.read_text(path)
        return check(formats.parse(text, path))
    except Mistake as mistake:
        mistake.line = mistake.line or formats.line_of(mistake.key, text)
        raise mistake.at(path) from None
    except (OSError, ValueError) as error:
        place = f"{named_by}: extends: " if named_by else ""
        raise PolicyError(printable(f"{place}{path}: {_why_unread(path, error)}")) from None


def _why_unread(path: str, error: OSError | ValueError) -> str:
    if isinstance(error, IsADirectoryError):
        return "this is a folder; name the policy file in it"
    if not isinstance(error, FileNotFoundError):
        return f"cannot read the policy: {getattr(error, 'strerror', error)}"
    if preset := closest(os.path.basename(path), presets.PRESETS):
        return f'no such policy file; did you mean the preset "{preset}"?'
    return f"no such policy file (the presets are {', '.join(presets.PRESETS)})"
