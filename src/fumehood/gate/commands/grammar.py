"""Parse a script's outline with tree-sitter, to learn what feeds each command and which function holds it."""

from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from fumehood.gate.commands.model import DEEPEST, MOST_COMMANDS, Overflow, Simple

_NESTING = {"subshell", "compound_statement", "if_statement", "while_statement", "case_statement"}
_KNOWN = _NESTING | {
    *("program", "list", "pipeline", "redirected_statement", "function_definition", "file_redirect"),
    *("do_group", "elif_clause", "else_clause", "case_item", "command", "command_name"),
}
_LEAVES = ("word", "extglob_pattern")


def arrange(tokens: list[str], simples: list[Simple]) -> bool:
    """Whether the outline is sound, and the tree holds every command of it."""
    if len(tokens) > 4 * MOST_COMMANDS:  # Recovery from an error takes quadratic time.
        raise Overflow("it has too many operators")
    root = Parser(_bash()).parse(" ".join(tokens).encode() + b"\n").root_node
    seen: list[Simple] = []
    is_known = _visit(root, simples, seen, 0)
    return is_known and not root.has_error and seen == simples


def _visit(node: Node, simples: list[Simple], seen: list[Simple], depth: int) -> bool:
    if depth > DEEPEST:
        raise Overflow(f"it nests more than {DEEPEST} deep")
    if node.type in _LEAVES:
        name = (node.text or b"").decode()
        if is_ours := name[:1] == "c" and name[1:].isdigit() and int(name[1:]) < len(simples):
            seen.append(simples[int(name[1:])])
        return is_ours
    is_known, groups = node.type in _KNOWN, list[list[Simple]]()
    for child in _children(node):
        start = len(seen)
        is_known &= _visit(child, simples, seen, depth + (node.type in _NESTING or node.is_error))
        groups.append(seen[start:])
        if (following := child.next_sibling) and following.type == "&":
            for simple in groups[-1]:
                simple.forks = True
    if len(groups) > 1 and all(groups):
        _relate(node.type, groups)
    return is_known and not (node.type == "command" and len(groups) > 1)


def _children(node: Node) -> list[Node]:
    """A chain of `&&` or `|` is a tree as deep as it is long, so it is flattened."""
    children, waiting = [], node.named_children[::-1]
    while waiting:
        if (child := waiting.pop()).type == node.type and node.type in ("list", "pipeline"):
            waiting += child.named_children[::-1]
        else:
            children.append(child)
    return children


def _relate(kind: str, groups: list[list[Simple]]) -> None:
    for at, group in enumerate(groups):
        for simple in group:
            if kind == "pipeline":
                simple.forks = True
                if at and (simple is group[0] or not simple.upstream):
                    simple.upstream = groups[at - 1]
            elif kind == "function_definition" and at and groups[0][0].words:
                simple.function = simple.function or groups[0][0].words[0].text
            elif kind == "redirected_statement" and not at:
                simple.enclosing = simple.enclosing or groups[1][0]


@cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())
