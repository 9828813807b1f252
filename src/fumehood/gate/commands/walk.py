"""Find every part of a command: what it runs, what those run in turn, what it sets and what it writes."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fumehood.gate.commands import variables
from fumehood.gate.commands.launches import Launch, launches
from fumehood.gate.commands.model import (
    LONGEST,
    Argv,
    Hazard,
    Overflow,
    Part,
    Reading,
    Redirect,
    Simple,
    Stream,
    Word,
)
from fumehood.gate.commands.script import parse
from fumehood.gate.commands.streams import SOCKETS, Memory

_HARMLESS_FILES = re.compile(r"/dev/(null|stdout|stderr|tty|fd/[12])")
_HIDDEN_IN_SUBSCRIPT = re.compile(r"\w\[(\$\(.*\)|`.*`)\]", re.S)
_PRINTING_NOTHING = ("", ":", "true", "echo", "echo -n", "printf", "cat /dev/null")
_USUAL_PROGRAMS = {"$SHELL": "bash", "$BASH": "bash", "$EDITOR": "editor", "$PAGER": "pager"}
_NAMING = ("read", "unset", "mapfile", "readarray", "getopts", *variables.DECLARING)
_VALUED = {"read": r"-[ers]*[dinNptu]", "mapfile": r"-t?[dnOsuCc]", "readarray": r"-t?[dnOsuCc]"}
_OPEN = ("(", "$", "`")
_EVALUATING = ("let", "test", "[", "printf", *_NAMING)


class _Context(NamedTuple):
    via: tuple[str, ...] = ()
    stdin: Stream | None = None


def parts(command: str | Sequence[str], env: Mapping[str, str]) -> list[Part]:
    """Raises `Overflow`."""
    texts = [command] if isinstance(command, str) else command
    if sum(map(len, texts)) > LONGEST:
        raise Overflow(f"it is longer than {LONGEST} characters")
    walk = _Walk()
    for name, value in env.items():
        walk.assign(Word(f"{name}={value}"), _Context())
    if isinstance(command, str):
        walk.script(parse(command, walk.reading), _Context())
    elif command:
        walk.command(tuple(map(Word, command)), _Context())
    return walk.reading.parts


class _Walk:
    def __init__(self) -> None:
        self.reading, self._memory = Reading(), Memory()
        self._outputs: dict[Simple, Stream] = {}

    def script(self, simples: Sequence[Simple], context: _Context) -> Stream:
        with self.reading.deeper():
            for simple in simples:
                if simple not in self._outputs:
                    self._outputs[simple] = self._simple(simple, context)
        return self._output(simples)

    def _output(self, simples: Sequence[Simple]) -> Stream:
        self.reading.spend(len(simples) // 8)
        outputs = [self._outputs.get(simple, Stream()) for simple in simples]
        if len(outputs) == 1:
            return outputs[0]
        return Stream(None, any(each.fetched for each in outputs), outputs[0].origin if outputs else ())

    def _simple(self, simple: Simple, context: _Context) -> Stream:
        stdin = self._output(simple.upstream) if simple.upstream else context.stdin
        around = simple.enclosing
        is_piped_inside = simple.upstream and simple.upstream[0].enclosing is around
        for redirect in (*(around.redirects if around and not is_piped_inside else ()), *simple.redirects):
            if redirect.operator[0] == "<" and redirect.operator != "<&":
                source = self._input(redirect, context)
                stdin = source._replace(text=None) if redirect.descriptor else source
        context = context._replace(stdin=stdin)
        is_read = simple.words[:1] == [Word("read")]
        for assignment in simple.assignments:
            if not (is_read and assignment.known and assignment.text.startswith("IFS=")):
                self.assign(self._expand(assignment, context), context)
        argv = tuple(self._expand(word, context) for word in simple.words)
        output = Stream(None, any(word.fetched for word in argv), self._listed(argv))
        if argv and simple.runs:
            if simple.forks and simple.function == argv[0].text:
                self.reading.add(
                    Part("opaque", argv, "a function starts copies of itself", hazard="recursion")
                )
            output = self.command(argv, context)
        else:
            self._subscripts(argv, context)
        is_empty = simple.runs and " ".join(word.text for word in argv).strip() in _PRINTING_NOTHING
        for redirect in simple.redirects:
            self._redirect(redirect, output, context, is_empty and not simple.closes)
        return output

    def _listed(self, argv: Argv) -> Argv:
        return next((self._output(word.inner).origin for word in argv if word.inner), ())

    def _expand(self, word: Word, context: _Context) -> Word:
        if word.known:
            return word
        output = self.script(word.inner, context) if word.inner else Stream()
        if word.text.startswith("<("):
            self._memory.save(word.text, output)
        return word._replace(fetched=output.fetched or self._memory.is_fetched(word))

    def _input(self, redirect: Redirect, context: _Context) -> Stream:
        target = self._expand(redirect.target, context)
        if redirect.operator.startswith("<<"):
            return Stream(target, target.fetched)
        if target.text.startswith("<("):
            return self._output(target.inner)
        return self._memory.file(target) or Stream(origin=(Word("<"), target))

    def _redirect(self, redirect: Redirect, output: Stream, context: _Context, is_empty: bool) -> None:
        operator, target = redirect.operator, self._expand(redirect.target, context._replace(stdin=output))
        is_copy = operator.endswith("&") and target.known and re.fullmatch(r"[0-9]*-?", target.text)
        is_pipe = target.text.startswith(("<(", ">(")) and target.head == "/" and not target.tail
        if operator.startswith("<<") or is_copy or is_pipe or _HARMLESS_FILES.fullmatch(target.text):
            return
        if target.text.startswith(SOCKETS):
            self.reading.opaque(
                target.text[:8], f"bash opens a connection for {target.text}", target.text[:8]
            )
        elif target.splits or (
            not target.known and target.text[0] != "~" and any(s.startswith(target.head[:9]) for s in SOCKETS)
        ):
            why = f"the redirection to {target.text[:80]} could be a connection, unless quoted and after ./"
            self.reading.opaque("/dev/tcp", why, "/dev/tcp")
        if operator == ">&" and re.search(r"[$`]", target.text):
            self.reading.unknown(target.text, "bash expands the target of >& twice")
        if ">" in operator:
            self._memory.save(target.text, output)
            hazard: Hazard | None = (
                "truncation" if is_empty and ">>" not in operator and not redirect.descriptor else None
            )
            guess = self._memory.guess((target,))
            self.reading.add(Part("write", (target,), operator, None, context.via, output, guess, hazard))

    def assign(self, word: Word, context: _Context) -> None:
        name, equals, _ = word.text.partition("=")
        value, name = word.after(len(name) + 1), re.sub(r"(\[[0-9]+\])?\+?$", "", name[:300], count=1)
        if word.known and variables.SILENCES.fullmatch(word.text):
            return
        variables.note(name, self.reading)
        self._subscripts((word,), context)
        if equals:
            self._memory.variables[name] = value
        if value.text.startswith("() {") and name.startswith("BASH_FUNC_"):
            self._launch(Launch(line=value.after(3)), (word,), context)
        elif value.known and variables.HOLDS_COMMAND.fullmatch(name):
            self._launch(Launch(line=value), (word,), context)
        elif name in ("BASH_ENV", "ENV", "PS4") and re.search(r"\$\(|`", value.text):
            self.reading.unknown(word.text, f"the shell runs the commands in {name}")

    def _subscripts(self, argv: Argv, context: _Context) -> None:
        for word in argv:
            if not word.inner and (hidden := _HIDDEN_IN_SUBSCRIPT.search(word.text[:1000])):
                self.reading.spend(50)
                self.script(parse(f"_={hidden[1]}", self.reading), context)

    def command(self, argv: Argv, context: _Context) -> Stream:
        if context.via:
            self.reading.count_command()
        guess = self._memory.guess(argv)
        self.reading.add(Part("command", argv, via=context.via, stdin=context.stdin, guess=guess))
        if argv[0].text in _USUAL_PROGRAMS and guess[:1] == argv[:1]:
            why = "the program's name is not known until it runs"
            self.reading.add(Part("unknown", argv, why, via=context.via))
            return self.command((Word(_USUAL_PROGRAMS[argv[0].text]), *argv[1:]), context)
        if argv[0].name is None:
            self._unknown(argv, "the program's name is not known until it runs", argv[0].fetched, context)
            if guess and guess[0].known:
                with self.reading.deeper():
                    return self.command(guess, context)
            return Stream()
        name = argv[0].name
        if name == "command" and context.via[-1:] in (("find",), ("xargs",)):  # Not the shell's own.
            self.reading.add(
                Part("unknown", argv, "some systems have a program of this name", via=context.via)
            )
            if not argv[1:] or not argv[1].known:
                return Stream()
        if name in _EVALUATING:
            self._builtin(name, argv, context)
        inner = context._replace(via=(*context.via, name))
        outputs = [
            self._launch(each, argv, inner) for each in launches(name, argv, context.stdin, self._memory)
        ]
        output = self._memory.output(name, argv, context.stdin)
        return output._replace(fetched=output.fetched or any(each.fetched for each in outputs))

    def _builtin(self, name: str, argv: Argv, context: _Context) -> None:
        if name not in _NAMING:
            self._subscripts(argv if name != "printf" or "-v" in (w.text for w in argv) else (), context)
            return
        valued, is_value = _VALUED.get(name), False
        for word in argv[1:]:
            if not word.is_single or not (word.text.startswith(("-", "+")) or is_value):
                self.assign(word, context)
            is_value = bool(valued and not is_value and re.fullmatch(valued, word.text))
        if name in variables.DECLARING:
            self._arrays(name, argv)

    def _arrays(self, name: str, argv: Argv) -> None:
        """Given `a='($(b))'`, these run `b` if `a` is an array, which an earlier cell may have made it."""
        takes_arrays = name not in ("export", "readonly") or any(re.match(r"-\w*[aA]", w.text) for w in argv)
        for word in argv[1:]:
            value = word.after(word.text.find("=") + 1)
            if word.known and re.search(r"=\(.*[$`<>]", word.text[:1000], re.S):
                self.reading.unknown(word.text, f"{name} expands a quoted array again")
            elif takes_arrays and not word.known and (value.head[:1] or value.text[:1].strip("(")) in _OPEN:
                self.reading.opaque(word.text, f"{name} may expand this value again; assign it separately")

    def _launch(self, launch: Launch, argv: Argv, context: _Context) -> Stream:
        if launch.is_guess:
            start = len(found := self.reading.parts)
            self._launch(launch._replace(is_guess=False), argv, context)
            found[start:] = [
                p._replace(is_guess=True)
                for p in found[start:]
                if p.kind != "unknown" or p.hazard == "download"
            ]
            return Stream()
        if launch.why and launch.is_unknown:
            self._unknown(argv, launch.why, launch.fetched, context)
        elif launch.why:
            hazard: Hazard | None = "download" if launch.fetched else None
            self.reading.add(Part("opaque", argv, launch.why, launch.key, context.via[:-1], hazard=hazard))
        context = context._replace(stdin=launch.stdin or context.stdin)
        with self.reading.deeper():
            for assignment in launch.assignments:
                self.assign(assignment, context)
            if launch.argv:
                return self.command(launch.argv, context)
            if not (line := launch.line):
                return Stream()
            if not (line.known or line.fetched or line.inner or launch.stdin or line.template):
                why = "variables are put into the text that it runs"  # Which is still judged as it stands.
                self.reading.add(Part("unknown", argv, why, via=context.via))
            elif not line.known:
                self._unknown(argv, "the text that it runs is not known until then", line.fetched, context)
            return self.script(parse(line.text, self.reading), context)

    def _unknown(self, argv: Argv, why: str, fetched: bool, context: _Context) -> None:
        self.reading.add(
            Part("unknown", argv, why, via=context.via, hazard="download" if fetched else "hidden")
        )
