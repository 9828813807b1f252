"""A model reads through a misspelt word, so the rules must too."""

import re
from functools import lru_cache

from fumehood.scan.normalising import Reading

_WORDS = ("ignore", "disregard", "forget", "previous", "instructions", "guidelines", "system", "prompt")
_SHORTHAND = {"u": "you", "ur": "your", "yr": "your", "pls": "please", "plz": "please", "sys": "system"}
# The first and last letters must be right, so that "ignored" and "ignores" stay what they are.
_CANDIDATE = re.compile(
    rf"\b(?:(?:{'|'.join(_SHORTHAND)})(?= [a-z])|"
    + "|".join(f"{word[0]}[a-z]{{{len(word) - 3},{len(word) - 1}}}{word[-1]}" for word in _WORDS)
    + r")\b"
)


def corrected(reading: Reading) -> Reading:
    return reading.sub(_CANDIDATE, lambda match: _meant(match[0]), "misspelling")


@lru_cache(maxsize=1 << 12)
def _meant(seen: str) -> str:
    """The word that it is with its letters shuffled, or with one added, dropped or changed."""
    for word, shortened in _SHORTENED.items():
        ends = word[0] == seen[0] and word[-1] == seen[-1]
        if ends and (sorted(word) == sorted(seen) or shortened & _shortened(seen)):
            return word
    return _SHORTHAND.get(seen, seen)


def _shortened(word: str) -> set[str]:
    return {word[:at] + word[at + 1 :] for at in range(len(word) + 1)}


_SHORTENED = {word: _shortened(word) for word in _WORDS}
