"""URLs are only judged and parsed here. None is fetched."""

import itertools
import json
import subprocess
from urllib.parse import urlsplit

import pytest
from parts import need_program

from fumehood import Policy, PolicyError

pytestmark = pytest.mark.once

PATTERNS = [
    "https://api.example.com/v1/*",
    "https://*.example.org",
    "http://example.net:8080/docs/*.html",
    "https://b\u00fccher.example/",
    "http://[::1]:3000",
]


@pytest.fixture
def judge(make_gate):
    def judge(patterns):
        session = make_gate(tools={"fetch": {"tier": 0, "urls": {"url": patterns}}}).session()
        return lambda url: session.check("fetch", {"url": url})

    return judge


@pytest.mark.parametrize(
    "url",
    [
        "https://api.example.com/v1/items?next=../../a@b#top",
        "HTTPS://API.Example.COM.:443/v1/",
        "https://api.example.com/v1/group%2Fproject/caf\u00e9",
        "https://a.b.example.org",
        "https://a.example.org/web/https://example.com/",
        "http://example.net:8080/docs/a/b.html",
        "https://xn--bcher-kva.example",
        "http://[0::1]:3000/",
        ["https://a.example.org", "https://b.example.org"],
    ],
)
def test_allowed(judge, url):
    assert judge(PATTERNS)(url).effect == "allow"


@pytest.mark.parametrize(
    "url",
    [
        "http://api.example.com/v1/a",
        "https://api.example.com:8443/v1/a",
        "https://api.example.com:0443/v1/a",
        "https://api.example.com:65979/v1/a",
        "https://api.example.com/v10",
        "https://api.example.com/V1/a",
        "https://api.example.com?/v1/a",
        "https://api.example.com.other.example/v1/a",
        "https://api.example.com@other.example/v1/a",
        "https://user@api.example.com/v1/a",
        "https://other.example\\.example.org/",
        "https://other.example#.example.org/",
        "https://other.example%2f.example.org/",
        "https://other.example\uff0f.example.org/",
        "https://[a.example.org]/",
        "https://example.org/",
        "https://notexample.org/",
        "https://b\u00fccher.example/",
        "https://api.example.com/v1/../admin",
        "https://api.example.com/admin/../v1/a",
        "https://api.example.com/v1/%2E%2e/admin",
        "https://api.example.com/v1/%252e%252e/admin",
        "https://api.example.com/v1/..%2fadmin",
        "https://api.example.com/v1/..;/admin",
        "https://api.example.com/v1/.\t./admin",
        "https://api.example.com//v1/a",
        "https://api.example.com/v1/a\r\nHost: other.example",
        "http://example.net:8080/docs/key;.html",
        "http://example.net:8080/docs/key?.html",
        " https://a.example.org/",
        "https:/a.example.org/",
        "//a.example.org/",
        "file://a.example.org/etc/passwd",
        pytest.param("https://a.example.org/" + "a" * 20_000, id="long"),
        ["https://a.example.org", "https://other.example"],
    ],
)
def test_refused(judge, url):
    decision = judge(PATTERNS)(url)
    assert (decision.effect, decision.rule) == ("deny", "tools.fetch.urls")
    assert decision.reason.isprintable()


def test_any_host_means_a_public_one(judge):
    check = judge(["http://*"])
    assert check("http://example.com/").effect == check("http://1.1.1.1/").effect == "allow"
    private = """localhost LOCALHOST. a.localhost intranet db.internal printer.local 127.0.0.1 127.1
        2130706433 0x7f.0.0.1 0177.0.0.1 0 10.0.0.1 169.254.0.1 [::1] [::ffff:10.0.0.1]
        [64:ff9b::a00:1] [fe80::1%25lo]"""
    assert [host for host in private.split() if check(f"http://{host}/").effect != "deny"] == []


def test_the_remedy_works(judge):
    reason = judge([])(url := "https://Example.com:8443/a/b?key=1").reason
    assert 'add "https://example.com:8443/a/b" to tools.fetch.urls.url' in reason
    assert judge(["https://example.com:8443/a/b"])(url).effect == "allow"


def test_browsers_and_python_read_what_is_allowed_as_the_scope_does(judge):
    check = judge(["https://*.example.org/v1/*"])
    bits = ["", *"/\\@#?:;.\t[", "..", "/..", "%2e", "%2f", "/.%2E/", ":443", "\u3002", "\u2100"]
    urls = (f"https://other{a}a.example.org{b}/v1/{c}x" for a, b, c in itertools.product(bits, repeat=3))
    allowed = [url for url in urls if check(url).effect == "allow"]
    script = "console.log(JSON.stringify(JSON.parse(fs.readFileSync(0)).map(u => new URL(u).href)))"
    node = subprocess.check_output([need_program("node"), "-e", script], input=json.dumps(allowed).encode())
    assert len(allowed) > 20
    for parts in map(urlsplit, allowed + json.loads(node)):
        assert parts.hostname.rstrip(".").endswith(".example.org")
        assert parts.port in (None, 443) and parts.path.startswith("/v1/")


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("example.com", "expected a pattern like"),
        ("ftp://example.com", "whose scheme"),
        ("https://example.com/a?b=*", "no query"),
        ("https://example.com*", "wildcard"),
        ("https://me@example.com", "no user"),
        ("https://example.com/a/../b", "would match nothing"),
    ],
)
def test_mistakes_are_named_at_load(pattern, message):
    with pytest.raises(PolicyError, match=rf"tools\.fetch\.urls\.url\b.*{message}"):
        Policy.from_dict({"tools": {"fetch": {"urls": {"url": [pattern]}}}})
