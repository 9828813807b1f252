import pickle
import subprocess
import sys

import pytest
from msgspec.structs import replace

from fumehood.errors import PolicyError
from fumehood.policy import PRESETS, Env, Files, Limits, Policy, environment, resolve, with_flags
from fumehood.policy.presets import DOCUMENTS

MB, GB = 1024**2, 1024**3
STANDARD = Policy.preset("standard")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FUMEHOOD_POLICY", raising=False)


def test_standard():
    limits = Limits(memory=8 * GB, processes=4096, disk=10 * GB, output=16 * MB)
    assert Policy.from_dict({}) == STANDARD == Policy(Files(workspace="write", exec_tmp=True), Env(), limits)


def test_untrusted_states_its_restrictions():
    policy = Policy.preset("untrusted")
    assert policy.files == Files(workspace="read", exec_tmp=False, toolchains=False)
    assert policy.limits == Limits(
        time=30, memory=512 * MB, cpus=1, processes=64, disk=100 * MB, output=10 * MB
    )
    assert {"files.exec_tmp", "files.workspace", "limits.time", "limits.memory"} <= policy.stated
    assert {"files.toolchains", "files.protect"} <= policy.stated


def test_trusted_states_nothing():
    policy = Policy.preset("trusted")
    assert (policy.files.write, policy.limits, policy.stated) == (("~",), Limits(), frozenset())
    assert "~/.ssh" in policy.files.deny
    assert not set("*?[") & set("".join(policy.files.deny))


@pytest.mark.parametrize("name", PRESETS)
def test_presets_are_shared_values(name):
    policy = Policy.preset(name)
    assert policy is Policy.preset(name) is resolve(name)
    assert {policy} == {pickle.loads(pickle.dumps(policy))}
    with pytest.raises(TypeError):
        policy.env.set["A"] = "1"


def test_merging(tmp_path):
    (tmp_path / "team").mkdir()
    (tmp_path / "team/base.yaml").write_text(
        "files: {read: [a], write: [b], deny: [c]}\n"
        "env: {pass: [A], set: {X: 1, Y: 1}}\n"
        "limits: {time: 1, cpus: 2}\n"
        "accept_unenforced: [RES-3]"
    )
    (tmp_path / "team/mine.toml").write_text(
        'extends = "base.yaml"\nfiles = {read = ["d"], deny = ["e", "c"]}\n'
        'env = {pass = [], set = {Y = "2"}}\nlimits.time = "none"'
    )
    policy = Policy.from_dict({"extends": "team/mine.toml", "files": {"deny": []}})
    assert policy.files == Files(read=("d",), write=("b",), deny=("c", "e"))
    assert policy.env == Env((), {"X": "1", "Y": "2"})
    assert policy.limits == replace(STANDARD.limits, cpus=2)
    assert policy.accept_unenforced == ("RES-3",)
    assert policy.stated == {"files.deny", "limits.cpus"}
    assert policy.sources == (f"{tmp_path}/team/mine.toml", f"{tmp_path}/team/base.yaml")


def test_loosening_a_key_unstates_it():
    policy = Policy.from_dict(
        {"extends": "untrusted", "files": {"exec_tmp": True}, "limits": {"memory": "None"}}
    )
    assert Policy.preset("untrusted").stated - policy.stated == {"files.exec_tmp", "limits.memory"}


def test_toolchains_caches_and_protection_merge(tmp_path):
    (tmp_path / "base.toml").write_text(
        '[files]\ntoolchains = false\nprotect = true\ncache = ["~/a", "~//b/"]\nunprotect = [".vscode"]'
    )
    base = Policy.load("base.toml")
    assert base.files == Files(toolchains=False, cache=("~/a", "~/b"), unprotect=(".vscode",))
    assert base.stated == {"files.toolchains", "files.protect"}
    changes = {"toolchains": True, "protect": False, "cache": ["~/c"], "unprotect": ["**/.envrc"]}
    policy = Policy.from_dict({"extends": "base.toml", "files": changes})
    assert policy.files == Files(protect=False, cache=("~/c",), unprotect=("**/.envrc",))
    assert not policy.stated


def test_an_empty_list_does_not_state_a_presets_denials():
    assert not Policy.from_dict({"extends": "trusted", "files": {"deny": []}}).stated


