"""What PATH shows, and what neither PATH nor a planted link can make it show."""

import os
import sys

import pytest

from fumehood import Native

pytestmark = pytest.mark.promise("FS-1")


def test_the_callers_order_holds_and_python_exists(home, shell, monkeypatch):
    for name in ("first", "second"):
        home.script(f"{name}/bin/tool", f"echo {name}")
    monkeypatch.setenv("PATH", f"{home / 'second/bin'}::{home / 'missing'}:{home / 'first/bin'}/")
    assert shell("tool; python -c 'print(42)'") == "second\n42"
    monkeypatch.delenv("PATH")
    assert shell("! command -v tool && python -c 'print(42)'") == "42"


def test_the_policy_can_turn_toolchains_off(home, shell):
    tool = home.script("bin/tool", "echo ran")
    home.on_path("bin")
    assert shell(f"tool; ! touch {tool}") == "ran"
    assert shell(f"{tool} || echo absent", files={"toolchains": False}) == "absent"
    assert shell(f"{tool} || echo absent", files={"deny": ["~/bin"]}) == "absent"


@pytest.mark.parametrize("folder", [".", "..", "/", ".ssh", ".local", ".local/share", "bin", ".local/bin"])
def test_no_entry_shows_the_home_folder(home, shell, leaks, folder):
    home.script("bin/tool", "")
    home.script(".local/bin/tool", "")
    home.plant("lib/key", "share/key")
    home.on_path(folder)
    assert leaks() == []


def test_a_home_folder_named_bin_is_not_shown(home, shell, monkeypatch):
    secret = home.write("bin/notes", "private")
    home.on_path("bin")
    assert shell(f"cat {secret}") == "private"
    monkeypatch.setenv("HOME", str(home / "bin"))
    assert shell(f"cat {secret} || echo hidden") == "hidden"


def test_a_project_on_path_shows_only_its_programs(home, shell, leaks):
    home.script("project/bin/tool", "echo tool")
    home.script("scripts/loose", "echo loose")
    home.plant("project/.env", "project/lib/keys.rb", "scripts/.env")
    home.on_path("project/bin", "scripts")
    assert shell("tool; loose") == "tool\nloose"
    assert leaks() == []


def test_a_link_brings_the_installation_of_its_program(home, shell, leaks):
    home.script("apps/editor/bin/editor", 'cat "$(dirname "$(realpath "$0")")/../share/greeting"')
    home.write("apps/editor/share/greeting", "hello")
    home.link("apps/current", "editor")
    home.link("bin/editor", "../apps/current/bin/editor")
    home.plant("apps/editor/etc/token")
    home.on_path("bin")
    assert shell("editor") == "hello"
    assert leaks() == []


def test_go_finds_its_sources(home, shell, leaks):
    home.script("sdk/go/bin/go", 'cd "$(dirname "$0")/.."; cat VERSION pkg/file src/file')
    for name in ("VERSION", "pkg/file", "src/file", "api/file"):
        home.write(f"sdk/go/{name}", "x")
    home.script("go/bin/installed", "echo y")
    home.plant("go/src/private/main.go", "go/pkg/mod/private/main.go")
    home.on_path("sdk/go/bin", "go/bin")
    assert shell("go; installed") == "xxxy"
    assert leaks() == []


def test_a_link_to_what_is_no_program_shows_nothing(home, leaks):
    home.plant("app/bin/key", "app/lib/key")
    (home / "app/bin/key").chmod(0o755)
    os.mkfifo(home / "pipe", 0o755)
    targets = [".ssh/id_rsa", ".ssh", "app/bin/key", "pipe", "missing", "tool/bin/6"]
    for number, target in enumerate(targets):
        home.link(f"tool/bin/{number}", home / target)
    home.link("tool/bin/6", "../bin/6")
    for part in ("lib", "lib64", "share"):
        home.link(f"tool/{part}", home / ".ssh")
    home.link("other/bin", home / ".ssh")
    home.on_path("tool/bin", "other/bin")
    assert leaks() == []


