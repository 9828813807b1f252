import pytest

DEFINITIONS = """
import abc, collections, dataclasses, enum, functools, threading, typing, xml.dom.minidom

class Colour(enum.Enum):
    RED = 1

class Shape(abc.ABC):
    @abc.abstractmethod
    def area(self): ...
    def __init__(self): self.made = True

class Square(Shape):
    def __init__(self, side): super().__init__(); self.side = side
    def area(self): return self.side ** 2
    @functools.cached_property
    def twice(self): return 2 * self.area()

@dataclasses.dataclass(frozen=True)
class Point:
    x: int
    colour: Colour = Colour.RED

class Guarded:
    def __getstate__(self): return "unlocked"
    def __setstate__(self, state): self.lock = threading.Lock()

@functools.cache
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)

def counter():
    count = 0
    def up():
        nonlocal count
        count += 1
    return up, lambda: count

async def later(n: int = 1, *, by=2): return n * by

Pair, Id = collections.namedtuple("Pair", "a b"), typing.NewType("Id", int)
up, now = counter()
square, points, pair, guarded = Square(3), {Point(1): Colour.RED}, Pair(1, 2), Guarded()
"""


def test_what_cells_define_survives(carried, value):
    box, saving, restoring = carried(DEFINITIONS)
    assert saving == restoring and not saving.skipped and {"Square", "xml"} < set(saving.variables)
    assert value(box, "isinstance(square, Shape), square.twice, Square(2).made") == (True, 18, True)
    assert value(box, "points[Point(1)] is Colour.RED, dataclasses.asdict(Point(2))['x']") == (True, 2)
    assert value(box, "type(pair) is Pair, Id(1), fib(80), await later()") == (True, 1, 23416728348467685, 2)
    assert value(box, "up(); up(); now(), guarded.lock.locked()") == (2, False)
    assert value(box, "xml.dom.minidom.parseString('<a/>').firstChild.tagName") == "a"
    assert value(box, "import pickle; pickle.loads(pickle.dumps(square)).area()") == 9


def test_frames_and_arrays_survive(carried, value):
    box, _, report = carried(
        "import numpy as np, pandas as pd\n"
        "a = np.arange(300_000.).reshape(500, -1); f, v = np.asfortranarray(a), a[::2, ::3]\n"
        "df = pd.DataFrame({'n': [1, 2], 's': ['x', None], 't': pd.to_datetime(['2020', '2021'])})\n"
        "both = [df, a]",
        preload=["pandas"],
    )
    assert not report.skipped
    assert value(box, "a[0, 0] += 0; (a == f).all(), f.flags.f_contiguous, v[1, 1]") == (True, True, 1203)
    assert value(box, "df.n.sum(), df.t.dt.year.max(), both[0] is df, both[1] is a") == (3, 2021, True, True)


def test_functions_see_the_new_globals(carried, value):
    box, _, _ = carried("rate = 2\ndef scale(n):\n    global last\n    last = n\n    return n * rate")
    assert value(box, "rate = 10; scale(3), last, scale.__globals__ is globals()") == (30, 3, True)


def test_a_traceback_shows_the_restored_lines_even_after_a_second_trip(carried, sandbox, saved):
    box, _, _ = carried("def fail():\n    return 1 / 0  # the old line")
    box.snapshot(saved)
    (third := sandbox()).restore(saved)
    for each in (box, third):
        assert "the old line" in each.run_code("pass\nfail()").error.traceback


def test_what_is_shared_stays_shared(carried, value):
    box, _, _ = carried(
        "a = {'in': [1]}; b = [a['in']]; c = a; ring = []; other = [ring]; ring.append(other)\n"
        "text = 'x' * 1000; texts = [text]; names = globals()"
    )
    checks = (
        "a['in'] is b[0], c is a, ring[0] is other, other[0] is ring, texts[0] is text, names is globals()"
    )
    assert value(box, checks) == (True,) * 6


