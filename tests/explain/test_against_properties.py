"""A verdict of "not wider" is never wrong, as the plan and the judge see it. Narrowing never widens."""

from collections import Counter
from itertools import product

import pytest
from explain import generated
from hypothesis import given
from hypothesis import strategies as st

from fumehood import Policy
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


@pytest.mark.xfail(strict=True, reason="narrow takes an entry within a grant for a part of that grant")
@pytest.mark.parametrize(
    ("key", "outer", "inner"),
    [("write", "~", "~/.bashrc"), ("write", "a", "a/link")],
)
def test_narrowing_to_what_a_grant_does_not_bring(workspace, key, outer, inner):
    (workspace / "a").mkdir()
    (workspace / "a/link").symlink_to("../b")
    p, q = (Policy.from_dict({"files": {key: [entry], "workspace": "read"}}) for entry in (outer, inner))
    assert not compare(p, p.narrow(q), str(workspace)).wider
