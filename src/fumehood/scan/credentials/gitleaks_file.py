"""Read a gitleaks rule file. As in gitleaks, a key's case does not matter and unknown keys are ignored."""

import os
import tomllib
from typing import Any, Literal

import msgspec
import re2  # type: ignore[import-untyped,unused-ignore]
from msgspec import Struct

from fumehood.errors import PolicyError

Identity = tuple[int, ...]
_DEEPEST = 2  # How far gitleaks follows `extend`.


class Allowlist(Struct):
    condition: str = "or"
    commits: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    regexes: tuple[str, ...] = ()
    regextarget: Literal["", "secret", "match", "line"] = ""
    stopwords: tuple[str, ...] = ()
    targetrules: tuple[str, ...] = ()


class Required(Struct):
    id: str
    withinlines: int | None = None
    withincolumns: int | None = None


class Rule(Struct):
    id: str
    description: str = ""
    regex: str = ""
    path: str = ""
    secretgroup: int = 0
    entropy: float = 0
    keywords: tuple[str, ...] = ()
    allowlists: tuple[Allowlist, ...] = ()
    required: tuple[Required, ...] = ()
    skipreport: bool = False


class Extend(Struct):
    path: str = ""
    url: str = ""
    usedefault: bool = False
    disabledrules: tuple[str, ...] = ()


class Config(Struct):
    rules: tuple[Rule, ...] = ()
    allowlists: tuple[Allowlist, ...] = ()
    extend: Extend = msgspec.field(default_factory=Extend)


class RuleFile:
    """A file and those that it extends, checked and compiled."""

    def __init__(self, path: str) -> None:
        self._sources: dict[str, Identity] = {}
        self.patterns: dict[str, Any] = {}
        self.rules: dict[str, Rule] = {}
        self.allowlists: list[Allowlist] = []
        self.uses_default = False
        try:
            self._read(path, _DEEPEST)
            self._check()
        except OSError as error:
            raise PolicyError(f"cannot read the gitleaks rules {error.filename}: {error.strerror}") from None
        except (ValueError, msgspec.ValidationError) as error:
            raise PolicyError(f"the gitleaks rules {path}: {error}") from None

    def is_current(self) -> bool:
        try:
            return all(_identity(os.stat(path)) == was for path, was in self._sources.items())
        except OSError:
            return False

    def _read(self, path: str, depth: int) -> None:
        with open(path, encoding="utf-8-sig") as file:
            self._sources[path] = _identity(os.fstat(file.fileno()))
            config = msgspec.convert(_normal(tomllib.loads(file.read())), Config, strict=False)
        if config.extend.url:
            raise ValueError("extend.url is not fetched; save that file and name it in extend.path")
        if config.extend.path and depth:
            beside = os.path.join(os.path.dirname(path), config.extend.path)
            self._read(beside if os.path.exists(beside) else os.path.abspath(config.extend.path), depth - 1)
        for name in config.extend.disabledrules:
            self.rules.pop(name, None)
        self.uses_default |= config.extend.usedefault
        self.allowlists += config.allowlists
        inherited = dict(self.rules)
        for rule in config.rules:
            self.rules[rule.id] = _merged(inherited[rule.id], rule) if rule.id in inherited else rule

    def _check(self) -> None:
        if not (self.rules or self.uses_default or self.allowlists):
            raise ValueError("there are no [[rules]] in it")
        for allowlist in self.allowlists:
            self._check_allowlist("an allowlist", allowlist)
        for rule in self.rules.values():
            where = f"rule {rule.id!r}"
            if not (rule.regex or rule.path or self.uses_default):
                raise ValueError(f"{where} has neither a regex nor a path")
            self._compile(where, rule.regex, rule.path)
            if rule.regex and not 0 <= rule.secretgroup <= self.patterns[rule.regex].groups:
                raise ValueError(f"{where} has no group {rule.secretgroup}, which is its secretGroup")
            for required in rule.required:
                if required.id not in self.rules or not self.rules[required.id].regex:
                    raise ValueError(f"{where} requires {required.id!r}, which is no rule with a regex here")
            for allowlist in rule.allowlists:
                self._check_allowlist(where, allowlist)

    def _check_allowlist(self, where: str, allowlist: Allowlist) -> None:
        if allowlist.condition.lower() not in ("", "or", "||", "and", "&&"):
            raise ValueError(f"{where} has the condition {allowlist.condition!r}, not AND or OR")
        self._compile(where, *allowlist.paths, *allowlist.regexes)

    def _compile(self, where: str, *patterns: str) -> None:
        options = re2.Options()
        options.log_errors, options.max_mem = False, 64 << 20
        for pattern in patterns:
            try:
                self.patterns[pattern] = re2.compile(pattern.encode(), options)
            except re2.error as error:
                raise ValueError(f"{where} has a bad pattern: {os.fsdecode(error.args[0])}") from None


def _identity(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _normal(value: Any) -> Any:
    """Keys in lower case, and the older single `allowlist` as a list."""
    if isinstance(value, list):
        return list(map(_normal, value))
    if not isinstance(value, dict):
        return value
    table = {key.lower(): _normal(item) for key, item in value.items()}
    if older := table.pop("allowlist", None):
        if "allowlists" in table:
            raise ValueError("allowlist and allowlists cannot be used together")
        table["allowlists"] = older if isinstance(older, list) else [older]
    return table


def _merged(base: Rule, rule: Rule) -> Rule:
    fields = ("description", "regex", "path", "secretgroup", "entropy")
    return msgspec.structs.replace(
        base,
        keywords=base.keywords + rule.keywords,
        allowlists=base.allowlists + rule.allowlists,
        **{field: getattr(rule, field) for field in fields if getattr(rule, field)},
    )
