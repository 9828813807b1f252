"""May a file tool touch this path? It is granted by where it leads, and refused by any of its names."""

import os
import re
from collections.abc import Iterator
from functools import cached_property

from fumehood.decision import Decision
from fumehood.hostpaths import escaping_link, holds, trace, within
from fumehood.integrations.hook import places
from fumehood.integrations.hook.event import Context
from fumehood.policy import sections
from fumehood.policy.paths import absolute, denied_paths, denying
from fumehood.policy.protected import why_protected
from fumehood.policy.spelling import quoted
from fumehood.state import state_path

_WILD = re.compile(r"[*?\[{]")
_PLAIN_NAME = re.compile(r"[\w.@+-]+")
_EXCLUSION = re.compile(r"(?:^|\s)!\{([\w.@+,-]+)\}\Z")
_BY_ENDING = re.compile(r"(?:\*\*/)?\*\.(\w+|\{[\w,]+\})")


class Files:
    def __init__(self, context: Context) -> None:
        self._context, self._files, self._workspace = context, context.policy.files, context.workspace
        self._state = os.path.realpath(state_path())

    def judge(self, path: str, *, writes: bool) -> Decision:
        key = "files.write" if writes else "files.read"
        if path != path.strip().strip("\ufeff"):
            return Decision.deny(key, f"{path!r:.300} starts or ends with a space, which a tool may drop")
        if refusal := self.forbidding(path, writes=writes):
            return refusal
        try:
            ways = [trace(spelling) for spelling in self._spellings(path)]
        except OSError as error:
            return Decision.deny(key, f"{path!r:.300} cannot be followed: {error.strerror}")
        for real, links in ways:
            if any(within(link, "/proc") for link in links):
                return Decision.deny(key, f"{path!r:.300} leads through /proc, which differs by process")
            if not any(holds(grant, real) for grant in (self._writable if writes else self._readable())):
                if writes and within(real, self._workspace):
                    reason = 'the workspace is read-only; to allow this, set files.workspace = "write"'
                    return Decision.deny("files.workspace", reason)
                where = f"{path!r:.300}" + f", which leads to {real!r:.300}," * bool(links)
                remedy = f"to allow it, add {quoted(real[:300])} to {key}"
                return Decision.deny(key, f"{where} is outside the workspace and {key}; {remedy}")
        return Decision.allow(key)

    def judge_listing(self, folder: str, pattern: str) -> Decision:
        """A pattern can name a folder of its own."""
        fixed = os.path.dirname(_WILD.split(pattern)[0])
        if ".." in pattern[len(fixed) :].split("/"):
            return Decision.deny(
                "files.read", "the pattern has a .. that cannot be followed; write it as path"
            )
        return self.judge(os.path.join(folder, os.path.expanduser(fixed)) if fixed else folder, writes=False)

    def judge_search(self, folder: str, glob: str) -> Decision:
        """It reads all beneath the folder, so whatever is denied there must be left out by name."""
        if (decision := self.judge(folder, writes=False)).effect != "allow":
            return decision
        roots = {os.path.realpath(spelling) for spelling in self._spellings(folder)}
        hidden = denied_paths(self._files, self._workspace, roots)
        hidden += [self._state for root in roots if within(self._state, root)]
        names = sorted({os.path.basename(path) for path in hidden})
        if not (reached := [path for path in hidden if not _leaves_out(glob, path)]):
            return decision
        remedy = "search a narrower path"
        if len(names) <= 100 and all(map(_PLAIN_NAME.fullmatch, names)):
            remedy += f", or end glob with !{{{','.join(names)}}}"
        return Decision.deny("files.deny", f"the search would read {reached[0]!r:.300}; {remedy}")

    def forbidding(self, path: str, *, writes: bool) -> Decision | None:
        """What holds whatever is granted."""
        spellings = self._spellings(path)
        for name in dict.fromkeys((*map(os.path.normpath, spellings), *map(os.path.realpath, spellings))):
            if within(name, self._state):
                return Decision.deny(
                    "hook", f"{path!r:.300} is in fumehood's state folder; no policy opens it"
                )
            if entry := denying(self._denied, name, self._workspace):
                entry = self._entries[entry]
                reason = f"{path!r:.300} matches {entry} in files.deny; remove that entry to allow this"
                return Decision.deny(f"files.deny: {entry}", reason)
            if writes and places.is_the_hooks(name, self._own):
                return Decision.deny("hook", f"{path!r:.300} controls this hook; only the user may change it")
            if writes and self._files.protect and (why := self._why_protected(name)):
                entry = quoted(name.removeprefix(self._workspace + "/")[:300])
                reason = (
                    f"{path!r:.300} is protected, as {why}; to allow this, add {entry} to files.unprotect"
                )
                return Decision.deny("files.protect", reason)
        return None

    def _spellings(self, path: str) -> set[str]:
        """A tool may take `..` out before the kernel follows links, or leave it in."""
        whole = os.path.join(
            self._context.event.cwd, os.path.expanduser(path) if path[:2] in ("~", "~/") else path
        )
        return {whole, os.path.normpath(whole)}

    def _why_protected(self, path: str) -> str | None:
        """What the user granted by its own name is meant to be written."""
        root = max((grant for grant in self._writable if within(path, grant)), key=len, default="/")
        why = why_protected(os.path.relpath(path, root)) or (not why_protected(root) and why_protected(path))
        why = why or next((why for target, why in self._linked.items() if within(path, target)), None)
        is_exempt = why and denying(sections.Files(deny=self._files.unprotect), path, self._workspace)
        return None if is_exempt else why

    @cached_property
    def _entries(self) -> dict[str, str]:
        """Those of `files.deny`, as written and by where they lead."""
        deny = self._files.deny
        real = {os.path.realpath(absolute(entry, self._workspace)): entry for entry in deny}
        return {entry: entry for entry in deny} | real

    @cached_property
    def _denied(self) -> sections.Files:
        return sections.Files(deny=tuple(self._entries))

    @cached_property
    def _own(self) -> list[str]:
        return places.the_hooks(self._context.policy, self._workspace)

    @cached_property
    def _linked(self) -> dict[str, str]:
        return places.behind_protected_links(self._workspace)

    @cached_property
    def _writable(self) -> list[str]:
        is_open = self._files.workspace == "write"
        scratch = places.scratch(self._context.event.transcript_path if is_open else None)
        return [*[self._workspace] * is_open, *self._granted(self._files.write), *scratch]

    def _readable(self) -> Iterator[str]:
        """The costliest last."""
        yield self._workspace
        yield from self._writable
        yield from self._granted(self._files.read)
        yield from places.reference(self._context.event.transcript_path)
        if self._files.toolchains:
            from fumehood.backends.toolchains import find_toolchains

            yield from find_toolchains((self._workspace, *self._writable))[0]

    def _granted(self, entries: tuple[str, ...]) -> Iterator[str]:
        """Less any that leads out of a folder where the agent, or a repository, could have put the link."""
        hostile = [self._workspace, *(trace(absolute(e, self._workspace))[0] for e in self._files.write)]
        for entry in entries:
            real, links = trace(absolute(entry, self._workspace))
            if not escaping_link(real, links, hostile):
                yield real


def _leaves_out(glob: str, path: str) -> bool:
    """By its name, as `!{.env}` does, or by taking only files with other endings, as `*.py` does."""
    if found := _BY_ENDING.fullmatch(glob):
        endings = tuple(f".{ending}" for ending in found[1].strip("{}").lower().split(","))
        return os.path.isfile(path) and not path.lower().endswith(endings)
    return bool((found := _EXCLUSION.search(glob)) and os.path.basename(path) in found[1].split(","))
