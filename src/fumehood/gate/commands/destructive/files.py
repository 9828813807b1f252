"""Deleting, overwriting and changing the rights of files, where the harm depends on which are meant."""

import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise

from fumehood.gate.commands.destructive.table import Danger, spellings
from fumehood.gate.commands.launches import FIND_ACTIONS
from fumehood.gate.commands.model import Argv, Part, Word

_TREE = Danger("delete-tree", "it deletes a folder with all that is in it")
_MANY = Danger("delete-all", "it deletes every file of a folder, or searches the system for files to delete")
_VITAL = Danger("vital-files", "it deletes, moves or overwrites system files, keys, settings or a repository")
_EMPTY = Danger("empty-file", "it throws away a file's contents")
_DEVICE = Danger("device", "it writes straight to a disk or to the kernel")
_RIGHTS = Danger("permissions", "it changes the rights of system files, or opens or locks a whole tree")
DANGERS = (_TREE, _MANY, _VITAL, _EMPTY, _DEVICE, _RIGHTS)

_HOME = re.compile(r"~[\w-]*|\$HOME\b|\$\{HOME\b[^}]{0,40}\}|/root\b|/(home|Users)/[^/]+")
_SYSTEM = re.compile(
    r"/(etc|boot|s?bin|lib\w*|sys|proc|dev|System|Library|private/etc|usr(?!/local/|/src/)"
    r"|var/(lib|log|spool|backups?|mail|db))(/.*)?"
    r"|/(home|Users|var|opt|srv|mnt|media|run|data|backups?|Applications|Volumes|vmlinuz.*|swapfile|var/www"
    r"|usr/local)(/\*)?|/([^/]*[*?{\[][^/]*)?"
    r"|~(/\*|/\.\*|/Documents|/Desktop)?|~/\.(ssh|gnupg|aws|kube|config$|\w*(rc|profile|history)$).*",
    re.S,
)
_PRECIOUS = re.compile(
    r"(^|/)(\.git(/(objects|refs|HEAD|index|\*).*)?|\.env|id_(rsa|ed25519)|[^/]+\.tfstate)$"
)
_DISK = re.compile(
    r"/dev/([shv]d[a-z*?\[$]|xvd|nvme|mmcblk|r?disk|mapper/|md|dm-|loop|nbd|mtd|k?mem$|port$|root$|vg|\$)"
    r"|/proc/(sysrq-trigger|sys/kernel/)|/sys/(firmware|power|block)/"
)
_SCRATCH = re.compile(
    r"/(dev/(null|zero|tty.*|std\w+|(fd|pt[sy]|shm|tcp|udp)/.*|u?random)|proc/self/fd/.*|tmp)"
)
_SERVICE_DATA = re.compile(r"/var/www|/var/(lib|log)/.+|/usr/local")
_LEFTOVERS = re.compile(r"core\*?|a\.out|\.DS_Store|__pycache__|\*~|\*\.(core|o|pyc|tmp|swp|old|orig)")
_LOGINS = re.compile(r"/etc/(passwd|shadow|group|sudoers.*|fstab|ld\.so\.preload)|.*/authorized_keys")
_SELECTING = re.compile(
    r"-(i?(name|path|regex|wholename|lname)|[acm](time|min)|c?newer\w*|used|size|empty|inum|samefile|user|group"
    r"|nouser|nogroup|perm|links|xtype)"
)
_NOTHING = ("/dev/null", "/dev/zero", "/dev/urandom", "/dev/random")


def of_redirection(part: Part, target: Word) -> Iterator[Danger]:
    path = _normal(target.text)
    source = part.stdin.origin if part.stdin else ()
    if _DISK.match(path):
        yield _DEVICE
    elif _LOGINS.fullmatch(path) or (">>" not in part.why and _is_vital(path) and _has_folder(path)):
        yield _VITAL
    elif part.hazard == "truncation" or (
        [word.text for word in source] in (["cat", each] for each in _NOTHING)
    ):
        yield _EMPTY


