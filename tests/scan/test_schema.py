import json
import socket

import pytest

from fumehood import scan

pytestmark = pytest.mark.once
DRAFT = "https://json-schema.org/draft/2020-12/schema"
ORDER = {
    "required": ["id", "items"],
    "properties": {"items": {"items": {"properties": {"n": {"maximum": 9}}}}, "old": False},
    "additionalProperties": False,
}


def test_findings_point_at_the_value_and_hold_none_of_the_text():
    text = '{"items": [{"n": 1},\r\n {"n": 4711}],\n"hunter2\U0001f600": "x\\"y", "old": []}'
    assert [(text[f.start : f.end], f.line, f.detail) for f in scan.schema(text, ORDER)] == [
        (text, 1, '$: required "id"'),
        ("4711", 2, "$.items[1].n: maximum 9"),
        ('"x\\"y"', 3, "$.*: additionalProperties false"),
        ("[]", 3, "$.old: properties"),
    ]


def test_data_has_no_offsets():
    assert scan.schema({"a": [1]}, {"type": "object"}) == []
    assert scan.schema([1], {"items": {"type": "null"}}) == [
        scan.Finding("schema_violation", 0, 0, 1, "medium", 1.0, '$[0]: type "null"')
    ]


@pytest.mark.parametrize(
    "bad",
    ["", "{", "[1,]", "1 2", "\ufeff1", '{"a":1,"\\u0061":2}', "NaN", "[-Infinity]", "1e999", "9" * 5000]
    + ["[" * depth + "]" * depth for depth in (65, 100_000)]
    + [float("nan"), {1}, {1: 0, "1": 0}],
    ids=lambda bad: ascii(bad)[:20],
)
def test_what_is_not_json_is_a_finding(bad):
    assert [finding.kind for finding in scan.schema(bad, True)] == ["invalid_json"]


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "text"}, r"not valid: \$.type"),
        ({"pattern": "(?=a)"}, "look-ahead"),
        ({"patternProperties": {"(": {}}}, "cannot use the pattern"),
        ({"$schema": "urn:other"}, "none of the drafts"),
        ({"properties": {"a": {"$ref": "#/$defs/gone"}}}, "leads to no other schema"),
        ({"$ref": "#"}, "leads to no other schema"),
        ({"const": {1}}, "not JSON"),
    ],
)
def test_a_bad_schema_is_an_error_whatever_the_text(schema, message):
    with pytest.raises(ValueError, match=message):
        scan.schema("{", schema)


def test_references_reach_neither_disk_nor_network(tmp_path):
    (file := tmp_path / "schema.json").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for reference in (file.as_uri(), f"http://127.0.0.1:{listener.getsockname()[1]}/"):
            with pytest.raises(ValueError, match="nothing is fetched"):
                scan.schema("1", {"$ref": reference})
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("closed", ["additionalProperties", "unevaluatedProperties"])
def test_patterns_do_not_backtrack_even_behind_a_reference_to_the_root(closed):
    slow, hostile = "^(a+)+$", "a" * 100 + "\ud800"
    schema = {"$schema": DRAFT, "items": {"$ref": "#"}, "pattern": slow, "patternProperties": {slow: {}}}
    assert len(scan.schema([hostile, {hostile: 1}, "aa", {"aa": 1}], schema | {closed: False})) == 2


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"pattern": "^\\u00e9$"}, "\u00e9", "\u00e9\n"),
        ({"uniqueItems": True}, [1, True, "1", [1], {}, []], [{"a": 1}, {"a": 1.0}]),
        ({"allOf": [{"prefixItems": [{}]}], "unevaluatedItems": False}, [1], [1, 2]),
        ({"contains": {"const": 1}, "unevaluatedItems": False}, [1, 1], [1, 2]),
        (
            {"$ref": "#/$defs/a", "$defs": {"a": {"properties": {"a": {}}}}, "unevaluatedProperties": False},
            {"a": 1},
            {"b": 1},
        ),
        ({"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"type": "null"}]}, [None, 1], [1]),
        ({"$ref": DRAFT}, {"type": "null"}, {"type": 1}),
    ],
)
def test_keywords(schema, good, bad):
    assert scan.schema(json.dumps(good), schema) == []
    assert scan.schema(json.dumps(bad), schema) != []


@pytest.mark.parametrize(
    "schema", [{"oneOf": [{"items": {"$ref": "#"}}] * 2}, {"allOf": [{"$ref": "#"}]}], ids=["fans", "loops"]
)
def test_endless_work_is_a_finding(schema):
    assert [found.detail for found in scan.schema("[" * 60 + "]" * 60, schema)] == ["$: too complex to check"]
