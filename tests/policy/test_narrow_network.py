"""Narrowing network rules and secrets, held against what the judge then decides."""

from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fumehood.egress.rules import Judge, Target
from fumehood.policy import Policy, Rule, Secret, environment

HOSTS = ["*", "*.test", "*.a.test", "a.test", "b.a.test", "10.0.0.0/8", "10.0.0.5", "8.8.8.0/24"]
TARGETS = [Target(*pair) for pair in product(["a.test", "b.a.test", "10.0.0.5", "8.8.8.8"], [22, 443])]
hosts = st.builds(str.__add__, st.sampled_from(HOSTS), st.sampled_from(["", ":*", ":20-30"]))
requests = {
    "methods": st.sampled_from([["GET"], ["PUT"], ["GET", "PUT"]]),
    "paths": st.sampled_from([["/a/*"], ["/*"], ["/*/b", "/c"]]),
}
amounts = {"rate": st.sampled_from(["2/s", "4/min"]), "bytes": st.sampled_from([100, 1000])}
policies = st.fixed_dictionaries(
    {
        "allow": st.lists(st.fixed_dictionaries({"host": hosts}, optional=requests | amounts), max_size=4),
        "deny": st.lists(st.fixed_dictionaries({"host": hosts}, optional=requests), max_size=1),
    }
).map(lambda keys: Policy.from_dict({"network": keys}))


def network(**keys):
    return Policy.from_dict({"network": keys})


def capacity(policy):
    """For each probe, how many times in a row it is allowed."""
    counts = []
    for target, method, path in product(TARGETS, ["GET", "PUT"], [b"/a/b", b"/c"]):
        judge = Judge(policy.network, clock=lambda: 0)
        counts.append(sum(judge.request(target, method, path)[0].effect == "allow" for _ in range(6)))
    judge = Judge(policy.network)
    return counts + [judge.connection(target).effect == "allow" for target in TARGETS]


def carried(policy, targets):
    judge = Judge(policy.network)
    return sum(judge.spend(target, 40) is None for target in targets for _ in range(30))


@settings(deadline=None, max_examples=150, derandomize=True)
@given(policies, policies)
def test_narrowing_never_widens_either_side(a, b):
    both = a.narrow(b)
    assert both.digest == b.narrow(a).digest
    assert a.narrow(a).network == a.network
    reached = [target for target in TARGETS if Judge(both.network).connection(target).effect == "allow"]
    for side in (a, b):
        assert all(ours <= theirs for ours, theirs in zip(capacity(both), capacity(side), strict=True))
        assert all(carried(both, [target]) <= carried(side, [target]) for target in reached)


@pytest.mark.parametrize(
    ("a", "b", "both"),
    [
        (["*.test"], ["a.test:*", "a.example"], ["a.test"]),
        (["a:10-30"], ["a:20-40"], ["a:20-30"]),
        (["*:*"], ["a", "8.8.8.0/24", "10.0.0.5", "8.0.0.0/5"], ["a", "8.8.8.0/24"]),
        (["10.0.0.0/8"], ["10.1.0.0/16"], ["10.1.0.0/16"]),
        (["a"], [], []),
        ([{"host": "a", "methods": ["GET"]}], [{"host": "a", "methods": ["PUT"]}], []),
        ([{"host": "a", "paths": ["/v1/*"]}], [{"host": "a", "paths": ["/v2/*"]}], []),
        ([{"host": "a", "rate": "2/s"}], [{"host": "a", "rate": "6/min"}], [{"host": "a", "rate": "2/20s"}]),
        (
            [{"host": "*", "rate": "10/s", "bytes": 100}],
            ["a", "b"],
            [{"host": host, "rate": "5/s", "bytes": 50} for host in "ab"],
        ),
        (["*", {"host": "a", "bytes": 9}], ["*"], ["*", {"host": "a", "bytes": 9}]),
    ],
)
def test_rules_meet(a, b, both):
    assert network(allow=a).narrow(network(allow=b)).network.allow == tuple(map(Rule.parse, both))


def test_a_disputed_pin_closes_the_name():
    a = network(allow=["*"], hosts={"same": "10.0.0.1", "differs": "10.0.0.2", "alone": "10.0.0.3"})
    judge = Judge(a.narrow(network(allow=["*"], hosts={"same": "10.0.0.1", "differs": "::1"})).network)
    assert [judge.name(name).effect for name in a.network.hosts] == ["allow", "deny", "deny"]
    assert judge.pinned("same") == "10.0.0.1"


def test_the_other_keys_take_the_stricter():
    a = network(registries=["pip", "npm"], publish=[1, 2], bytes=9, ca_file=__file__)
    both = a.narrow(network(registries=["npm"], publish=[2, "1:3"], require_tls=True)).network
    assert (both.registries, both.publish, both.bytes) == (("npm",), ((2, 2),), 9)
    assert (both.require_tls, both.ca_file) == (True, None)


def test_a_secret_needs_both_sides_and_a_dropped_one_stays_out():
    def policy(source, hosts, **more):
        secret = {"from": source, "hosts": hosts, **more}
        return Policy.from_dict({"env": {"pass": ["*"]}, "secrets": {"T": secret}})

    a = policy("env:REAL", ["*.test"], ttl=5)
    both = a.narrow(policy("env:REAL", ["a.test", "a.example"]))
    assert both.secrets == {"T": Secret("env:REAL", (Rule("a.test"),), 5)}
    plain = Policy.from_dict({"env": {"pass": ["*"]}})
    for other in (policy("env:OTHER", ["*.test"]), policy("env:REAL", ["a.example"]), plain):
        assert a.narrow(other).secrets == {}
        assert "real" not in environment(a.narrow(other), {"T": "real", "REAL": "real"}).values()
