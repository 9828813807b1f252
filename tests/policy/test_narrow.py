from hypothesis import given, settings
from hypothesis import strategies as st

from fumehood.hostpaths import within
from fumehood.policy import Files, Limits, Policy, environment
from fumehood.policy.paths import absolute

WORKSPACE = "/no-such-root/deep/down/ws"
HOST = {"A": "host", "AB": "host", "B": "host"}

entries = st.builds(
    lambda start, names: start + "/".join(names),
    st.sampled_from(["./", "/no-such-root/"]),
    st.lists(st.sampled_from(["a", "ab", "..", ".", "~"]), max_size=3),
)
grants = st.lists(entries, max_size=3)
policies = st.fixed_dictionaries(
    {
        "files": st.fixed_dictionaries({"read": grants, "write": grants}),
        "env": st.fixed_dictionaries(
            {
                "pass": st.lists(st.sampled_from(["A", "AB", "A*", "*B", "*"]), max_size=2),
                "set": st.dictionaries(st.sampled_from(list(HOST)), st.sampled_from(["1", "2"])),
            }
        ),
        "limits": st.fixed_dictionaries({"time": st.sampled_from(["none", 1, 2])}),
    }
).map(Policy.from_dict)


def covers(grants, entry):
    return any(within(absolute(entry, WORKSPACE), absolute(grant, WORKSPACE)) for grant in grants)


def with_files(**files):
    return Policy.from_dict({"files": files})


@settings(deadline=None, max_examples=200)
@given(policies, policies)
def test_narrowing_never_widens_either_side(a, b):
    both = a.narrow(b)
    assert both.digest == b.narrow(a).digest
    for side in (a, b):
        assert all(covers(side.files.write, entry) for entry in both.files.write)
        assert all(covers(side.files.read + side.files.write, entry) for entry in both.files.read)
        assert side.limits.time is None or both.limits.time <= side.limits.time
        allowed = environment(side, HOST)
        for name, value in environment(both, HOST).items():
            assert allowed[name] in (value, "host") or value == ""


@settings(deadline=None)
@given(policies)
def test_narrowing_by_itself_loses_nothing(policy):
    same = policy.narrow(policy)
    assert all(covers(same.files.write, entry) for entry in policy.files.write)
    assert all(covers(same.files.read + same.files.write, entry) for entry in policy.files.read)
    assert (same.env, same.limits) == (policy.env, policy.limits)


def test_grants_meet_by_components(tmp_path):
    a = with_files(write=[f"{tmp_path}/ws", "out"], deny=["a"])
    b = with_files(write=[f"{tmp_path}/ws/x", f"{tmp_path}/ws2", "./out/y"], read=[str(tmp_path)], deny=["b"])
    assert a.narrow(b).files == Files(
        read=(f"{tmp_path}/ws",), write=(f"{tmp_path}/ws/x", "./out/y"), deny=("a", "b")
    )


def test_a_link_cannot_widen(tmp_path):
    (tmp_path / "ws").mkdir()
    (tmp_path / "ws/outward").symlink_to(tmp_path / "secrets")
    (tmp_path / "inward").symlink_to("ws/sub")
    asked = with_files(write=[tmp_path / "ws/outward", tmp_path / "inward"])
    assert with_files(write=[tmp_path / "ws"]).narrow(asked).files.write == (f"{tmp_path}/ws/sub",)


def test_relative_entries_meet_only_relative_ones():
    asked = with_files(write=["a/../../b", "..", "/", "in"])
    assert with_files(write=["."]).narrow(asked).files.write == ("./in",)
    assert with_files(write=[".."]).narrow(with_files(write=["../.."])).files.write == ()


def test_the_stricter_setting_wins(tmp_path):
    (tmp_path / "p.toml").write_text(
        'extends = "trusted"\naccept_unenforced = ["RES-3", "RES-4"]\nlimits = {time = 5, hard = true}'
    )
    a = Policy.load(tmp_path / "p.toml")
    b = Policy.from_dict({"extends": "untrusted", "accept_unenforced": ["RES-4"], "limits": {"disk": "none"}})
    for both in (a.narrow(b), b.narrow(a)):
        assert both.limits == Limits(time=5, memory=2**29, cpus=1, processes=64, output=10 * 2**20, hard=True)
        assert both.files == Files(deny=a.files.deny, workspace="read", exec_tmp=False, toolchains=False)
        assert (both.accept_unenforced, both.sources, both.stated) == (
            ("RES-4",),
            a.sources,
            a.stated | b.stated,
        )


def test_only_caches_that_both_name_last():
    a, b = with_files(cache=["~/a", "~/b/"]), with_files(cache=["~/b", "~/c"])
    assert a.narrow(b).files.cache == b.narrow(a).files.cache == ("~/b",)
    assert a.narrow(with_files()).files.cache == ()


def test_a_file_is_unprotected_only_if_neither_side_protects_it():
    some, off = with_files(unprotect=["a", "b"]), with_files(protect=False, unprotect=["c"])
    for other, left in ((with_files(unprotect=["b", "c"]), ("b",)), (with_files(), ()), (off, ("a", "b"))):
        assert some.narrow(other).files == other.narrow(some).files == Files(unprotect=left)
    assert not off.narrow(off).files.protect


def test_variables_that_both_let_in():
    a = Policy.from_dict({"env": {"pass": ["LC_*", "TOKEN", "TZ"], "set": {"TOKEN": "x", "MINE": "1"}}})
    b = Policy.from_dict({"env": {"pass": ["LC_ALL", "TOKEN"], "set": {"TOKEN": "y", "TZ": "UTC"}}})
    host = {"LC_ALL": "C", "LC_TIME": "C", "TOKEN": "secret", "TZ": "CET"}
    assert environment(a.narrow(b), host) == {"LC_ALL": "C", "TOKEN": "", "TZ": "UTC"}
