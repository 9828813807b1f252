import pytest
from hypothesis import given
from hypothesis import strategies as st

from fumehood.errors import PolicyError
from fumehood.policy import format_duration, format_size, parse_duration, parse_size

MB = 1024**2


@pytest.mark.parametrize(
    "text", ["512MB", "512 mb", " 512M ", "512Mi", "0.5GiB", "512\u00a0megabytes", "536870912"]
)
def test_sizes_as_typed(text):
    assert parse_size(text) == 512 * MB


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("30s", 30),
        ("5min", 300),
        ("1h30m", 5400),
        ("1 h 30 min", 5400),
        ("500ms", 0.5),
        ("2 Hours", 7200),
        ("1.5", 1.5),
    ],
)
def test_durations_as_typed(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    "text", ["", "MB", "0", "-1MB", "1,500MB", "1 500MB", "1GB 5MB", "5s", "nan", "1e999", "0.1"]
)
def test_bad_sizes(text):
    with pytest.raises(PolicyError, match="size"):
        parse_size(text)


@pytest.mark.parametrize(
    "text", ["", "s", "0s", "-5", "1:30", "1h30", "1,5s", "1.2.3s", "5MB", "inf", "1e999", "9" * 999]
)
def test_bad_durations(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)


def test_formatting():
    assert [format_size(n) for n in (0, 1023, 10240, 512 * MB, 1536 * MB)] == [
        "0B",
        "1023B",
        "10KB",
        "512MB",
        "1.5GB",
    ]
    assert [format_duration(s) for s in (0, 0.5, 1.25, 300, 5401)] == [
        "0s",
        "500ms",
        "1.25s",
        "5min",
        "1h30min1s",
    ]


@given(st.integers(1, 10**10))
def test_a_formatted_duration_reads_back(milliseconds):
    assert parse_duration(format_duration(milliseconds / 1000)) == pytest.approx(
        milliseconds / 1000, abs=1e-6
    )