@pytest.mark.parametrize("planted", ["program", "folder", "configuration"])
def test_nothing_in_the_workspace_widens_the_view(home, shell, workspace, monkeypatch, planted):
    private = home.script("private/bin/python3", "echo private")
    home.script(workspace / "env/bin/own", "echo own")
    home.write(workspace / "env/pyvenv.cfg", f"home = {private.parent}\n" * (planted == "configuration"))
    if planted == "program":
        home.link(workspace / "env/bin/python", private)
    elif planted == "folder":
        home.link(workspace / "other", private.parents[1])
    home.on_path(workspace / "env/bin", workspace / "other/bin")
    monkeypatch.setenv("VIRTUAL_ENV", str(workspace / "env"))
    assert shell(f"own; {private} || echo hidden") == "own\nhidden"


@pytest.mark.parametrize("first", ["elsewhere", "workspace"])
def test_a_survey_is_not_reused_where_its_folders_are_hostile(home, sandbox, workspace, first):
    private = home.script("private/tool", "echo shown")
    home.link(workspace / "bin/tool", private)
    home.on_path(workspace / "bin")
    order = [None, workspace] if first == "elsewhere" else [workspace, None]
    seen = {folder: sandbox(workspace=folder).run([str(private)]).stdout for folder in order}
    assert seen == {None: "shown\n", workspace: ""}


@pytest.mark.parametrize("by", ["PATH", "VIRTUAL_ENV"])
@pytest.mark.parametrize(("is_project", "has_programs"), [(False, False), (True, False), (True, True)])
def test_a_link_left_by_an_earlier_run_shows_nothing(home, leaks, monkeypatch, by, is_project, has_programs):
    home.plant("other/lib/key", "other/bin/notes")
    if has_programs:
        home.script("other/bin/tool", "")
    home.write("project/pyproject.toml" if is_project else "project/notes", "")
    home.link("project/api/.venv", home / "other")
    monkeypatch.setenv(by, str(home / "project/api/.venv") + "/bin:/usr/bin:/bin" * (by == "PATH"))
    assert leaks() == []


def test_a_projects_links_count_only_within_it(home, shell, leaks):
    home.write("project/package.json", "{}")
    home.script("project/node_modules/own/cli", "echo own")
    home.link("project/node_modules/.bin/own", "../own/cli")
    home.link("project/node_modules/.bin/planted", home.script("other/bin/tool", ""))
    home.plant("other/lib/key")
    home.on_path("project/node_modules/.bin")
    assert shell("own") == "own"
    assert leaks() == []


def test_a_link_in_a_home_that_git_keeps_still_counts(home, shell):
    home.write(".git/HEAD", "")
    home.script("../dotfiles/bin/tool", "echo ran")
    home.link("bin", "../dotfiles/bin")
    home.on_path("bin")
    assert shell("tool") == "ran"


def test_a_part_that_became_a_link_since_the_survey_shows_nothing(home, sandbox):
    home.script("tool/bin/tool", "")
    home.write("tool/lib/id_rsa", "public")
    home.on_path("tool/bin")
    look = f"cat {home / 'tool/lib/id_rsa'} {home / '.ssh/id_rsa'}"
    assert sandbox(backend=Native(spares=0)).run(look).stdout == "public"
    (home / "tool/lib").rename(home / "tool/old")
    home.link("tool/lib", home / ".ssh")
    assert sandbox(backend=Native(spares=0)).run(look).stdout == ""


def test_a_link_in_fumehoods_own_environment_shows_nothing(home):
    home.host(sys.executable, "-m", "venv", "--without-pip", "env")
    home.write("env/include/id_rsa", "public")
    look = f"cat {home / 'env/include/id_rsa'} {home / '.ssh/id_rsa'}"
    script = f"import fumehood; print(fumehood.Sandbox().run({look!r}).stdout)"
    next((home / "env/lib").glob("*/site-packages")).joinpath("paths.pth").write_text("\n".join(sys.path))
    assert home.host(home / "env/bin/python", "-c", script) == "public\n"
    (home / "env/include").rename(home / "env/old")
    home.link("env/include", home / ".ssh")
    assert home.host(home / "env/bin/python", "-c", script) == "\n"