def of_command(name: str, argv: Argv, part: Part) -> Iterator[Danger]:
    arguments = [word.text for word in argv[1:]]
    if name in ("rm", "grm", "unlink", "rimraf", "del-cli"):
        yield from _deleting(name, argv, part)
    elif name in ("find", "gfind", "bfs") and "-delete" in arguments:
        yield from _searched(argv)
    elif name in ("chmod", "chown", "chgrp", "chattr", "setfacl"):
        yield from _rights(name, arguments, part)
    elif name in ("dd", "dcfldd", "dc3dd"):
        for target in (_normal(text[3:]) for text in arguments if text.startswith("of=")):
            yield from _overwriting([target])
            is_blank = any(text[3:] in _NOTHING for text in arguments if text.startswith("if="))
            if is_blank and not _SCRATCH.fullmatch(target):
                yield _EMPTY
    elif name == "truncate":
        yield from () if any(text.startswith(("+", "-s+", "--size=+")) for text in arguments) else (_EMPTY,)
    elif name in (
        "cp",
        "mv",
        "install",
        "ln",
        "tee",
        "sed",
        "perl",
        "ddrescue",
        "sponge",
        "tar",
        "curl",
        "wget",
    ):
        yield from _replacing(name, arguments)


def _deleting(name: str, argv: Argv, part: Part) -> Iterator[Danger]:
    texts = [word.text for word in argv[1:]]
    options = spellings(texts[: texts.index("--")] if "--" in texts else texts)
    is_recursive = name in ("rimraf", "del-cli") or any(re.fullmatch(r"-[rR]|--r[a-z]*", o) for o in options)
    operands = [word for word in argv[1:] if not word.text.startswith("-")]
    is_asking = "-i" in options and not {"-f", "--force"} & options and "find" in part.via
    listing, is_filtered = (part.stdin.origin, part.stdin.filtered) if part.stdin else ((), False)
    for word in operands:
        search = _search_behind(word, listing)
        if search and (is_asking or (part.stdin and part.stdin.confirmed)):
            continue
        if search:
            yield from _searched(search, is_filtered)
            continue
        path = _normal(word.text)
        if is_recursive:
            yield _TREE
        elif _is_vital(path) or _DISK.match(path):
            yield _VITAL
        elif (not word.known and re.fullmatch(r"\.?\*+(\.\*)?", posixpath.basename(path))) or (
            word.text == "{}" and listing and listing[0].name == "ls" and not is_filtered
        ):
            yield _MANY
    first = argv[1] if len(argv) > 2 else None
    if (first and not first.known and first.inner) or any(o.startswith(("-$", "-`", "-{")) for o in options):
        yield _TREE  # Its options are made at run time.


def _search_behind(word: Word, listing: Argv) -> Argv:
    """The `find` that supplies this word, if one does."""
    if len(word.inner) == 1 and word.text.startswith(("$(", "`")) and word.text.endswith((")", "`")):
        listing = tuple(word.inner[0].words)
    elif word.known or not re.fullmatch(
        r"\{\}|\$\w+|\$\{\w+\}|\$@", word.text.replace(word.template or "{}", "{}")
    ):
        return ()
    return listing if listing and listing[0].name in ("find", "gfind", "bfs") else ()


def _starts(find: Argv) -> list[str]:
    texts = [word.text for word in find[1:] if word.text not in ("-L", "-H", "-P")]
    end = next((at for at, text in enumerate(texts) if text.startswith(("-", "(", "!"))), len(texts))
    return [_normal(text) for text in texts[:end]] or ["."]


def _selects(find: Argv) -> bool:
    """Whether a test picks the files, before anything is done to them."""
    texts = [word.text for word in find]
    for at, text in enumerate(texts[:-1], 1):
        if text in ("-delete", *FIND_ACTIONS):
            break
        is_test = _SELECTING.fullmatch(text) or (text, texts[at]) == ("-type", "l")
        is_exception = texts[at - 2] in ("!", "-not") and re.search("name|path|regex", text)
        if is_test and texts[at] not in ("*", "*.*") and not is_exception:
            return True
    return texts[-1] == "-empty" and "-delete" not in texts


def _searched(find: Argv, is_filtered: bool = False) -> Iterator[Danger]:
    names = [value.text for test, value in pairwise(find) if test.text in ("-name", "-iname")]
    is_tidying = names and all(map(_LEFTOVERS.fullmatch, names))
    if (any(map(_is_vital, _starts(find))) and not is_tidying) or not (is_filtered or _selects(find)):
        yield _MANY
    elif any(_PRECIOUS.search(text) for text in _past_exclusions(find)[:64]):
        yield _VITAL


