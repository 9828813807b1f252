"""Methods, paths and rates."""

import posixpath
import tomllib
from urllib.parse import unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fumehood.egress.rules import Judge, Target
from fumehood.policy import Policy
from fumehood.policy import request_paths as paths

A = Target("a.test", 443)
V1 = {"host": "a.test", "methods": ["GET"], "paths": ["/v1/*"]}
ADMIN = {"host": "a.test", "paths": ["/admin/*", "/key"]}


def judge(*allow, deny=(), clock=lambda: 0):
    return Judge(Policy.from_dict({"network": {"allow": allow, "deny": deny}}).network, clock)


def effect(rules, path, method="GET"):
    return rules.request(A, method, path)[0].effect


@pytest.mark.parametrize(
    ("allow", "deny", "needed"),
    [
        (["a.test"], [], False),
        ([V1], [], True),
        ([V1, "*.test"], [], False),
        ([V1, "a.test:80"], [], True),
        ([{"host": "a.test", "rate": "1/s"}], [], True),
        ([{"host": "a.test", "bytes": 1}], [], False),
        (["a.test"], [ADMIN], True),
        (["a.test"], [ADMIN | {"host": "b.test"}], False),
    ],
)
def test_requests_are_seen_only_where_a_rule_needs_it(allow, deny, needed):
    assert judge(*allow, deny=deny).needs_requests(A) is needed


@pytest.mark.parametrize(
    ("path", "sent"),
    [
        *((path, path) for path in (b"/v1/", b"/v1/@s%2fp%2Fq", b"/v1/a;v=1", b"/v1/a%20b%25", b"/v1/...")),
        (b"/v1/./a?q=/../%2e%zz//", b"/v1/a?q=/../%2e%zz//"),
        (b"/x/../../v1/a/b/..", b"/v1/a/"),
        (b"/x/%2E%2e/%761/a", b"/v1/a"),
        (b"//v1//a\\b", b"/v1/a/b"),
    ],
)
def test_the_canonical_path_is_judged_and_sent(path, sent):
    verdict, target = judge(V1).request(A, "GET", path)
    assert (verdict.effect, target) == ("allow", sent)


@pytest.mark.parametrize(
    "path",
    rb"""/v1 /v10/a /V1/a /x?/v1/a /v1%2fa /v1/../x /v1/%2e%2e/x /v1/.%2E/x /v1/..\x /v1/..;/x /v1/..%3b/x
    /v1/..%2fx /v1/a%2f..%2f..%2fx /v1/..%5cx /v1/%252e%252e/x /v1/%%32%65%%32%65/x /v1/..%20/x /v1/a%00
    /v1/%c0%ae%c0%ae/x /v1/%u002e /v1/a#b v1/a * http://b.test/v1/a""".split(),
)
def test_no_spelling_leaves_the_allowed_paths(path):
    assert effect(judge(V1), path) == "deny"


@pytest.mark.parametrize(
    "path",
    rb"""/admin /admin/x /ADMIN/x //admin/x /%61dmin/x /x/../admin/x /admin%2fx /%2fadmin/x /admin;a/x
    /;a/admin/x /admin\x /%2561dmin/x /key/ /key?a /key;a%2fb /key%3fa /admin./x /admin%20/x
    /admin.%20./x /admin%2e/x /admin.;a/x /admin%2520/x /admin.%5cx /.../admin/x /key.""".split(),
)
def test_no_spelling_reaches_a_denied_path(path):
    rules = judge("a.test", deny=[ADMIN])
    assert (effect(rules, path), effect(rules, b"/administer")) == ("deny", "allow")


