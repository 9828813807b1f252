"""A verdict of "not wider" is never wrong, as the plan and the judge see it. Narrowing never widens."""

from collections import Counter
from itertools import product

import pytest
from explain import generated
from hypothesis import given
from hypothesis import strategies as st

from fumehood import Policy, PolicyError
from fumehood.backends.plan import make_plan
from fumehood.egress.rules import Judge, Target
from fumehood.policy import environment
from fumehood.proof.explain.widening import compare

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("ignore::fumehood.FumehoodWarning")]

PORTS = [7001, 7003]
HOST = dict.fromkeys(["A", "AB", "B", "S"], "host")
ENV = st.fixed_dictionaries(
    {
        "pass": generated.some(["A", "A*", "*B", "*", "S"]),
        "set": st.dictionaries(st.sampled_from(["A", "B"]), st.sampled_from(["1", "2"])),
    }
)
SECRETS = st.sampled_from(
    [{}, *({"S": {"from": "env:AB", "hosts": [host]}} for host in ("*.a.test", "x.a.test"))]
)
LIMITS = st.fixed_dictionaries(
    {}, optional={"time": st.integers(1, 3), "disk": st.sampled_from(["1GB", "none"])}
)


def documents(root, *more):
    sections = {"files": generated.files(root, more), "network": generated.network(PORTS), "env": ENV}
    presets = st.sampled_from(["standard", "untrusted"])
    return st.fixed_dictionaries(sections | {"secrets": SECRETS, "limits": LIMITS, "extends": presets})


def allowed(policy, root):
    plan, judge = make_plan(policy, str(root / "ws"), ()), Judge(policy.network)
    found = {name for name, value in environment(policy, HOST).items() if value == "host"}
    for path in (root / file for file in generated.FILES):
        if not any(map(path.is_relative_to, plan.hidden)):
            ways = [writable for grant, writable in plan.grants if path.is_relative_to(grant)]
            found |= {(path, way) for writable in ways for way in (False, writable)}
    for request in product(generated.NAMES, [*PORTS, 7002, 443], generated.METHODS, generated.PATHS):
        if judge.request(Target(*request[:2]), request[2], request[3].encode())[0].effect == "allow":
            found.add(request)
    return found


def test_what_is_not_wider_allows_nothing_new(tmp_path):
    generated.plant(root := tmp_path / "world")
    seen = Counter()

    @generated.examples(30)
    @given(documents(root, "near"), documents(root, "near"))
    def sound(base, other):
        old = Policy.from_dict(base)
        before = allowed(old, root)
        for section in ("files", "network", "env"):
            for key, value in other[section].items():
                new = Policy.from_dict(base | {section: base[section] | {key: value}})
                wider = compare(old, new, str(root / "ws")).wider
                assert wider or allowed(new, root) <= before, (section, key)
                seen[wider] += new != old

    sound()
    assert min(seen[True], seen[False]) > 15


def test_narrowing_never_widens(tmp_path):
    generated.plant(root := tmp_path / "world")

    @generated.examples(100)
    @given(documents(root), documents(root), st.sampled_from([{}, {"rate": "60/min"}, {"bytes": "1MB"}]))
    def narrower(first, second, cap):
        first["network"]["allow"][0].update(cap)
        p, q = Policy.from_dict(first), Policy.from_dict(second)
        for side in (p, q):
            assert compare(side, p.narrow(q), str(root / "ws")).widens == []

    narrower()


def narrowed(outer, inner):
    p, q = (Policy.from_dict({"files": {"write": [entry], "workspace": "read"}}) for entry in (outer, inner))
    return p.narrow(q)


@pytest.mark.parametrize("inner", ["~/.bashrc", "~/.config", "~/a/.git/hooks"])
def test_narrowing_makes_no_protected_file_writable(inner):
    assert narrowed("~", "~/plain").files.write and narrowed(inner, inner).files.write
    assert not narrowed("~", inner).files.write and narrowed("~", inner).files.read


def test_narrowing_follows_no_link_out_of_a_grant(workspace):
    (workspace / "a").mkdir()
    (workspace / "a/link").symlink_to("../b")
    assert make_plan(narrowed("a", "a/plain"), str(workspace), ()).guarded == (f"{workspace}/a/plain",)
    with pytest.raises(PolicyError, match="through the link"):
        make_plan(narrowed("a", "a/link"), str(workspace), ())
    assert narrowed("../a", "../a").files.write and not narrowed("../a", "../a/link").files.write


def test_narrowing_keeps_a_dropped_secrets_file_hidden(workspace):
    (token := workspace / "token").write_text("value")
    policy = Policy.from_dict({"secrets": {"T": {"from": f"file:{token}", "hosts": ["a.test"]}}})
    assert str(token) in make_plan(policy.narrow(Policy.preset("standard")), str(workspace), ()).hidden