@pytest.mark.parametrize(
    "awkward",
    [
        "open(__import__('os').__file__)",
        "(n for n in [1])",
        "__import__('threading').Lock()",
        "type('Exits', (), {'__reduce__': lambda self: __import__('sys').exit()})()",
    ],
)
def test_a_variable_that_cannot_be_saved_costs_only_itself(carried, value, awkward):
    box, saving, restoring = carried(
        f"bad = [[1], {awkward}]; one = bad[0]; two = [one]\ndef f(): return bad"
    )
    assert saving.variables == restoring.variables == ("f", "one", "two")
    assert list(saving.skipped) == ["bad"]
    assert restoring.skipped == {"bad": f"not saved: {saving.skipped['bad']}"}
    assert value(box, "bad = 5; two[0] is one, f()") == (True, 5)


def test_a_variable_that_cannot_be_loaded_costs_only_itself(carried, value):
    box, saving, restoring = carried(
        "import sys, tempfile; sys.path.append(folder := tempfile.mkdtemp())\n"
        "open(folder + '/gone.py', 'w').write('class Thing: pass'); import gone\n"
        "class Fussy:\n    def __reduce__(self): return int, ('many',)\n"
        "bad = [gone.Thing(), [1], bytes(300_000)]; alias = bad; fussy = [Fussy(), bad[1]]\n"
        "one = {'k': bad[1]}; two = [bad[1]]"
    )
    assert not saving.skipped
    assert set(restoring.skipped) == {"gone", "bad", "alias", "fussy"}
    assert "No module named 'gone'" in restoring.skipped["alias"] and "many" in restoring.skipped["fussy"]
    assert value(box, "one['k'] is two[0], two") == (True, [[1]])


def test_workspace_modules_and_the_working_directory(carried, value):
    box, _, report = carried(
        "import os, sys; os.makedirs('project/lib'); os.chdir('project')\n"
        "sys.path.append(os.path.abspath('lib'))\n"
        "open('near.py', 'w').write('class Thing: n = 1\\nprint(end=\"loaded\")')\n"
        "open('lib/far.py', 'w').write('n = 2'); import near, far; thing = near.Thing()"
    )
    result = box.run_code("thing.n, far.n, os.getcwd()")
    assert (report.skipped, result.value, result.stdout) == ({}, (1, 2, f"{box.workspace}/project"), "")


def test_a_snapshot_leaves_the_namespace_and_the_numbering(box, saved, value):
    before = value(box, "x = [1]; sorted(globals())")
    box.snapshot(saved)
    box.restore(saved)
    assert value(box, "sorted(globals())") == before
    assert "<cell 3>" in box.run_code("1 / 0").error.traceback


def test_restores_are_independent_and_merge(box, sandbox, saved, value):
    value(box, "x = [1]")
    box.snapshot(saved)
    one, two = sandbox(), sandbox()
    value(one, "x = y = 0")
    one.restore(saved), two.restore(saved)
    assert (value(one, "x.append(2); x, y"), value(two, "x")) == (([1, 2], 0), [1])


def test_an_interpreter_that_never_started_or_has_died(box, sandbox, saved, value):
    box.files.write("kept", "yes")
    assert box.snapshot(saved).variables == ()
    pid = value(box, "import os; x = 1; os.getpid()")
    assert box.run(f"kill -9 {pid}; while kill -0 {pid}; do sleep 0.01; done").ok
    assert box.snapshot(saved).variables == box.snapshot(saved).variables == ()
    assert [box.run_code("1").state_lost for _ in range(2)] == [True, False]
    (other := sandbox()).restore(saved)
    assert other.files.read("kept") == b"yes"


def test_nothing_is_imported_until_it_is_needed(program):
    loaded = "[name for name in __import__('sys').modules if 'snapshot' in name or 'cloudpickle' in name]"
    process = program(f"box = Sandbox(); print(box.run_code({loaded!r}).value, {loaded})")
    assert process.communicate()[0] == "[] []\n"
