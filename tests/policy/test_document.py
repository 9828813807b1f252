import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from fumehood import Policy, PolicyError
from fumehood.policy import filters, tools
from fumehood.policy.document import document
from fumehood.policy.presets import PRESETS
from fumehood.policy.schema import KEYS
from fumehood.promises import PROMISES

pytestmark = pytest.mark.once
HOOK = {"url": "https://hook.test/a", "secret": "env:HOOK"}
MODELS = {
    "classifier": {"name": "/models/a", "labels": [], "threshold": 1},
    "reviewers": [{"url": "https://a.test/v1", "model": "m", "key": "env:KEY", "timeout": 0.25}],
    "quorum": 1,
}
FILTERS = [
    {"scan": "secrets", "rules": __file__, "severity": "high", "tools": []},
    {"scan": "pii", "kinds": ["email"], "names": False},
    {"scan": "injection", "action": "ask", **MODELS},
    {"scan": "links", "allow": ["a.test"]},
    {"scan": "content", "terms": {"a": ["b"]}, "patterns": ["c"], "categories": {"d": "e"}, **MODELS},
    {"scan": "schema", "action": "block", "tools": ["send"], "schema": {"const": None}},
    {"scan": "schema", "action": "flag", "tools": ["send"], "schema_file": __file__},
    {"scan": "code", "language": "shell", "modules": ["os"], "argument": "source"},
]
TOOL = {
    "tier": 3,
    "returns": [],
    "destinations": ["to"],
    "tainted": "ask",
    "when": "args.to != ''",
    "rate": ["10/hour", "3/1.0005s"],
    "budget": ["0.00000001/90min", 999999999999999],
    "cost": 1e-7,
    "paths": {"file": ["/srv"]},
    "urls": {"url": ["https://a.test/v1/*"]},
    "sql": {"query": {"dialect": "sqlite", "statements": ["select"], "tables": ["a"]}},
}
SAMPLES = {
    "accept_unenforced": [next(id for id, promise in PROMISES.items() if not promise.core)],
    "isolation": "vm",
    "files.read": ["~/a", "./b"],
    "files.write": ["/srv/out"],
    "files.deny": ["**/*.pem"],
    "files.workspace": "read",
    "files.exec_tmp": False,
    "files.toolchains": False,
    "files.cache": ["~/.cache/pip"],
    "files.protect": True,
    "files.unprotect": [".envrc"],
    "env.pass": ["LC_*"],
    "env.set": {"A": "é", "B": 1, "C": ""},
    "limits.time": 1.00000001,
    "limits.cpu_time": "1ms",
    "limits.lifetime": "3650d",
    "limits.memory": "8GB",
    "limits.disk": "none",
    "limits.file_size": (1 << 30) + 1,
    "limits.output": "1.5MB",
    "limits.cpus": 0.01,
    "limits.processes": 4,
    "limits.hard": True,
    "network.allow": [
        "*.a.test",
        "fd00::1",
        "[fd00::/8]:22,80-90",
        {"host": "b.test:*", "methods": ["get"], "paths": ["/v1/*"], "rate": "5/10s", "bytes": 1025},
    ],
    "network.deny": ["c.test", "d.test:80,443", "[fd00::2]:80,443", {"host": "e.test", "methods": ["PUT"]}],
    "network.hosts": {"b.test": "127.0.0.1"},
    "network.ca_file": __file__,
    "network.registries": ["pip"],
    "network.require_tls": True,
    "network.bytes": "1GB",
    "network.publish": [3000, "0:80", "8080:81"],
    "network.ask_unlisted": True,
    "secrets": {"TOKEN": {"from": "file:/run/token", "hosts": ["b.test", "b.test:8443"], "ttl": "1h"}},
    "commands.allow": ["git", ["echo", "a b", "'"], {"command": "*", "when": "size(argv) == 1"}],
    "commands.ask": ["git push"],
    "commands.deny": [{"command": "chmod", "when": "argv[1] == '+x'"}],
    "commands.destructive": "deny",
    "code.languages": [],
    "code.interpreters": {"r": "Rscript --vanilla"},
    "code.ask_at": 40,
    "code.deny_at": 80,
    "code.modules": [],
    "tools": {"send": TOOL, "read": {}},
    "users.rate": "2/s",
    "users.budget": "500/day",
    "flow.destinations": ["*@a.test"],
    "flow.allowed_hosts": False,
    "approvals.tiers": {3: "allow"},
    "approvals.timeout": "1min",
    "approvals.second_person": True,
    "approvals.queue": True,
    "approvals.webhook": HOOK,
    "filters.input": ["pii"],
    "filters.arguments": ["secrets"],
    "filters.output": FILTERS,
    "filters.audit": [],
    "audit.syslog": "udp://127.0.0.1:514",
    "audit.webhook": HOOK,
    "audit.otlp": "https://otlp.test",
}