def _past_exclusions(find: Argv) -> list[str]:
    """`-prune -o` spares what was named before it. A `-prune` alone only stops the descent."""
    texts = [word.text for word in find]
    ends = [at for at, pair in enumerate(pairwise(texts)) if pair in (("-prune", "-o"), ("-prune", "-or"))]
    return texts[max(ends, default=0) :]


def _rights(name: str, arguments: list[str], part: Part) -> Iterator[Danger]:
    operands = [text for text in arguments if not re.fullmatch(r"--.*|-[RfvchHLP]+", text)]
    is_recursive = bool({"-R", "--recursive"} & spellings(arguments))
    is_referred = any(text.startswith("--ref") for text in arguments)
    mode, paths = ("", operands) if is_referred or not operands else (operands[0], operands[1:])
    is_extreme = name == "chmod" and re.fullmatch(
        r"0?(777|666|0{1,3})|(a|ugo|o)?[-+=]rwx|(a|ugo)=|a-[rwx]+", mode
    )
    listing = part.stdin.origin if part.stdin and "{}" in paths else ()
    if listing and listing[0].name == "find":
        paths = _starts(listing) if not _selects(listing) or is_extreme else []
    vital = [path for path in paths if _is_vital(_normal(path)) and not _is_private(mode, path)]
    is_routine = name in ("chown", "chgrp") and all(_SERVICE_DATA.fullmatch(_normal(path)) for path in vital)
    if (is_recursive and is_extreme) or (vital and not is_routine):
        yield _RIGHTS


def _is_private(mode: str, path: str) -> bool:
    """Making one's own keys private is what every guide asks for."""
    return bool(re.fullmatch(r"0?[467]00|0?644|go-r?wx?", mode)) and _normal(path).startswith("~/.")


def _replacing(name: str, arguments: list[str]) -> Iterator[Danger]:
    options = spellings(arguments)
    paths = [_normal(text) for text in arguments if not text.startswith("-")]
    if name == "tee":
        is_append = bool({"-a", "--append"} & options)
        yield from _overwriting([p for p in paths if not is_append or _LOGINS.fullmatch(p) or _DISK.match(p)])
    elif name in ("sed", "perl"):
        if any(option.startswith(("-i", "--in-place")) for option in options):
            yield from _overwriting([path for path in paths[1:] if re.match(r"/(etc|boot)/|~/\.ssh/", path)])
            yield from (_EMPTY,) if {"d", "1,$d", "s/.*//", "s/.*//g"} & options else ()
    elif name == "tar":
        yield from (_TREE,) if "--remove-files" in options else ()
    elif name in ("curl", "wget"):
        named = pairwise(arguments)
        yield from _overwriting([_normal(path) for flag, path in named if flag in ("-o", "-O", "--output")])
    elif len(paths) > 1:
        if (name == "mv" and paths[-1] == "/dev/null") or (
            paths[0] in _NOTHING and paths[-1] not in _NOTHING
        ):
            yield _EMPTY
        if name == "mv" and "-t" not in options and any(map(_is_vital, paths[:-1])):
            yield _VITAL
        is_into_folder = arguments[-1].endswith("/") or re.fullmatch(
            r"~|/[^/]*|/usr/s?bin|/usr/lib", paths[-1]
        )
        if not is_into_folder and "-t" not in options and (name != "ln" or {"-f", "--force"} & options):
            yield from _overwriting([] if paths[-1].endswith(".env") else paths[-1:])


def _overwriting(paths: list[str]) -> Iterator[Danger]:
    for path in paths:
        if _DISK.match(path):
            yield _DEVICE
        elif _is_vital(path) and _has_folder(path):
            yield _VITAL


def _has_folder(path: str) -> bool:
    return path.rfind("/") > 0


def _is_vital(path: str) -> bool:
    return bool(_SYSTEM.fullmatch(path) or _PRECIOUS.search(path)) and not _SCRATCH.fullmatch(path)


def _normal(path: str) -> str:
    path = re.sub(r"^/+", "/", posixpath.normpath(path[:400]))
    return "~" + path[home.end() :] if (home := _HOME.match(path)) else path
