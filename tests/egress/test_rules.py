"""Names, connections, addresses and budgets. Every address here is only ever text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fumehood.egress.rules import Judge, Target, matches, normalise
from fumehood.policy import Policy, Rule

A = Target("a.test", 443)
PUBLIC = ["8.8.8.8", "172.32.0.1", "100.128.0.1", "2606:4700::1", "64:ff9b::808:808", "2002:808:808::1"]
INWARD = {
    "loopback": "127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::",
    "private": "10.0.0.5 172.31.0.1 192.168.1.1 fd00::1 fec0::1 2001:0:808:808::f5ff:fffa",
    "link-local": "169.254.1.1 fe80::1 ::ffff:a9fe:101",
    "carrier": "100.64.0.1 100.127.255.255",
    "multicast": "224.0.0.1 ff02::1",
    "unspecified": "0.0.0.0 0.1.2.3 :: 64:ff9b::",
    "reserved": "255.255.255.255 198.18.0.1 192.0.2.1 ::127.0.0.1 ::ffff:0:7f00:1 64:ff9b:1::1 2001:db8::1",
}


def judge(*allow, **keys):
    return Judge(Policy.from_dict({"network": {"allow": allow, **keys}}).network)


@pytest.mark.parametrize(
    ("name", "normal"),
    [
        ("Example.ORG.", "example.org"),
        (b"_srv.A-b.test", "_srv.a-b.test"),
        ("BÜCHER\u3002test", "xn--bcher-kva.test"),
        ("bücher.test".encode(), "xn--bcher-kva.test"),
        ("1.2.3.4.test", "1.2.3.4.test"),
        ("8.8.8.8.", "8.8.8.8"),
        ("[FD00:0::1]", "fd00::1"),
        ("::ffff:7f00:1", "127.0.0.1"),
    ],
)
def test_a_name_has_one_spelling(name, normal):
    assert normalise(name) == normal


@pytest.mark.parametrize(
    "name",
    [
        *("", ".", "a..b", "a.test..", ".a", "-a", "a b", "a/b", "a@b", "a:80", "*.a", "a%2eb", "[a]"),
        *("evil\0.a.test", "a.test\n", "a\x7f", "a\u200db", "a\xadb", b"\xff", "faß.test", "a\uff0fb"),
        *("a" * 64, "a." * 127 + "a", "é" * 5000, "a.1", "fe80::1%lo", "[1.2.3.4]"),
        *("2130706433", "0x7f000001", "0177.0.0.1", "127.1", "127.0.0.0X1", "\uff11.2.3.4", "1.2.3.256"),
    ],
    ids=lambda name: ascii(name[:20]),
)
def test_what_is_no_name_is_refused(name):
    with pytest.raises(ValueError, match="is not a host name") as caught:
        normalise(name)
    assert str(caught.value).isprintable()


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.text(max_size=8) | st.text("aA0x1f.:-[]ü\u3002", max_size=12) | st.ip_addresses().map(str))
def test_normalising_twice_changes_nothing(text):
    try:
        name = normalise(text)
    except ValueError:
        assert judge("*").name(text).effect == "deny"
    else:
        assert name.isascii() and normalise(name) == name
        assert judge("*", "10.0.0.0/8").name(name).rule.startswith("network.allow")


@pytest.mark.parametrize(
    ("rule", "hit", "miss"),
    [
        ("a.test", ("a.test", 80), ("a.test", 22)),
        ("a.test", ("a.test", 443), ("b.a.test", 443)),
        ("*.a.test", ("c.b.a.test", 443), ("a.test", 443)),
        ("*.a.test", ("b.a.test", 443), ("ba.test", 443)),
        ("a.test:10-20", ("a.test", 20), ("a.test", 21)),
        ("*:22", ("::1", 22), ("a.test", 23)),
        ("10.0.0.0/8", ("10.9.9.9", 80), ("10.0.0.1.test", 80)),
        ("10.0.0.0/8", ("10.0.0.0", 80), ("::a00:1", 80)),
        ("[fd00::/8]:1", ("fd12::1", 1), ("fe00::1", 1)),
    ],
)
def test_matching(rule, hit, miss):
    assert matches(Rule.parse(rule), Target(*hit))
    assert not matches(Rule.parse(rule), Target(*miss))


def test_an_empty_allow_list_allows_nothing():
    empty = judge(hosts={"a.test": "8.8.8.8"})
    verdicts = [empty.name(A.host), empty.connection(A), empty.address(A, "8.8.8.8")]
    assert {verdict.effect for verdict in (*verdicts, empty.request(A, "GET", b"/")[0])} == {"deny"}


@pytest.mark.parametrize("target", [A, Target("10.0.0.5", 22), Target("fd00::1", 80)])
def test_the_flag_in_a_refusal_allows_it(target):
    flag = judge("*:80").connection(target).reason.rpartition("--allow ")[2].partition(";")[0]
    assert flag == str(target)
    assert judge(flag).connection(target).effect == "allow"


def test_a_name_that_skipped_normalising_is_refused_and_escaped():
    verdict = judge("*.a.test").connection(Target("evil\0\x1b[2J.a.test", 443))
    assert verdict.effect == "deny" and verdict.reason.isprintable()


@pytest.mark.parametrize(
    ("allow", "deny", "effect"),
    [
        ("a.test:22", [], "allow"),
        ("b.test", [], "deny"),
        ("*.test", ["a.test"], "deny"),
        ("a.test:22", ["*:22"], "deny"),
        ("a.test:22-23", ["*:22"], "allow"),
        ("a.test", ["a.test:80", "*:443"], "deny"),
        ("a.test", [{"host": "a.test", "methods": ["PUT"]}], "allow"),
    ],
)
def test_a_name_is_answered_only_if_some_port_is_open(allow, deny, effect):
    assert judge(allow, deny=deny).name("a.test").effect == effect


def test_a_denial_beats_a_grant():
    rules = judge("a.test:*", deny=["*:22"])
    assert rules.connection(Target("a.test", 22))[:2] == ("deny", "network.deny: *:22")
    assert rules.connection(A)[:2] == ("allow", "network.allow: a.test:*")


@pytest.mark.promise("NET-6")
@pytest.mark.parametrize(("kind", "address"), [(k, a) for k, text in INWARD.items() for a in text.split()])
def test_an_inward_address_must_be_named_or_pinned(kind, address):
    literal = Target(normalise(address), 443)
    for verdict in (judge("*:*").address(A, address), judge("*:*").connection(literal)):
        assert verdict.effect == "deny" and f"({kind})" in verdict.reason
    assert judge("a.test", str(literal)).address(A, address).effect == "allow"
    assert judge("a.test", hosts={"a.test": address}).address(A, address).effect == "allow"


@pytest.mark.promise("NET-6")
@pytest.mark.parametrize("address", PUBLIC)
def test_a_name_that_resolves_again_is_judged_again(address):
    rules = judge("a.test")
    answers = (address, "10.0.0.5", "b.test", "fe80::1%lo", address)
    assert [rules.address(A, a).effect for a in answers] == ["allow", "deny", "deny", "deny", "allow"]


@pytest.mark.parametrize(
    ("allow", "keys", "address", "effect"),
    [
        (["10.0.0.0/8"], {}, "10.0.0.5", "allow"),
        (["10.0.0.0/8:22"], {}, "10.0.0.5", "deny"),
        (["10.0.0.0/8"], {}, "64:ff9b::a00:5", "deny"),
        ([{"host": "10.0.0.5", "methods": ["GET"]}], {}, "10.0.0.5", "deny"),
        ([], {"hosts": {"b.test": "10.0.0.5"}}, "10.0.0.5", "deny"),
        ([], {"hosts": {"a.test": "10.0.0.5"}}, "10.0.0.6", "deny"),
        ([], {"hosts": {"a.test": "10.0.0.5"}, "deny": ["10.0.0.0/8"]}, "10.0.0.5", "deny"),
        *(([], {"deny": ["8.8.8.0/24"]}, a, "deny") for a in ("8.8.8.8", "::ffff:8.8.8.8", *PUBLIC[-2:])),
        ([], {"deny": ["8.8.8.0/24:22"]}, "8.8.8.8", "allow"),
        ([], {"deny": [{"host": "8.8.8.8", "methods": ["PUT"]}]}, "8.8.8.8", "deny"),
        ([], {"deny": [{"host": "*", "methods": ["PUT"]}]}, "8.8.8.8", "allow"),
    ],
)
def test_rules_about_addresses_bind_names(allow, keys, address, effect):
    assert judge("a.test", *allow, **keys).address(A, address).effect == effect


def test_a_restricted_address_opens_to_a_name_that_is_no_wider():
    rules = judge(*({"host": host, "methods": ["GET"]} for host in ("a.test", "10.0.0.5")))
    assert rules.address(A, "10.0.0.5").effect == "allow"


def test_a_rules_budget_is_shared_by_its_hosts_and_outlasts_new_rules():
    rules, other = judge("*", {"host": "*.test", "bytes": 100}), Target("a.example", 443)
    assert [rules.spend(A, 60), rules.spend(other, 999), rules.spend(Target("b.test", 80), 40)] == [None] * 3
    rules.extend([Rule("c.test"), Rule("*.test", bytes=100)])
    assert "raise its bytes" in rules.spend(A, 1).reason
    assert [rules.connection(target).effect for target in (A, other)] == ["deny", "allow"]


def test_the_whole_budget_counts_every_host():
    rules = judge("*", bytes=100)
    assert rules.spend(A, 60) is None
    assert rules.spend(Target("b.test", 80), 60).rule == rules.connection(A).rule == "network.bytes"


def test_rules_added_later_apply_at_once_but_beat_no_denial():
    rules = judge(deny=["b.test"])
    assert rules.connection(A).effect == "deny"
    rules.extend([Rule("*.test")])
    assert [rules.name(name).effect for name in ("a.test", "b.test")] == ["allow", "deny"]