@pytest.mark.parametrize(
    ("pattern", "hit", "miss"),
    [
        ("/*/b/*.gz", b"/a/a/b/c.gz", b"/a/b/c;.gz"),
        ("/a*a", b"/aa", b"/a"),
        ("/é/*", b"/%C3%a9/x", b"/e/x"),
        ("/%2a", b"/*", b"/a"),
        ("/@s%2fp", b"/%40s%2Fp", b"/@s/p"),
        pytest.param("/" + "*a" * 20 + "*b", b"/" + b"a" * 20 + b"b", b"/" + b"a" * 60000, id="long"),
    ],
)
def test_patterns(pattern, hit, miss):
    rules = judge({"host": "a.test", "paths": [pattern]})
    assert (effect(rules, hit), effect(rules, miss)) == ("allow", "deny")


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(st.sampled_from(["/", "..", ".", "%2e", "%2f", "%5c", "%25", "2e", "\\", ";", "v1", "%"])))
def test_what_is_sent_stays_inside_however_often_it_is_decoded(parts):
    rules = judge(V1)
    verdict, sent = rules.request(A, "GET", ("/v1/" + "".join(parts)).encode())
    if verdict.effect == "deny":
        assert "--allow" in verdict.reason or "paths = " in verdict.reason
    else:
        assert rules.request(A, "GET", sent) == (verdict, sent)
        for path in (sent.decode(), unquote(sent), unquote(unquote(sent))):
            assert (posixpath.normpath(path.replace("\\", "/")) + "/").startswith("/v1/")


def test_a_path_that_no_rule_is_about_is_left_alone():
    verdict, sent = judge({"host": "a.test", "methods": ["GET"]}).request(A, "GET", b"/a//b/../%7e")
    assert (verdict.effect, sent) == ("allow", b"/a//b/../%7e")


def test_methods_go_with_the_paths_of_their_own_rule():
    rules = judge(V1, {"host": "a.test", "methods": ["PUT"], "paths": ["/up"]})
    tried = [(b"/up", "PUT"), (b"/v1/a", "PUT"), (b"/up", "GET"), (b"/v1/a", "get")]
    assert [effect(rules, *request) for request in tried] == ["allow", "deny", "deny", "deny"]
    assert effect(judge("a.test", deny=[{"host": "*", "methods": ["PUT"]}]), b"/", "put") == "deny"


@pytest.mark.parametrize("path", [b"/x?token=hunter2", b'/"\xff*', b"/x;y", b"/" + b"x" * 999], ids=len)
def test_the_line_in_a_refusal_allows_it(path):
    reason = judge(V1).request(A, "PUT", path)[0].reason
    line = tomllib.loads("x = " + reason.partition(" add ")[2].rpartition(" to ")[0])["x"]
    assert effect(judge(line), path, "PUT") == "allow"
    assert reason.isprintable() and "hunter2" not in reason and len(reason) < 600


@pytest.mark.parametrize(("method", "path"), [("G\x1bT", b"/"), ("GET", b"/\r\n"), ("", b"/"), ("GET", b"")])
def test_a_malformed_request_is_refused_and_escaped(method, path):
    verdict, _ = judge("a.test").request(A, method, path)
    assert verdict.effect == "deny" and verdict.reason.isprintable()


def test_the_rate_is_a_sliding_window_that_refusals_do_not_spend():
    times = iter([0, 30, 45, 60, 89, 90])
    rules = judge(V1 | {"rate": "2/min"}, clock=lambda: next(times))
    assert effect(rules, b"/elsewhere") == "deny"
    verdicts = [rules.request(A, "GET", b"/v1/a")[0] for _ in range(6)]
    assert [verdict.effect for verdict in verdicts] == ["allow", "allow", "deny", "allow", "deny", "allow"]
    assert "wait 15s" in verdicts[2].reason


@pytest.mark.parametrize("path", [b"/.admin/x", b"/admin.a/x", b"/ad.min/x", b"/%20admin/x"])
def test_only_the_end_of_a_segment_is_trimmed(path):
    rules = judge("a.test", deny=[ADMIN, {"host": "a.test", "paths": ["/*."]}])
    assert (effect(rules, path), effect(rules, path + b".")) == ("allow", "deny")


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(st.sampled_from([*"%\\xuN25cfF\n\xe9\u2217", "%5c", "%25", "%e9"])).map("".join))
def test_decoding_agrees_with_the_standard_library(text):
    assert paths._decoded(text) == unquote(text, "latin-1")


def test_a_path_is_read_once_however_many_rules_there_are(monkeypatch):
    read, readings = [], paths._readings
    monkeypatch.setattr(paths, "_readings", lambda path: read.append(path) or readings(path))
    assert effect(judge(V1, deny=[ADMIN, ADMIN | {"paths": ["/b"]}]), b"/v1/once") == "allow"
    assert read.count("/v1/once") == 1
