"""Is a scan worth its imports? This module has none, for callers that count microseconds."""

_RUN = b"x" * 16  # Every provider's token has this many letters, digits, dashes and underscores in a row.
_SHAPES = b" " * 45 + b"x  " + b"x" * 10 + b" " * 7 + b"x" * 26 + b"    x " + b"x" * 26 + b" " * 133
_WORDS = "pass pwd secret token key auth credential bearer cookie sig curl mysql private-".split()  # noqa: SIM905
_WORDS += ["\x1b", "\\u001b"]  # A colour code can split any of them.


def could_hold_secret(text: str) -> bool:
    """False only if the built-in rules of `secrets` would find nothing. It knows no `values` or `rules`."""
    if len(text) < 8:
        return False
    lower = text.lower()
    for word in _WORDS:
        if word in lower:
            return True
    return ("://" in text and "@" in text) or _RUN in text.encode("ascii", "replace").translate(_SHAPES)
