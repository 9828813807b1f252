"""Many writers, and writers that die or fail in the middle of a record."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from parts import eventually

from fumehood.audit import Log, open_log
from fumehood.errors import AuditError

pytestmark = pytest.mark.promise("AUD-2")


def test_processes_race_from_the_first_record_while_verify_runs(python, files, listed, problems):
    script = """
log = Log(home, segment_bytes=5000 * int(sys.argv[1]))
print(flush=True); sys.stdin.readline()
for n in range(500):
    log.append({"writer": sys.argv[1], "n": n})
"""
    writers = [python(script, n) for n in range(1, 7)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    eventually(files)
    while any(writer.poll() is None for writer in writers):
        assert problems() == []
    assert [writer.returncode for writer in writers] == [0] * 6
    assert len({(record["writer"], record["n"]) for record in listed()}) == 3000
    assert len(files()) > 10
    assert problems() == []


def test_threads(home, problems):
    log = Log(home, segment_bytes=20_000)
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(log.append, [{}] * 2000)) == list(range(1, 2001))
    assert problems() == []


def test_forks_taken_while_a_thread_writes(python, listed, problems):
    script = """
import threading
log, done = open_log(), threading.Event()
def write():
    while not done.is_set():
        log.append({})
log.append({})
thread = threading.Thread(target=write); thread.start()
for _ in range(8):
    if os.fork() == 0:
        for _ in range(200):
            log.append({"user": "child"})
        os._exit(0)
failed = [os.wait()[1] for _ in range(8)]
done.set(); thread.join(); sys.exit(any(failed))
"""
    assert python(script).wait() == 0
    assert len(listed("--user", "child")) == 1600
    assert problems() == []


def test_a_child_does_not_keep_its_dead_parents_lock(python):
    script = """
def fork_and_die(frame, event, function):
    if event == "c_call" and function is os.write:
        if os.fork():
            os.kill(os.getpid(), 9)
        sys.stdin.read(); os._exit(0)
open_log().append({})
sys.setprofile(fork_and_die)
open_log().append({})
"""
    assert python(script).wait() == -9
    assert open_log().append({}) == 2


def test_killed_writers_lose_no_acknowledged_record(python, listed, problems):
    script = """
log = Log(home, segment_bytes=10**6)
while True:
    print(log.append({"text": "x" * 100_000}), flush=True)
"""
    acknowledged = set()
    for _ in range(3):
        for writer in [python(script) for _ in range(2)]:
            acknowledged.add(int(writer.stdout.readline()))
            writer.kill()
            writer.wait()
    assert {open_log().append({}), *acknowledged} <= {record["seq"] for record in listed()}
    assert problems() == []


def test_a_write_and_its_repair_cut_at_every_byte(python, listed, audit, problems):
    script = """
import resource
from fumehood.errors import AuditError
def attempt(room):
    size = os.path.getsize(home + "/audit/0000000000000001.jsonl")
    resource.setrlimit(resource.RLIMIT_FSIZE, (size + room, resource.RLIM_INFINITY))
    try:
        print(open_log().append({"user": "kept"}))
    except AuditError as error:
        assert "ulimit -f" in str(error)
open_log().append({})
for room in range(450):
    for each in (room, 10**6, 20, room, 10**6):
        attempt(each)
"""
    writer = python(script)
    acknowledged = {int(seq) for seq in writer.communicate()[0].split()}
    assert writer.returncode == 0
    assert 900 <= len(acknowledged) < 1800
    assert acknowledged <= {record["seq"] for record in listed("--user", "kept")}
    assert problems() == []
    assert len(json.loads(audit("verify", "--json")[1])["notes"]) > 500


def interrupted_append(log, step, interruption):
    """Call `interruption` at the step-th point where Python could run a signal handler. False if too late."""
    left = step

    def count(frame, event, argument):
        nonlocal left
        if event in ("call", "c_return") and (left := left - 1) == 0:
            interruption()

    try:
        sys.setprofile(count)
        log.append({})
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return left <= 0


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("segment_bytes", [1, 10**6])
def test_an_interrupt_anywhere_leaves_the_log_unlocked_and_sound(segment_bytes, home, problems):
    def interrupt():
        raise KeyboardInterrupt

    log, other = Log(home, segment_bytes), Log(home)
    step = 1
    while interrupted_append(log, step, interrupt) and step < 300:
        assert other.append({}) < log.append({})
        step += 1
    assert step > 10
    assert problems() == []


def test_a_signal_handler_that_appends_neither_hangs_nor_forks_the_chain(home, problems):
    log, refusals = Log(home), []

    def append():
        try:
            log.append({})
        except AuditError as error:
            refusals.append(error)

    step = 1
    while interrupted_append(log, step, append):
        step += 1
    assert refusals
    assert problems() == []
