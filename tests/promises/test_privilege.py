import ctypes
import errno
import platform

import pytest
from parts import linger, need, processes_with

promise = pytest.mark.promise


def status(pid):
    with open(f"/proc/{pid}/status") as file:
        return dict(line.strip("\n").split(":\t", 1) for line in file if ":\t" in line)


@promise("PRIV-1")
def test_no_capabilities_and_no_way_to_gain_any(box, kind, marker):
    linger(box, marker)
    workload = status(*processes_with(marker))
    sets = ["Inh", "Prm", "Eff", "Amb", *["Bnd"] * (kind == "native")]  # Only root can empty that one.
    for found in (workload, status(workload["PPid"])):
        assert {int(found[f"Cap{name}"], 16) for name in sets} == {0}
        assert (found["NoNewPrivs"], found["Seccomp"]) == ("1", "2")


@promise("PRIV-3")
@pytest.mark.root
def test_roots_workload_is_not_root_on_the_host(sandbox, workspace, marker):
    box = sandbox(workspace=workspace)
    linger(box, marker)
    found = status(*processes_with(marker))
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
        also = errno.EACCES if name == "socket" else error  # Where every family is refused.
        assert box.run_code(CALL, inputs={"words": words}).value in (error, also), name
    assert told_apart >= 6  # A host may lack some of these calls, or filter them itself.


@promise("PRIV-2")
def test_a_call_of_another_abi_is_fatal(box):
    need(platform.machine() == "x86_64", "x86-64")
    getpid = 39
    assert box.run_code(CALL, inputs={"words": [getpid]}).value is False
    assert box.run_code(CALL, inputs={"words": [getpid | 0x40000000]}).exit_code == 128 + 31


@promise("PRIV-1")
@pytest.mark.native
def test_kernel_settings_are_read_only(box):
    assert box.run("cat /proc/sys/user/max_user_namespaces").stdout == "0\n"
    assert box.run_code("import os; os.statvfs('/proc/sys').f_flag & os.ST_RDONLY").value
    for path in ("/proc/sys/kernel/hostname", "/proc/sys/user/max_user_namespaces"):
        assert not box.run(f"true >> {path}").ok
    assert not box.run("ls /sys/fs/cgroup").ok
