"""`fumehood init`, and `fumehood run` under what it writes."""

import json
import os
import re
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft4Validator
from parts import need_program

from fumehood import Policy
from fumehood.backends.choice import resolve
from fumehood.cli.init import main

POLICY, SCHEMA = Path("fumehood.toml"), Path("fumehood.schema.json")
RUN = "fumehood run --policy fumehood.toml --"


def plant(*names, text="secret\n"):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.fixture
def init(shell):
    def init(flags=""):
        report = json.loads(shell(f"fumehood init --json {flags}").stdout)
        files = Policy.load(POLICY).files
        assert (list(files.deny), list(files.cache)) == (report["deny"], report["cache"])
        return report

    return init


def test_an_empty_folder_gets_the_standard_policy_and_directions(shell):
    done = shell("fumehood init")
    assert (done.returncode, done.stderr) == (0, "")
    assert RUN in done.stdout and RUN in POLICY.read_text()
    assert Policy.load(POLICY).digest == Policy.preset("standard").digest


def test_the_examples_load_and_fit_the_schema(shell, init):
    init()
    assert POLICY.read_text().startswith(f"#:schema ./{SCHEMA}\n")
    assert shell("fumehood init --schema").stdout == SCHEMA.read_text()
    document = tomllib.loads(re.sub(r"(?m)^# (\w+ = )", r"\1", POLICY.read_text()))
    Draft4Validator(json.loads(SCHEMA.read_text())).validate(document)
    assert Policy.from_dict(document).limits.time == 600


def test_printing_the_schema_writes_nothing(shell):
    assert json.loads(shell("fumehood init --schema").stdout)["title"] == "fumehood policy"
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("names", "tools"),
    [
        ("requirements.txt", ["pip"]),
        ("pyproject.toml uv.lock web/package.json web/pnpm-lock.yaml", ["pip", "uv", "npm", "pnpm"]),
        ("package.json yarn.lock node_modules/a/Cargo.toml", ["npm", "Yarn"]),
        ("Cargo.toml go.mod pom.xml app/build.gradle.kts", ["Cargo", "Go", "Maven", "Gradle"]),
    ],
)
def test_each_tool_gets_a_cache_that_lasts(shell, init, names, tools):
    plant(*names.split())
    report = init()
    assert report["tools"] == tools
    marks = " ".join(f"{folder}/mark" for folder in report["cache"])
    assert shell(f"{RUN} bash -c 'touch {marks}'").returncode == 0
    assert shell(f"{RUN} bash -c 'cat {marks}'").returncode == 0


def test_secrets_are_hidden_and_their_lookalikes_are_not(shell, init):
    hidden = [".env", ".env.local", "api/prod.env", "deploy/id_ed25519", "tls.key", "tls.pem", "web/.npmrc"]
    plant(*hidden, text="secret: PRIVATE KEY _authToken\n")
    shown = [".env.example", "deploy/id_ed25519.pub", "ca.pem", ".npmrc", "testdata/a.key", "a/.env/python"]
    plant(*shown, text="plain\n")
    assert init()["deny"] == hidden
    done = shell(f"{RUN} cat {' '.join(hidden + shown)}")
    assert done.stdout == "plain\n" * len(shown)
    assert 'is hidden by "web/.npmrc" in files.deny' in done.stderr


@pytest.mark.parametrize("count", [1, 20])
def test_odd_names_stay_names(shell, init, count):
    odd = ['"]\nwrite = ["', "\\ '\x1b[2J\x7f", "{a,b}${c}", "*", "[id]", "\udcff", "!é", "~ \u202e"]
    plant(*(f"{name}.key" for name in (*odd, " a", "$a", *range(count))), ".env. ")
    plant("*.txt", text="plain\n")
    assert shell("fumehood init").stdout.replace("\n", "").isprintable()
    init("--force")
    assert set(tomllib.loads(POLICY.read_text())["files"]) == {"deny"}
    assert (
        shell(f"{RUN} bash -c 'cat -- * .env* 2> /dev/null' | grep -x -e plain -e secret").stdout == "plain\n"
    )


