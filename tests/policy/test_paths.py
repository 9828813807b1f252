import os
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fumehood.hostpaths import within
from fumehood.policy import Files
from fumehood.policy.paths import absolute, denied_paths, denying

COMPOSED, DECOMPOSED = "cl\u00e9", "cle\u0301"


@pytest.fixture(autouse=True)
def home(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")


@pytest.fixture
def ws(tmp_path):
    for name in (
        ".env",
        "a.pem",
        "src/.env",
        "src/main.py",
        "src/keys/b.pem",
        "keys/a.pem",
        f"{DECOMPOSED}/x",
    ):
        (tmp_path / "ws" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "ws" / name).touch()
    return tmp_path / "ws"


@pytest.fixture
def listed(monkeypatch):
    folders, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: folders.append(folder) or scandir(folder))
    return folders


def denied(ws, *deny, roots=None):
    paths = denied_paths(Files(deny=deny), str(ws), [str(root) for root in roots or [ws]])
    return [os.path.relpath(path, ws) for path in paths]


def test_absolute():
    entries = ["~", "~/a/", "./~", "a/../../b", "//etc/./x", "."]
    assert [absolute(entry, "/w/s") for entry in entries] == [
        "/home/ada",
        "/home/ada/a",
        "/w/s/~",
        "/w/b",
        "/etc/x",
        "/w/s",
    ]


def test_within_goes_by_components():
    assert within("/ws", "/ws") and within("/ws/a", "/ws/") and within("/ws", "/") and within("/", "/")
    assert not within("/ws2", "/ws") and not within("/", "/ws")


@pytest.mark.parametrize(
    ("entry", "matches", "misses"),
    [
        (".env", "/w[s]/.env", "/w[s]/sub/.env"),
        (".env", "//w[s]/sub/../.env", "/ws/.env"),
        ("keys/", "/w[s]/keys/a/b", "/w[s]/keys2"),
        ("**/.env", "/w[s]/.env", "/other/.env"),
        ("**/.env", "/w[s]/a/b/.env/c", "/w[s]/a.env"),
        ("*.pem", "/w[s]/.a\nb.pem", "/w[s]/a/b.pem"),
        ("a/**/b?", "/w[s]/a/x/y/b1", "/w[s]/a/b"),
        ("a/**", "/w[s]/a", "/w[s]/ab"),
        ("id_[^a-c]", "/w[s]/id_d", "/w[s]/id_a"),
        ("app/[id]/key", "/w[s]/app/[id]/key", "/w[s]/app/id/key"),
        ("../*/key", "/other/key", "/w[s]/a/key"),
        ("~/.ssh", "/home/ada/.ssh/id", "/home/ada"),
        ("/**/key", "/a/key", "/a/Key"),
        (COMPOSED, f"/w[s]/{DECOMPOSED}", "/w[s]/cle"),
        (DECOMPOSED, f"/w[s]/{COMPOSED}", "/w[s]/cle"),
    ],
)
def test_denying(entry, matches, misses):
    files = Files(deny=("unrelated", entry))
    assert denying(files, matches, "/w[s]") == entry
    assert denying(files, misses, "/w[s]") is None


def test_a_changed_home_is_noticed(monkeypatch):
    files = Files(deny=("~/.ssh",))
    assert denying(files, "/home/bo/.ssh", "/ws") is None
    monkeypatch.setenv("HOME", "/home/bo")
    assert denying(files, "/home/bo/.ssh", "/ws") == "~/.ssh"


def test_matching_does_not_backtrack():
    files = Files(deny=("**/a/" * 12 + "b", "**/" + "*a" * 20 + "b"))
    start = time.process_time()
    assert denying(files, "/a" * 2000 + "/" + "a" * 255, "/") is None
    assert time.process_time() - start < 2


def test_denied_paths(ws):
    assert denied(ws, ".env", "absent", "src/main.py/x") == [".env"]
    assert denied(ws, "**/.env") == [".env", "src/.env"]
    assert denied(ws, "**/*.pem", "keys") == ["a.pem", "keys", "src/keys/b.pem"]


def test_accents_find_the_name_on_disk(ws):
    assert denied(ws, f"{COMPOSED}/x") == [f"{DECOMPOSED}/x"]
    assert absolute(f"{COMPOSED}/new", str(ws)) == f"{ws}/{DECOMPOSED}/new"


def test_only_what_the_roots_hold_is_listed(ws):
    assert denied(ws, "/**/*.pem", roots=[ws / "src", ws / "src/keys"]) == ["src/keys/b.pem"]
    assert denied(ws, "src", roots=[ws / "src/keys", ws / "src/absent", ws / "keys"]) == ["src/keys"]


def test_the_walk_goes_only_where_it_can_match(ws, listed):
    assert denied(ws, ".env", "src/keys/b.pem") == [".env", "src/keys/b.pem"]
    assert listed == []
    assert denied(ws, "src/**/keys") == ["src/keys"]
    assert listed == [f"{ws}/src"]


def test_any_depth_follows_no_link(ws, listed):
    (ws / "src/up").symlink_to("..")
    (ws / "src/out").symlink_to(ws.parent)
    assert denied(ws, "src/**/*.pem") == ["src/keys/b.pem"]
    assert sorted(listed) == [f"{ws}/src", f"{ws}/src/keys"]


def test_a_denied_link_denies_its_target_within_the_roots(ws):
    (ws / "inner.key").symlink_to("src/main.py")
    (ws / "outer.key").symlink_to(ws.parent / "elsewhere")
    (ws.parent / "elsewhere").touch()
    assert denied(ws, "inner.key") == ["inner.key", "src/main.py"]
    assert denied(ws, "**/*.key") == ["inner.key", "outer.key", "src/main.py"]


def test_an_entry_and_a_root_may_name_one_folder_differently(ws):
    alias = ws.parent / "alias"
    alias.symlink_to("ws")
    assert denied(ws, f"{alias}/keys/*.pem") == ["keys/a.pem"]
    assert denied(ws, "keys", roots=[alias]) == ["../alias/keys"]


def test_an_unreadable_folder_is_skipped_but_names_in_it_are_tried(ws, monkeypatch):
    def scandir(folder, scandir=os.scandir):
        if folder == f"{ws}/src":
            raise PermissionError
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", scandir)
    assert denied(ws, "**/*.pem", "**/.env") == [".env", "a.pem", "keys/a.pem", "src/.env"]


parts = st.sampled_from(["**", "*", "src", "keys", "*.pem", ".env", "?", "[a-k]*", COMPOSED])


@settings(deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(parts, min_size=1, max_size=4).map("/".join), min_size=1, max_size=3))
def test_the_walk_agrees_with_the_matcher(ws, deny):
    files = Files(deny=tuple(deny))
    hidden = denied_paths(files, str(ws), [str(ws)])
    for path in map(str, [ws, *ws.rglob("*")]):
        assert any(within(path, folder) for folder in hidden) == bool(denying(files, path, str(ws)))


def test_the_walk_ends_at_files_empty_folders_and_dangling_links(ws):
    (ws / "empty").mkdir()
    (ws / "dangling").symlink_to("absent")
    assert denied(ws, "**/a/b", "**/main.py/x", "dangling") == ["dangling"]
