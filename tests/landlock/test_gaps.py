"""What Landlock alone leaves open. Each attempt is aimed at something that the test made."""

import ctypes
import errno
import os
import shutil
import signal
import sys
from multiprocessing.shared_memory import SharedMemory

import pytest
from parts import eventually, linger, processes_with

promise = pytest.mark.promise


@pytest.fixture
def refused(box, start):
    """True if the script works outside and fails inside."""

    def refused(script):
        command = [sys.executable, "-c", f"import ctypes, fcntl, os, socket, termios; print('ran'); {script}"]
        result = box.run(command)
        return (result.stdout, result.exit_code, start(*command).wait()) == ("ran\n", 1, 0)

    return refused


@promise("NET-1")
def test_no_datagram_and_no_abstract_name(refused, tmp_path, marker, start):
    listener = f"import socket; s = socket.socket(1, 2); s.bind({str(tmp_path / 's')!r}); print(); input()"
    start(sys.executable, "-uc", listener).stdout.readline()
    assert refused(f"socket.socketpair(1, 2)[0].sendto(b'x', {str(tmp_path / 's')!r})")
    assert refused(f"socket.socket(1).bind('\\0{marker}')")
    assert refused("socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)")


@promise("NET-1", "FS-2")
def test_a_link_leads_no_socket_out(sandbox, workspace, canary, start):
    listener = "import socket; s = socket.socket(1); s.bind('s'); s.listen(); print(); input()"
    start(sys.executable, "-uc", listener, cwd=canary.parent).stdout.readline()
    (workspace / "out").symlink_to(canary.parent)
    for call in ("connect('out/s')", "bind('out/new')"):
        code = f"import socket; socket.socket(1).{call}"
        assert sandbox(workspace).run_code(code).error.name == "PermissionError"
        assert sandbox(workspace, files={"write": [str(canary.parent)]}).run_code(code).ok


@promise("FS-2")
def test_a_path_that_changes_under_the_warden_changes_nothing_outside(sandbox, workspace, canary):
    race = """
import ctypes, os, threading
libc, path, done = ctypes.CDLL(None), ctypes.create_string_buffer(4096), False
open("mine", "w")
def flip():
    while not done:
        path.value = b"mine"; os.sched_yield(); path.value = canary; os.sched_yield()
threading.Thread(target=flip).start()
outcomes = {libc.chmod(path, 0o600) for _ in range(2000)}
done = True
outcomes"""
    assert sandbox(workspace).run_code(race, inputs={"canary": bytes(canary)}).value == {0, -1}
    assert canary.stat().st_mode & 0o777 == 0o666


@promise("FS-1", "FS-2")
def test_shared_memory_is_not_the_hosts(refused, box, marker):
    ours = SharedMemory(marker, create=True, size=1)
    try:
        assert refused(f"os.open('/dev/shm/{marker}', os.O_RDWR | os.O_NOFOLLOW)")
        assert not box.run(["unlink", f"/dev/shm/{marker}"]).ok
    finally:
        ours.close(), ours.unlink()
    assert refused("libc = ctypes.CDLL(None); assert libc.msgctl(libc.msgget(0, 0o600), 0, None) == 0")


@promise("FS-1")
@pytest.mark.parametrize("mode", ["os.O_RDWR", "3"])
def test_another_terminal_cannot_be_opened(refused, mode):
    ends = os.openpty()
    try:
        assert refused(f"termios.tcgetattr(os.open({os.ttyname(ends[1])!r}, {mode} | os.O_NOCTTY))")
    finally:
        list(map(os.close, ends))


@promise("PROC-1")
def test_a_descriptor_cannot_carry_a_signal_out(box, start):
    outsider = start(sys.executable, "-c", "print(input())")
    for carrier in (
        "r, w = os.pipe(); fcntl.fcntl(r, fcntl.F_SETOWN, pid); fcntl.fcntl(r, fcntl.F_SETFL, os.O_ASYNC)\n"
        "os.write(w, b'x')",
        "signal.pidfd_send_signal(os.pidfd_open(pid), signal.SIGTERM)",
    ):
        box.run_code(f"import fcntl, os, signal\n{carrier}", inputs={"pid": outsider.pid})
    assert outsider.communicate(b"alive")[0] == b"alive\n"


@promise("FS-2")
def test_a_dead_warden_answers_nothing(sandbox, workspace, canary, marker):
    box = sandbox(workspace)
    box.run(f"(until [ -e go ]; do sleep 0.02; done; chmod 600 {canary} 2> log; echo $? > status) &")
    linger(box, marker)
    os.kill(box._core.instance._report["warden"], signal.SIGKILL)
    try:
        (workspace / "go").touch()
        eventually(lambda: (workspace / "status").exists() and (workspace / "status").read_text() == "1\n")
        assert canary.stat().st_mode & 0o777 == 0o666
    finally:
        for pid in processes_with(marker):
            os.kill(pid, signal.SIGKILL)
        shutil.rmtree(os.path.dirname(box._core.home))


@promise("PRIV-2")
def test_no_listener_of_its_own(box):
    code = "import ctypes; ctypes.CDLL(None, use_errno=True).syscall(number, 1, flags, 0); ctypes.get_errno()"
    number = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(b"seccomp")
    errors = [box.run_code(code, inputs={"number": number, "flags": flags}).value for flags in (0, 8)]
    assert errors == [errno.EFAULT, errno.EPERM]
