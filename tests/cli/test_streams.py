"""`fumehood run` between pipes: bytes, statuses and signals."""

import os
import select
import signal
from pathlib import Path

import pytest
from parts import eventually

RUN = ("fumehood", "run", "--")


def test_every_byte_crosses_in_both_directions(shell):
    data = bytes(range(256)) + b"\r\n\x04\x03" + os.urandom(3 << 20)
    done = shell("fumehood run -- bash -c 'tee copy; cat copy >&2'", input=data, text=False)
    assert (done.returncode, done.stdout == data, done.stderr == data) == (0, True, True)


def test_arguments_arrive_as_typed(shell):
    done = shell(r"fumehood run printf '%s|' --json -- '' '$HOME *' $'\xff' é", input=b"", text=False)
    assert done.stdout == b"--json|--||$HOME *|\xff|\xc3\xa9|"


def test_merged_streams_keep_their_order(shell):
    done = shell("fumehood run -- bash -c 'for n in {1..50}; do echo out; echo err >&2; done' 2>&1")
    assert done.stdout == "out\nerr\n" * 50


def test_a_dialogue_is_not_buffered(start):
    server = start(*RUN, "cat", bufsize=0)
    for request in (b'{"id":1}\n', b"no newline", b"\xc3"):
        server.stdin.write(request)
        assert server.stdout.read(100) == request
    server.stdin.close()
    assert server.wait() == 0


def test_a_stream_is_neither_cut_at_the_default_output_limit_nor_held(program):
    host = program(
        "import resource; os.system('head -c 300000000 /dev/zero | fumehood run -- cat | wc -c')\n"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    count, peak_kilobytes = map(int, host.stdout.read().split())
    assert count == 300_000_000
    assert peak_kilobytes < 150_000


def test_a_reader_that_leaves_breaks_the_commands_pipe(shell):
    done = shell("fumehood run -- yes | head -1; echo ${PIPESTATUS[0]}")
    assert (done.stdout, done.stderr) == ("y\n141\n", "")


def test_a_command_need_not_read_its_input(shell, start):
    assert shell("yes | fumehood run -- head -1").stdout == "y\n"
    assert start(*RUN, "true").wait() == 0


@pytest.mark.parametrize("closing", ["<&-", "</dev/null", "<&- >&-", "<&- >&- 2>&-"])
def test_missing_streams_are_empty(shell, closing):
    done = shell(f"fumehood run -- bash -c 'wc -c > count; echo out; echo err >&2; exit 3' {closing}")
    assert (done.returncode, Path("count").read_text()) == (3, "0\n")
    assert shell("fumehood audit verify").returncode == 0


def test_output_that_cannot_be_written_is_a_failure(shell):
    for flags in ("", "--json"):
        done = shell(f"fumehood run {flags} -- echo hi > /dev/full")
        assert done.returncode == 125
        assert "No space left" in done.stderr and "Traceback" not in done.stderr
    assert shell("fumehood run --timeout 0.1s -- sleep 60 2> /dev/full").returncode == 124


def test_non_blocking_pipes_lose_nothing(start):
    reader, writer = os.pipe2(os.O_NONBLOCK)
    process = start(*RUN, "head", "-c", 1 << 20, "/dev/zero", stdout=writer)
    eventually(lambda: not select.select([], [writer], [], 0)[1])
    os.close(writer)
    os.set_blocking(reader, True)
    with open(reader, "rb") as output:
        assert (len(output.read()), process.wait()) == (1 << 20, 0)


@pytest.mark.parametrize(
    ("command", "status", "complaint"),
    [
        ("bash -c 'exit 42'", 42, ""),
        ("bash -c 'kill -KILL $$'", 137, ""),
        ("bash -c 'sleep 300 & exit 0'", 0, ""),
        ("no-such-program", 127, "no-such-program: command not found"),
        ("'echo hi'", 127, "bash -c"),
        ("/etc/passwd", 126, "Permission denied"),
        ("", 125, "name a command"),
    ],
)
def test_status(shell, command, status, complaint):
    done = shell(f"fumehood run -- {command}")
    assert (done.returncode, bool(done.stderr)) == (status, bool(complaint))
    assert complaint in done.stderr


@pytest.mark.parametrize("name", ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "WINCH"])
def test_a_signal_reaches_the_commands_handler(start, name):
    process = start(*RUN, "bash", "-c", f"trap 'echo caught; exit 7' {name}; echo up; sleep 300 & wait")
    assert process.stdout.readline() == b"up\n"
    process.send_signal(signal.Signals[f"SIG{name}"])
    assert (process.stdout.read(), process.wait()) == (b"caught\n", 7)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_death_by_signal_is_reported_as_a_shell_would(start, number):
    process = start(*RUN, "bash", "-c", "echo up; exec sleep 300")
    process.stdout.readline()
    process.send_signal(number)
    assert (process.wait(), process.stderr.read()) == (128 + number, b"")


def test_nohup_holds(start):
    process = start("nohup", *RUN, "bash", "-c", "echo up; exec sleep 300")
    process.stdout.readline()
    process.send_signal(signal.SIGHUP)
    process.terminate()
    assert process.wait() == 128 + signal.SIGTERM


@pytest.mark.parametrize("command", [["yes"], ["head", "-c", "200000", "/dev/zero"]])
def test_a_signal_ends_it_even_when_nobody_reads(start, shell, command):
    process = start(*RUN, *command)
    process.stdout.read(1)
    if command != ["yes"]:
        eventually(lambda: '"outcome"' in shell("fumehood audit --json --action spawn").stdout)
    process.terminate()
    assert process.wait(30) == 128 + signal.SIGTERM


def test_suspending_it_suspends_the_command(start):
    watch = "until grep -q stopped /proc/$$/status; do sleep 0.01; done; touch stopped"
    process = start(*RUN, "bash", "-c", f'setsid bash -c "echo up; {watch}" & read; echo $REPLY')
    process.stdout.readline()
    process.send_signal(signal.SIGTSTP)
    assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
    eventually(Path("stopped").exists)
    process.send_signal(signal.SIGCONT)
    assert process.communicate(b"resumed\n", timeout=30)[0] == b"resumed\n"


@pytest.mark.promise("PROC-2")
def test_killing_it_ends_the_command(start, shell):
    process = start(*RUN, "flock", "lock", "bash", "-c", "echo up; sleep 300")
    process.stdout.readline()
    assert shell("flock -n lock true").returncode == 1
    process.kill()
    eventually(lambda: shell("flock -n lock true").returncode == 0)
