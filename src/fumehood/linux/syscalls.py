"""Which system calls a sandbox may make: the rules as data, each refusal with its reason.

Filters stack, and the strictest answer wins. The template attaches the allow list and `EVERYWHERE` once.
Each sandbox adds `CONFINED` when its set-up is done. A call that is not listed answers ENOSYS, as on an
older kernel, so programs fall back by themselves. That covers io_uring (ring operations never meet a
filter), keyrings, bpf, perf_event_open, userfaultfd, modules, and clone3 (a filter cannot read its flags).
"""

from errno import EAFNOSUPPORT, ENOSYS, EOPNOTSUPP, EPERM

from fumehood.linux import calls

_ALLOWED = {
    "files": """access chdir chmod chown close close_range copy_file_range creat dup dup2 dup3 faccessat
        faccessat2 fadvise64 fallocate fchdir fchmod fchmodat fchmodat2 fchown fchownat fcntl fdatasync
        flock fstat fstatfs fsync ftruncate futimesat getcwd getdents getdents64 ioctl lchown link linkat
        lseek lstat mkdir mkdirat mknod mknodat newfstatat open openat pipe pipe2 pread64 preadv preadv2
        pwrite64 pwritev pwritev2 read readahead readlink readlinkat readv rename renameat renameat2 rmdir
        sendfile splice stat statfs statx symlink symlinkat sync sync_file_range syncfs tee truncate umask
        unlink unlinkat utime utimensat utimes write writev""",
    "attributes": """fgetxattr flistxattr fremovexattr fsetxattr getxattr lgetxattr listxattr llistxattr
        lremovexattr lsetxattr removexattr setxattr""",
    "events": """epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2
        inotify_add_watch inotify_init inotify_init1 inotify_rm_watch io_cancel io_destroy io_getevents
        io_setup io_submit poll ppoll pselect6 select""",
    "memory": """brk get_mempolicy madvise map_shadow_stack mbind membarrier memfd_create mincore mlock
        mlock2 mlockall mmap mprotect mremap mseal msync munlock munlockall munmap pkey_alloc pkey_free
        pkey_mprotect set_mempolicy""",
    "processes": """arch_prctl clone execve execveat exit exit_group fork futex futex_waitv get_robust_list
        getpgid getpgrp getpid getppid getsid gettid pidfd_open prctl restart_syscall rseq set_robust_list
        set_tid_address setpgid setsid vfork wait4 waitid""",
    "debuggers, which reach only the sandbox's own processes": "process_vm_readv process_vm_writev ptrace",
    "further confinement": "landlock_add_rule landlock_create_ruleset landlock_restrict_self seccomp",
    "identity": """capget capset getegid geteuid getgid getgroups getresgid getresuid getuid setfsgid
        setfsuid setgid setgroups setregid setresgid setresuid setreuid setuid""",
    "scheduling": """getcpu getpriority getrlimit getrusage ioprio_get ioprio_set prlimit64
        sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr sched_getparam
        sched_getscheduler sched_rr_get_interval sched_setaffinity sched_setattr sched_setparam
        sched_setscheduler sched_yield setpriority setrlimit""",
    "signals": """kill pause pidfd_send_signal rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo
        rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo sigaltstack signalfd signalfd4 tgkill
        tkill""",
    "time": """alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday nanosleep setitimer
        time timer_create timer_delete timer_getoverrun timer_gettime timer_settime timerfd_create
        timerfd_gettime timerfd_settime times""",
    "sockets": """accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg
        recvmsg sendmmsg sendmsg sendto setsockopt shutdown socket socketpair""",
    "the sandbox's own IPC namespace": """mq_getsetattr mq_notify mq_open mq_timedreceive mq_timedsend
        mq_unlink msgctl msgget msgrcv msgsnd semctl semget semop semtimedop shmat shmctl shmdt shmget""",
    "facts": "getrandom sysinfo uname",
}
_SET_UP = "mount mount_setattr move_mount open_tree pivot_root sethostname setns umount2 unshare"
ALLOWED = " ".join([*_ALLOWED.values(), _SET_UP, "openat2"]).split()

Test = tuple[int, int, int, int]
"""An argument's position, then libseccomp's operator and its two operands."""


def has_bits(argument: int, bits: int) -> Test:
    return argument, 7, bits, bits


