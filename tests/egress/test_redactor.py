import base64
import json
import re
import subprocess
import sys
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fumehood.scan.redactor import Redactor

pytestmark = pytest.mark.once

VALUE = 'k3y/+?>>>~ "é\\&<😀-0123456789'.encode()
MARK = b"PLACEHOLDER"
ENCODINGS = {
    "plain": lambda data: data,
    "hex": lambda data: data.hex().encode(),
    "HEX": lambda data: data.hex().upper().encode(),
    "url": lambda data: quote(data, safe="").encode(),
    "url in lower case": lambda data: re.sub("%..", lambda m: m[0].lower(), quote(data)).encode(),
    "form": lambda data: quote_plus(data).encode(),
    "json": lambda data: json.dumps(data.decode()).encode(),
    "json in UTF-8": lambda data: json.dumps(data.decode(), ensure_ascii=False).encode(),
    "PHP's json": lambda data: json.dumps(data.decode()).replace("/", "\\/").encode(),
    "Go's json": lambda data: re.sub(
        "[<>&]", lambda m: f"\\u{ord(m[0]):04x}", json.dumps(data.decode(), ensure_ascii=False)
    ).encode(),
}


def through(redactor, *chunks):
    return b"".join(map(redactor.feed, chunks)) + redactor.flush()


def splits(data):
    yield from ((data[:at], data[at:]) for at in range(len(data) + 1))
    yield [bytes([byte]) for byte in data]


@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
def test_a_value_is_replaced_in_its_own_encoding_at_every_split(encode):
    data, redactor = encode(b"a=" + VALUE + b";"), Redactor({VALUE: MARK})
    assert {through(redactor, *chunks) for chunks in splits(data)} == {encode(b"a=" + MARK + b";")}
    assert through(Redactor({b"another value": MARK}), data) == data


@pytest.mark.parametrize("fold", [bytes.lower, bytes.upper])
@pytest.mark.parametrize("encoding", ["plain", "url", "json"])
def test_a_value_in_lower_or_upper_case(fold, encoding):
    value, encode = b"MiXed/Case-0123", ENCODINGS[encoding]
    redactor = Redactor({value: MARK})
    assert {through(redactor, *chunks) for chunks in splits(encode(fold(value)))} == {encode(fold(MARK))}


@pytest.mark.parametrize("before", [b"user:", b"user1:", b"user12:"])
@pytest.mark.parametrize("alphabet", [b"+/", b"-_"])
@pytest.mark.parametrize("value", [VALUE, VALUE + b"a", VALUE + b"ab"])
def test_base64_at_every_alignment_still_decodes(before, alphabet, value):
    data, redactor = base64.b64encode(before + value + b" and more", alphabet), Redactor({value: MARK})
    (clean,) = {through(redactor, *chunks) for chunks in splits(data)}
    decoded = base64.b64decode(clean, alphabet)
    assert decoded.startswith(before) and decoded.endswith(b" and more")
    assert MARK[1:-1] in decoded and not any(value[at : at + 3] in decoded for at in range(len(value) - 2))


@pytest.mark.parametrize("encode", [*ENCODINGS.values(), base64.b64encode])
@pytest.mark.parametrize("mark", [MARK, MARK * 9])
def test_same_length(encode, mark):
    data = encode(b"a=" + VALUE + b";")
    clean = through(Redactor({VALUE: mark}, same_length=True), data)
    assert len(clean) == len(data) and clean != data


def test_only_a_possible_beginning_is_held_back():
    redactor = Redactor({b"secret-value": MARK})
    assert redactor.feed(b"data: 1\n\n") == b"data: 1\n\n"
    assert redactor.feed(b"a secre") == b"a "
    assert redactor.feed(b"tary\n") == b"secretary\n"
    assert redactor.feed(b"secret-value") == MARK
    assert (redactor.feed(b"secret-"), redactor.flush(), redactor.flush()) == (b"", b"secret-", b"")


letters = st.text("xy", min_size=1, max_size=5).map(str.encode)


@settings(deadline=None, database=None)
@given(st.sets(letters, min_size=1, max_size=4), st.lists(letters, max_size=12))
def test_the_leftmost_then_the_longest_wins_however_it_is_split(values, chunks):
    table = {value: b"<%d>" % number for number, value in enumerate(sorted(values))}
    pattern = b"|".join(sorted(values, key=len, reverse=True))
    assert through(Redactor(table), *chunks) == re.sub(pattern, lambda m: table[m[0]], b"".join(chunks))


def test_text_leaves_the_stream_alone():
    redactor = Redactor({VALUE: MARK, b"": b"never"})
    assert redactor.feed(VALUE[:5]) == b""
    assert redactor.text(f"é {VALUE.decode()} k3y") == "é PLACEHOLDER k3y"
    assert redactor.text("a lone \ud800") == "a lone \ud800"
    assert redactor.text(f"\udcff {VALUE.decode()}") == "\udcff PLACEHOLDER"
    assert redactor.feed(VALUE[5:]) == MARK


def test_megabytes_of_matches_and_near_misses():
    value = b"s" * 1000 + b"!"
    redactor = Redactor({value: MARK, b"short-one": b"."})
    assert through(redactor, *[b"s" * 65536] * 64, b"!") == b"s" * (65536 * 64 - 1000) + MARK
    assert through(redactor, b"short-one" * 200_000) == b"." * 200_000


def test_its_imports_are_light():
    script = "import sys; had = {*sys.modules}; import fumehood.scan.redactor; print(*{*sys.modules} - had)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "fumehood.scan.redactor" in loaded
    assert not {"re", "json", "typing", "asyncio", "msgspec"} & {*loaded}
