"""`fumehood run` at a real terminal."""

import os
import signal
import termios
from pathlib import Path

import pytest
from parts import eventually, need_program

BASH = "env PS1='inside> ' bash --norc"
WHICH = "bash -c 'for fd in 0 1 2; do [ -t $fd ] && found+=$fd; done; echo $found > terminals'"


@pytest.fixture
def bash(terminal):
    session = terminal(f"exec fumehood run -- {BASH}")
    assert "job control" not in session.expect("inside> ")
    return session


def test_an_interactive_shell(bash):
    assert bash.answer("echo $((6 * 7))é\r", "42é\r\n").count("echo") == 1
    bash.type("exit 5\r")
    assert (bash.process.wait(), bash.modes()) == (5, bash.usual)


def test_the_size_follows_the_window(terminal):
    session = terminal(
        """exec fumehood run -- bash -c "trap 'stty size' WINCH; stty size; sleep 300 & wait" """
    )
    assert session.expect("\r\n") == "31 97"
    termios.tcsetwinsize(session.master, (50, 120))
    assert session.expect("\r\n") == "50 120"


def test_keys_control_the_jobs_inside(bash):
    bash.answer("(echo $((6 * 7)); exec sed -u s/ping/pong/)\r", "42\r\n")
    bash.answer("\x1a", "Stopped")
    bash.expect("inside> ")
    bash.answer("fg\r", "pong/ )")
    bash.answer("ping!\n", "pong!")
    bash.answer("\x03", "inside> ")
    bash.answer("echo status $?\r", "status 130")
    bash.expect("inside> ")
    bash.type("\x04")
    assert bash.process.wait() == 0


@pytest.mark.parametrize("redirection", ["", "< /dev/null", "2> /dev/null", ">&2", "> >(cat)"])
def test_ctrl_c_ends_a_plain_command(terminal, redirection):
    session = terminal(f"exec fumehood run -- bash -c 'echo up; exec sleep 300' {redirection}")
    session.expect("up\r\n")
    session.type("\x03")
    assert (session.process.wait(), session.modes()) == (130, session.usual)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_the_terminal_is_restored_after_a_signal(terminal, number):
    session = terminal("exec fumehood run -- bash -c 'stty -echo; echo up; exec sleep 300'")
    session.expect("up")
    assert session.modes() != session.usual
    session.process.send_signal(number)
    assert (session.process.wait(), session.modes()) == (128 + number, session.usual)


def test_the_terminal_is_restored_before_a_limit_is_reported(terminal):
    session = terminal("exec fumehood run --timeout 0.1s -- sleep 300")
    session.expect("(limits.time = 100ms)\r\n")
    assert (session.process.wait(), session.modes()) == (124, session.usual)


def test_the_terminal_is_given_back_while_suspended(bash):
    raw = bash.modes()
    bash.process.send_signal(signal.SIGTSTP)
    os.waitpid(bash.process.pid, os.WUNTRACED)
    assert bash.modes() == bash.usual
    bash.process.send_signal(signal.SIGCONT)
    eventually(lambda: bash.modes() == raw)
    bash.answer("echo $((6 * 7))\r", "42\r\n")


def test_closing_the_window_lets_the_command_tidy_up(terminal):
    script = "trap 'echo bye; sleep 0.2; touch tidied; exit 3' HUP; echo up; sleep 300 & wait"
    session = terminal(f'exec fumehood run -- bash -c "{script}"')
    session.expect("up")
    session.master.close()
    assert (session.process.wait(), Path("tidied").exists()) == (3, True)


@pytest.mark.parametrize(("flags", "seen"), [("", "vt100 truecolor"), ("--env TERM=dumb", "dumb truecolor")])
def test_the_command_is_told_what_the_terminal_can_do(terminal, flags, seen):
    session = terminal(
        f"TERM=vt100 COLORTERM=truecolor fumehood run {flags} -- bash -c 'echo $TERM $COLORTERM'"
    )
    assert session.expect("\r\n") == seen


def test_the_terminals_description_is_there(terminal):
    assert terminal("TERM=xterm-256color fumehood run -- tput colors").expect("\r\n") == "256"


@pytest.mark.parametrize(
    ("redirection", "inside"),
    [("", "012"), ("| cat", "02"), ("< /dev/null", "12"), ("2> log", "01"), ("&> log", "0")],
)
def test_which_streams_are_terminals_inside(terminal, redirection, inside):
    assert terminal(f"fumehood run -- {WHICH} {redirection}").process.wait() == 0
    assert Path("terminals").read_text() == f"{inside}\n"


