"""What Python's names, members and calls stand for, and which of them are findings."""

import re

from fumehood.scan.risks import rules
from fumehood.scan.risks.commands import spawned
from fumehood.scan.risks.python_names import ATTRIBUTES, IMPORTERS, NAMES, POWERFUL, SYNONYMS, TAKE_CODE
from fumehood.scan.risks.reading import HOLE, UNKNOWN, Reader, Span, Value, either, is_name, joined, named

_FIELD = re.compile(r"\{([^{}]*)\}")
_GLOBALS = "globals.__dict__"


class Meanings(Reader):
    stars: tuple[str, ...] = ()

    def lookup(self, name: str) -> Value:
        """A name that is bound nowhere may be a built-in, or a module that an earlier cell imported."""
        bound = self.scopes.get(name)
        starred = [found for star in self.stars if (found := f"{star}.{name}") in NAMES or found in IMPORTERS]
        if bound is not None:
            return either([named(starred), bound]) if starred else bound
        return named([*starred, SYNONYMS.get(name, name)]) if starred else Value((SYNONYMS.get(name, name),))

    def used(self, value: Value, span: Span) -> Value:
        for name in value.names:
            if rule := NAMES.get(name):
                self.report(rule, span)
        return value

    def module(self, name: str, span: Span) -> Value:
        self.admit(name, ".", span)
        return named([SYNONYMS.get(name, name)] if is_name(name) else [])

    def member(self, owner: Value, key: str, span: Span) -> Value:
        if not is_name(key):
            if not POWERFUL.isdisjoint(owner.names):
                self.report(rules.COMPUTED_MEMBER, span)
            return UNKNOWN
        if rule := ATTRIBUTES.get(key):
            self.report(rule, span)
        if key == "__call__":
            return owner
        names = [key if name == "builtins" and key != "__dict__" else f"{name}.{key}" for name in owner.names]
        if (module := SYNONYMS.get(key, key)) in POWERFUL and (names or key == "__builtins__"):
            names.insert(0, module)
        return self.used(named(names), span) if names else UNKNOWN

    def item(self, owner: Value, key: str, span: Span) -> Value:
        for name in owner.names:
            if name == "sys.modules":
                return self.module(key, span)
            if name == _GLOBALS:
                return self.used(self.lookup(key), span) if is_name(key) else UNKNOWN
            if name == "builtins" or name.endswith(".__dict__"):
                return self.member(named([name.removesuffix(".__dict__")]), key, span)
        return Value(owner.names)

    def called(self, function: Value, given: list[Value], span: Span) -> Value:
        first, second = [*given, UNKNOWN, UNKNOWN][:2]
        results = []
        for name in function.names:
            if name in IMPORTERS:
                results.append(self._imported(name, first.text, span))
            elif name in ("getattr", "inspect.getattr_static", "object.__getattribute__"):
                results.append(self.member(first, second.text, span))
            elif name in ("vars", "globals", "locals"):
                results.append(self.member(first, "__dict__", span) if given else Value((_GLOBALS,)))
            elif name in ("str", "json.dumps", "shlex.split"):
                results.append(first._replace(names=()))
            elif name in ("eval", "exec", "compile") or name in TAKE_CODE:
                self.hand_on("python", first.text.strip(), span)
            elif NAMES.get(name) is rules.SPAWNS:
                spawned(self, given, span)
        return either(results) if results else UNKNOWN

    def method(self, owner: Value, name: str, given: list[Value], span: Span) -> Value:
        first = given[0] if given else UNKNOWN
        if name in rules.SENDERS:
            self.sent(given, span)
        elif name in ("get", "pop", "__getitem__"):
            keyed = [one for one in owner.names if one == "sys.modules" or one.endswith("__dict__")]
            return self.item(named(keyed), first.text, span)
        elif name == "__getattribute__":
            return self.member(owner, first.text, span)
        elif name in ("encode", "decode", "split"):
            return owner._replace(names=())
        elif name in ("lower", "strip"):
            return Value(text=getattr(joined([owner.text]), name)())
        elif name == "join" and first.items:
            return Value(text=joined(first.items, owner.text))
        elif name in ("format", "format_map"):
            for field in _FIELD.findall(joined([owner.text])):
                for key in re.findall(r"\.(\w+)", field):
                    self.member(UNKNOWN, key, span)
            return Value(text=_FIELD.sub(HOLE, joined([owner.text])))
        return UNKNOWN

    def _imported(self, importer: str, name: str, span: Span) -> Value:
        if not is_name(name):
            self.report(rules.COMPUTED_IMPORT, span)
        module = self.module(name, span)
        if importer.endswith("__import__"):
            return either([module, named(one.partition(".")[0] for one in module.names)])
        return module
