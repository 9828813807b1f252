"""What explain says of commands and tools is what the gate then does."""

import pytest

from fumehood import Denied, Gate, Policy

pytestmark = pytest.mark.once
DOCUMENT = {
    "commands": {"allow": ["echo"], "ask": ["id"], "deny": ["echo no"]},
    "tools": {f"tier{tier}": {"tier": tier} for tier in range(5)},
    "approvals": {"tiers": {"1": "deny", "3": "allow"}},
}


def items(report):
    return {line["kind"]: line["items"] for line in report["lines"]}


def test_tools_are_listed_by_their_verdict(explain):
    said, session = items(explain(DOCUMENT)), Gate(Policy.from_dict(DOCUMENT)).session()
    effects = {"allow": "allow", "once": "ask", "ask": "ask", "deny": "deny"}
    expected = {name: effect for kind, effect in effects.items() for name in said[f"tools-{kind}"]}
    assert expected == {name: session.check(name).effect for name in DOCUMENT["tools"]}


def test_commands_are_listed_by_their_verdict(explain, sandbox):
    said, box = items(explain(DOCUMENT)), sandbox(**DOCUMENT)
    assert box.run(*said["commands-allow"]).ok and said["cells"] == said["other-commands"] == []
    for kind in ("ask", "deny"):
        with pytest.raises(Denied, match=f"commands.{kind}"):
            box.run(*said[f"commands-{kind}"])


def test_a_sender_with_no_destination_is_warned_of(explain):
    assert [(w["kind"], w["items"]) for w in explain(DOCUMENT)["warnings"]] == [("unguarded-tool", ["tier3"])]
    assert not explain(DOCUMENT | {"tools": {"send": {"tier": 3, "destinations": ["to"]}}})["warnings"]
