"""A cell as Jupyter runs one: with variables of its own, and every format of what it shows.

Each thing is a run of outputs. The first is its text, of the kind "result" for the last expression and
"display" otherwise. Each format is an output of its own, so that filters read it as they would any other.
"""

from __future__ import annotations

import binascii
import builtins
import os
import sys

from fumehood.guest import display

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_METHODS = {
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "image/svg+xml": "_repr_svg_",
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "application/pdf": "_repr_pdf_",
    "text/latex": "_repr_latex_",
    "application/json": "_repr_json_",
    "application/javascript": "_repr_javascript_",
}
_BINARY = ("image/png", "image/jpeg", "application/pdf")
_LONGEST_JSON, _MOST_CELLS, _MOST_COLUMNS = 1 << 20, 100_000, 1000
_PYTHON = "python{}.{}".format(*sys.version_info)
_SITES = (f"lib/{_PYTHON}/site-packages", f"local/lib/{_PYTHON}/dist-packages")  # The second is Debian's.


class Cell:
    def __init__(self, env: dict[str, str]) -> None:
        self._before = {name: os.environ.get(name) for name in env}
        os.environ.update(env)
        display.describe = _described
        vars(builtins)["__magic__"] = _magic
        find_packages()

    def show(self, result: object, code: str) -> None:
        last = code.rstrip().rpartition("\n")[2]
        if result is not None and (not last.endswith(";") or "# " in last):
            display.outputs += _described(result, "result")

    def end(self) -> None:
        display.describe = display.briefly
        for name, value in self._before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def prefix() -> str:
    """Where a cell's `pip` installs, since the interpreter's own folders are read-only."""
    return os.path.expanduser("~/.local")


def sites() -> list[str]:
    return [f"{prefix()}/{site}" for site in _SITES]


def find_packages() -> None:
    for folder in sites():
        if folder not in sys.path and os.path.isdir(folder):
            __import__("site").addsitedir(folder)


def _magic(name: str, *arguments: object) -> Any:
    from fumehood.guest import magics

    return getattr(magics, name)(*arguments)


def _described(thing: Any, kind: str = "display") -> list[list[Any]]:
    if type(thing) in display.PLAIN:
        text = thing if type(thing) is str else display.text(thing)
        is_json = type(thing) in (list, dict) and len(text) < _LONGEST_JSON
        return [[kind, "text/plain", text, ""], *([_format("application/json", thing)] if is_json else ())]
    if display.is_figure(thing):
        picture = display.picture(thing)
        return [[kind, "text/plain", picture[3], ""], picture, *_chart(thing)]
    formats = _formats(thing)
    text = formats.pop("text/plain") if "text/plain" in formats else display.text(thing)
    outputs = [[kind, "text/plain", str(text), ""]]
    if display.is_table(thing):
        columns = min(sum(thing.shape[1:]) or 1, _MOST_COLUMNS)
        outputs.append(display.table(thing, _MOST_CELLS // columns, columns))
    return outputs + [_format(mime, data) for mime, data in formats.items()]


def _formats(thing: object) -> dict[str, Any]:
    bundle = _asked(thing, "_repr_mimebundle_", include=None, exclude=None)
    formats = dict(bundle) if isinstance(bundle, dict) else {}
    for mime, method in _METHODS.items():
        if mime not in formats and (data := _asked(thing, method)) is not None:
            formats[mime] = data
    return formats


def _asked(thing: object, method: str, **options: None) -> Any:
    """An answer may come with metadata, as a pair."""
    if not hasattr(type(thing), method):
        return None
    try:
        answer = getattr(thing, method)(**options)
    except NotImplementedError:
        return None
    except Exception as error:
        print(f"{type(thing).__name__}.{method} failed: {error!r}", file=sys.stderr)
        return None
    return answer[0] if isinstance(answer, tuple) and len(answer) == 2 else answer


def _format(mime: str, data: Any) -> list[Any]:
    if mime not in _METHODS:
        return ["extra", "application/json", display.plain({mime: data}), ""]
    if mime in _BINARY:
        return [
            "image",
            mime,
            display.plain(binascii.a2b_base64(data) if isinstance(data, str) else data),
            "",
        ]
    return ["text", mime, display.plain(data.decode(errors="replace") if type(data) is bytes else data), ""]


def _chart(figure: Any) -> list[list[Any]]:
    from fumehood.guest import charts

    try:
        chart = charts.of(figure)
    except Exception as error:
        print(f"the figure's data cannot be read, so it has no chart: {error!r}", file=sys.stderr)
        return []
    return [["chart", "application/json", display.plain(chart), ""]] if chart else []
