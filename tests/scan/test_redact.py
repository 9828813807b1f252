import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fumehood import scan

pytestmark = pytest.mark.once
relaxed = settings(deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))

TOKEN = "gh" + "p_" + "aB3dE6gH9" * 4
KEY = "-----BEGIN PRIVATE" + " KEY-----\n" + ("aB3dE6gH" * 8 + "\n") * 3 + "-----END PRIVATE KEY-----"
PARTS = [TOKEN, KEY, KEY[:120], "ada@example.com", "4111111111111111", "13800138000", "password=hunter2"]
PARTS += [
    "db://app:s3cr3t@host",
    "\n",
    "\r\n",
    " ",
    '"',
    "\\",
    "é😀",
    "ok",
    "12 Elm Street",
    "\nSalem, OR 97301",
]
texts = st.lists(st.sampled_from(PARTS), max_size=8).map("".join)
documents = st.recursive(
    texts | st.sampled_from([4111111111111111, -13800138000, 1.5e30, True, None]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3) | inner.map(json.dumps)
    ),
    max_leaves=6,
)


def at(start, end, kind="x"):
    return scan.Finding(kind, start, end, 1, "low")


def streamed(chunks, scanner=None):
    stream = scan.Stream(scanner)
    return "".join(map(stream.feed, chunks)) + stream.flush()


def test_markers_name_kinds_and_overlaps_merge():
    assert scan.redact(f"{TOKEN} for ada@example.com") == "[REDACTED:github_token] for [REDACTED:email]"
    assert scan.redact("abcdef", [at(2, 5), at(1, 3, 'a"b')]) == "a[REDACTED:a_b]f"
    assert scan.redact(TOKEN, []) == TOKEN
    with pytest.raises(ValueError, match="not from this text"):
        scan.redact("ab", [at(1, 9)])


def test_a_number_becomes_a_string_at_any_depth():
    inner = json.dumps({"card": 4111111111111111})
    assert json.loads(scan.redact(inner)) == {"card": "[REDACTED:card]"}
    assert json.loads(json.loads(scan.redact(json.dumps([inner])))[0]) == {"card": "[REDACTED:card]"}


@settings(relaxed, max_examples=150)
@given(documents, st.booleans(), st.sampled_from([None, 2]), st.data())
def test_json_stays_json_whatever_is_found(document, is_ascii, indent, data):
    text = json.dumps([document], ensure_ascii=is_ascii, indent=indent, separators=(",", ":"))
    spans = data.draw(st.lists(st.tuples(*[st.integers(0, len(text))] * 2).map(sorted), max_size=4))
    for findings in (None, [at(*span) for span in spans]):
        assert len(json.loads(scan.redact(text, findings))) == 1


@settings(relaxed, max_examples=300)
@given(texts)
def test_redacting_again_changes_nothing(text):
    assert scan.redact(once := scan.redact(text)) == once


@settings(relaxed, max_examples=300)
@given(texts, st.integers(1, 90))
def test_a_stream_agrees_with_redact_for_any_split(text, size):
    assert streamed(text[at : at + size] for at in range(0, len(text), size)) == scan.redact(text)


def test_a_stream_lets_settled_lines_out_and_holds_a_key():
    stream = scan.Stream()
    assert stream.feed(f"one\ntwo {TOKEN[:9]}") == "one\n"
    assert stream.feed(f"{TOKEN[9:]}\n") == "two [REDACTED:github_token]\n"
    assert "".join(map(stream.feed, KEY)) == ""
    assert stream.feed("\n") == "[REDACTED:private_key]\n"


def test_a_stream_waits_for_the_rest_of_an_address():
    for text in ("12 Elm Street\nSalem, OR 97301\n", "PSC 12, Box 345\nAPO AE 09012\n"):
        assert streamed(text) == "[REDACTED:address]\n"


def test_a_stream_holds_the_first_lines_of_a_known_value():
    text = "a\nfirst\nsecond\nthird b\nfirst\nother\n"
    result = streamed(text, lambda text: scan.secrets(text, values=["first\nsecond\nthird"]))
    assert result == "a\n[REDACTED:known_secret] b\nfirst\nother\n"


def test_a_stream_bounds_what_it_holds_of_an_endless_line():
    stream, text, out = scan.Stream(scan.secrets), f"{'word ' * 200}{TOKEN} " * 400, ""
    for start in range(0, len(text), 1000):
        out += stream.feed(text[start : start + 1000])
    assert 0 < len(rest := stream.flush()) <= 131_072
    assert out + rest == text.replace(TOKEN, "[REDACTED:github_token]")


@pytest.mark.parametrize(("value", "kind"), [(TOKEN, "github_token"), ("4111111111111111", "card")])
def test_a_highlight_that_ends_inside_a_finding_still_ends(value, kind):
    text = f"\x1b[31m{value[:4]}\x1b[m{value[4:]} ok\n"
    assert scan.redact(text) == streamed(text) == f"\x1b[31m[REDACTED:{kind}]\x1b[m ok\n"
    assert json.loads(scan.redact(json.dumps(text))) == f"\x1b[31m[REDACTED:{kind}] ok\n"


def test_numbers_that_became_floats_are_redacted():
    table = '{"a":{"0":13800138000.0,"1":null},"b":{"0":4111111111111111.0,"1":13800138000.05}}'
    assert json.loads(scan.redact(table)) == {
        "a": {"0": "[REDACTED:phone]", "1": None},
        "b": {"0": "[REDACTED:card]", "1": 13800138000.05},
    }
    for row in ("0,{},{}", "0 {} {}"):
        redacted = scan.redact(row.format("13800138000.0", "4111111111111111.0"))
        assert redacted == row.format("[REDACTED:phone]", "[REDACTED:card]")
    assert scan.pii("1700000000.0, 1700000000000.0, 25000000.0, 0.13800138000") == []
