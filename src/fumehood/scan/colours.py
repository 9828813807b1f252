"""Text as a terminal shows it, for a colour code can part a name from its value, or split a token."""

import re
from bisect import bisect_left, bisect_right

_PARAMETERS = r"\[[0-9;:]{0,40}+[mK]"
COLOUR = re.compile(rf"\x1b{_PARAMETERS}")
_RAW_OR_IN_JSON = re.compile(rf"(?:\x1b|\\{{1,8}}+u001[bB]){_PARAMETERS}")


def is_coloured(text: str) -> bool:
    """A search for one character is far faster than one for several."""
    if "\x1b" in text and "\x1b[" in text:
        return True
    return "\\" in text and "\\u001" in text and ("\\u001b[" in text or "\\u001B[" in text)


class Uncoloured:
    def __init__(self, original: str) -> None:
        self.text = type(original)(_RAW_OR_IN_JSON.sub("", original))  # A stream's text stays `Unfinished`.
        self._places: list[int] = []
        self._removed = [0]
        for code in _RAW_OR_IN_JSON.finditer(original):
            self._places.append(code.start() - self._removed[-1])
            self._removed.append(self._removed[-1] + len(code[0]))

    def span(self, start: int, end: int) -> tuple[int, int]:
        """In the original, without the codes at either edge."""
        start += self._removed[bisect_right(self._places, start)]
        return start, max(start, end + self._removed[bisect_left(self._places, end)])
