import re
from pathlib import Path

from fumehood.promises import PROMISES

TESTS = Path(__file__).parent.parent


def test_the_manual_lists_the_promises_as_they_are():
    rows = re.findall(r"^\| ([A-Z]+-\d+) \| (.*?) \|", (TESTS.parent / "docs/security.md").read_text(), re.M)
    assert rows == [(promise.id, promise.text) for promise in PROMISES.values()]


def test_every_promise_has_a_test():
    marks = [re.findall(r"promise\((.*?)\)", path.read_text()) for path in TESTS.rglob("test_*.py")]
    assert set(re.findall(r"[A-Z]+-\d+", str(marks))) == set(PROMISES)
