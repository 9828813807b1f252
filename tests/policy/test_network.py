"""Reading, spelling and merging the `network` and `secrets` sections."""

import pickle
import subprocess
import sys
import tomllib

import msgspec
import pytest

from fumehood.errors import PolicyError
from fumehood.policy import Network, Policy, Rate, Rule, Secret, environment, with_flags

WEB, EVERY = ((80, 80), (443, 443)), ((1, 65535),)
TOKEN = {"from": "env:REAL", "hosts": ["a.test"]}


def network(**keys):
    return Policy.from_dict({"network": keys})


@pytest.mark.parametrize(
    ("entry", "rule"),
    [
        ("Example.ORG.", Rule("example.org", WEB)),
        ("*.bücher.test", Rule("*.xn--bcher-kva.test", WEB)),
        ("db.test:5432", Rule("db.test", ((5432, 5432),))),
        ("a.test:*", Rule("a.test", EVERY)),
        ("a.test:90-99,22,95-100,101", Rule("a.test", ((22, 22), (90, 101)))),
        ("*", Rule("*", WEB)),
        ("*:22", Rule("*", ((22, 22),))),
        ("10.0.0.5/32", Rule("10.0.0.5", WEB)),
        ("10.0.0.0/8:22", Rule("10.0.0.0/8", ((22, 22),))),
        ("FD00:0::1", Rule("fd00::1", WEB)),
        ("[::1]:22", Rule("::1", ((22, 22),))),
        ("[fd00::/8]:22", Rule("fd00::/8", ((22, 22),))),
        ("::ffff:10.0.0.0/104", Rule("10.0.0.0/8", WEB)),
        (
            {
                "host": "a.test",
                "methods": ["put", "GET"],
                "paths": ['/"/*'],
                "rate": "60/min",
                "bytes": "1MB",
            },
            Rule("a.test", WEB, ("GET", "PUT"), ('/"/*',), Rate(60, 60), 2**20),
        ),
        ({"host": "a", "rate": "5 / 90s", "bytes": 1234567}, Rule("a", rate=Rate(5, 90), bytes=1234567)),
    ],
)
def test_a_rule_is_read_and_spelled_back(entry, rule):
    assert network(allow=[entry]).network.allow == (rule,)
    text = str(rule)
    assert Rule.parse(tomllib.loads(f"x = {text}")["x"] if text.startswith("{") else text) == rule


def test_a_denial_without_a_port_means_every_port():
    rules = network(deny=["a.test", {"host": "b.test", "methods": ["PUT"]}, "*:22"]).network.deny
    assert [rule.ports for rule in rules] == [EVERY, EVERY, ((22, 22),)]


@pytest.mark.parametrize(
    ("key", "value", "fix"),
    [
        ("allow", "a.test", 'write ["a.test"]'),
        ("allow", ["https://a.test/"], 'is a URL; write "a.test"'),
        ("allow", ["https://a.test:8443/v1?x"], '{ host = "a.test:8443", paths = ["/v1"] }'),
        ("allow", ["a.test/v1/*"], 'paths = ["/v1/*"]'),
        ("allow", ["ssh://git@a.test/r"], 'write "a.test:22"'),
        ("allow", ["git@a.test"], 'write "a.test"'),
        *(("allow", [host], "whole first label") for host in ("*a.test", "a.*.test", ".a.test", "*.*.test")),
        *(("allow", [f"a.test:{port}"], "not a port") for port in ("", 0, 65536, "9-1", "ssh", "٢")),
        *(("allow", [host], "not a host name") for host in ("", "*.", "a b", "127.1", "fe80::1%lo")),
        ("allow", ["a.test,b.test"], "one entry for each"),
        ("allow", ["*.10.0.0.1"], "10.0.0.0/8"),
        ("allow", ["10.0.0.5/8"], 'write "10.0.0.0/8"'),
        ("allow", ["10.0.0.0/33"], "not a range"),
        ("allow", ["0.0.0.0/0"], 'write "*"'),
        ("allow", [{"methods": ["GET"]}], "needs a host"),
        ("allow", [{"host": "a", "method": ["GET"]}], 'did you mean "methods"?'),
        ("allow", [{"host": "a", "methods": []}], "remove the key"),
        ("allow", [{"host": "a", "methods": ["*"]}], "not a method"),
        *(("allow", [{"host": "a", "rate": rate}], '"60/min"') for rate in (60, "0/s", "1/moon")),
        *(("deny", [{"host": "a", "paths": [path]}], '"/v1/*"') for path in ("v1", "/a?b", "/a;b", "/a\\b")),
        *(("deny", [{"host": "a", "paths": [path]}], "match nothing") for path in ("/a/../b", "/a//b")),
        ("deny", [{"host": "a", "rate": "1/s"}], "unknown key"),
        ("denny", [], 'did you mean "deny"?'),
        ("hosts", {"db": {"test": "10.0.0.5"}}, "in quotes"),
        ("hosts", {"db.test": "10.0.0.5:80"}, "no port"),
        ("hosts", {"10.0.0.4": "10.0.0.5"}, "only a name"),
        ("hosts", {"db": "10.0.0.4", "DB.": "10.0.0.5"}, "pinned twice"),
        ("ca_file", "absent.pem", "there is no file"),
        ("registries", ["pypi"], "pip"),
        *(("publish", [port], '"8080:3000"') for port in (0, 65536, True, "a:1", "0.0.0.0:1:2")),
        ("publish", [80, "80:81"], "published twice"),
    ],
)
def test_a_mistake_names_the_key_and_the_fix(key, value, fix):
    with pytest.raises(PolicyError, match=rf"^policy: network\.{key}") as caught:
        network(**{key: value})
    assert fix in str(caught.value)


