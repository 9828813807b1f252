import pytest

from fumehood.errors import PolicyError
from fumehood.policy import Policy
from fumehood.policy.schema import KEYS
from fumehood.promises import PROMISES


def document(key, value):
    section, _, name = key.partition(".")
    return {section: {name: value} if name else value}


@pytest.mark.parametrize(
    ("key", "value", "fix"),
    [
        ("limit", {}, 'did you mean "limits"?'),
        ("limits.memroy", "1GB", 'did you mean "memory"?'),
        ("limits.timeout", "1s", 'did you mean "time"?'),
        ("limits.zzz", 1, "choose from time, cpu_time"),
        ("memory", "1GB", "belongs under [limits]"),
        ("files.memory", "1GB", "belongs under [limits]"),
        ("limits.extends", "trusted", "belongs at the top level"),
        ("env.TZ", "UTC", "goes in set"),
        ("files", ["a"], "expected a table"),
        ("files.read", "~/data", 'write ["~/data"]'),
        ("files.read", [5], "expected text"),
        ("files.read", [""], "cannot be empty"),
        ("files.read", ["a\0b"], "NUL"),
        ("files.write", ["out/*.csv"], "grant the folder"),
        ("files.deny", ["$HOME/.ssh"], "not expanded"),
        ("files.deny", ["~.ssh"], 'start it with "~/"'),
        ("files.deny", ["*.{pem,key}"], "one entry for each"),
        ("files.deny", ["!keep"], "no exceptions"),
        ("files.deny", ["keys\\id"], "backslash"),
        ("files.deny", [".env "], "space"),
        ("files.unprotect", ["!keep"], "this list takes no exceptions"),
        ("files.unprotect", [".{idea,vscode}"], "one entry for each"),
        ("files.cache", [".cache"], 'like "~/.cache/pip"'),
        ("files.cache", ["~"], "not within the sandbox's HOME"),
        ("files.cache", ["~/a/../../b"], "not within the sandbox's HOME"),
        ("files.cache", ["~/.cache/*"], "name one folder"),
        ("files.toolchains", ["node"], "true or false"),
        ("files.protect", [".git"], "true or false"),
        ("$schema", 5, "for editors"),
        ("files.workspace", "rw", '"read" or "write"'),
        ("files.exec_tmp", 0, "true or false"),
        ("env.pass", ["A=1"], "under env.set"),
        ("env.pass", ["A B"], "not a variable's name"),
        ("env.set", ["A=1"], "expected a table"),
        ("env.set", {"A=B": "1"}, "not a variable's name"),
        ("env.set", {"PYTHON": 3.10}, "env.set.PYTHON: expected text in quotes"),
        ("env.set", {"A": "\ud800"}, "cannot be given to the system"),
        ("limits.memory", 512, '"512MB"'),
        ("limits.memory", "8MB", "the least is 16MB"),
        ("limits.processes", 3, "from 4"),
        ("limits.processes", 4.5, "whole number"),
        ("limits.cpus", "500m", "like 2 or 0.5"),
        ("accept_unenforced", ["res-4"], 'did you mean "RES-4"?'),
        ("accept_unenforced", ["limits.memory"], 'did you mean "RES-4"?'),
        ("accept_unenforced", ["NET-1"], "core promise"),
        ("extends", "untrused", 'did you mean the preset "untrusted"?'),
        ("extends", ["standard"], "expected text"),
    ],
)
def test_a_mistake_names_the_key_and_the_fix(key, value, fix):
    with pytest.raises(PolicyError) as caught:
        Policy.from_dict(document(key, value))
    assert f"policy: {key}" in str(caught.value)
    assert fix in str(caught.value)


@pytest.mark.parametrize("key", [key for key in KEYS if key.startswith("limits.") and key != "limits.hard"])
@pytest.mark.parametrize(
    "value", [0, -1, float("nan"), float("inf"), True, None, [], "lots", 10**400], ids=type
)
def test_a_limit_is_a_positive_amount(key, value):
    with pytest.raises(PolicyError, match=key):
        Policy.from_dict(document(key, value))


def test_a_message_cannot_steer_the_terminal():
    with pytest.raises(PolicyError) as caught:
        Policy.from_dict({"\x1b[2J": 1})
    assert str(caught.value).isprintable()


def test_whole_numbers_and_booleans_become_text():
    policy = Policy.from_dict({"env": {"set": {"PORT": 80, "DEBUG": True, "EMPTY": ""}}})
    assert policy.env.set == {"PORT": "80", "DEBUG": "true", "EMPTY": ""}


def test_a_grant_may_look_like_a_pattern_if_it_is_a_real_name(tmp_path):
    (tmp_path / "why?").mkdir()
    policy = Policy.from_dict({"files": {"read": [tmp_path / "why?", "app/[id]"]}})
    assert policy.files.read == (f"{tmp_path}/why?", "app/[id]")


def test_promises_are_asked_for_by_real_keys():
    assert {key for promise in PROMISES.values() for key in promise.asked_by} <= KEYS.keys()
