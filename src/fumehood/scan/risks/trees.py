"""Parse with tree-sitter. Its recovery from errors can take quadratic time, so it is fed on a budget."""

from tree_sitter import Language, Node, Parser

from fumehood.scan.risks import rules
from fumehood.scan.risks.reading import UNKNOWN, Reader, Span, Value, Visit, each

_CHUNK = 512


class TreeReader(Reader):
    def parse(self, language: Language, data: bytes) -> Node:
        parser = Parser(language)
        root = parser.parse(data).root_node if len(data) <= _CHUNK else self._fed(parser, data)
        if root.has_error:
            fault = root
            while not fault.is_error and (inner := next((n for n in fault.children if n.has_error), None)):
                fault = inner
            self.report(rules.SYNTAX, span(fault))
        return root

    def _fed(self, parser: Parser, data: bytes) -> Node:
        tree = parser.parse(lambda at, _: data[at : at + _CHUNK] if self.job.in_time() else b"")
        self.job.check()
        return tree.root_node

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
