import hashlib
import json
import os
import shutil
from datetime import UTC, datetime

import pytest

from fumehood.audit import Log, open_log
from fumehood.errors import AuditError


def test_a_line_is_as_documented(home, files):
    before = datetime.now(UTC)
    assert [open_log().append({"event": "note"}), open_log().append({})] == [1, 2]
    key = bytes.fromhex((home / "audit.key").read_text())
    prev = "0" * 32
    for seq, line in enumerate(files()[0].read_bytes().splitlines(), 1):
        record = json.loads(line)
        mac = hashlib.blake2b(line[: line.rindex(b',"mac"')], key=key, digest_size=16).hexdigest()
        assert (record["v"], record["seq"], record["prev"], record["mac"]) == (1, seq, prev, mac)
        assert before <= datetime.fromisoformat(record["time"]) <= datetime.now(UTC)
        prev = mac


def test_everything_is_private(home, fill, files):
    fill(3, segment_bytes=200)
    assert {path.stat().st_mode & 0o777 for path in (home, home / "audit")} == {0o700}
    assert {path.stat().st_mode & 0o777 for path in (home / "audit.key", *files())} == {0o600}
    assert sorted(os.listdir(home)) == ["audit", "audit.key"]


@pytest.mark.parametrize(
    "text",
    ["a\nb\r\x0b\x0c\x1c\x00", "\x85\u2028\u2029", "é😀", "caf\udce9", "\ud800", '","mac":"', "x" * 10**5],
    ids=lambda text: ascii(text[:12]),
)
def test_any_text_round_trips_on_one_line(text, home, files, listed, problems):
    for _ in range(2):
        Log(home).append({"what": {text: [text]}})
    assert len(files()[0].read_text("ascii").splitlines()) == 2
    assert [record["what"] for record in listed()] == [{text: [text]}] * 2
    assert problems() == []


@pytest.mark.parametrize("record", [{"seq": 9}, {"torn": {}}, {"what": object()}])
def test_an_unfit_record_is_refused(record):
    with pytest.raises(AuditError, match="cannot put this record"):
        open_log().append(record)
    assert open_log().append({}) == 1


def test_writers_with_different_limits_share_one_chain(home, files, problems):
    logs = [Log(home, segment_bytes=limit) for limit in (1, 700, 10**6)]
    assert [logs[n // 2 % 3].append({}) for n in range(30)] == list(range(1, 31))
    assert len(files()) > 5
    assert all(json.loads(path.read_text().splitlines()[0])["seq"] == int(path.stem) for path in files()[:-1])
    assert problems() == []


def test_changing_homes_leaks_no_descriptors(tmp_path, monkeypatch):
    assert open_log() is open_log()
    before = len(os.listdir("/proc/self/fd"))
    for n in range(30):
        monkeypatch.setenv("FUMEHOOD_HOME", str(tmp_path / str(n)))
        assert open_log().append({}) == 1
    assert len(os.listdir("/proc/self/fd")) <= before + 4


@pytest.mark.parametrize("remove", [shutil.rmtree, lambda home: home.rename(home.with_name("old"))])
def test_a_live_writer_notices_that_its_log_is_gone(remove, home, listed):
    open_log().append({"n": 1})
    remove(home)
    assert open_log().append({"n": 2}) == 1
    assert [record["n"] for record in listed()] == [2]


@pytest.mark.parametrize(
    ("content", "fault"),
    [(None, "is missing"), ("", "is damaged"), ("é", "is damaged"), ("ab" * 32, "matches no")],
)
def test_a_bad_key_is_never_replaced(content, fault, home, fill, problems):
    fill(2)
    key = home / "audit.key"
    good = key.read_bytes()
    key.unlink()
    if content is not None:
        key.write_text(content, "utf-8")
    with pytest.raises(AuditError, match=f"{fault}.*Restore it"):
        open_log().append({})
    assert (key.read_text("utf-8") if key.exists() else None) == content
    key.write_bytes(good)
    assert open_log().append({}) == 3
    assert problems() == []


def test_an_unusable_folder_names_the_remedy(home):
    home.write_text("a file")
    with pytest.raises(AuditError, match="FUMEHOOD_HOME"):
        open_log().append({})


def test_the_writer_imports_no_reader(python):
    loaded = python("open_log().append({}); print(*sys.modules)").communicate()[0].split()
    assert "fumehood.audit.writer" in loaded
    assert not {"fumehood.audit.reader", "fumehood.audit.verify", "fumehood.policy"} & set(loaded)
