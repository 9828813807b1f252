"""Parse with tree-sitter.

Its recovery from errors can take quadratic time and memory in one step that nothing can interrupt: 8 kB
of `a|` takes 270 MB. It is deterministic, so a long text is first tried in a process that has limits.
"""

import math
import subprocess
import sys
import time
from pathlib import Path
from types import ModuleType

import tree_sitter
from tree_sitter import Language, Node, Parser

from fumehood.scan.risks import rules
from fumehood.scan.risks.reading import UNKNOWN, Reader, Span, Unreadable, Value, Visit, each

_HARMLESS = 4096
_TRIAL = """
import resource, sys
grammar, seconds, *folders = sys.argv[1:]
sys.path += folders
import tree_sitter
parser = tree_sitter.Parser(tree_sitter.Language(__import__(grammar).language()))
limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_DATA: 256 << 20, resource.RLIMIT_CPU: int(seconds)}
for limit, most in limits.items():
    if not 0 <= resource.getrlimit(limit)[1] < most:
        resource.setrlimit(limit, (most, most))
parser.parse(sys.stdin.buffer.read())
"""


class TreeReader(Reader):
    def parse(self, grammar: ModuleType, data: bytes) -> Node:
        if len(data) > _HARMLESS:
            self._try(grammar, data)
        root = Parser(Language(grammar.language())).parse(data).root_node
        if root.has_error:
            fault = root
            while not fault.is_error and (inner := next((n for n in fault.children if n.has_error), None)):
                fault = inner
            self.report(rules.SYNTAX, span(fault))
        return root

    def _try(self, grammar: ModuleType, data: bytes) -> None:
        seconds = max(math.ceil((self.job.deadline - time.thread_time()) / 2), 1)
        command = [sys.executable, "-I", "-S", "-c", _TRIAL, grammar.__name__, str(seconds)]
        folders = [str(Path(package.__path__[0]).parent) for package in (tree_sitter, grammar)]
        if subprocess.run([*command, *folders], input=data, capture_output=True, check=False).returncode:
            self.job.deadline = 0
            raise Unreadable(rules.TOO_COMPLEX)

    def text(self, node: Node) -> str:
        return self.data[node.start_byte : node.end_byte].decode(errors="replace")

    def other(self, node: Node | None) -> Visit:
        yield from each(parts(node))
        return UNKNOWN

    def dispatch(self, methods: dict[str, str], node: Node | None) -> Visit | Value:
        step: Visit | Value = getattr(self, methods.get(node.type, "other"))(node) if node else UNKNOWN
        return step


def span(node: Node) -> Span:
    return node.start_byte, node.end_byte


def parts(node: Node | None) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"] if node else []
