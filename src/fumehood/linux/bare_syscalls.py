"""What else must be closed when there are no namespaces: all that Landlock leaves open.

These filters stack on those of `syscalls`. A call that can be judged by its numbers is refused outright. One
that depends on which file or process it means is referred to the sandbox's warden.
"""

from errno import EACCES, ENOSYS, ENOTTY, EOPNOTSUPP, EPERM
from os import O_NOFOLLOW

from fumehood.linux import syscalls
from fumehood.linux.syscalls import REFERRED, Refusal, Test, differs, equals, has_bits

ALLOWED = syscalls.ALLOWED


def masked(argument: int, mask: int, value: int) -> Test:
    return argument, 7, mask, value


_UNIX, _DGRAM, _RAW, _SEQPACKET = 1, 2, 3, 5
_ACCESS, _RDWR, _CREAT_EXCL, _TRUNC = 0o3, 0o2, 0o300, 0o1000

_CWD = 0xFFFFFF9C
_IPC = """mq_getsetattr mq_notify mq_open mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv msgsnd
    semctl semget semop semtimedop shmat shmctl shmdt shmget"""
_ATTRIBUTES = """fremovexattr fsetxattr getxattr lgetxattr listxattr llistxattr lremovexattr lsetxattr
    removexattr setxattr"""
_SCHEDULING = "prlimit64 sched_setaffinity sched_setattr sched_setparam sched_setscheduler"
_DATAGRAMS = "A datagram can be sent to any address, with no connect."
_NEITHER = "Landlock lets any file be opened for neither reading nor writing, which is enough for an ioctl."
_TRUNCATION = "Before ABI 3, Landlock lets a file that is opened for reading be emptied."

CLOSED = [
    Refusal("socket socketpair", EACCES, differs(0, _UNIX), why="The network and loopback are the host's."),
    *(Refusal("socket socketpair", EACCES, masked(1, 0xF, kind), why=_DATAGRAMS) for kind in (_DGRAM, _RAW)),
    Refusal("socket", EACCES, masked(1, 0xF, _SEQPACKET), why="The warden makes only stream sockets."),
    Refusal(_IPC, ENOSYS, why="These objects are the host's."),
    Refusal(_ATTRIBUTES, EOPNOTSUPP, why="Landlock does not govern extended attributes."),
    Refusal("fchmodat2 futimesat utime utimes", ENOSYS, why="The warden serves their plainer forms."),
    *(
        Refusal("ioctl", ENOTTY, masked(1, bit, ~0x5400 & bit), why="Others change files opened for reading.")
        for bit in (1 << shift for shift in range(8, 16))  # Only the type of terminals and FIONREAD is left.
    ),
    *(
        Refusal(name, EACCES, masked(flags, mask, value), why=why)
        for name, flags in (("open", 1), ("openat", 2))
        for mask, value, why in ((_ACCESS | _TRUNC, _TRUNC, _TRUNCATION), (_ACCESS, _ACCESS, _NEITHER))
    ),
    Refusal("ptrace process_vm_readv process_vm_writev", EPERM, why="The supervisor shares the domain."),
    Refusal("fcntl", EPERM, equals(1, 1024), why="F_SETLEASE could make the warden wait."),
    Refusal("setpriority", EPERM, differs(0, 0), why="A user's or a group's priority is the host's."),
    Refusal("ioprio_set", EPERM, differs(0, 1), why="A user's or a group's priority is the host's."),
]

_SHARED_MEMORY = "The C library keeps semaphores in /dev/shm, which is the host's."
TO_THE_WARDEN = [
    Refusal("seccomp", EPERM, has_bits(1, 8), why="A listener of its own could stand in for a dead warden."),
    Refusal("chmod fchmod fchmodat chown fchown fchownat lchown", REFERRED, why="Landlock ignores modes."),
    Refusal("utimensat truncate", REFERRED, why="Landlock ignores times, and before ABI 3 lengths."),
    Refusal("bind connect", REFERRED, why="Landlock ignores where a Unix socket leads."),
    Refusal(_SCHEDULING, REFERRED, differs(0, 0), why="They reach any process of the same user."),
    Refusal(
        "setpriority ioprio_set", REFERRED, differs(1, 0), why="They reach any process of the same user."
    ),
    Refusal("ioctl", REFERRED, equals(1, 0x5441), why="TIOCGPTPEER opens a file in the host's /dev/pts."),
    Refusal("link unlink", REFERRED, why=_SHARED_MEMORY),
    Refusal("linkat unlinkat", REFERRED, equals(0, _CWD), why=_SHARED_MEMORY),
    *(
        Refusal(
            "openat", REFERRED, equals(0, _CWD), masked(2, _ACCESS | bits, _RDWR | bits), why=_SHARED_MEMORY
        )
        for bits in (_CREAT_EXCL, O_NOFOLLOW)
    ),
]

_UNSCOPED = "Before ABI 6, Landlock lets a signal out."
SIGNALS = [
    Refusal("kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo", REFERRED, why=_UNSCOPED),
    Refusal("pidfd_send_signal", ENOSYS, why=_UNSCOPED),
    *(Refusal("fcntl", EPERM, equals(1, command), why=_UNSCOPED) for command in (8, 15)),  # F_SETOWN and _EX
]

REFUSALS = syscalls.REFUSALS | {
    "closed": CLOSED,
    "referred": TO_THE_WARDEN,
    "referred with signals": TO_THE_WARDEN + SIGNALS,  # A process can have only one listener.
}
