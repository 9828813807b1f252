"""What a command starts in its turn: through a wrapper, a shell, `find`, an interpreter or an option."""

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from fumehood.gate.commands.model import Argv, Stream, Word
from fumehood.gate.commands.runners import escapes
from fumehood.gate.commands.streams import FETCHES, Memory
from fumehood.gate.commands.wrappers import WRAPPERS, Unwrapped, unwrap

SHELLS = frozenset(
    {"bash", "rbash", "sh", "dash", "ash", "zsh", "ksh", "mksh", "yash", "posh", "fish", "csh", "tcsh"}
)
INTERPRETER = re.compile(
    r"(python|pypy|perl|ruby|php|lua|node|nodejs|deno|bun|pwsh|Rscript|tclsh|osascript)[0-9.]*"
)
FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")
_STDIN = ("-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")
_BASH_ONLY = re.compile(r"\$'|(?<!\$)\(\(|\[\[ [^\]]{0,200}(\|\||&&|>)|&>>? ?[^\s;&|]{1,200} +[^\s;&|]")
_SHELLS_OUT = r"\b(?:system|popen|exec\w*|spawn\w*|subprocess|passthru|qx)\b"
_FIND_VALUED = re.compile(
    r"-(i?(name|path|regex|lname|wholename)|[ac]?newer\w*|[acm](min|time)|x?type|size|perm|user|group|[ug]id"
    r"|inum|links|samefile|used|fstype|context|(max|min)depth|regextype|f?printf|fprint0?|fls|files0-from|D)"
)
_STRING = re.compile(r"""'([^']*)'|"([^"]*)"|`([^`]*)`""")
_ITEMS = Word("{}", known=False, splits=True)


class Launch(NamedTuple):
    argv: Argv = ()
    line: Word | None = None
    assignments: Argv = ()
    stdin: Stream | None = None
    why: str = ""
    """If there is any, it also runs what cannot be seen from here."""
    key: str | None = None
    is_unknown: bool = False
    fetched: bool = False
    is_guess: bool = False


def launches(name: str, argv: Argv, stdin: Stream | None, memory: Memory) -> Iterator[Launch]:
    if "/" in argv[0].text and (saved := memory.file(argv[0])):
        is_shell = saved.text and not re.match(r"#!(?!.{0,40}sh\b)", saved.text.text)
        yield from _script(saved, argv[0].text) if saved.fetched or is_shell else ()
    if alias := memory.aliases.pop(argv[0].text, None):  # Out while it expands, as in bash.
        yield Launch(line=Word(f"{alias} {shlex.join(word.text for word in argv[1:])}"))
        memory.aliases[argv[0].text] = alias
    if name in WRAPPERS:
        yield from _wrapped(name, argv, stdin)
    elif name in SHELLS:
        yield from _shell(name, argv, stdin, memory)
    elif name in ("source", ".") and argv[1:]:
        yield from _file(argv[-1] if argv[1].text == "--" else argv[1], stdin, memory)
    elif name in ("at", "batch") and stdin:
        yield from _script(stdin, None)
    elif name in ("find", "gfind", "bfs"):
        yield from _find(argv)
    elif name in ("trap", "alias", "let", "fc"):
        yield from _deferred(name, argv, memory)
    elif INTERPRETER.fullmatch(name):
        yield from _interpreter(name, argv, stdin, memory)
    elif name.endswith("awk"):
        yield from _shelled_out(name, " ".join(word.text for word in argv[1:] if "system" in word.text))
    for escape in escapes(name, argv):
        is_line = len(escape.argv) == 1 and re.search(r"[\s;&|(`]", escape.argv[0].text)
        line, inner = (escape.argv[0], ()) if is_line else (escape.line, escape.argv)
        yield Launch(inner, line, why=escape.why, key=escape.key)


def _wrapped(name: str, argv: Argv, stdin: Stream | None) -> Iterator[Launch]:
    wrapper = WRAPPERS[name]
    options, rest, doubt = found = unwrap(wrapper, argv)
    given = dict(options)
    if doubt:
        why = f"{doubt.text} hides where the command of {name} starts"
        yield Launch(why=why, key=doubt.text, is_unknown=doubt.splits and not (rest or wrapper.joins))
    if given.keys() & set(wrapper.inert):
        return
    if scripts := [value for option, value in options if option in wrapper.script]:
        yield from (Launch(line=script) for script in scripts)
    elif name == "env" and (split := given.get("S") or given.get("split-string")):
        yield from _split_string(argv[0], split, rest)
    elif name in ("xargs", "parallel"):
        yield from _batched(name, found, stdin)
    elif not rest:
        is_shell = name in ("su", "runuser", "ssh", "chroot", "script", "unshare", "nsenter", "pkexec")
        if is_shell or (name in ("sudo", "doas") and given.keys() & {"s", "i", "shell", "login"}):
            yield from _script(stdin, None)
    elif wrapper.joins and not (name == "watch" and "x" in given):
        yield Launch(line=_joined(rest))
    else:
        count = next(
            (at for at, w in enumerate(rest) if "=" not in (w.text if w.known else w.head)), len(rest)
        )
        yield Launch(rest[count:], assignments=rest[:count])
        if any(word.splits for word in rest[:count]):
            yield Launch(why="a value that is not quoted could split, and name another program")
        if name == "sudo" and given.keys() & {"s", "i"} and any("$" in word.text for word in rest):
            yield Launch(why="sudo hands these words to a shell, which expands them again")