COMMIT = "git -c user.name=A -c user.email=a@example.org commit -qam change"


def test_a_tracked_secret_is_a_comment_and_git_works(shell, init):
    need_program("git")
    plant(".env", "notes")
    shell(f"git init; git add -A; {COMMIT}; git config core.fsmonitor 'touch ran; false'", check=True)
    plant(*(f"{number}/.env" for number in range(13)))
    assert "NOT hidden:     .env (git tracks them" in shell("fumehood init").stdout
    assert init("--force")["tracked"] == [".env"] and not Path("ran").exists()
    assert re.search(r'# Git tracks these.*\n.*\n#   ".env",', POLICY.read_text())
    done = shell(f"echo more >> notes; {RUN} git diff && {RUN} {COMMIT} && ! {RUN} cat 0/.env")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "line",
    [
        "git init; git add -N .",
        "git init; git add .; git update-index --index-version 4",
        "git init; git add .; git update-index --split-index",
        "git init --object-format=sha256; git add .",
        "git init --separate-git-dir ../apart; git add .",
        "git init ..; git add .",
        "cd api; git init; git add .",
    ],
)
def test_each_kind_of_index_is_read(shell, init, line):
    need_program("git")
    plant("api/.a/" + "long" * 50, "api/.env", "api/z.key")
    shell(line, check=True)
    plant("api/.env.local")
    report = init()
    assert (report["tracked"], report["deny"]) == (["api/.env", "api/z.key"], ["api/.env.local"])


@pytest.mark.parametrize("index", [b"", b"DIRC\0\0\0\4" + b"\xff" * 999, b"DIRC\0\0\0\2\xff" + bytes(999)])
def test_a_broken_index_tracks_nothing(init, index):
    plant(".env", ".git/HEAD")
    Path(".git/index").write_bytes(index)
    assert init()["deny"] == [".env"]


def test_where_auto_means_landlock_the_policy_starts(shell, monkeypatch, capsys):
    plant(".env")
    monkeypatch.setattr("fumehood.cli.init.resolve", lambda _: resolve("landlock"))
    assert main([]) == 0
    assert "NOT hidden:     .env (this host's landlock" in capsys.readouterr().out
    assert re.search(r'FS-4.*\n#   ".env",', POLICY.read_text())
    POLICY.write_text('accept_unenforced = ["PRIV-3"]\n' + POLICY.read_text())
    assert shell(f"fumehood run --backend landlock --policy {POLICY} -- echo ran").stdout == "ran\n"


def test_it_overwrites_only_by_force(shell, init):
    plant(POLICY, SCHEMA, text="# mine")
    done = shell("fumehood init")
    assert (done.returncode, "--force" in done.stderr, POLICY.read_text()) == (1, True, "# mine")
    POLICY.unlink()
    assert (init()["written"], SCHEMA.read_text()) == ([str(POLICY)], "# mine")
    assert init("--force")["written"] == [str(POLICY), str(SCHEMA)]
    assert sorted(os.listdir()) == [str(SCHEMA), str(POLICY)]


def test_it_follows_no_link_and_opens_no_pipe(shell, init, canary):
    plant(canary.parent / ".env", canary.parent / "go.mod")
    POLICY.symlink_to(canary.parent / "absent")
    SCHEMA.symlink_to(canary)
    Path("outside").symlink_to(canary.parent)
    os.mkfifo("pipe.pem")
    before = canary.read_text()
    assert shell("fumehood init").returncode == 1
    report = init("--force")
    assert (report["deny"], report["tools"]) == ([], [])
    assert (canary.read_text(), (canary.parent / "absent").exists()) == (before, False)


def test_a_folder_in_the_way_is_explained(shell):
    POLICY.mkdir()
    done = shell("fumehood init --force")
    assert (done.returncode, os.listdir()) == (1, [str(POLICY)])
    assert "cannot write fumehood.toml: Is a directory" in done.stderr


def test_a_huge_folder_is_searched_in_part(init):
    plant(".env", "data/0")
    for number in range(1, 10_002):
        os.link("data/0", f"data/{number}")
    report = init()
    assert (report["deny"], report["complete"]) == ([".env"], False)