def test_redirected_streams_stay_exact_and_apart(terminal):
    session = terminal(r"printf 'a\r\n\3' | fumehood run -- bash -c 'cat >&2; echo shown' 2> log")
    assert session.expect("\r\n") == "shown"
    assert (session.process.wait(), Path("log").read_bytes()) == (0, b"a\r\n\3")


def test_typed_lines_reach_a_command_whose_output_is_redirected(terminal):
    session = terminal("fumehood run -- cat > log")
    session.type("one\rtwo\r\x04")
    assert (session.process.wait(), Path("log").read_bytes()) == (0, b"one\ntwo\n")


def test_a_background_job_leaves_the_terminal_alone(terminal):
    session = terminal("set -m; fumehood run -- bash -c 'echo up; exec sleep 300' & read; kill $!; wait $!")
    session.expect("up\r\n")
    assert session.modes() == session.usual
    session.type("\r")
    assert session.process.wait() == 128 + signal.SIGTERM


def test_a_job_brought_to_the_foreground_still_has_its_input(terminal):
    session = terminal("set -m; fumehood run -- bash -c 'echo up; sed -u s/ping/pong/' & read; fg")
    session.expect("up\r\n")
    session.answer("for the shell\rping!\r", "pong!")
    session.type("\x04")
    assert session.process.wait() == 0


def test_stderr_reaches_the_terminal_once_translated_while_stdout_is_exact(terminal):
    session = terminal("fumehood run -- bash -c 'echo out; echo err >&2' > log")
    assert session.expect("\n") == "err\r"
    assert (session.process.wait(), Path("log").read_bytes()) == (0, b"out\n")


def test_a_full_screen_editor_edits_a_file(terminal):
    need_program("vim")
    Path("notes").write_text("first line\n")
    session = terminal("TERM=xterm exec fumehood run -- vim -u NONE -N notes")
    session.expect("\x1b[?1049h")  # The alternate screen.
    session.expect("first line")
    session.answer(":echo &lines * &columns\r", str(31 * 97))
    session.answer("osecond é\x1b:wq\r", "\x1b[?1049l")
    assert (session.process.wait(), session.modes()) == (0, session.usual)
    assert (Path("notes").read_text(), os.listdir()) == ("first line\nsecond é\n", ["notes"])


def test_a_pager_reads_its_keys_from_the_terminal(terminal):
    need_program("less")
    session = terminal("TERM=xterm exec fumehood run -- bash -c 'seq -f line-%g 500 | less'")
    assert "line-31" not in session.expect("line-30")
    session.answer("G", "line-500")
    session.type("q")
    assert (session.process.wait(), session.modes()) == (0, session.usual)


TYPIST = """
import errno, fcntl, os, termios
for fd in (0, 1, 2, os.open("/dev/tty", os.O_RDWR)):
    try:
        fcntl.ioctl(fd, termios.TIOCSTI, b"x")
    except OSError as error:
        print(errno.errorcode[error.errno], end=" ")
print()
"""


def test_the_command_cannot_type_into_the_terminal(terminal):
    Path("typist.py").write_text(TYPIST)
    session = terminal('fumehood run -- python typist.py; echo over; read; echo "got <$REPLY>"')
    assert session.expect("over").split() == ["EPERM"] * 4
    session.answer("mine\r", "got <mine>")


def test_dev_tty_is_the_commands_own(terminal):
    session = terminal("fumehood run -- bash -c 'stty -F /dev/tty rows 7; stty size; ls -m /dev/pts'")
    assert (session.expect("\r\n"), session.expect("\r\n")) == ("7 97", "0, ptmx")
    assert (session.process.wait(), termios.tcgetwinsize(session.master)) == (0, (31, 97))


def test_without_a_terminal_of_its_own_the_command_has_no_dev_tty(terminal):
    line = "bash -c 'echo reached > /dev/tty' < /dev/null &> log"
    assert terminal(line).expect("\r\n") == "reached"
    assert terminal(f"fumehood run -- {line}").process.wait() == 1
    assert "No such device" in Path("log").read_text()


PROMPTER = """
from fumehood.cli import main
main(["run", "--", "true"])
try:
    while True:
        print(input("ready? ").upper())
except KeyboardInterrupt:
    print("interrupted")
"""


def test_a_prompt_that_follows_the_command_gets_every_key(terminal):
    Path("prompter.py").write_text(PROMPTER)
    session = terminal("exec python prompter.py")
    for word in ("one", "two", "three"):
        session.expect("ready? ")
        session.answer(f"{word}\r", word.upper())
    session.expect("ready? ")
    # Python misses a signal that comes between its prompt and its read.
    eventually(lambda: "sleeping" in Path(f"/proc/{session.process.pid}/status").read_text())
    session.answer("\x03", "interrupted")
