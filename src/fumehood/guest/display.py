"""What a notebook would draw: figures, tables and rich objects, each as `[kind, mime, data, text]`.

Nothing here imports matplotlib or pandas. They are noticed once the cell has imported them.
"""

from __future__ import annotations

import builtins
import io
import sys

from fumehood.wire import values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

MAX_ROWS, MAX_COLUMNS = 1000, 100
_RICH = (
    ("_repr_png_", "image", "image/png"),
    ("_repr_jpeg_", "image", "image/jpeg"),
    ("_repr_svg_", "image", "image/svg+xml"),
    ("_repr_html_", "html", "text/html"),
)
PLAIN = (type(None), bool, int, float, str, bytes, list, tuple, dict)
outputs: list[list[Any]] = []


def install() -> None:
    vars(builtins)["display"] = display
    if "matplotlib.pyplot" in sys.modules:
        _catch_show()
    else:
        sys.meta_path.insert(0, _PyplotWatch())


def display(*things: object) -> None:
    """Add each to the result's `outputs`."""
    for thing in things:
        outputs.extend(describe(thing))


def briefly(thing: object) -> list[list[Any]]:
    return [_rich(thing) or ["text", "text/plain", text(thing), text(thing)]]


describe: Callable[[object], list[list[Any]]] = briefly


def note(value: object) -> None:
    """A cell's last expression is shown if it has more to it than its text."""
    if type(value) not in PLAIN and (output := _rich(value)):
        outputs.append(output)


def draw_open_figures(pyplot: Any) -> None:
    """Even when interrupted, it leaves none for the next cell."""
    try:
        for number in pyplot.get_fignums():
            try:
                display(pyplot.figure(number))
            except Exception as error:
                print(f"figure {number} cannot be drawn: {error}", file=sys.stderr)
    finally:
        pyplot.close("all")


def collect() -> list[list[Any]]:
    taken = outputs[:]
    outputs.clear()
    return taken


def fit(reply: list[Any], room: int) -> bytes:
    """Within the caller's room: drop what is too large, the last outputs first, and say so."""
    line = values.line(reply)
    if len(line) <= room:
        return line
    value, error, shown, _, cpu_time = reply
    room -= len(values.line([None, error, [], True, cpu_time]))
    if (size := len(values.line(value))) > room:
        value, size = None, 0
    kept = []
    for output in shown:
        if (size := size + len(values.line(output))) > room:
            break
        kept.append(output)
    return values.line([value, error, kept, True, cpu_time])


def plain(value: object) -> Any:
    try:
        return values.pack(value, text)
    except (values.TooDeep, RecursionError):
        return text(value)


def text(value: object) -> str:
    try:
        return repr(value)
    except Exception:
        return object.__repr__(value)


def is_figure(thing: object) -> bool:
    return bool((figures := sys.modules.get("matplotlib.figure")) and isinstance(thing, figures.Figure))


def is_table(thing: object) -> bool:
    return bool((pandas := sys.modules.get("pandas")) and isinstance(thing, pandas.DataFrame | pandas.Series))


def _rich(thing: Any) -> list[Any] | None:
    if is_figure(thing):
        return picture(thing)
    if is_table(thing):
        return table(thing)
    for method, kind, mime in _RICH:
        try:
            data = getattr(type(thing), method)(thing)
        except Exception:
            continue
        if isinstance(data, str | bytes):
            return [kind, mime, plain(data), text(thing)]
    return None


def picture(figure: Any) -> list[Any]:
    png = io.BytesIO()
    try:
        figure.savefig(png, format="png", bbox_inches="tight")
    finally:
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close(figure)
    return ["image", "image/png", plain(png.getvalue()), text(figure)]


def table(thing: Any, most_rows: int = MAX_ROWS, most_columns: int = MAX_COLUMNS) -> list[Any]:
    frame = thing.to_frame() if thing.ndim == 1 else thing
    corner = frame.iloc[:most_rows, :most_columns]
    rows = corner.to_numpy(object).tolist()
    data = {"columns": list(corner.columns), "index": list(corner.index), "rows": rows, "shape": frame.shape}
    return ["table", "application/json", plain(data), text(thing)]


def _catch_show() -> None:
    """Every windowless back end shows through its manager, so `matplotlib.use("Agg")` changes nothing."""
    matplotlib = __import__("matplotlib.figure")
    matplotlib.backend_bases.FigureManagerBase.show = lambda manager: display(manager.canvas.figure)
    matplotlib.figure.Figure.show = lambda figure, warn=True: display(figure)  # An earlier cell's has none.


class _PyplotWatch:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "matplotlib.pyplot":
            _catch_show()
