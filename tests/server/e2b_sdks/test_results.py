"""Charts, tables and rich objects, as E2B's SDK reads them."""

import base64
import json

import pytest

pytestmark = pytest.mark.parametrize("stores", ["embedded"])
IMPORTS = "import datetime, pandas as pd, matplotlib.pyplot as plt; plt.rcParams['figure.dpi'] = 20"
SECRET = "ada.lovelace@example.com"
BOXES = "[[1, 2, 3, 4, 5, 6, 7, 8, 50], [2, 4, 6]], tick_labels=['a', 'b']"


@pytest.fixture(scope="module")
def plotter(servers, aim):
    """One for all, since its imports take seconds. Its tenant's filter redacts."""
    from e2b_code_interpreter import Sandbox

    with pytest.MonkeyPatch.context() as patch:
        aim(patch, servers("embedded").tenant({"filters": {"output": ["pii"]}}))
        box = Sandbox.create()
    assert not box.run_code(IMPORTS).error
    yield box
    box.kill()


@pytest.fixture
def chart(plotter, stores):
    def chart(code):
        execution = plotter.run_code(f"{code}; plt.show()")
        assert (execution.error, execution.logs.stderr) == (None, [])
        (result,) = execution.results
        assert base64.b64decode(result.png).startswith(b"\x89PNG")
        return result.chart

    return chart


def test_lines(chart):
    line = chart(
        "plt.plot([1, 2, 3], [10, float('nan'), 1000], label='up'); plt.plot([1], [1]); plt.axhline(5);"
        "plt.yscale('log'); plt.title('T'); plt.xlabel('Time (s)'); plt.ylabel('Mass [kg]')"
    )
    assert (line.type, line.title, line.x_scale, line.y_scale) == ("line", "T", "linear", "log")
    assert (line.x_label, line.x_unit, line.y_unit) == ("Time (s)", "s", "kg")
    assert [(e.label, e.points) for e in line.elements] == [
        ("up", [(1, 10), (3, 1000)]),
        ("Line 1", [(1, 1)]),
    ]
    assert dict(zip(line.x_ticks, line.x_tick_labels, strict=True))[2.0] == "2.00"


@pytest.mark.parametrize(
    ("code", "kind", "scale", "point"),
    [
        ("plt.plot(['a', 'b'], [1, 2])", "line", "categorical", ("b", 2)),
        (
            "plt.plot([datetime.date(2020, 1, d) for d in (1, 2)], [1, 2])",
            "line",
            "datetime",
            ("2020-01-02T00:00:00", 2),
        ),
        (
            "pd.Series([1, 2], pd.date_range('2020', periods=2)).plot()",
            "line",
            "datetime",
            ("2020-01-02T00:00:00", 2),
        ),
        ("plt.errorbar([1, 2], [1, 2], 0.5, capsize=3)", "line", "linear", (2, 2)),
        ("plt.colorbar(plt.scatter([1, 3], [2, 4], c=[1, 2]))", "scatter", "linear", (3, 4)),
        ("plt.plot([1, 3], [2, 4], 'o')", "scatter", "linear", (3, 4)),
    ],
)
def test_points(chart, code, kind, scale, point):
    found = chart(code)
    assert (found.type, found.x_scale, [series.points[1] for series in found.elements]) == (
        kind,
        scale,
        [point],
    )


@pytest.mark.parametrize(
    ("code", "bars"),
    [
        ("plt.bar(['a', 'b'], [1, 1]); plt.xlabel('who')", [("a", "Group 0", 1), ("b", "Group 0", 1)]),
        ("plt.barh(['a', 'b'], [1, 2], label='g'); plt.ylabel('who')", [("a", "g", 1), ("b", "g", 2)]),
        ("pd.DataFrame({'p': [1], 'q': [2]}, ['a']).plot.bar(xlabel='who')", [("a", "p", 1), ("a", "q", 2)]),
        ("plt.hist([0, 0, 4], 2, label='h'); plt.xlabel('who')", [("1", "h", 2), ("3", "h", 1)]),
    ],
)
def test_bars(chart, code, bars):
    found = chart(code)
    assert (found.type, found.x_label) == ("bar", "who")
    assert [(bar.label, bar.group, bar.value) for bar in found.elements] == bars


