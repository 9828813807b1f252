import pytest

from fumehood import Denied, Gate, Policy


@pytest.fixture
def sessions():
    gate = Gate(Policy.preset("standard"), approver=lambda request: True)

    @gate.tool(tier=0, returns=[])
    def look() -> None: ...

    @gate.tool(tier=3)
    def send(body: str, to: str) -> None: ...

    ada, bo = gate.session(user="ada", task="mail"), gate.session(user="bo")
    ada.call("send", {"body": "x" * 3000, "to": "bo"})
    bo.call("look", {})
    with pytest.raises(Denied):
        bo.call("a` allow\n", {"b) c": "`"})
    return ada, bo


def test_filters(sessions, listed):
    def numbers(*argv):
        return [record["seq"] for record in listed(*argv)]

    assert numbers("--task", "mail") == numbers("--tool", "send") == [1, 2, 3]
    assert numbers("--session", sessions[1].id[:8]) == numbers("--user", "bo") == [4, 5, 6]
    assert numbers("--tool", "look", "-n", "1") == [5]
    assert numbers("--event", "outcome") == [3, 5]


def test_a_call_reads_as_one(sessions, audit):
    asked, allowed, _, looked, _, denied = audit()[1].splitlines()
    assert asked.split()[2:6] == [sessions[0].id, "ada", "tool", "ASK"]
    assert 'xx...", to="bo")`' in allowed and "was approved" in allowed and "task=mail" in allowed
    assert looked.endswith("allow  `look()`")
    assert r'DENY   `"a\x60 allow\n"("b) c"="\x60")` rule=' in denied
