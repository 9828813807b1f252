"""The schema for editors, held against the loader."""

import json
import re

import pytest
from jsonschema import Draft4Validator

from fumehood.errors import PolicyError
from fumehood.policy import Policy
from fumehood.policy.json_schema import json_schema
from fumehood.policy.presets import DOCUMENTS
from fumehood.policy.schema import KEYS

SCHEMA = json.loads(json.dumps(json_schema()))
ENTRIES = [
    *("a", "~/a", "~", "~/", "/a b", "", " ", "a ", "$HOME/a", "a/${B}", "**/*.pem", "~/*", "~/../a", "!a"),
    *(
        "a\\b",
        "*.{a,b}",
        "[{]a,b}",
        "app/[id]",
        "CI",
        "LC_*",
        "*",
        "A=1",
        "1A",
        "RES-4",
        "res-4",
        "NET-1",
        5,
        None,
    ),
]
VALUES = [
    *(True, False, "true", "False", "yes", None, 0, -1, 0.001, 0.5, 3, 4, 4.5, 512, 2**30, 2**64, "64"),
    *("none", "NONE", "lots", "", "30s", "1h30m", "2 Hours", "1:30", "512MB", "1.5 gib", "1,500MB"),
    *("read", "write", "rw", "trusted", [], {}, {"TZ": "UTC", "N": 1, "B": True}, {"A=B": "1"}, {"V": 3.1}),
    "vm",
    *(
        "ask",
        "/dev/log",
        "https://a.org/b",
        {"url": "http://a.org", "secret": "env:KEY"},
        "5/min",
        {"3": "ask"},
    ),
    ["pip"],
    *([entry] for entry in ENTRIES),
]


def loads(document):
    try:
        return bool(Policy.from_dict(document))
    except PolicyError as error:
        return (
            "no such policy file" in str(error)
            or re.search("there is no (file|language)", str(error)) is not None
        )


def test_it_is_a_schema_that_describes_every_key():
    Draft4Validator.check_schema(SCHEMA)
    for dotted in KEYS:
        shape = SCHEMA
        for name in dotted.split("."):
            shape = shape["properties"][name]
            assert shape["description"].endswith(".")


@pytest.mark.parametrize("key", KEYS)
def test_it_agrees_with_the_loader_on_values(key):
    section, _, name = key.partition(".")
    verdicts = set()
    for value in VALUES:
        if (key, value) != ("limits.memory", "64"):  # Only the loader weighs an amount that is text.
            document = {section: {name: value} if name else value}
            verdicts.add(verdict := loads(document))
            assert Draft4Validator(SCHEMA).is_valid(document) == verdict, value
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    ("document", "good"),
    [
        *((document, True) for document in ({}, {"files": None}, {"$schema": "./s.json"})),
        *((json.loads(json.dumps(preset)), True) for preset in DOCUMENTS.values()),
        *((document, False) for document in ([], {"file": {}}, {"tool": {}}, {"files": []})),
        ({"files": {"reed": []}}, False),
        ({"files.read": []}, False),
        ({"files": {"$schema": "./s.json"}}, False),
        ({"$schema": 1}, False),
        ({"network": None, "secrets": None}, True),
        ({"network": {"allow": ["*.a.org:*", "[::1]:80-90", "fd00::/8", "10.0.0.0/8:22", "a:1,2"]}}, True),
        ({"network": {"allow": [{"host": "a", "paths": ["/*"], "rate": "1/s", "bytes": "1MB"}]}}, True),
        ({"network": {"allow": ["https://a.org"]}}, False),
        ({"network": {"allow": [{"methods": ["GET"]}]}}, False),
        ({"network": {"allow": [{"host": "a", "methods": []}]}}, False),
        ({"network": {"deny": [{"host": "a", "rate": "1/s"}]}}, False),
        ({"network": {"hosts": {"a": "::1"}, "registries": ["pip"], "publish": ["8080:3000"]}}, True),
        ({"secrets": {"T": {"from": "aws:id#key", "hosts": ["a.org"], "ttl": "5min"}}}, True),
        ({"secrets": {"T": {"from": "env:T", "hosts": ["*:443"]}}}, False),
        ({"secrets": {"T": {"from": "T", "hosts": ["a.org"]}}}, False),
        ({"secrets": {"T": {"from": "env:T"}}}, False),
        ({"commands": {"allow": [{"command": "a", "when": "size(argv) == 1", "match": ["a"]}]}}, True),
        ({"commands": {"allow": [{"when": "true"}]}}, False),
        ({"tools": {"a": {"tier": 1, "rate": ["1/s"], "budget": 5, "cost": "args.n"}, "b": None}}, True),
        ({"tools": {"a": {"tier": 5}}}, False),
        ({"tools": {"a": {"returns": ["trusted"]}}}, False),
        ({"approvals": {"tiers": {"4": "allow"}}}, False),
    ],
)
def test_it_agrees_with_the_loader_on_documents(document, good):
    assert Draft4Validator(SCHEMA).is_valid(document) == loads(document) == good


def test_naming_a_schema_changes_nothing(tmp_path):
    (tmp_path / "p.json").write_text('{"$schema": "./absent.json"}')
    assert Policy.load(tmp_path / "p.json").digest == Policy.preset("standard").digest