def test_a_linked_policy_has_both_names_and_extends_from_where_it_lies(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/p.toml").write_text('extends = "base.toml"')
    (tmp_path / "real/base.toml").touch()
    (tmp_path / "link.toml").symlink_to("real/p.toml")
    names = ("link.toml", "real/p.toml", "real/base.toml")
    assert Policy.load("link.toml").sources == tuple(f"{tmp_path}/{name}" for name in names)


def test_a_broken_chain_names_its_files(tmp_path):
    (tmp_path / "a.toml").write_text('extends = "b.toml"\nlimits.time = 1')
    with pytest.raises(PolicyError, match=r"a\.toml: extends: .*b\.toml: no such"):
        Policy.load("a.toml")
    (tmp_path / "b.toml").write_text("limits.time = -1")
    with pytest.raises(PolicyError, match=r"b\.toml:1: limits\.time"):
        Policy.load("a.toml")
    (tmp_path / "b.toml").write_text('extends = "./a.toml"')
    with pytest.raises(PolicyError, match=r"cycle: a\.toml -> .*b\.toml -> .*a\.toml"):
        Policy.load("a.toml")


def test_the_digest_follows_meaning():
    def digest(**document):
        return Policy.from_dict(document).digest

    assert digest(files={"deny": ["a", "b"]}, limits={"time": 60}) == digest(
        limits={"time": "1m"}, files={"deny": ["b", "a"]}
    )
    different = [
        digest(),
        digest(files={"read": ["a"]}),
        digest(files={"write": ["a"]}),
        digest(files={"cache": ["~/a"]}),
        digest(files={"unprotect": ["a"]}),
        digest(files={"protect": False}),
        digest(files={"toolchains": False}),
        digest(env={"set": {"A": "1"}}),
        digest(env={"set": {"A": "2"}}),
        digest(limits={"memory": "8GB"}),
        digest(accept_unenforced=["RES-4"]),
        replace(STANDARD, limits=Limits()).digest,
    ]
    assert len(set(different)) == len(different)


def test_the_digest_is_the_same_in_every_process():
    assert Policy.preset("untrusted").digest == "36464400c9f81595"


def test_resolve(tmp_path, monkeypatch):
    (tmp_path / "fumehood.toml").write_text("limits.time = 7")
    (tmp_path / "standard").write_text("limits.time = 8")
    assert resolve(None) is resolve("standard") is resolve(STANDARD) is STANDARD
    assert resolve(tmp_path / "standard").limits.time == resolve("./standard").limits.time == 8
    monkeypatch.setenv("FUMEHOOD_POLICY", "fumehood.toml")
    assert resolve(None).limits.time == 7
    monkeypatch.setenv("FUMEHOOD_POLICY", "absent.toml")
    with pytest.raises(PolicyError, match=r"\$FUMEHOOD_POLICY: absent\.toml"):
        resolve(None)


@pytest.mark.parametrize(
    ("call", "argument", "message"),
    [
        (resolve, "standrad", 'did you mean the preset "standard"'),
        (resolve, "", "expected a Policy"),
        (resolve, {}, "from_dict"),
        (Policy.preset, "Untrusted", 'did you mean "untrusted"'),
        (Policy.from_dict, None, "expected a table"),
    ],
)
def test_naming_no_policy(call, argument, message):
    with pytest.raises(PolicyError, match=message):
        call(argument)


def test_flags_append():
    base = Policy.from_dict(
        {"files": {"read": ["a"], "deny": ["x"]}, "env": {"pass": ["A"], "set": {"X": "1"}}}
    )
    policy = with_flags(base, read=["b"], write=["c"], env=["B", "Y=a=b", "Z="], timeout="1.5")
    assert policy.files == Files(read=("a", "b"), write=("c",), deny=("x",))
    assert policy.env == Env(("A", "B"), {"X": "1", "Y": "a=b", "Z": ""})
    assert (policy.limits.time, policy.stated) == (1.5, {"files.deny", "limits.time"})
    assert with_flags(policy, timeout="none").stated == {"files.deny"}
    assert with_flags(base) is base


@pytest.mark.parametrize(
    ("flag", "value"), [("timeout", "soon"), ("timeout", ""), ("env", ["=1"]), ("read", [""])]
)
def test_a_bad_flag_is_named(flag, value):
    with pytest.raises(PolicyError, match=f"^--{flag}: "):
        with_flags(STANDARD, **{flag: value})


def test_environment():
    host = {"CI": "1", "CI_TOKEN": "secret", "LC_ALL": "C", "TZ": "CET", "ci": "2"}
    policy = Policy.from_dict({"env": {"pass": ["CI", "LC_*", "TZ", "ABSENT"], "set": {"TZ": "UTC"}}})
    assert environment(policy, host) == {"CI": "1", "LC_ALL": "C", "TZ": "UTC"}
    assert environment(STANDARD, host) == {}


def test_a_preset_imports_no_parser():
    code = (
        "import sys, msgspec; before = set(sys.modules)\n"
        "from fumehood.policy import Policy; Policy.preset('standard')\n"
        "print(*set(sys.modules) - before)"
    )
    imported = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "fumehood.policy" in imported
    assert not imported & {"tomllib", "yaml", "json", "difflib", "pathlib", "dataclasses", "hashlib"}


@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_an_agents_preset_is_laid_over_standard_as_a_file_would_be(name):
    assert Policy.preset(name) == Policy.from_dict(DOCUMENTS[name]) == Policy.from_dict({"extends": name})
    assert Policy.preset(name).limits == STANDARD.limits
