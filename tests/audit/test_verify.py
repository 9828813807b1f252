import json
import shutil
import tracemalloc

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fumehood.audit import open_log
from fumehood.errors import AuditError

pytestmark = pytest.mark.promise("AUD-2")


def lines_of(path):
    return path.read_bytes().splitlines(keepends=True)


def rearrange(path, recipe):
    """Rewrite a segment. A number is that line, a tuple is (number, old, new), and bytes are themselves."""
    lines = [None, *lines_of(path)]

    def cook(item):
        if isinstance(item, tuple):
            return lines[item[0]].replace(*item[1:])
        return lines[item] if isinstance(item, int) else item

    path.write_bytes(b"".join(map(cook, recipe)))


def edited(number):
    return (number, b"ada", b"bob")


@pytest.mark.parametrize(
    ("recipe", "expected"),
    [
        ([edited(1), 2, 3, 4, 5], [("edited", 1, 1)]),
        ([1, 2, edited(3), 4, 5], [("edited", 3, 3)]),
        ([1, 2, 3, 4, edited(5)], [("edited", 5, 5)]),
        ([1, 2, (3, b'"seq":3', b'"seq":9'), 4, 5], [("edited", 3, 3)]),
        ([1, 2, (3, b":", b": "), 4, 5], [("edited", 3, 3)]),
        ([1, 2, (3, b"\n", b"\r\n"), 4, 5], [("edited", 3, 3)]),
        ([1, 2, b'{"v":1,"se [torn]\n', 4, 5], [("edited", 3, 3)]),
        ([1, 2, 4, 5], [("removed", 3, 3)]),
        ([3, 4, 5], [("removed", 1, 2)]),
        ([1, edited(3), 5], [("removed", 2, 2), ("edited", 3, 3), ("removed", 4, 4)]),
        ([1, 3, 2, 4, 5], [("reordered", 2, 2)]),
        ([2, 1, 3, 4, 5], [("reordered", 1, 1)]),
        ([1, 5, 2, 3, 4], [("reordered", 2, 4)]),
        ([1, 2, 3, 2, 4, 5], [("inserted", 2, 2)]),
        ([1, 2, edited(3), 3, 4, 5], [("inserted", None, None)]),
        ([1, 2, b"\n", 3, 4, 5], [("inserted", None, None)]),
        ([1, 2, b"junk [torn]\n", 3, 4, 5], [("inserted", None, None)]),
        ([1, 2, 3, 4, 5, b"\xff junk\n"], [("inserted", None, None)]),
    ],
)
def test_tampering_is_named_and_stays_named_as_the_log_grows(recipe, expected, fill, problems):
    path = fill(5)
    assert problems() == []
    rearrange(path, recipe)
    assert problems() == expected
    fill(2)
    assert problems()[0] == expected[0]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None, database=None)
@given(recipe=st.lists(st.integers(1, 5) | st.integers(1, 5).map(edited), max_size=7))
def test_only_a_prefix_of_the_log_passes(recipe, home, fill, problems):
    shutil.rmtree(home, ignore_errors=True)
    rearrange(fill(5), recipe)
    assert (problems() == []) == (recipe == list(range(1, len(recipe) + 1)))


def test_every_changed_byte_is_noticed(fill, problems):
    path = fill(2)
    good = path.read_bytes()
    for index in range(len(good) - 1):
        path.write_bytes(good[:index] + bytes([good[index] ^ 1]) + good[index + 1 :])
        assert problems(), index


def test_the_report_gives_record_file_and_line(fill, files, audit):
    fill(10, segment_bytes=600)
    rearrange(files()[1], [1, edited(2), 3, 4])
    status, out = audit("verify")
    assert status == 1
    assert out.startswith("edited: record 6 (0000000000000005.jsonl, line 2)")


def test_a_missing_segment(fill, files, problems):
    fill(12, segment_bytes=600)
    assert problems() == []
    files()[2].unlink()  # Only the name of the empty segment after it shows this.
    assert problems() == [("removed", 9, 12)]
    assert open_log().append({}) == 13
    assert problems() == [("removed", 9, 12)]


@pytest.mark.parametrize(("pruned", "start"), [(1, 5), (3, 13)])
def test_a_pruned_start(pruned, start, fill, files, audit, problems):
    fill(12, segment_bytes=600)
    for path in files()[:pruned]:
        path.unlink()
    for _ in range(2):
        assert f"--from {start}" in audit("verify")[1]
        assert problems("--from", start) == []
        assert problems("--from", start - 1) == [("removed", start - 1, start - 1)]
        fill(1)


def test_a_log_removed_from_beside_its_key(home, fill, problems):
    fill(1)
    shutil.rmtree(home / "audit")
    assert problems() == [("removed", None, None)]


def test_a_record_from_another_history(fill, problems):
    path = fill(3)
    old = lines_of(path)
    rearrange(path, [1])
    fill(2)
    rearrange(path, [1, old[1], 3])
    assert problems() == [("replaced", 3, 3)]


