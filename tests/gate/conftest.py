import json

import pytest

from fumehood import Gate, Policy


@pytest.fixture(autouse=True)
def state(tmp_path_factory, monkeypatch):
    """Stops and grants are for a whole state folder, so each test has its own."""
    monkeypatch.setenv("FUMEHOOD_HOME", str(folder := tmp_path_factory.mktemp("state")))
    return folder


@pytest.fixture
def records(state):
    def records(**wanted):
        lines = [
            line for path in sorted(state.glob("audit/*.jsonl")) for line in path.read_text().splitlines()
        ]
        return [record for record in map(json.loads, lines) if wanted.items() <= record.items()]

    return records


@pytest.fixture
def make_gate():
    """A policy's sections may be given as keywords."""
    return lambda approver=None, **sections: Gate(Policy.from_dict(sections), approver)


class Person:
    """An approver who gives the same answer each time, and remembers the questions."""

    def __init__(self):
        self.answer, self.asked = True, []

    def __call__(self, request):
        self.asked.append(request)
        return self.answer


@pytest.fixture
def person():
    return Person()
