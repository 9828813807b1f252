"""Plain data in both directions, and `repr` for the rest."""

import json
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy
import pandas
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fumehood.wire import values

ZONES = st.none() | st.timedeltas(timedelta(hours=-23), timedelta(hours=23)).map(
    lambda offset: timezone(timedelta(seconds=offset // timedelta(seconds=1)))
)
SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.complex_numbers(),
    st.text(st.characters(exclude_categories=())),
    st.binary(),
    st.decimals(allow_nan=False),
    st.dates(),
    st.datetimes(timezones=ZONES).map(lambda moment: moment.replace(fold=0)),
    st.times(timezones=ZONES).map(lambda moment: moment.replace(fold=0)),
    st.timedeltas(),
)
KEYS = SCALARS | st.tuples(SCALARS, SCALARS)
SETS = st.sets(KEYS, max_size=1) | st.frozensets(KEYS, max_size=1)  # Their order is no part of them.
PLAIN = st.recursive(
    SCALARS | SETS | st.binary().map(bytearray),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(KEYS, inner),
    max_leaves=12,
)
TAGS = "dict tuple set frozenset int bytes bytearray complex decimal datetime date time timedelta other"
FORGED = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(TAGS.split()), inner, max_size=2),
    max_leaves=8,
)


@pytest.mark.once
@settings(deadline=None, database=None)
@given(PLAIN)
@example("\ud83d\ude00")
@example({"int": "ff"})
def test_round_trip(original):
    line = values.line(values.pack(original, pytest.fail))
    assert line.index(b"\n") == len(line) - 1
    assert repr(values.unpack(line)) == repr(original)


@pytest.mark.once
@settings(deadline=None, database=None)
@given(FORGED)
def test_any_text_is_plain_data_or_a_value_error(forged):
    try:
        built = values.unpack(json.dumps(forged).encode())
    except ValueError:
        built = None
    assert values.line(values.pack(built, pytest.fail))


@pytest.mark.once
@pytest.mark.parametrize(
    "text",
    ["[" * 100_000, "9" * 100_000, json.dumps({"set": [n * (2**61 - 1) for n in range(1000)]})],
    ids=["deep", "digits", "collisions"],
)
def test_costly_text_is_refused(text):
    with pytest.raises(ValueError):
        values.unpack(text.encode())


def test_plain_data_crosses_both_ways(value):
    data = {
        "text": ["é😀\n\0", "\udc80", "\ud83d\ude00", b"\0\xff", bytearray(b"a")],
        "numbers": (True, -(2**64), float("nan"), float("-inf"), -0.0, 1j, Decimal("1.10")),
        "times": [date(1, 1, 1), time(1, 2, tzinfo=UTC), datetime(2020, 1, 2, 3, 4, 5, 6), timedelta(-1, 2)],
        (1, None): {2: [{3}, frozenset({4})]},
    }
    assert repr(value("data, repr(data)", data=data)) == repr((data, repr(data)))


@pytest.mark.parametrize("large", [7**100_000, bytes(range(256)) * 20_000], ids=["int", "bytes"])
def test_large_data_crosses_both_ways(value, large):
    assert value("large", large=large) == large


def test_a_named_zone_crosses_as_its_offset(value):
    repeated = datetime(2020, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris"))
    assert value("moment", moment=repeated).isoformat() == "2020-10-25T02:30:00+01:00"


def test_numpy_and_pandas_scalars_cross_as_pythons_own(sandbox):
    box = sandbox(preload=["pandas"])
    box.run_code("import numpy, pandas")
    for source, expected in {
        "numpy.uint64(2**64 - 1)": 2**64 - 1,
        "numpy.bool_(True)": True,
        "numpy.float32(0.5), numpy.float64(2), numpy.longdouble(3)": (0.5, 2.0, 3.0),
        "numpy.complex64(1j), numpy.clongdouble(2j)": (1j, 2j),
        "numpy.str_('a'), numpy.bytes_(b'b')": ("a", b"b"),
        "numpy.datetime64('2020-01-02'), numpy.datetime64('NaT', 's')": (date(2020, 1, 2), None),
        "numpy.datetime64('2020-01-02T00:00:00.000001999')": datetime(2020, 1, 2, microsecond=1),
        "numpy.timedelta64(2000, 'ns'), pandas.Timedelta(days=1)": (timedelta(0, 0, 2), timedelta(1)),
        "pandas.Timestamp('2020-01-02', tz='UTC')": datetime(2020, 1, 2, tzinfo=UTC),
        "pandas.NA, pandas.NaT": (None, None),
    }.items():
        assert repr(box.run_code(source).value) == repr(expected)
        sent = eval(source, {"numpy": numpy, "pandas": pandas})
        assert box.run_code("repr(sent)", inputs={"sent": sent}).value == repr(expected)
    for source in ("numpy.arange(3)", "numpy.datetime64('20000-01-01')"):
        assert box.run_code(source).value == repr(eval(source))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("range(3)", "range(0, 3)"),
        ("{'kind': [int]}", {"kind": ["<class 'int'>"]}),
        ("ring = []; ring += [ring, ring]; ring", "[[...], [...]]"),
        ("import collections; collections.Counter('aa')", {"a": 2}),
        ("import http; http.HTTPStatus.OK, http.HTTPMethod.GET", (200, "GET")),
        ("class Key(dict): __hash__ = object.__hash__\n{Key(a=1): 2}", {"{'a': 1}": 2}),
    ],
)
def test_other_values(value, code, expected):
    assert repr(value(code)) == repr(expected)


def test_a_broken_repr_is_replaced(value):
    assert value("class Odd: __repr__ = None\nOdd()").startswith("<__main__.Odd object")


def test_an_input_that_contains_itself_is_refused(box):
    ring = []
    ring.append(ring)
    with pytest.raises(TypeError, match="contains itself"):
        box.run_code("ring", inputs={"ring": ring})
