"""What a wish comes to, without a server."""

import itertools

import pytest

from fumehood.errors import PolicyError
from fumehood.policy import Policy
from fumehood.policy.presets import PRESETS
from fumehood.proof.explain.widening import compare
from fumehood.scan.screen import Screen
from fumehood.server.ceiling import under
from fumehood.server.problems import Problem

CEILING = {
    "files": {"read": ["/usr/share"], "exec_tmp": False, "toolchains": False, "workspace": "read"},
    "env": {"pass": ["LANG"], "set": {"GIT_CONFIG_NOSYSTEM": "1"}},
    "limits": {"time": 5, "memory": "100MB", "hard": True},
    "network": {
        "allow": ["*.a.test", {"host": "b.test", "methods": ["GET"], "rate": "10/min", "bytes": "1MB"}],
        "deny": ["no.a.test"],
        "require_tls": True,
    },
    "commands": {"allow": ["git"], "ask": ["git push"], "deny": ["git gc"], "destructive": "deny"},
    "code": {"languages": ["python"], "deny_at": 50, "modules": ["json"]},
    "flow": {"allowed_hosts": False},
    "approvals": {"tiers": {"1": "ask"}, "second_person": True},
    "filters": {"output": ["secrets"]},
    "tools": {"a": {"tier": 3}},
}
GREEDY = [
    {"files": {"exec_tmp": True, "toolchains": True, "workspace": "write", "protect": False}},
    {"limits": {"time": "none", "memory": "none", "processes": "none", "hard": False}},
    {"network": {"allow": ["*:*", "no.a.test", "b.test"], "deny": [], "registries": ["pip"]}},
    {"network": {"require_tls": False, "ask_unlisted": True}},
    {"commands": {"allow": ["*"], "ask": ["rm"], "deny": [], "destructive": "allow"}},
    {"code": {"languages": ["bash", "python"], "deny_at": "none", "modules": ["os"]}},
    {"flow": {"destinations": ["*@a.test"], "allowed_hosts": True}},
    {"approvals": {"tiers": {"1": "allow", "3": "allow"}, "second_person": False}},
    {"filters": {"output": [], "audit": []}},
    {"tools": {"a": {"tier": 0}}},
]


def test_no_wish_widens(tmp_path):
    ceiling = Policy.from_dict(CEILING)
    assert compare(ceiling, Policy.preset("standard"), str(tmp_path)).widens
    for wish, preset in itertools.product(GREEDY, [{}, *({"extends": name} for name in PRESETS)]):
        changes = compare(ceiling, under(ceiling, wish | preset), str(tmp_path)).widens
        assert not changes, wish | preset


def test_an_empty_list_gives_up_what_the_ceiling_grants():
    ceiling = Policy.from_dict(CEILING)
    kept = under(ceiling, {"limits": {"time": 1}})
    assert (kept.files.read, kept.env.pass_) == (("/usr/share",), ("LANG",))
    bare = under(ceiling, {"files": {"read": []}, "env": {"pass": []}})
    assert (bare.files.read, bare.env.pass_) == ((), ())


def test_a_preset_drops_no_variable_that_command_rules_may_rest_on():
    assert under(Policy.from_dict(CEILING), {"extends": "standard"}).env.set == CEILING["env"]["set"]


def test_no_variable_has_the_server_read_its_own_files():
    ceiling = Policy.preset("standard")
    with pytest.raises(Problem, match="SSL_CERT_FILE would name a file of the host"):
        under(ceiling, {"env": {"set": {"SSL_CERT_FILE": "/etc/a.pem"}}})
    assert under(ceiling, {"env": {"set": {"SSL_CERT_FILE": "a.pem", "A": "/" * 100_000}}}).env.set["A"]


def test_variants_of_a_filter_share_a_scanner_and_so_push_no_model_out():
    wish = {"filters": {"output": ["links", {"scan": "links", "action": "flag", "severity": "high"}]}}
    (_, one), (_, other) = Screen("output", under(Policy.preset("standard"), wish).filters.output)._filters
    assert one is other


@pytest.mark.parametrize(
    "wish",
    [
        lambda: {"flow": {"destinations": ["a" * 501]}},
        lambda: {"commands": {"deny": [["a"] * 1000]}},
        lambda: {"network": {"deny": [{"host": "a.test", "paths": [f"/{n}" for n in range(1000)]}]}},
        lambda: {"network": {"allow": [{"host": f"{n}.a.test", "bytes": n + 1} for n in range(6)]}},
        lambda: {"filters": {"output": ["secrets"] * 6}},
        lambda: {"limits": {"a" * 10_000: 1}},
        lambda: {str(n): {} for n in range(1000)},
        lambda: {"env": {"set": {f"A{n}": "" for n in range(10_000)}}},
    ],
)
def test_a_wish_that_would_take_long_to_read_is_refused(wish):
    with pytest.raises(PolicyError, match=r"at most|more than about|more keys") as raised:
        under(Policy.preset("trusted"), wish())
    assert len(str(raised.value)) < 200
