"""How to write a file's name in a policy, whatever characters it holds."""

import re


def quoted(text: str) -> str:
    """A TOML string that is safe to show in a terminal. TOML cannot hold a byte that is not UTF-8."""
    return '"' + "".join(map(_escaped, text)) + '"'


def _escaped(character: str) -> str:
    if character in '"\\':
        return "\\" + character
    return character if character.isprintable() else f"\\U{ord(character):08X}"


def as_pattern(path: str) -> str:
    """The `deny` or `unprotect` entry for one path. `?` stands for a character that no entry can hold."""
    entry = re.sub(r"[*?\[{]|\A\s|\s\Z", r"[\g<0>]", path)
    entry = re.sub(r"[\\\ud800-\udfff]", "?", entry)
    return "./" + entry if entry.startswith(("!", "~", "$")) else entry