def test_a_torn_line_is_mentioned_and_kept(fill, audit, listed):
    path = fill(3)
    torn = path.read_bytes()[:-50]
    path.write_bytes(torn)
    assert audit("verify")[0] == 0
    assert open_log().append({"event": "note"}) == 4
    status, out = audit("verify")
    assert (status, out.startswith("torn: 0000000000000001.jsonl, line 3")) == (0, True)
    assert [record["event"] for record in listed()] == ["note", "note", "recovery", "note"]
    assert path.read_bytes().startswith(torn)


@pytest.mark.parametrize(
    "recipe", [[1, 2, edited(3), 4, 5], [1, 2, 4, 5], [1, 2, 3, 5], [1, 3, 4, 5], [1, 2, 3, 3, 4, 5]]
)
def test_a_recovery_hides_nothing(recipe, fill, problems):
    path = fill(3)
    path.write_bytes(path.read_bytes()[:-50])
    fill(1)
    assert problems() == []
    rearrange(path, recipe)
    assert problems()


def test_a_record_without_its_newline_just_continues(fill, listed, problems):
    path = fill(2)
    path.write_bytes(path.read_bytes()[:-1])
    assert open_log().append({}) == 3
    assert (len(listed()), problems()) == (3, [])


@pytest.mark.parametrize("ending", [b"", b" [torn]\n"])
def test_an_edit_cannot_pose_as_a_crash(ending, fill, problems):
    path = fill(2)
    rearrange(path, [1, lines_of(path)[1].replace(b'"ada"', b'"bob"')[:-1] + ending])
    assert problems() == [("edited", 2, 2)]
    fill(1)
    assert problems()


def test_a_newer_format_asks_for_an_upgrade(fill, audit):
    rearrange(fill(1), [1, b'{"v":2,"anything":"else"}\n'])
    for attempt in (lambda: audit("verify"), audit, lambda: audit("checkpoint"), lambda: fill(1)):
        with pytest.raises(AuditError, match=r"format 2.*Upgrade"):
            attempt()


def test_the_wrong_key_is_suggested_and_the_report_stays_short(home, fill, audit):
    fill(500)
    (home / "audit.key").write_text("ab" * 32)
    status, out = audit("verify")
    assert (status, len(out.splitlines())) == (1, 101)
    assert "this log's key?" in out


def test_memory_stays_flat(fill, audit):
    size = fill(20_000).stat().st_size
    tracemalloc.start()
    try:
        assert json.loads(audit("verify", "--json")[1])["records"] == 20_000
        assert tracemalloc.get_traced_memory()[1] < size / 5
    finally:
        tracemalloc.stop()


@pytest.fixture
def token(fill, audit, problems):
    fill(5)
    token = audit("checkpoint")[1].strip()
    assert problems("--checkpoint", token) == []
    return token


def test_a_checkpoint_exposes_a_cut_tail_even_after_it_regrows(token, fill, files, problems):
    rearrange(files()[0], [1, 2, 3])
    assert problems() == []
    assert problems("--checkpoint", token) == [("cut", 4, 5)]
    fill(4)
    assert problems("--checkpoint", token) == [("replaced", 5, 5)]


def test_a_checkpoint_exposes_a_removed_state_folder(token, home, fill, problems):
    shutil.rmtree(home)
    assert problems("--checkpoint", token) == [("cut", 1, 5)]
    fill(6)
    assert problems("--checkpoint", token) == [("replaced", 5, 5)]


def test_a_checkpoint_must_reach_past_a_pruned_start(token, fill, files, audit, problems):
    fill(3, segment_bytes=1)
    newer = audit("checkpoint", "--json")[1]
    files()[0].unlink()
    assert problems("--from", 7, "--checkpoint", token) == [("removed", 5, 5)]
    assert problems("--from", 7, "--checkpoint", token, "--checkpoint", json.loads(newer)["checkpoint"]) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_a_checkpoint_file_as_editors_save_it(encoding, token, tmp_path, fill, files, audit, problems):
    fill(1)
    saved = tmp_path / "reçu.txt"
    saved.write_bytes(f"# reçu\r\n{token}\r\n{audit('checkpoint')[1].strip()} \r\n".encode(encoding))
    assert problems("--checkpoint", saved) == []
    rearrange(files()[0], [1, 2, 3, 4, 5])
    assert problems("--checkpoint", saved) == [("cut", 6, 6)]


def test_a_bad_checkpoint_is_an_error(token, tmp_path, audit):
    (tmp_path / "empty").touch()
    (tmp_path / "damaged").write_text(f"{token}\n{token[:-1]}\n")
    for bad in (token[:-1], token + "0", "", *(tmp_path / name for name in ("absent", "empty", "damaged"))):
        with pytest.raises(AuditError, match="checkpoint"):
            audit("verify", "--checkpoint", bad)


def test_a_missing_log_is_not_a_verified_one(home, audit):
    with pytest.raises(AuditError, match="no audit log"):
        audit("verify")
    assert not home.exists()


def test_an_empty_log_has_no_checkpoint(audit):
    with pytest.raises(AuditError, match="no intact record"):
        audit("checkpoint")
