"""`Secrets` on its own: what goes into which headers, and when a source is read again."""

import asyncio
import re
from base64 import b64encode

import pytest

from fumehood import Policy, SandboxError
from fumehood.egress.rules import Target
from fumehood.egress.secrets import Secrets, lease

pytestmark = pytest.mark.promise("SEC-1")

API, OTHER = Target("api.test", 443), Target("other.test", 443)


def secrets_of(**sections):
    network = {"allow": ["api.test", "other.test"]}
    return Secrets(Policy.from_dict({"network": network, "secrets": sections}).secrets)


def header(secrets, name="A"):
    return [(b"X-Key", secrets.placeholders[name].encode())]


def sent(secrets):
    return asyncio.run(secrets.inject(API, header(secrets)))[0][1]


@pytest.fixture
def secrets(monkeypatch):
    monkeypatch.setenv("FIRST", "first-value")
    monkeypatch.setenv("SECOND", "second-value")
    return secrets_of(
        A={"from": "env:FIRST", "hosts": ["api.test"]}, B={"from": "env:SECOND", "hosts": ["other.test"]}
    )


@pytest.fixture
def wait(monkeypatch):
    """Move the leases' clock, which otherwise stands still."""
    waits = []
    monkeypatch.setattr(lease, "now", lambda: sum(waits))
    return waits.append


@pytest.fixture
def counting(tmp_path, wait):
    """A secret whose value tells how often it was read, and which fails while `down` exists."""
    script = f"cd {tmp_path}; echo >> reads; test ! -e down && echo read-number-$(wc -l < reads)"
    return secrets_of(A={"from": f"command:sh -c '{script}'", "hosts": ["api.test"], "ttl": "1min"})


def test_placeholders_are_random_and_plain(secrets):
    again = secrets_of(A={"from": "env:FIRST", "hosts": ["api.test"]})
    placeholders = {*secrets.placeholders.values(), again.placeholders["A"]}
    assert len(placeholders) == 3 and all(re.fullmatch(r"\w{32,}", text) for text in placeholders)
    assert (secrets.variables, secrets.files) == (("FIRST", "SECOND"), ())


def test_each_value_goes_only_to_its_own_hosts(secrets):
    a, b = header(secrets), header(secrets, "B")
    assert asyncio.run(secrets.inject(API, a + b)) == [(b"X-Key", b"first-value"), *b]
    assert asyncio.run(secrets.inject(OTHER, a + b)) == [*a, (b"X-Key", b"second-value")]
    assert secrets.covers(API) and secrets.covers(OTHER)
    for target in (Target("api.test", 8443), Target("sub.api.test", 443), Target("api.test.other.test", 443)):
        assert not secrets.covers(target) and asyncio.run(secrets.inject(target, a + b)) == a + b


@pytest.mark.parametrize(
    "write",
    [
        lambda text: b"Bearer " + text,
        lambda text: b"a=%b; b=%b" % (text, text),
        lambda text: b"Basic " + text,
        lambda text: b"Basic " + b64encode(b"user:" + text),
        lambda text: b"basic " + b64encode(text + b":"),
    ],
)
def test_where_a_placeholder_is_exchanged(secrets, write):
    placeholder = secrets.placeholders["A"].encode()
    untouched = [(b"Host", placeholder), (placeholder, b"Basic \xff="), (b"X", b"Basic  YTpi")]
    headers = asyncio.run(secrets.inject(API, [(b"Authorization", write(placeholder)), *untouched]))
    assert headers == [(b"Authorization", write(b"first-value")), *untouched]


REFLECTED = """X-Forwarded-Host x_forwarded_proto Forwarded X-Original-URL X-Real-IP Origin Referer Accept
Accept-Language Content-Type Content-Length User-Agent Range If-None-Match Access-Control-Request-Headers
Sec-WebSocket-Key X-Request-ID X-Correlation-Id X-Amzn-Trace-Id traceparent Idempotency-Key Upgrade"""
CREDENTIALS = "Authorization Cookie X-API-Key Private-Token X-Vault-Token X-Client-Id Sec-WebSocket-Protocol"


@pytest.mark.parametrize("name", REFLECTED.split() + CREDENTIALS.split())
def test_a_header_that_servers_reflect_or_parse_keeps_the_placeholder(secrets, name):
    placeholder = secrets.placeholders["A"].encode()
    headers = asyncio.run(secrets.inject(API, [*header(secrets), (name.encode(), placeholder)]))
    expected = placeholder if name in REFLECTED.split() else b"first-value"
    assert [text for _, text in headers] == [b"first-value", expected]


def test_a_request_cannot_be_made_to_swell(secrets):
    assert len(asyncio.run(secrets.inject(API, header(secrets) * 32))) == 32
    with pytest.raises(SandboxError, match="at most 32 times"):
        asyncio.run(secrets.inject(API, header(secrets) * 33))


def test_it_is_read_again_only_when_expired_and_needed(counting, wait, tmp_path):
    wait(59)
    assert sent(counting) == b"read-number-1"
    wait(2)
    assert asyncio.run(counting.inject(API, [(b"Accept", b"*/*")])) == [(b"Accept", b"*/*")]
    assert (tmp_path / "reads").read_text() == "\n"
    assert sent(counting) == sent(counting) == b"read-number-2"


def test_concurrent_callers_share_one_read_though_the_first_gives_up(counting, wait):
    async def crowd():
        first, *others = (asyncio.create_task(counting.inject(API, header(counting))) for _ in range(20))
        await asyncio.sleep(0)
        first.cancel()
        return await asyncio.gather(*others)

    wait(61)
    assert asyncio.run(crowd()) == [[(b"X-Key", b"read-number-2")]] * 19


def test_a_source_that_is_down_gives_no_stale_value_and_is_not_hammered(counting, wait, tmp_path, caplog):
    (tmp_path / "down").touch()
    wait(61)
    for _ in range(5):
        with pytest.raises(SandboxError, match=r"^secrets\.A: it could not be read again; [a-z' ]+$"):
            sent(counting)
    (cause,) = caplog.messages
    assert cause.startswith("secrets.A: ") and "status 1" in cause
    (tmp_path / "down").unlink()
    wait(3)
    assert sent(counting) == b"read-number-3"


def test_old_and_new_values_are_hidden_even_in_a_stream_that_began_earlier(counting, wait):
    early, both, placeholder = counting.redactor(), "read-number-1 read-number-2", counting.placeholders["A"]
    assert early.text(both) == f"{placeholder} read-number-2"
    wait(61)
    sent(counting)
    assert early.text(both) == counting.redactor().text(both) == f"{placeholder} {placeholder}"
    assert counting.redactor(same_length=True).text(both) == f"{placeholder[:13]} {placeholder[:13]}"


def test_a_changed_file_is_read_again_and_cannot_split_a_header(tmp_path, caplog):
    (path := tmp_path / "token").write_text("first-value")
    secrets = secrets_of(A={"from": f"file:{path}", "hosts": ["api.test"]})
    assert (sent(secrets), secrets.files) == (b"first-value", (str(path),))
    path.write_text("some-value\r\nX-Admin: yes")
    with pytest.raises(SandboxError, match="could not be read again"):
        sent(secrets)
    assert "several lines" in caplog.text
    path.write_text("second-value")
    assert sent(secrets) == b"second-value"
