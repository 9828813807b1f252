"""Follow text and downloads through pipes, variables and files, as far as the line itself shows them."""

import re

from fumehood.gate.commands.atoms import unescaped
from fumehood.gate.commands.model import Argv, Stream, Word

DOWNLOADERS = frozenset(
    {
        "curl",
        "wget",
        "wget2",
        "fetch",
        "http",
        "https",
        "xh",
        "curlie",
        "aria2c",
        "axel",
        "lynx",
        "w3m",
        "links",
    }
    | {"GET", "lwp-request", "lwp-download", "nc", "ncat", "netcat", "socat", "telnet", "ftp", "tftp"}
)
SOCKETS = ("/dev/tcp/", "/dev/udp/")
FETCHES = re.compile(
    r"urlopen|urlretrieve|requests\.get|https?\.get|\bfetch\(|LWP::|open-uri|Net::HTTP|https?://"
)
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?:\[@\])?\}")
_FILTERS = ("grep", "egrep", "fgrep", "rg", "head", "tail", "awk", "comm", "uniq")
_LONGEST_VALUE = 1000


class Memory:
    """What the line has put in variables, and in files by their base names."""

    def __init__(self) -> None:
        self.variables: dict[str, Word] = {}
        self.files: dict[str, Stream] = {}
        self.aliases: dict[str, str] = {}

    def file(self, word: Word) -> Stream | None:
        if word.text.startswith(SOCKETS):
            return Stream(fetched=True)
        return self.files.get(_base(word.text))

    def save(self, path: str, stream: Stream) -> None:
        if not path.startswith("/dev/") and path != "-":
            self.files[_base(path)] = stream

    def is_fetched(self, word: Word) -> bool:
        values = (self.variables.get(match[1] or match[2]) for match in _VARIABLE.finditer(word.text))
        return any(value and value.fetched for value in values)

    def guess(self, argv: Argv) -> Argv:
        """Only ever a reason to refuse: the assignment may not have run."""
        guessed: list[Word] = []
        for word in argv:
            if word.known or (text := _VARIABLE.sub(self._value, word.text[:_LONGEST_VALUE], 8)) == word.text:
                guessed.append(word)
            else:
                pieces = text.split()[:16] if word.splits else [text]
                guessed += (word._replace(text=p) if re.search(r"[$`*?]", p) else Word(p) for p in pieces)
        return tuple(guessed)

    def _value(self, match: re.Match[str]) -> str:
        value = self.variables.get(name := match[1] or match[2])
        return value.text[:_LONGEST_VALUE].strip("()") if value else " " if name == "IFS" else match[0]

    def output(self, name: str, argv: Argv, stdin: Stream | None) -> Stream:
        """What this command prints. The files that it leaves are noted too."""
        operands = [word for word in argv[1:] if not word.text.startswith("-")]
        read = [stream for word in operands if (stream := self.file(word))]
        fetched = name in DOWNLOADERS or any(each and each.fetched for each in (stdin, *argv, *read))
        origin = stdin.origin if stdin and stdin.origin else argv
        stream = Stream(None, fetched, origin, bool(stdin and (stdin.filtered or name in _FILTERS)))
        if name in ("echo", "printf"):
            stream = Stream(_printed(name, argv), fetched, argv)
        elif name == "tee" or (name == "cat" and not operands):
            stream = stdin or stream
        elif name == "cat" and len(operands) == len(read) == 1:
            stream = read[0]
        if name in DOWNLOADERS:
            for path in _downloads(name, [word.text for word in argv[1:]]):
                self.save(path, stream)
        elif name == "tee":
            for word in operands:
                self.save(word.text, stream)
        elif name in ("mv", "cp", "install", "ln") and read:
            self.save(operands[-1].text, read[0])
        return stream


def _printed(name: str, argv: Argv) -> Word:
    words = [w for w in argv[1:] if not re.fullmatch(r"-[neE]+|--|%[sb](\\n)?", w.text)]
    text = " ".join(word.text for word in words)
    is_exact = "\\" not in text.removesuffix("\\n") and len(argv) - len(words) < 3
    is_exact &= name == "echo" or (len(words) == 1 and "%" not in text)
    is_exact &= all(word.text == each.text for word, each in zip(words[::-1], argv[::-1], strict=False))
    return Word(unescaped(text), is_exact and all(word.known for word in words))


def _downloads(name: str, texts: list[str]) -> list[str]:
    paths = []
    for text, following in zip(texts, [*texts[1:], ""], strict=False):
        if named := re.fullmatch(r"(?:-[A-Za-z]*?[oO]|--out(?:put(?:-document)?)?\b=?)(.*)", text):
            paths.append(named[1] or following.partition("?")[0])
        elif not text.startswith("-") and "/" in text:
            paths.append(text.partition("?")[0])
    return [path for path in paths if _base(path)] + ["index.html"] * (name == "wget")


def _base(path: str) -> str:
    return path.rpartition("/")[2]