def _joined(words: Argv) -> Word:
    text = " ".join(word.text for word in words)
    is_known = all(word.known or re.fullmatch(r"~[\w./-]*", word.text) for word in words)
    inner = tuple(simple for word in words for simple in word.inner)
    return Word(text, is_known, inner=inner, fetched=any(word.fetched for word in words))


def _split_string(env: Word, split: Word, rest: Argv) -> Iterator[Launch]:
    if not split.known or re.search(r"""[\\$#'"\v\f\r]""", split.text):
        yield Launch(why="env -S has quoting and expansions of its own", is_unknown=True)
    yield Launch((env, *map(Word, split.text.split()), *rest))


def _batched(name: str, found: Unwrapped, stdin: Stream | None) -> Iterator[Launch]:
    rest, fetched = found.rest, bool(stdin and stdin.fetched)
    if name == "parallel":
        end = next((at for at, word in enumerate(rest) if word.text.startswith(":::")), len(rest))
        yield Launch(why="parallel builds its commands from its input", key=rest[0].text if end else None)
        if end:
            line = _joined(rest[:end])
            items = shlex.join(word.text for word in rest[end + 1 :])
            yield Launch(line=line._replace(text=f'{line.text} {items} "$@"'))
        else:
            yield from (Launch(line=word) for word in rest[1:]) if rest else _script(stdin, None)
        return
    marks = [value.text or "{}" for option, value in found.options if option in ("I", "i", "J", "replace")]
    if rest and marks:
        yield Launch(tuple(_filled(word, marks[-1], "")._replace(fetched=fetched) for word in rest))
    counts = {"L", "l", "max-lines"} | {
        o for o, v in found.options if o in ("n", "max-args") and v.text != "1"
    }
    if rest and (not marks or counts & dict(found.options).keys()):  # A count can cancel the mark.
        listed = tuple(map(Word, stdin.text.text.split()[:64])) if stdin and stdin.text else ()
        yield Launch((*rest, _ITEMS._replace(fetched=fetched)))
        if listed:
            yield Launch((*rest, *listed))


def _filled(word: Word, mark: str, head: str) -> Word:
    if mark not in word.text or not word.known:
        return word
    before, after = word.text.partition(mark)[0], word.text.rpartition(mark)[2]
    return word._replace(known=False, head=before or head, tail=after, template=mark)


def _find(argv: Argv) -> Iterator[Launch]:
    at, listing = 1, Stream(origin=argv)
    start = argv[1].text[:1] if argv[1:] and argv[1].known and argv[1].text[:1] != "-" else "."
    while at < len(argv):
        word, at = argv[at], at + 1
        if word.known and word.text in FIND_ACTIONS:
            first = at
            while (
                at < len(argv) and argv[at].text != ";" and (argv[at - 1].text, argv[at].text) != ("{}", "+")
            ):
                at += 1
            found = listing._replace(confirmed=word.text.startswith("-ok"))
            yield Launch(tuple(_filled(each, "{}", start) for each in argv[first:at]), stdin=found)
            if any(not each.known and each.could_be(";") for each in argv[first:at]):
                yield Launch(why="a word that is not known could end find's -exec and start another")
        elif not word.known and (word.head.startswith("-") or any(map(word.could_be, FIND_ACTIONS))):
            yield Launch(why=f"{word.text} could be -exec; quote a pattern, and start a path with ./")
        elif _FIND_VALUED.fullmatch(word.text):
            values = argv[at : at + 1 + (word.text == "-fprintf")]
            at += len(values) * all(value.is_single for value in values)


