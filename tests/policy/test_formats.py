import os
import unicodedata

import pytest

from fumehood.errors import PolicyError
from fumehood.policy import Policy

SAMPLES = {
    "p.toml": """# The team's policy
extends = "untrusted"
[files]
read = ["~/données"]
exec_tmp = true
[env]
set = { A = "no", B = "010", C = "3.10", D = 1 }
[limits]
time = 90
cpus = 0.5
processes = 8
""",
    "p.yaml": """# The team's policy
limits: {processes: 8, cpus: 0.5, time: 90}
extends: untrusted
files:
  read:
    - ~/données
  exec_tmp: true
env:
  set: {D: 1, A: no, B: 010, C: 3.10}
""",
    "p.json": """{"extends": "untrusted", "files": {"read": ["~/données"], "exec_tmp": true},
"env": {"set": {"A": "no", "B": "010", "C": "3.10", "D": 1}},
"limits": {"time": "1min 30s", "cpus": 0.5, "processes": 8}}
""",
}


@pytest.fixture
def load(tmp_path):
    def load(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Policy.load(tmp_path / name)

    return load


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_every_format_and_encoding_gives_one_policy(load, name, newline, encoding):
    policy = load(name, SAMPLES[name].replace("\n", newline).encode(encoding))
    assert policy.files.read == ("~/données",)
    assert policy.env.set == {"A": "no", "B": "010", "C": "3.10", "D": "1"}
    assert policy.digest == load("clean.toml", SAMPLES["p.toml"]).digest


def test_decomposed_accents_give_the_same_digest(load):
    decomposed = unicodedata.normalize("NFD", SAMPLES["p.toml"])
    assert load("a.toml", decomposed).digest == load("b.toml", SAMPLES["p.toml"]).digest


def test_mixed_encodings(load):
    policy = load("p.toml", b'files.deny = ["\xe9", "\xc3\xa9t\xc3\xa9"]')
    assert policy.files.deny == ("é", "été")


@pytest.mark.parametrize(
    ("name", "content"),
    [("p.toml", ""), ("p.json", " \n"), ("p.yaml", "# nothing\n"), ("p.yml", "---\nlimits:\n"), ("p", "{}")],
)
def test_an_empty_policy_is_standard(load, name, content):
    assert load(name, content).digest == Policy.preset("standard").digest


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.toml", '# memory = 1\n[limits]\ntime = "1s"\nmemory = 512', "p.toml:4: limits.memory: "),
        ("p.yaml", "files:\n  read: []\n  wirte: []", "p.yaml:3: files.wirte: "),
        ("p.json", '{\n"limits": {\n"time": "soon"}}', "p.json:3: limits.time: "),
        ("p.toml", "[limits]\ntime = 1\ntime = 2\n", "p.toml:3: .*appears twice"),
        ("p.toml", "[limits]\n[limits]\n", "p.toml:2: .*appears twice"),
        ("p.yaml", "limits:\n  time: 1\n  time: 2", 'p.yaml:3: the key "time" appears twice'),
        ("p.json", '{"limits": {"time": 1, "time": 2}}', 'p.json: the key "time" appears twice'),
        ("p.toml", "extends = \u201ctrusted\u201d", "curly quotes"),
        ("p.yaml", "files:\n  deny: [\u201c.env\u201d]", "p.yaml:2: .*curly quotes"),
        ("p.json", "{\u201cextends\u201d: 1}", "curly quotes"),
        ("p.toml", "[limits]\ntime = 30s", "p.toml:2: .*needs quotes"),
        ("p.toml", "[limits]\nhard = True", "lower case"),
        ("policy", "limits:\n  time: 1", "end the file's name in .yaml"),
        ("p.json", '{"limits": {},\n}', "not valid JSON"),
        ("p.json", "[]", "expected a table"),
        ("p.yaml", "limits:\n  time: 1:30", "not a duration"),
        ("p.yaml", "limits:\n  hard: on", "true or false"),
        ("p.yaml", "limits:\n  memory:", '"none" for no limit'),
        ("p.yaml", "limits:\n\ttime: 1", "not tabs"),
        ("p.yaml", "files:\n  write: [~]", '"~" in quotes'),
        ("p.yaml", "files:\n  deny:\n    - **/*.pem", "in quotes"),
        ("p.yaml", "a: &a [x, x]\nb: [*a, *a]", "p.yaml:2: YAML aliases"),
        ("p.yaml", "extends: !include other", "tags are not supported"),
        ("p.yaml", "limits: {}\n---\nfiles: {}", "single document"),
        ("p.yaml", "a: \x01", "not valid YAML"),
        ("p.toml", b"PK\3\4\0\0\xff", "not a text file"),
    ],
)
def test_a_bad_file_says_where_and_why(load, name, content, message):
    with pytest.raises(PolicyError, match=message):
        load(name, content)


@pytest.mark.parametrize(("name", "start"), [("p.toml", "a = "), ("p.yaml", ""), ("p.json", "")])
def test_deep_nesting_is_refused(load, name, start):
    with pytest.raises(PolicyError, match="nested too deeply"):
        load(name, start + "[" * 500_000)


def test_files_that_cannot_be_policies(tmp_path):
    (tmp_path / "huge").write_text("#" * 2**21)
    (tmp_path / "loop").symlink_to("loop")
    causes = {
        "": "a folder",
        "absent": "no such policy",
        "huge": "too large",
        "loop": "cannot read",
        "\0": "cannot read",
    }
    for name, cause in causes.items():
        with pytest.raises(PolicyError, match=cause):
            Policy.load(tmp_path / name)


def test_a_pipe_is_read_but_is_no_source():
    reader, writer = os.pipe()
    os.write(writer, b"limits.time = 5")
    os.close(writer)
    policy = Policy.load(f"/dev/fd/{reader}")
    os.close(reader)
    assert (policy.limits.time, policy.sources) == (5, ())
