"""Figures, tables and rich objects, and the preloading that makes them quick."""

from datetime import datetime

import pytest

from fumehood import Sandbox, SandboxError

PNG = b"\x89PNG\r\n\x1a\n"
SMALL = "import matplotlib.pyplot as plt; plt.rcParams['figure.dpi'] = 20"


@pytest.fixture(scope="module", params=[(), ("matplotlib.pyplot", "pandas")], ids=["imported", "preloaded"])
def plotter(request):
    with Sandbox(preload=request.param) as box:
        assert box.run_code(f"{SMALL}; import matplotlib, pandas").ok
        yield box


@pytest.mark.parametrize(
    ("cells", "count"),
    [
        (["plt.plot([1]); plt.show()"], 1),
        (["plt.plot([1]); plt.show(); plt.plot([2]); plt.show()"], 2),
        (["plt.figure(); plt.plot([1]); plt.figure(); plt.plot([2])"], 2),
        (["figure, axes = plt.subplots(); figure"], 1),
        (["figure, axes = plt.subplots()", "axes.plot([1]); figure.show(); plt.show()"], 1),
        (["plt.plot([1]); plt.savefig('plot.png'); plt.close()"], 0),
        (["matplotlib.use('Agg'); plt.plot([1]); plt.show()"], 1),
        (["pandas.DataFrame({'a': [1], 'b': [2]}).plot(subplots=True)"], 1),
        (["class Grid:\n    def __init__(self): self.figure, _ = plt.subplots(1, 2)\nGrid()"], 1),
        (["matplotlib.figure.Figure()"], 1),
    ],
)
def test_each_figure_is_shown_once(plotter, cells, count):
    result = [plotter.run_code(cell) for cell in cells][-1]
    assert (result.error, result.stderr) == (None, "")
    assert [(o.kind, o.mime, o.data[:8]) for o in result.outputs] == [("image", "image/png", PNG)] * count
    assert plotter.run_code("1").outputs == []


def test_figures_survive_an_error_and_each_other(plotter):
    result = plotter.run_code(r"plt.title(r'$\nonsense$'); plt.figure(); plt.plot([1]); 1 / 0")
    assert (result.error.name, len(result.outputs)) == ("ZeroDivisionError", 1)
    assert "figure 1 cannot be drawn" in result.stderr


def test_a_timeout_while_drawing_keeps_the_state(plotter):
    plotter.run_code("import time\nclass Slow(plt.Artist):\n    def draw(self, renderer): time.sleep(300)")
    result = plotter.run_code("for _ in 1, 2: plt.figure().add_artist(Slow())", timeout=0.5)
    assert (result.limit, result.error.name, result.state_lost) == ("time", "TimeoutError", False)
    assert plotter.run_code("plt.get_fignums()").value == []


@pytest.mark.parametrize(
    ("code", "columns", "index", "rows"),
    [
        ("DataFrame({'n': [1, 2], 'x': [0.5, 2]})", ["n", "x"], [0, 1], [[1, 0.5], [2, 2.0]]),
        ("Series([1, None], ['a', 'b'], 'Int64', name='n')", ["n"], ["a", "b"], [[1], [None]]),
        ("Series(to_datetime(['2020', None]))", [0], [0, 1], [[datetime(2020, 1, 1)], [None]]),
        ("DataFrame({'k': ['a'], 'n': [1]}).groupby('k').agg(['sum'])", [("n", "sum")], ["a"], [[1]]),
        ("DataFrame({'n': [1]}).dtypes", [0], ["n"], [["dtype('int64')"]]),
        ("DataFrame()", [], [], []),
    ],
)
def test_a_table_is_data_and_text(sandbox, code, columns, index, rows):
    result = sandbox(preload=["pandas"]).run_code(f"from pandas import *; {code}")
    (table,) = result.outputs
    assert (table.kind, table.text) == ("table", result.value)
    expected = {"columns": columns, "index": index, "rows": rows, "shape": (len(index), len(columns))}
    assert repr(table.data) == repr(expected)


def test_a_large_table_gives_its_corner_and_its_shape(sandbox):
    result = sandbox(preload=["pandas"]).run_code(
        "import pandas; pandas.DataFrame(0, range(5000), range(200))"
    )
    table = result.outputs[0].data
    assert (len(table["rows"]), len(table["rows"][0]), table["shape"]) == (1000, 100, (5000, 200))


def test_display_keeps_its_order(box):
    result = box.run_code("class Bold:\n    def _repr_html_(self): return '<b>'\ndisplay([1], Bold); Bold()")
    expected = [("text", "[1]"), ("text", "<class '__main__.Bold'>"), ("html", "<b>")]
    assert [(output.kind, output.data) for output in result.outputs] == expected


def test_preloading_imports_but_binds_no_name(sandbox):
    code = "import sys; 'pandas' in sys.modules, 'pandas' in dir()"
    assert sandbox(preload=["pandas"]).run_code(code).value == (True, False)
    assert sandbox().run_code(code).value == (False, False)


def test_siblings_draw_different_numbers_and_names(sandbox):
    code = "import numpy, random, tempfile; numpy.random.rand(), random.random(), tempfile.mktemp()"
    drawn = [sandbox(preload=["pandas"]).run_code(code).value for _ in range(3)]
    assert [len(set(stream)) for stream in zip(*drawn, strict=True)] == [3, 3, 3]


def test_preloaded_blas_has_one_thread(sandbox):
    code = "import numpy, os; a = numpy.ones((500, 500)); (a @ a)[0, 0], len(os.listdir('/proc/self/task'))"
    assert sandbox(preload=["pandas"]).run_code(code).value == (500, 1)


@pytest.mark.parametrize(
    ("module", "error", "words"),
    [
        ("no_such_module", SandboxError, "preload failed.*No module named 'no_such_module'"),
        ("scikit-learn", ValueError, "'scikit-learn' is not one"),
    ],
)
def test_a_bad_preload_is_explained(sandbox, module, error, words):
    with pytest.raises(error, match=words):
        sandbox(preload=[module])