def equals(argument: int, value: int) -> Test:
    """The kernel reads only the low 32 bits of these arguments, so the filter must too."""
    return argument, 7, 0xFFFFFFFF, value


def differs(argument: int, value: int) -> Test:
    return argument, 1, value, 0


def exceeds(argument: int, value: int) -> Test:
    return argument, 6, value, 0


REFERRED = 0
"""In place of an error: a process outside answers."""


class Refusal:
    """Answer these calls with this error, when all the tests hold."""

    def __init__(self, names: str, error: int, *tests: Test, why: str) -> None:
        self.names, self.error, self.tests, self.why = names.split(), error, tests, why


def _mode_bit(bit: int, why: str) -> list[Refusal]:
    creating = (0o100, 0o20000000)  # O_CREAT and O_TMPFILE: otherwise the mode is whatever a register held.
    return [
        Refusal("chmod fchmod creat mknod", EPERM, has_bits(1, bit), why=why),
        Refusal("fchmodat fchmodat2 mknodat", EPERM, has_bits(2, bit), why=why),
        *(Refusal("open", EPERM, has_bits(1, flag), has_bits(2, bit), why=why) for flag in creating),
        *(Refusal("openat", EPERM, has_bits(2, flag), has_bits(3, bit), why=why) for flag in creating),
    ]


_UNIX, _INET, _INET6, _NETLINK = 1, 2, 10, 16
_FAMILIES = "Other families are little-used kernel code, and AF_VSOCK ignores network namespaces."
_ALLOCATION = "Space kept past the end of a file escapes the file size limit."
_NAMESPACES = [value for name, value in vars(calls).items() if name.startswith("CLONE_NEW")]

EVERYWHERE = [
    Refusal("ioctl", EPERM, equals(1, 0x5412), why="TIOCSTI types into a terminal."),
    Refusal("ioctl", EPERM, equals(1, 0x541C), why="TIOCLINUX pastes into a console."),
    Refusal("socket socketpair", EAFNOSUPPORT, exceeds(0, _NETLINK), why=_FAMILIES),
    *(
        Refusal("socket socketpair", EAFNOSUPPORT, equals(0, family), why=_FAMILIES)
        for family in range(_NETLINK)
        if family not in (_UNIX, _INET, _INET6)
    ),
    Refusal("socket", EAFNOSUPPORT, equals(0, _NETLINK), differs(2, 0), why="Only routes need netlink."),
    Refusal("fallocate", EOPNOTSUPP, exceeds(1, 3), why=_ALLOCATION),
    Refusal("fallocate", EOPNOTSUPP, equals(1, 1), why=_ALLOCATION),
    *(
        Refusal("ioctl", EOPNOTSUPP, equals(1, request), why=_ALLOCATION)
        for request in (0x40305828, 0x4030582A, 0x40305839)  # FS_IOC_RESVSP, _RESVSP64 and _ZERO_RANGE
    ),
    *_mode_bit(0o4000, "A set-user-id file in a workspace would hand the caller's identity to others."),
]

CONFINED = [
    Refusal(_SET_UP, EPERM, why="Only the set-up makes namespaces and mounts."),
    Refusal("openat2", ENOSYS, why="A filter cannot read the mode that it is given."),
    *(
        Refusal("clone", EPERM, has_bits(0, flag), why="A namespace opens kernel code.")
        for flag in _NAMESPACES
    ),
    Refusal("prlimit64", EPERM, equals(0, 1), why="The limits of the supervisor are not the workload's."),
]

FOR_ROOT = _mode_bit(0o2000, "In root's workspace a set-group-id file would hand out root's group.")

WATCHED_MEMORY = [
    Refusal("memfd_create", ENOSYS, why="Without a cgroup its pages are counted nowhere."),
    Refusal("shmget", ENOSYS, exceeds(1, 1 << 16), why="Without a cgroup its pages are counted nowhere."),
]

PINNED_CPUS = [Refusal("sched_setaffinity", EPERM, why="Without a cgroup, affinity is the CPU limit.")]

EGRESS = [Refusal("connect", REFERRED, why="The caller leads the admitted ones to its proxy.")]

REFUSALS = {
    "egress": EGRESS,
    "everywhere": EVERYWHERE,
    "confined": CONFINED,
    "for root": FOR_ROOT,
    "watched memory": WATCHED_MEMORY,
    "pinned cpus": PINNED_CPUS,
}
