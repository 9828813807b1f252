"""Read what programs say when a file fails them. No I/O, and bounded work: the text is hostile.

A line counts if it holds the words for an error. Its paths are what it quotes, or else what stands before
those words. A wrong guess is harmless, since each is then held against the plan and the host.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

Trouble = Literal["missing", "read-only", "busy", "refused", "no program"]

_MOST_TEXT, _LONGEST_LINE = 8000, 1000
_COLOUR = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|\(B)")
_WORDS: dict[Trouble, str] = {
    "missing": "no such file|directory nonexistent|does not exist|cannot find module|file not found"
    "|NoSuchFileException|unable to access jarfile|(?<=/': )not a directory",
    "read-only": "read-only file system",
    "busy": "resource busy",
    "refused": "permission denied|operation not permitted|AccessDeniedException",
}
_TROUBLES = {trouble: re.compile(words, re.IGNORECASE) for trouble, words in _WORDS.items()}
_QUOTED = re.compile(r"""(?<!\w)(?:'(.+?)'|"(.+?)"|\u2018(.+?)\u2019|`(.+?)[`'])(?!\w)""")
_JAVA = 'Exception in thread "main"'
_AFTERWARDS = re.compile(r"(?:(?:NoSuchFile|AccessDenied)Exception:|file not found:|jarfile) (.+)")
_WRITING = re.compile(r"\b(creat(e|ing)|touch|mkdir|write|writing|remove|unlink|move|rename|output file)\b")
_PROGRAM = re.compile(
    r"(?:^|: )([\w.+-]+): (?:command )?not found$|command not found: ([\w.+-]+)$"
    r"|\bspawn(?:Sync)? ([\w.+-]+) ENOENT|\b(?:env|make(?:\[\d+\])?): \W?([\w.+-]+)\W?: No such file"
)
_SUBPROCESS = re.compile(r"FileNotFoundError: .* '([\w.+-]+)'$")
_GIT_CONFIG = re.compile(r"could not (?:write|lock) config file (.+): (?:Device or|Resource|Read-only|Perm)")
_GIT_FILE = re.compile(
    r"unable to unlink (?:old )?'(.+)': (?:Device or|Resource|Read-only)|error: open\(\"(.+)\"\): Permission"
)
_FOLDER = re.compile(r"\b(mkdir|create (leading )?director(y|ies)|work tree dir)\b")
_NO_SOCKET = re.compile(
    r"(?:\bsocket|SocketException): [Pp]ermission denied|\b(?:listen|connect) EACCES:? (?:permission|[\d:])"
    r"|socket\.__init__\(.*\n(?:[ ~^]*\n)?PermissionError|could not bind on any address"
    r"|Failed to connect to \S+ port|Couldn't connect to server|urlopen error \[Errno 13\]"
)
_NO_NETWORK = re.compile(
    r"Network is unreachable|failure in name resolution|Name or service not known|Could(?: not|n't) resolve"
    r" host|\b(?:ENETUNREACH|ENOTFOUND|EAI_AGAIN|UnknownHostException)\b|failed to lookup address"
)


class Complaint(NamedTuple):
    trouble: Trouble
    name: str
    writing: bool = False
    """Whether it is known to have tried a change."""
    folder: bool = False
    """Whether that was to make a folder."""


def plain(text: str) -> str:
    return _COLOUR.sub("", text[-_MOST_TEXT:])


def complaints(text: str) -> Iterator[Complaint]:
    """The last first, since that is the likeliest cause of the failure."""
    lines = [line.strip() for line in re.split(r"[\r\n]", text) if len(line) <= _LONGEST_LINE]
    lines = [line for line in lines if line not in ("", "Caused by:")]
    for before, line in reversed(list(zip(["", *lines], lines, strict=False))):
        if found := _PROGRAM.search(line) or ("subprocess.py" in text and _SUBPROCESS.search(line)):
            yield Complaint("no program", found[found.lastindex or 0])
        for trouble, words in _TROUBLES.items():
            if found := words.search(line):
                if not found.start() and "(os error" in line:  # Rust gives the cause a line of its own.
                    names, said = _names(before, len(before)), before
                else:
                    names, said = _names(line, found.start()), line
                prose = re.sub(r"\S*/\S*", "", _QUOTED.sub("", said))
                writing = trouble in ("read-only", "busy") or bool(_WRITING.search(prose))
                folder = bool(_FOLDER.search(prose))
                yield from (Complaint(trouble, n, writing, folder) for n in names if n and "\0" not in n)
                break


def unwritten_git_configs(text: str) -> list[str]:
    return _GIT_CONFIG.findall(text)


def stuck_git_files(text: str) -> list[str]:
    """Those that git could not replace, remove or read."""
    return [old or unread for old, unread in _GIT_FILE.findall(text) if "\0" not in old + unread]


def lacks_a_socket(text: str) -> bool:
    return bool(_NO_SOCKET.search(text.replace("\r", "")))


def lacks_a_repository(text: str) -> bool:
    return "not a git repository (or any" in text


def lacks_the_network(text: str) -> bool:
    return bool(_NO_NETWORK.search(text))


def _names(line: str, end: int) -> list[str]:
    if found := _AFTERWARDS.search(line):
        return [found[1]]
    field = line[:end].rstrip(" :(").removesuffix(": Cannot open").rpartition(": ")[2]
    if field.startswith(("/", "./", "../")):  # Any quotes are then a part of the name.
        return [field]
    if quoted := [found[found.lastindex or 0] for found in _QUOTED.finditer(line.removeprefix(_JAVA))]:
        return quoted[::-1][:2]
    # As in "cannot open output file /a b/c", where the path starts with the first word that has a slash.
    found = re.search(r"(?<= )[^ ]*/.*", field)
    return [found[0] if found else field.rpartition(" ")[2], field]
