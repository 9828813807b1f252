import ctypes
import errno
import platform

import pytest
from parts import linger, need, processes_with

promise = pytest.mark.promise


def status(text):
    return dict(line.split(":\t", 1) for line in text.splitlines() if ":\t" in line)


@promise("PRIV-1")
@pytest.mark.parametrize("pid", ["self", "1"])
def test_no_capabilities_and_no_way_to_gain_any(box, pid):
    found = status(box.run(["cat", f"/proc/{pid}/status"]).stdout)
    assert {int(found[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
    assert (found["NoNewPrivs"], found["Seccomp"]) == ("1", "2")


@promise("PRIV-1")
@pytest.mark.root
def test_roots_workload_is_not_root_on_the_host(sandbox, workspace, marker):
    box = sandbox(workspace=workspace)
    linger(box, marker)
    (pid,) = processes_with(marker)
    with open(f"/proc/{pid}/status") as file:
        found = status(file.read())
    assert "0" not in f"{found['Uid']} {found['Gid']} {found['Groups']}".split()
    assert box.run("touch tool").ok and not box.run("chmod 2755 tool").ok


CALL = """
import ctypes
libc = ctypes.CDLL(None, use_errno=True)
libc.syscall(*map(ctypes.c_long, words)) == -1 and ctypes.get_errno()
"""
# Each is given arguments that the kernel would refuse too, with another error, so it is harmless anywhere.
REFUSED = [
    ("io_uring_setup", (0, 0), errno.ENOSYS),
    ("keyctl", (-1,), errno.ENOSYS),
    ("add_key", (0, 0, 0), errno.ENOSYS),
    ("bpf", (-1, 0, 0), errno.ENOSYS),
    ("perf_event_open", (0, 0, 0, 0, -1), errno.ENOSYS),
    ("userfaultfd", (-1,), errno.ENOSYS),
    ("clone3", (0, 0), errno.ENOSYS),
    ("name_to_handle_at", (-1, 0, 0, 0, -1), errno.ENOSYS),
    ("clone", (0x10000000 | 0x200,), errno.EPERM),
    ("unshare", (-1,), errno.EPERM),
    ("setns", (-1, 0), errno.EPERM),
    ("mount", (1, 1, 1, 0, 0), errno.EPERM),
    ("ioctl", (-1, 0x5412), errno.EPERM),
    ("ioctl", (-1, 0x5412 | 1 << 32), errno.EPERM),
    ("ioctl", (-1, 0x541C), errno.EPERM),
    ("socket", (40, -1, 0), errno.EAFNOSUPPORT),
    ("socket", (17, -1, 0), errno.EAFNOSUPPORT),
    ("socket", (16, -1, 12), errno.EAFNOSUPPORT),
]


@promise("PRIV-2")
def test_refused_calls_never_reach_the_kernel(box):
    number_of = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name
    libc = ctypes.CDLL(None, use_errno=True)
    told_apart = 0
    for name, arguments, error in REFUSED:
        words = (number_of(name.encode()), *arguments)
        assert libc.syscall(*map(ctypes.c_long, words)) == -1
        told_apart += ctypes.get_errno() != error
        assert box.run_code(CALL, inputs={"words": words}).value == error, name
    assert told_apart >= 8  # A host may lack some of these calls, or filter them itself.


@promise("PRIV-2")
def test_a_call_of_another_abi_is_fatal(box):
    need(platform.machine() == "x86_64", "x86-64")
    getpid = 39
    assert box.run_code(CALL, inputs={"words": [getpid]}).value is False
    assert box.run_code(CALL, inputs={"words": [getpid | 0x40000000]}).exit_code == 128 + 31


@promise("PRIV-1")
def test_kernel_settings_are_read_only(box):
    assert box.run("cat /proc/sys/user/max_user_namespaces").stdout == "0\n"
    assert box.run_code("import os; os.statvfs('/proc/sys').f_flag & os.ST_RDONLY").value
    for path in ("/proc/sys/kernel/hostname", "/proc/sys/user/max_user_namespaces"):
        assert not box.run(f"true >> {path}").ok
    assert not box.run("ls /sys/fs/cgroup").ok