def policy_of(keys, preset="standard"):
    written = {"extends": preset}
    for key in keys:
        section, _, name = key.rpartition(".")
        (written.setdefault(section, {}) if section else written)[name] = SAMPLES[key]
    return Policy.from_dict(written)


def read_back(policy):
    return Policy.from_dict(json.loads(json.dumps(document(policy), allow_nan=False)))


def test_the_samples_leave_nothing_out():
    assert {*SAMPLES, "extends"} == set(KEYS)
    assert set(TOOL) == set(tools.FIELDS)
    for scan, options in filters.OPTIONS.items():
        assert set(options) <= {key for each in FILTERS if each["scan"] == scan for key in each}


@pytest.mark.parametrize("preset", PRESETS)
def test_each_key_keeps_its_meaning(preset):
    for keys in ([], SAMPLES, *([key] for key in SAMPLES)):
        policy = policy_of(keys, preset)
        assert read_back(policy).digest == policy.digest, keys


def test_only_what_was_said_is_written():
    assert document(Policy.preset("standard")) == {}
    assert document(Policy.preset("trusted")) == {"extends": "trusted"}
    assert document(policy_of(["limits.output"])) == {"limits": {"output": "1.5MB"}}


def test_a_chain_of_files_becomes_one_document(tmp_path):
    (tmp_path / "base.toml").write_text('[secrets.A]\nfrom = "file:a"\nhosts = ["a.test"]\n')
    (tmp_path / "top.toml").write_text('extends = "base.toml"\n[limits]\ntime = "5s"\n')
    assert document(Policy.load(tmp_path / "top.toml")) == {
        "secrets": {"A": {"from": f"file:{tmp_path}/a", "hosts": ["a.test"]}},
        "limits": {"time": "5s"},
    }


sayable = sorted(set(SAMPLES) - {"tools", "filters.output", "commands.allow"})
policies = st.builds(policy_of, st.sets(st.sampled_from(sayable)), st.sampled_from(PRESETS))


@given(policies, policies)
def test_a_narrowed_policy_is_never_written_more_loosely(a, b):
    narrowed = a.narrow(b)
    read = read_back(narrowed)
    if narrowed.unvouched_hosts:
        narrowed = replace(narrowed, unvouched_hosts=(), flow=replace(narrowed.flow, allowed_hosts=False))
    assert replace(read, stated=narrowed.stated).digest == narrowed.digest
    for promise in PROMISES.values():
        if not promise.only_with and narrowed.stated & {*promise.asked_by}:
            assert read.stated & {*promise.asked_by}, promise.id


def test_a_host_that_only_one_side_named_is_not_vouched_for():
    wide, exact = (Policy.from_dict({"network": {"allow": [host]}}) for host in ("*.test", "a.test"))
    assert document(wide.narrow(exact))["flow"] == {"allowed_hosts": False}
    assert "flow" not in document(exact.narrow(exact))


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        ({}, {"tools": {}}, "tools are bounded"),
        (*({"commands": {"allow": [{"command": "a", "when": f"size(argv) > {n}"}]}} for n in (1, 2)), "two"),
    ],
)
def test_what_no_document_can_say_is_refused(a, b, cause):
    with pytest.raises(PolicyError, match=cause):
        document(Policy.from_dict(a).narrow(Policy.from_dict(b)))