@pytest.mark.parametrize(
    "options",
    ["", "patch_artist=True, showmeans=True", "orientation='horizontal', notch=True, showcaps=False"],
)
def test_boxes(chart, options):
    found = chart(f"plt.boxplot({BOXES}, {options})")
    assert found.type == "box_and_whisker"
    assert [tuple(vars(box).values()) for box in found.elements] == [
        ("a", 1, 3, 5, 7, 8, [50]),
        ("b", 2, 3, 4, 5, 6, []),
    ]


def test_several_axes(chart):
    found = chart(
        "f, (a, b, c) = plt.subplots(3); f.suptitle('All');"
        "a.pie([1, 3], labels=['x', 'y']); b.plot([1, 2]); b.set_title('B'); c.imshow([[1]])"
    )
    assert (found.type, found.title) == ("superchart", "All")
    assert [(each.type, each.title) for each in found.elements] == [
        ("pie", None),
        ("line", "B"),
        ("unknown", None),
    ]
    assert [(s.label, s.angle, s.radius) for s in found.elements[0].elements] == [("x", 90, 1), ("y", 270, 1)]


def test_a_dataframe(plotter, stores):
    (table,) = plotter.run_code("pd.DataFrame({'n': [1, None], 0: pd.to_datetime(['2020', None])})").results
    assert table.data == {"n": [1, None], "0": ["2020-01-01T00:00:00", None]}
    assert (table.formats(), "<table" in table.html, "NaN" in table.text) == (
        ["text", "html", "data"],
        True,
        True,
    )
    (large,) = plotter.run_code("pd.DataFrame(0, range(1), range(1001))").results
    assert (len(large.data), large.extra) == (1000, {"truncated_from": {"rows": 1, "columns": 1001}})


RICH = """
class Rich:
    def __repr__(self): return {0!r}
    def _repr_html_(self): return {0!r}, {{}}
    def _repr_svg_(self): return {0!r}.encode()
    def _repr_json_(self): return {{'a': {0!r}}}
    def _repr_jpeg_(self): return b'jpeg'
    def _repr_mimebundle_(self, **_): return {{'application/x-own': [{0!r}], 'application/pdf': 'cGRm'}}
    _repr_markdown_ = _repr_latex_ = _repr_javascript_ = __repr__
Rich()
"""


@pytest.mark.parametrize(("text", "seen"), [("plain", "plain"), (SECRET, "[REDACTED:email]")])
def test_every_format_comes_through_the_filters(plotter, chart, text, seen):
    (rich,) = plotter.run_code(RICH.format(text)).results
    assert {name: rich[name] for name in rich.formats()[:-1]} == {
        **dict.fromkeys(("text", "html", "markdown", "svg", "latex", "javascript"), seen),
        "json": {"a": seen},
        "jpeg": "anBlZw==",
        "pdf": "cGRm",
    }
    assert rich.extra == {"application/x-own": [seen]}
    bars = chart(f"plt.bar([{text!r}], [1]); plt.title({text!r})")
    assert (bars.title, bars.elements[0].label) == (seen, seen)
    table = plotter.run_code(f"print({text!r}); pd.DataFrame({{'a': [{text!r}]}})")
    assert (table.results[0].data, "".join(table.logs.stdout)) == ({"a": [seen]}, f"{seen}\n")
    assert SECRET not in table.to_json()


def test_ipythons_display_objects(box):
    code = r"""from IPython.display import (display,
    Markdown as M, Image)
open('a.png', 'wb').write(b'png')
display(M('# a'), Image('a.png')); display({'text/latex': 'x'}, raw=True)"""
    results = box.run_code(code).results
    assert [results[0].markdown, results[1].png, results[2].formats()] == ["# a", "cG5n", ["latex"]]
    assert "has no Audio here" in box.run_code("from IPython.display import Audio").error.value


@pytest.mark.parametrize(
    "forged",
    [
        "['image', 'text/html', b'unread by filters', '']",
        "['text', 'unread by filters', 'x', '']",
        "['chart', '', {'type': 'line', 'title': 1}, '']",
        "['chart', '', {'type': 'pie', 'title': '', 'elements': [{'angle': 10**999}]}, '']",
        "['table', '', {'columns': [1], 'rows': [[]], 'shape': (1, 1)}, '']",
        "['extra', '', 1, '']",
    ],
)
def test_an_output_of_the_wrong_shape_is_left_out(box, forged):
    code = f"from fumehood.guest import display as d; display(1); d.outputs.append(d.plain({forged}))"
    execution = box.run_code(code)
    assert (execution.error, json.loads(execution.to_json())["results"]) == (None, [{"text": "1"}])
