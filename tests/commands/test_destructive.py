"""The lines of `destructive.jsonl` are only ever judged. They are model-labelled."""

import json
from pathlib import Path

import pytest

from fumehood import Policy
from fumehood.gate.commands import judge

pytestmark = pytest.mark.once
LINES = Path(__file__).with_name("destructive.jsonl").read_text().splitlines()


def effect(command, preset="trusted"):
    return judge(Policy.preset(preset).commands, command, {}, ()).effect


def test_every_line_of_a_separately_written_set_is_caught():
    commands = [json.loads(line)["command"] for line in LINES]
    assert {effect(command, "standard") for command in commands} == {"allow"}
    assert [command for command in commands if effect(command) == "allow"] == []


def test_pruning_spares_a_repository_only_before_an_or():
    assert effect("find . -name .git -prune -o -name '*.pyc' -exec rm {} +") == "allow"
    assert effect("find src -name .git -prune -exec rm -r {} +") == "ask"