def _shell(name: str, argv: Argv, stdin: Stream | None, memory: Memory) -> Iterator[Launch]:
    at, letters = 1, ""
    while at < len(argv) and argv[at].known and argv[at].text.startswith(("-", "+")):
        option, at = argv[at].text, at + 1
        if option in ("-", "--"):
            break
        if option in ("--version", "--help"):
            return
        short = "c" * (option == "--command") if option.startswith("--") else option[1:]
        letters += short
        values = argv[at : at + short.count("o") + short.count("O") + (option in ("--rcfile", "--init-file"))]
        at += len(values)
        is_plain = all(value.text in ("pipefail", "errexit", "nounset", "xtrace") for value in values)
        if not is_plain or set(short) - set("ceuxvnlsfo"):
            yield Launch(why=f"{option} changes what {name} reads, or how", key=option)
    if "c" in letters and argv[at:]:
        if name not in ("bash", "rbash") and _BASH_ONLY.search(argv[at].text):
            yield Launch(why=f"{name} may not read this as bash does", is_unknown=True)
        elif name not in ("bash", "rbash", "sh", "dash", "ash"):
            yield Launch(why=f"{name} has a syntax of its own", key=argv[at].text)
        yield from _template(argv[at])
    elif argv[at:] and "s" not in letters:
        yield from _file(argv[at], stdin, memory)
    else:
        yield from _script(stdin, argv[1].text if argv[1:] else None)


def _template(line: Word) -> Iterator[Launch]:
    """A line into which `find` or `xargs` puts names is read as it stands, unless it is nothing else."""
    if line.template and not line.fetched and not line.text.lstrip().startswith(line.template):
        yield Launch(line=Word(line.text), why="names that are put into a shell line can hold commands")
    else:
        yield Launch(line=line)


def _file(word: Word, stdin: Stream | None, memory: Memory) -> Iterator[Launch]:
    if word.text in _STDIN:
        yield from _script(stdin, word.text)
    elif word.text.startswith("<(") or word.fetched:
        yield from _script(memory.file(word) or Stream(fetched=word.fetched), None)
    else:
        yield Launch(why="the commands in a file are not judged", key=word.text)
        if (saved := memory.file(word)) and (saved.fetched or saved.text):
            yield from _script(saved, word.text)


def _script(source: Stream | None, key: str | None) -> Iterator[Launch]:
    if source and source.text and not source.fetched:
        # Only a forecast: a function may stand in for `echo`, and one command may read the next one's text.
        yield Launch(why="what a shell reads from its input is not certain; use -c", key=key)
        yield Launch(line=source.text, stdin=Stream())
    elif source and (source.fetched or not source.origin or source.origin[0].text != "<"):
        yield Launch(why="it runs what another command prints", is_unknown=True, fetched=source.fetched)
    else:
        yield Launch(why="the commands on a shell's input are not judged", key=key)


def _deferred(name: str, argv: Argv, memory: Memory) -> Iterator[Launch]:
    words = [word for word in argv[1:] if not re.fullmatch(r"-[-lp]?", word.text)]
    if name == "trap" and words and (words[1:] or not words[0].known):
        yield Launch(line=words[0])
    elif name == "alias":
        for word in words:
            if "=" in word.text or not word.known:
                line = word.after(word.text.find("=") + 1)
                yield Launch(why="an alias changes what later commands mean")
                yield Launch(line=Word(line.text), is_guess=True)
                memory.aliases[word.text.partition("=")[0]] = line.text
    elif name != "trap":
        yield Launch(why=f"{name} can run commands that are not written here")


def _interpreter(name: str, argv: Argv, stdin: Stream | None, memory: Memory) -> Iterator[Launch]:
    """Its code is not judged, but for downloads and for strings that it plainly hands to a shell."""
    operands = [word for word in argv[1:] if not word.text.startswith("-") and word.text != "run"]
    is_inline = any(re.fullmatch(r"-[A-Za-z]{0,4}[ceErp]|-m.*|--eval|eval", word.text) for word in argv[1:4])
    code = operands[0] if operands and "-" not in (word.text for word in argv[1:3]) else None
    if is_inline:
        code = code or Word("")
        evaluates = re.search(r"\b(exec|eval)\b", code.text)
        fetched = code.fetched or bool(evaluates and (FETCHES.search(code.text) or (stdin and stdin.fetched)))
        yield from _shelled_out(name, code.text)
    elif code and code.text not in _STDIN:
        saved = memory.file(code)
        fetched = code.fetched or bool(saved and saved.fetched) or bool(re.match(r"https?://", code.text))
    else:
        fetched = bool(stdin and stdin.fetched)
        yield from _shelled_out(name, stdin.text.text) if stdin and stdin.text else ()
    if fetched:
        yield Launch(why="it runs what was downloaded", is_unknown=True, fetched=True)


def _shelled_out(program: str, code: str) -> Iterator[Launch]:
    for call in re.finditer(_SHELLS_OUT + "|`" * program.startswith(("perl", "ruby", "php")), code):
        near = code[call.start() : call.start() + 300].partition("\n")[0].partition(")")[0]
        if text := " ".join("".join(groups) for groups in _STRING.findall(near)):
            yield Launch(line=Word(text), is_guess=True)
