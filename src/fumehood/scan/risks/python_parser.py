"""Parse with the interpreter's own parser, which cannot disagree with what runs, and keep it from harm."""

import ast
import re
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

from fumehood.scan.risks import rules
from fumehood.scan.risks.reading import Unreadable

_NAME = "<scanned by fumehood>"
_COOKIE = re.compile(rb"[ \t\f]*#.*?coding[:=][ \t]*([-\w.]+)")
_PLAIN = re.compile(rb"utf[-_]?8(?:[-_]sig)?|(?:us-)?ascii|latin[-_]?1|iso[-_]?8859[-_]\d+|cp125\d", re.I)
_MAX_BRACES = 10_000
_SHALLOW = 2048
_STACK = 128 << 20
_resizing = threading.Lock()


def recodes(data: bytes) -> bool:
    """As a file, code in UTF-7 can hide in what a cell takes for a comment."""
    first, _, rest = data.partition(b"\n")
    cookie = _COOKIE.match(first) or _COOKIE.match(rest.partition(b"\n")[0])
    return cookie is not None and not _PLAIN.fullmatch(cookie[1])


def parse(data: bytes) -> ast.Module:
    # Before 3.12, each field of an f-string costs the length of the whole string.
    if sys.version_info < (3, 12) and data.count(b"{") > _MAX_BRACES:
        raise Unreadable(rules.TOO_COMPLEX)
    # The parser warns of such things as a bad escape, which is for the code's author to hear.
    if not any(getattr(entry[3], "pattern", None) == _NAME for entry in warnings.filters[:1]):
        warnings.filterwarnings("ignore", module=_NAME)
    try:
        return ast.parse(data.decode(), _NAME) if len(data) <= _SHALLOW else _on_large_stack(data.decode())
    except (RecursionError, MemoryError):
        raise Unreadable(rules.TOO_COMPLEX) from None


def _on_large_stack(source: str) -> ast.Module:
    """`1+1+1…` recurses in C, and only the recursion limit, which a program may raise, holds it back."""
    with ThreadPoolExecutor(1) as pool:
        with _resizing:
            usual = threading.stack_size(_STACK)
            try:
                tree = pool.submit(lambda: ast.parse(source, _NAME))
            finally:
                threading.stack_size(usual)
        return tree.result()
