"""Programs whose job is to run the rest of their arguments, and how to find where that rest starts."""

from typing import NamedTuple

from fumehood.gate.commands.model import Argv, Word


class Wrapper(NamedTuple):
    flags: str = ""
    """The short options that take no value. One that is in no list makes the wrapper opaque."""
    valued: str = ""
    long: str = ""
    """The long options that take a value."""
    operands: int = 0
    """How many stand before the command."""
    script: tuple[str, ...] = ()
    """The options whose value is a line for a shell."""
    joins: bool = False
    """Whether it hands its words to a shell as one line."""
    inert: str = ""
    """The short options with which it runs nothing."""
    attached: str = ""
    """The short options whose value, if any, is in the same word."""


_C = ("c", "command")
_USER = Wrapper("flmpP", "cgGsuw", "command group supp-group shell user", 1, _C)
WRAPPERS = {
    "env": Wrapper("i0v", "uCSaP", "unset chdir split-string argv0"),
    "sudo": Wrapper(
        "AbBEHiknNPSs",
        "CDghpRrtTuU",
        "close-from chdir group host prompt chroot role type command-timeout user other-user",
        inert="lvVKe",
    ),
    "doas": Wrapper("ns", "uC"),
    "pkexec": Wrapper(long="user"),
    "su": _USER,
    "runuser": _USER,
    "sg": Wrapper("", "c", operands=1, script=_C, joins=True),
    "command": Wrapper("p", inert="vV"),
    "exec": Wrapper("cl", "a"),
    "time": Wrapper("apqv", "fo", "format output"),
    "timeout": Wrapper("fpv", "ks", "kill-after signal", 1),
    "nice": Wrapper("0123456789", "n", "adjustment"),
    "ionice": Wrapper("t", "cn", "class classdata", inert="pPu"),
    "chrt": Wrapper("abdfioRrv", "TPD", operands=1, inert="pm"),
    "taskset": Wrapper("ac", operands=1, inert="p"),
    "stdbuf": Wrapper("", "ioe", "input output error"),
    "setsid": Wrapper("cfw"),
    "setpriv": Wrapper(long="reuid regid groups inh-caps bounding-set"),
    "flock": Wrapper("sxeunoF", "wEc", "timeout wait conflict-exit-code command", 1, _C),
    "chroot": Wrapper(long="userspec groups", operands=1),
    "unshare": Wrapper("mUuinpCTfrc", "RwSG", "root wd setuid setgid map-user map-group propagation"),
    "nsenter": Wrapper("amuinpUCTrwF", "tSG", "target setuid setgid"),
    "strace": Wrapper("cCdDfFiqrtTvwxyz", "abeEIoOpPsSuX", "output trace"),
    "ltrace": Wrapper("cCfiLrStT", "aelnopsux", "output"),
    "systemd-run": Wrapper("dGPqrSt", "EHMpu", "unit property setenv uid gid"),
    "script": Wrapper("aefq", "cEIOBTm", "command", 1, _C),
    "watch": Wrapper("bcCegprtwx", "nq", "interval equexit", joins=True, attached="d"),
    "xargs": Wrapper(
        "0oprtx",
        "adEILnPsJR",
        "arg-file delimiter max-args max-procs max-chars process-slot-var",
        attached="eil",
    ),
    "parallel": Wrapper("0kmqruvX", "aCdIjLnNPS", "jobs colsep delimiter arg-file max-args", joins=True),
    "ssh": Wrapper("46AaCfGgKkMNnqsTtVvXxYy", "BbcDEeFIiJLlmOopQRSWw", operands=1, joins=True),
    "sshpass": Wrapper("ev", "fdpP"),
    "xvfb-run": Wrapper("al", "efnpsw"),
    "caffeinate": Wrapper("dimsu", "tw"),
    "eval": Wrapper(joins=True),
    **dict.fromkeys(
        (
            *(
                "nohup",
                "builtin",
                "coproc",
                "busybox",
                "toybox",
                "fakeroot",
                "unbuffer",
                "chronic",
                "prlimit",
            ),
            *("valgrind", "eatmydata", "torsocks", "proxychains", "proxychains4", "firejail", "run0"),
        ),
        Wrapper(),
    ),
}
_LONG_FLAGS = (
    "ignore-environment null verbose foreground preserve-status no-run-if-empty interactive exit replace"
    " portability quiet non-interactive login fork wait nonblock exclusive shared no-title help version"
)


class Unwrapped(NamedTuple):
    options: list[tuple[str, Word]]
    rest: Argv
    doubt: Word | None
    """A word that may have moved the start of the command."""


def unwrap(wrapper: Wrapper, argv: Argv) -> Unwrapped:
    options: list[tuple[str, Word]] = []
    at, operands, doubt, is_open = 1, wrapper.operands, None, True
    while at < len(argv):
        word = argv[at]
        if is_open and word.text.startswith("-"):
            is_open = word.text != "--"
            found, is_known = _options(wrapper, word)
            for name, value in found:
                if value is None:
                    value = argv[at] if (at := at + 1) < len(argv) else Word("")
                    is_known &= value.is_single
                options.append((name, value))
            doubt = doubt or (None if is_known and word.known else word)
        elif operands:
            operands -= 1
            doubt = doubt or (None if word.known else word)
        else:
            break
        at += 1
    return Unwrapped(options, argv[at:], doubt)


def _options(wrapper: Wrapper, word: Word) -> tuple[list[tuple[str, Word | None]], bool]:
    """Each with its value, or None if that is the next word; and whether all of them are known."""
    if word.text in ("-", "--"):
        return [], True
    if word.text.startswith("--"):
        name, equals, _ = word.text[2:].partition("=")
        full = next((long for long in wrapper.long.split() if long.startswith(name)), None)
        value = word.after(len(name) + 3) if equals else None if full else Word("")
        return [(full or name, value)], bool(full) or name in _LONG_FLAGS.split()
    found: list[tuple[str, Word | None]] = []
    is_known = True
    for at, letter in enumerate(word.text[1:64], 2):
        if letter in wrapper.valued + wrapper.attached:
            is_next = at == len(word.text) and letter in wrapper.valued
            return [*found, (letter, None if is_next else word.after(at))], is_known
        found.append((letter, Word("")))
        is_known &= letter in wrapper.flags + wrapper.inert
    return found, is_known and len(word.text) <= 64
