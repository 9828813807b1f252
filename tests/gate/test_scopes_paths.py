import os
from pathlib import Path

import pytest

from fumehood import Denied, Policy, PolicyError

RULE = "tools.touch.paths"


@pytest.fixture
def ws(workspace, canary):
    (workspace / "sub").mkdir()
    (workspace / "a.txt").write_text("a")
    (workspace.parent / "ws2").mkdir()
    links = {
        "near": "a.txt",
        "out": canary,
        "outdir": canary.parent,
        "chain": "out",
        "dangling": canary.parent / "new",
        "loop": "loop",
    }
    for name, target in links.items():
        (workspace / name).symlink_to(target)
    return workspace


@pytest.fixture
def scoped(make_gate, ws):
    """A gate whose tool returns what it was given."""

    def scoped(folders=(ws,), approver=None, tier=0):
        gate = make_gate(approver)
        gate.tool(lambda path=None: path, name="touch", tier=tier, paths={"path": folders})
        return gate

    return scoped


def refusal(session, path):
    with pytest.raises(Denied) as denied:
        session.call("touch", {"path": path})
    return denied.value.decision


@pytest.mark.parametrize(
    ("given", "real"),
    [
        ("", ""),
        ("a.txt", "a.txt"),
        ("near", "a.txt"),
        ("sub/.././/a.txt", "a.txt"),
        ("new/deep/file", "new/deep/file"),
        ("outdir/../ws/a.txt", "a.txt"),
    ],
)
def test_the_tool_gets_the_real_path(scoped, ws, given, real):
    assert scoped().session().call("touch", {"path": f"{ws}/{given}"}) == str(ws / real)


@pytest.mark.parametrize(
    "given",
    [
        "..",
        "../ws2/a",
        "out",
        "chain",
        "outdir/canary",
        "outdir/new/file",
        "outdir/../a.txt",
        "dangling",
        "dangling/file",
        "loop",
        "loop/../out",
        "missing/../out",
        "a.txt/file",
        "a.txt\0",
        "\ud800",
        pytest.param("x" * 300, id="long name"),
        pytest.param("x/" * 3000, id="long path"),
    ],
    ids=ascii,
)
def test_a_way_out_is_refused(scoped, ws, given):
    assert refusal(scoped().session(), f"{ws}/{given}").rule == RULE


def test_a_link_too_deep_to_read_is_not_taken_for_a_folder(scoped, ws, canary, monkeypatch):
    monkeypatch.chdir(ws)
    for _ in range(21):
        os.mkdir("d" * 200)
        os.symlink("d" * 200, "s")
        os.chdir("s")
    os.symlink(canary.parent, "exit")
    path = f"{ws}/{'s/' * 21}exit/canary"
    assert Path(path).read_text() == canary.read_text()
    assert refusal(scoped().session(), path).rule == RULE


def test_relative_and_home_paths_mean_what_they_do_here(scoped, ws, monkeypatch):
    monkeypatch.setenv("HOME", str(ws.parent))
    session = scoped(["~/ws"]).session()
    monkeypatch.chdir(ws / "sub")
    assert session.call("touch", {"path": ["../a.txt", "~/ws/b"]}) == [f"{ws}/a.txt", f"{ws}/b"]
    monkeypatch.chdir(ws.parent)
    assert refusal(session, "a.txt").rule == RULE


def test_none_passes_and_other_types_do_not(scoped, ws, canary):
    session = scoped().session()
    assert session.call("touch") is None
    for value in ("", 0, True, bytes(ws), {"a": str(ws)}, [[str(ws)]], [None], [ws, canary], [ws] * 1001):
        assert refusal(session, value).rule == RULE


def test_defaults_are_judged_and_types_are_kept(make_gate, ws, canary):
    @(gate := make_gate()).tool(tier=0, paths={"source": [ws], "target": [ws]})
    def copy(source: Path = ws / "near", target: Path = canary):
        return source, target

    assert gate.session().call("copy", {"target": f"{ws}/b"}) == (ws / "a.txt", ws / "b")
    assert gate.session().check("copy").rule == "tools.copy.paths"


def test_an_empty_scope_allows_nothing_and_the_refusal_names_the_remedy(scoped, ws):
    assert f'add "{ws}" to tools.touch.paths.path' in refusal(scoped([]).session(), ws).reason


def test_a_narrower_session_must_satisfy_both(scoped, ws, canary):
    narrower = Policy.from_dict({"tools": {"touch": {"paths": {"path": [ws / "sub", canary]}}}})
    session = scoped().session(policy=narrower)
    assert session.call("touch", {"path": ws / "sub/b"})
    assert refusal(session, ws / "a.txt").rule == refusal(session, canary).rule == RULE


def test_a_folder_stays_where_it_was_at_load(scoped, ws, canary):
    session = scoped([ws / "later", ws / "near"]).session()
    assert session.call("touch", {"path": ws / "near"}) == f"{ws}/a.txt"
    (ws / "later").symlink_to(canary.parent)
    assert refusal(session, ws / "later/canary").rule == RULE


@pytest.mark.parametrize("target", ["a.txt", "out"])
def test_a_link_planted_while_a_person_thinks_is_refused(scoped, ws, target):
    def approver(request):
        (ws / "new").symlink_to(target)
        return True

    assert refusal(scoped(approver=approver, tier=3).session(), ws / "new").rule == RULE


def test_no_scope_or_grant_reaches_the_state_folder(scoped, ws, state, canary):
    (ws / "state").symlink_to(state)
    gate = scoped(["/"])
    assert gate.session().call("touch", {"path": canary})
    granted = gate.session(grants=[gate.grant(RULE, duration="1min", reason="a test")])
    for path in (state, state / "audit", ws / "state/new", state.parent):
        assert "state folder" in refusal(gate.session(), path).reason
        assert "state folder" in refusal(granted, [canary, path]).reason


def test_a_grant_sees_the_real_path(scoped, ws, canary):
    gate = scoped()
    grant = gate.grant(RULE, duration="1min", reason="a test", when=f"args.path == '{canary}'")
    assert gate.session(grants=[grant]).call("touch", {"path": ws / "out"}) == str(canary)


def test_a_caller_who_runs_the_tool_must_give_the_real_path(scoped, ws, canary, monkeypatch):
    monkeypatch.setenv("HOME", str(ws))
    monkeypatch.chdir(ws)
    (canary.parent / "in").symlink_to(ws / "a.txt")
    session = scoped().session()
    assert session.authorize("touch", {"path": ws / "a.txt"}).effect == "allow"
    for path in ("a.txt", "~/a.txt", f"{ws}/outdir/../ws/a.txt", ws / "near", canary.parent / "in"):
        assert session.check("touch", {"path": path}).effect == "allow"
        with pytest.raises(Denied, match=f"give it as '{ws}/a.txt'"):
            session.authorize("touch", {"path": path})


def test_a_scoped_argument_must_be_there(make_gate, ws):
    session = make_gate(tools={"read": {"tier": 0, "paths": {"path": [ws]}}}).session()
    assert session.authorize("read", {"path": f"{ws}/./sub/"}).effect == "allow"
    assert "it is missing" in session.check("read", {"file": f"{ws}/a.txt"}).reason


@pytest.mark.parametrize(
    ("folders", "message"),
    [(["data"], "is relative"), ("/data", "expected a list"), (["/data/*"], "is a pattern"), ([""], "empty")],
)
def test_mistakes_are_named_at_load(folders, message):
    with pytest.raises(PolicyError, match=rf"tools\.read\.paths\.path: .*{message}"):
        Policy.from_dict({"tools": {"read": {"paths": {"path": folders}}}})
