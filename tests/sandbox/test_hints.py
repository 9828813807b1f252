"""Real programs fail in real sandboxes, and the hints say what would help."""

import os
import re
import shlex
import socket
import subprocess
import tomllib

import pytest
from parts import need_program

GIT = "git -c user.name=A -c user.email=a@example.org"


@pytest.fixture
def outside(tmp_path):
    (folder := tmp_path / "out side").mkdir()
    (folder / "Cargo.toml").write_text("\n")
    return folder


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("notes", ".ssh/config", ".config/gh/hosts.yml", "keys/aws/config", "app/.env", ".bashrc"):
        (path := tmp_path / "home" / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (tmp_path / "home/.aws").symlink_to("keys/aws")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def remedy(result):
    """The policy line of the only hint."""
    assert len(result.hints) == 1, (result.hints, result.stderr)
    return tomllib.loads(re.search(r"files\.\w+ = .*", result.hints[0])[0])["files"]


def say(box, text):
    return box.run("cat >&2; exit 1", stdin=text).hints


def on_the_host(line, folder):
    subprocess.run(line, shell=True, cwd=folder, check=True, capture_output=True)


@pytest.mark.parametrize(
    "line",
    [
        'cat "$F"',
        'cat "../out side/Cargo.toml"',
        'ls "$F"',
        'tar tf "$F"',
        "bash -c '. \"$F\"'",
        "sh -c 'cat < \"$F\"'",
        'python3 "$F"',
        "python3 -c 'import sys; open(sys.argv[1])' \"$F\"",
        'node "$F"',
        "node -e 'fs.readFileSync(process.env.F)'",
        'gcc -fdiagnostics-color=always -E -x c - <<< "#include \\"$F\\""',
        'git config --file "$F" --list',
        'java -jar "$F"',
        pytest.param('cargo build --manifest-path "$F"', marks=pytest.mark.once),
    ],
)
def test_a_file_that_is_not_granted(sandbox, workspace, outside, line):
    need_program(line.split()[0])
    result = sandbox(workspace=workspace).run(line, env={"F": f"{outside}/Cargo.toml"})
    assert remedy(result) == {"read": [f"{outside}/Cargo.toml"]}
    assert f"--read '{outside}/Cargo.toml'" in result.hints[0]


def test_a_cell_gets_a_hint_that_works(sandbox, canary):
    code = f"open({str(canary)!r}).read()"
    assert sandbox(files=remedy(sandbox().run_code(code))).run_code(code).value == canary.read_text()


@pytest.mark.parametrize(
    "line",
    [
        'mkdir "$D/new"',
        'echo > "$D/new"',
        'gcc -x c -o "$D/new" - <<< "int main(){}"',
        'git init -q "$D/new"',
        'node -e \'fs.writeFileSync(process.env.D + "/new", "")\'',
    ],
)
def test_a_folder_that_is_read_only(sandbox, outside, line):
    need_program(line.split()[0])
    files = remedy(sandbox(files={"read": [outside]}).run(line, env={"D": str(outside)}))
    assert files == {"write": [str(outside)]}
    assert sandbox(files=files).run(line, env={"D": str(outside)}).ok


def test_making_a_file_in_a_folder_that_is_not_granted(box, outside):
    for command in (["touch", f"{outside}/new"], ["cp", "/etc/hosts", f"{outside}/"]):
        assert remedy(box.run(command)) == {"write": [str(outside)]}


def test_the_system_is_not_offered_for_writing(box):
    (hint,) = box.run("touch /usr/bin/new").hints
    assert "read-only" in hint and "--write" not in hint


def test_a_link_in_the_workspace_is_named_by_its_target(sandbox, workspace, canary):
    (workspace / "link").symlink_to(canary)
    files = remedy(sandbox(workspace=workspace).run("cat link"))
    assert sandbox(workspace=workspace, files=files).run("cat link").stdout == canary.read_text()


@pytest.mark.parametrize("line", ["cat a/b.pem", "rm a/b.pem", "mv a c"])
def test_a_denial_names_its_entry(sandbox, workspace, line):
    on_the_host("mkdir a; touch a/b.pem", workspace)
    (hint,) = sandbox(workspace=workspace, files={"deny": ["x", "**/*.pem"]}).run(line).hints
    assert hint.startswith('a/b.pem is hidden by "**/*.pem" in files.deny')


@pytest.mark.parametrize("line", ["echo > .mcp.json", "rm .mcp.json"])
def test_a_protected_file(sandbox, workspace, line):
    (workspace / ".mcp.json").touch()
    with sandbox(workspace=workspace) as box:
        files = remedy(box.run(line))
    assert files == {"unprotect": [".mcp.json"]}
    assert sandbox(workspace=workspace, files=files).run(line).ok


def test_the_policy_is_not_offered(sandbox, workspace):
    (workspace / "p.toml").touch()
    (hint,) = sandbox(workspace / "p.toml", workspace=workspace).run("echo > p.toml").hints
    assert "the policy in use" in hint and "unprotect" not in hint


@pytest.mark.parametrize(
    "line",
    ["config a.b c", "remote add r ../r", "branch -u other", "checkout --track -b new other"],
)
def test_git_cannot_write_its_config(sandbox, workspace, line):
    need_program("git")
    on_the_host(f"git init; {GIT} commit --allow-empty -m one; git branch other; mkdir sub", workspace)
    with sandbox(workspace=workspace) as box:
        result = box.run(f"git {line}; true", cwd="sub")
    assert remedy(result) == {"unprotect": [".git/config"]}
    assert "git could not record" in result.hints[0]
    assert sandbox(workspace=workspace, files=remedy(result)).run(f"git {line}").hints == []


@pytest.mark.parametrize("name", [".pre-commit-config.yaml", ".vscode/tasks.json"])
@pytest.mark.parametrize("line", ["checkout HEAD~", "checkout HEAD~2", "reset --hard HEAD~"])
def test_git_cannot_replace_a_protected_file(sandbox, workspace, name, line):
    need_program("git")
    change = f"echo a >> {name}; git add -A; {GIT} commit -m next"
    on_the_host(
        f"git init; mkdir .vscode sub; {GIT} commit --allow-empty -m one; {change}; {change}", workspace
    )
    result = sandbox(workspace=workspace).run(f"git {line}", cwd="sub")
    assert name.startswith(*remedy(result)["unprotect"]) and "git left a file as it was" in result.hints[0]


@pytest.mark.parametrize("line", ["diff", "stash", "commit -am two"])
def test_git_cannot_read_a_tracked_file_that_is_denied(sandbox, workspace, line):
    need_program("git")
    on_the_host(f"git init; echo a > .env; git add -A; {GIT} commit -m one", workspace)
    (hint,) = sandbox(workspace=workspace, files={"deny": [".env"]}).run(f"{GIT} {line}").hints
    assert hint.startswith(".env is hidden") and "git rm --cached" in hint and "history" in hint


@pytest.mark.parametrize("in_home", [False, True])
@pytest.mark.parametrize(
    "line", ["mkdir -p ../new/a", "git worktree add --detach ../new", "git clone . ../new"]
)
def test_a_folder_beside_the_workspace(sandbox, home, outside, line, in_home):
    need_program("git")
    (project := (home if in_home else outside) / "project").mkdir()
    on_the_host(f"git init; {GIT} commit --allow-empty -m one", project)
    with sandbox(workspace=project) as box:
        files = remedy(box.run(line))
        assert not in_home or box.run("mkdir ../bin ../.hidden ../id_rsa '../a b'").hints == []
    assert files == {"write": [str(home / "new" if in_home else outside)]}
    assert sandbox(workspace=project, files=files).run(line).ok


def test_a_subfolder_of_a_repository(sandbox, workspace):
    need_program("git")
    assert sandbox(workspace=workspace).run("git status").hints == []
    on_the_host("git init; mkdir sub", workspace)
    files = remedy(sandbox(workspace=workspace / "sub").run("git status"))
    assert sandbox(workspace=workspace / "sub", files=files).run("git status").ok


def test_a_twin_in_the_users_home(sandbox, home):
    assert remedy(sandbox().run("cat ~/notes")) == {"read": [f"{home}/notes"]}
    (hint,) = sandbox(files={"read": ["~/notes"]}).run("cat ~/notes").hints
    assert hint.endswith(f"as {home}/notes")
    assert sandbox().run("cat notes ~/absent").hints == []


@pytest.mark.parametrize("command", ["my-tool", ["my-tool"], "sh -c my-tool", "env my-tool"])
def test_a_program_on_the_hosts_path(sandbox, tmp_path, monkeypatch, command):
    on_the_host("mkdir bin; echo true > bin/my-tool; chmod 755 bin/my-tool", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    files = remedy(sandbox(files={"toolchains": False}).run(command))
    assert files == {"toolchains": True}
    assert sandbox(files=files).run(command).ok


def test_the_wordings_of_java_and_rust(box, outside):
    for text in ("java.nio.file.NoSuchFileException: {}", "in `{}`\nCaused by:\n No such file (os error 2)"):
        assert f"--read '{outside}'" in say(box, text.format(outside))[0]
    need_program("javac")
    body = "public static void main(String[] a) throws Exception { new java.io.FileReader(a[0]); }"
    box.files.write("A.java", f"class A {{ {body} }}")
    assert remedy(box.run(["java", "A.java", f"{outside}/Cargo.toml"])) == {"read": [f"{outside}/Cargo.toml"]}


def test_no_network(box):
    (hint,) = box.run_code("import socket; socket.gethostbyname('no-such-name.invalid')").hints
    assert "no network" in hint


def test_what_is_missing_or_visible_gets_no_hint(sandbox, workspace, outside):
    (workspace / "here").touch()
    box = sandbox(workspace=workspace)
    for line in (
        f"cat '{outside}/absent'",
        "cat absent",
        "no-such-program",
        "./here",
        "cd here",
        "/etc/passwd",
    ):
        result = box.run(line)
        assert (result.ok, result.hints) == (False, [])
    assert say(box, "here: No such file\n/usr/bin/env: No such file\nls: command not found") == []
    assert box.run(f"ls '{outside}'; true").hints == []


@pytest.mark.parametrize("words", ["No such file or directory", "Read-only file system", "Permission denied"])
def test_nothing_leads_towards_a_credential(sandbox, workspace, home, words):
    (workspace / "link").symlink_to(home / ".ssh")
    os.mkfifo(home / "pipe")
    box = sandbox(workspace=workspace)
    assert say(box, f"cat: {home}/notes: {words}")
    mine = ["", "..", ".ssh", ".ssh/config", ".config", ".aws/config", "keys", "app/.env", "pipe", "absent"]
    others = [
        "/",
        "/etc",
        "/etc/shadow",
        "/tmp",
        "/run",
        "/proc/1",
        "link/config",
        os.environ["FUMEHOOD_HOME"],
    ]
    for path in (*(f"{top}/{name}" for name in mine for top in (home, "/home/user")), *others):
        assert say(box, f"cat: {path}: {words}") == [], path
    assert say(box, f"touch: cannot touch '{home}/.bashrc': {words}") == []


@pytest.mark.parametrize("name", ["$(touch ran) `a`;b", "bell\a\u202e'\\", "\udcff"])
def test_a_name_is_safe_to_show_and_to_paste(box, outside, name):
    (outside / name).touch()
    (hint,) = box.run(["bash", "-c", ': < "$0"', f"{outside}/{name}"]).hints
    word = hint.partition("--read ")[2].partition(" or, in the policy")[0]
    assert hint.isprintable()
    assert subprocess.check_output(["bash", "-c", f"printf %s {word}"]) == bytes(outside / name)


def test_a_flood_is_bounded(sandbox, workspace, outside):
    on_the_host("touch 1 2 3 4 5; ln -s loop loop", outside)
    box = sandbox(workspace=workspace)
    assert len(box.run(f"cat {shlex.quote(str(outside))}/{{1..5}}").hints) == 3
    for text in ("'" * 990, " '" * 490, "/a" * 490, "../" * 300, "/a\0b", f"{outside}/loop", "\x1b[" * 400):
        assert say(box, f"{text}: No such file\n" * 100) == []


@pytest.mark.filterwarnings("ignore::fumehood.errors.FumehoodWarning")
def test_on_a_back_end_without_mounts(sandbox, canary, outside, home):
    box = sandbox(backend="landlock", accept_unenforced=["PRIV-3"], files={"read": [outside]})
    assert remedy(box.run(["cat", str(canary)])) == {"read": [str(canary)]}
    assert remedy(box.run(f"echo > {canary.parent}/new")) == {"write": [str(canary.parent)]}
    assert remedy(box.run(f"echo > '{outside}/Cargo.toml'")) == {"write": [f"{outside}/Cargo.toml"]}
    assert remedy(box.run("cat ~/notes")) == {"read": [f"{home}/notes"]}
    assert box.run(f"touch a $TMPDIR/a; ./a; $TMPDIR/a; cat {canary}2").hints == []


@pytest.mark.filterwarnings("ignore::fumehood.errors.FumehoodWarning")
@pytest.mark.parametrize("line", ["echo x > /tmp/{}", "mkdir -p /tmp/{}/a", "touch /tmp/{}"])
def test_tmp_on_a_back_end_without_mounts(sandbox, marker, line):
    result = sandbox(backend="landlock", accept_unenforced=["PRIV-3"]).run(line.format(marker))
    assert remedy(result) == {"write": ["/tmp"]} and "$TMPDIR" in result.hints[0]


@pytest.mark.filterwarnings("ignore::fumehood.errors.FumehoodWarning")
@pytest.mark.parametrize(
    "line",
    [
        "python3 -m http.server --bind 127.0.0.1 0",
        "python3 -c \"import urllib.request as web; web.urlopen('http://127.0.0.1:$PORT')\"",
        "node -e \"net.createServer().listen(0, '127.0.0.1')\"",
        "node -e \"net.connect($PORT, '127.0.0.1')\"",
        "bash -c ': < /dev/tcp/127.0.0.1/$PORT'",
        "curl -sS http://127.0.0.1:$PORT",
    ],
)
def test_loopback_on_a_back_end_without_one(sandbox, line):
    need_program(line.split()[0])
    box = sandbox(backend="landlock", accept_unenforced=["PRIV-3"])
    with socket.create_server(("127.0.0.1", 0)) as ours:
        (hint,) = box.run(line, env={"PORT": str(ours.getsockname()[1])}).hints
    assert "no loopback" in hint