@pytest.mark.parametrize(
    ("secret", "fix"),
    [
        ("hunter2", "expected a table"),
        ({"hosts": ["a.test"]}, "where the value comes from"),
        ({"from": "env:A"}, "which hosts"),
        (TOKEN | {"hosts": []}, "which hosts"),
        (TOKEN | {"hosts": ["https://me:hunter2@a.test"]}, 'write "a.test"'),
        (TOKEN | {"hosts": [{"host": "a.test"}]}, "expected text"),
        (TOKEN | {"value": "hunter2"}, "unknown key"),
        *((TOKEN | {"hosts": [host]}, "to anyone") for host in ("*", "*:443", "::/0")),
        *((TOKEN | {"from": text}, "env:NAME") for text in ("hunter2", "env:", "vault:a", "command: ")),
    ],
)
def test_a_mistaken_secret_is_explained_and_not_repeated(secret, fix):
    with pytest.raises(PolicyError, match=r"^policy: secrets\.T") as caught:
        Policy.from_dict({"secrets": {"T": secret}})
    assert fix in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_files_merge_and_their_paths_start_at_each(tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "base/ca.pem").touch()
    (tmp_path / "base/p.toml").write_text(
        '[network]\nallow = ["a"]\ndeny = ["x"]\nhosts = { A = "::1" }\nca_file = "ca.pem"\n'
        '[secrets.T]\nfrom = "file:token"\nhosts = ["a"]\nttl = "1min"'
    )
    (tmp_path / "p.yaml").write_text(
        "extends: base/p.toml\nnetwork: {allow: [b], deny: [y], hosts: {b: 10.0.0.5}, publish: [1, '2:3']}\n"
        "secrets: {U: {from: 'file:token', hosts: [b]}}"
    )
    policy = Policy.load(tmp_path / "p.yaml")
    assert policy.network == Network(
        allow=(Rule("b"),),
        deny=(Rule("x", EVERY), Rule("y", EVERY)),
        hosts={"a": "::1", "b": "10.0.0.5"},
        ca_file=f"{tmp_path}/base/ca.pem",
        publish=((1, 1), (2, 3)),
    )
    assert policy.secrets == {
        "T": Secret(f"file:{tmp_path}/base/token", (Rule("a"),), 60),
        "U": Secret(f"file:{tmp_path}/token", (Rule("b"),)),
    }
    assert policy.network.ca_file in policy.sources
    assert policy.stated == {"network.allow", "secrets"}
    assert {policy} == {pickle.loads(pickle.dumps(policy))}
    assert msgspec.to_builtins(policy)["network"]["allow"][0]["host"] == "b"


def test_a_secret_cannot_also_be_set(tmp_path):
    (tmp_path / "base.toml").write_text('[secrets.T]\nfrom = "env:T"\nhosts = ["a"]')
    (tmp_path / "top.toml").write_text('extends = "base.toml"\nenv.set.T = "x"')
    with pytest.raises(PolicyError, match=r"top\.toml: env\.set\.T: .*keep one"):
        Policy.load(tmp_path / "top.toml")
    with pytest.raises(PolicyError, match=r"^--env: env\.set\.T"):
        with_flags(Policy.load(tmp_path / "base.toml"), env=["T=x"])


def test_a_secret_grants_nothing_and_its_variables_are_never_passed():
    policy = Policy.from_dict({"env": {"pass": ["*"]}, "secrets": {"T": TOKEN}})
    assert environment(policy, {"T": "1", "REAL": "2", "CI": "3"}) == {"CI": "3"}
    assert policy.network.allow == ()


def test_flags_append():
    policy = with_flags(network(allow=["a"], publish=[1]), allow=["b:22"], publish=["2:3"])
    assert list(map(str, policy.network.allow)) == ["a", "b:22"]
    assert policy.network.publish == ((1, 1), (2, 3))
    with pytest.raises(PolicyError, match=r"^--allow: .* is a URL"):
        with_flags(policy, allow=["https://a.test"])


def test_only_trusted_has_a_network_and_it_states_nothing():
    trusted = Policy.preset("trusted")
    assert (trusted.network.allow, trusted.stated) == ((Rule("*", EVERY),), frozenset())
    assert Policy.preset("standard").network == Policy.preset("untrusted").network == Network()


def test_the_digest_follows_meaning():
    assert network().digest == Policy.preset("standard").digest == "df39b688b655fe36"
    assert network(allow=["A.", "b"]).digest == network(allow=["b:443,80", {"host": "a"}]).digest
    policies = [
        *(network(allow=[rule]) for rule in ("a", "a:80", {"host": "a", "rate": "1/s"})),
        *(network(deny=[rule]) for rule in ("a", "a:80,443")),
        *(network(publish=[port]) for port in ("1:2", "2:1")),
        *(Policy.from_dict({"secrets": {"T": TOKEN | more}}) for more in ({}, {"ttl": 1}, {"hosts": ["b"]})),
    ]
    assert len({policy.digest for policy in policies}) == len(policies)


def test_a_policy_without_these_sections_imports_nothing_for_them():
    code = (
        "import sys, msgspec; before = set(sys.modules)\n"
        "from fumehood.policy import Policy, with_flags\n"
        "p = with_flags(Policy.from_dict({}), env=['A']); p.narrow(p).digest\n"
        "print(*set(sys.modules) - before)"
    )
    imported = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "fumehood.policy" in imported
    lazy = {f"fumehood.policy.{name}" for name in ("network", "credentials", "hosts", "overlap")}
    assert not imported & {"ipaddress", *lazy}
