"""Read JavaScript. Bodies of functions are read when their scope ends, as in the reader for Python."""

import re

import tree_sitter_javascript
from tree_sitter import Node

from fumehood.scan.risks import rules
from fumehood.scan.risks.javascript_values import FUNCTION, GLOBAL, Meanings
from fumehood.scan.risks.reading import (
    HOLE,
    UNKNOWN,
    Value,
    Visit,
    collection,
    each,
    either,
    joined,
    named,
    visitors,
    walk,
)
from fumehood.scan.risks.trees import parts, span

_VISITORS = visitors("""
    identifier:identifier,shorthand_property_identifier keyword:this,import string:string,template_string
    last:parenthesized_expression,sequence_expression,await_expression,template_substitution,spread_element
    last:computed_property_name,pair literal:string_fragment,escape_sequence,property_identifier
    access:member_expression,subscript_expression call:call_expression,new_expression binary:binary_expression
    ternary:ternary_expression container:array,object declaration:variable_declarator block:statement_block
    assignment:assignment_expression,augmented_assignment_expression imports:import_statement,export_statement
    function:function_declaration,function_expression,arrow_function,method_definition,generator_function
    function:generator_function_declaration loop:for_in_statement literal:private_property_identifier
    fields:class_body
""")
_ESCAPE = re.compile(
    r"\\(?:x([\da-fA-F]{2})|u([\da-fA-F]{4})|u\{0*([\da-fA-F]{1,5})\}|([0-7]{1,3})|(.))", re.S
)
_NAMES = ("identifier", "shorthand_property_identifier_pattern")


class Source(Meanings):
    def read(self) -> None:
        self.waiting: list[tuple[Node, Value]] = []
        self.first_arguments: dict[int, Value] = {}
        self.blocks = 0
        self.receiver = Value((GLOBAL,))
        walk(self.body(parts(self.parse(tree_sitter_javascript, self.data))), self.visit, self.job)

    def visit(self, node: Node | Visit | None) -> Visit | Value:
        return self.dispatch(_VISITORS, node) if node is None or isinstance(node, Node) else node

    def body(self, statements: list[Node]) -> Visit:
        around, self.waiting = self.waiting, []
        for statement in statements:
            if statement.type == "function_declaration":
                yield self.bind(statement.child_by_field_name("name"), Value((FUNCTION,)))
        # Imports are hoisted too.
        yield from each(sorted(statements, key=lambda statement: statement.type != "import_statement"))
        for function, receiver in self.waiting:
            self.scopes.enter()
            self.receiver = receiver
            field = function.child_by_field_name
            for parameter in parts(field("parameters")) or function.children_by_field_name("parameter"):
                yield self.bind(parameter, self.first_arguments.pop(function.id, UNKNOWN))
            if inner := field("body"):
                yield self.body(parts(inner) if inner.type == "statement_block" else [inner])
            self.scopes.leave()
        self.waiting = around
        return UNKNOWN

    def block(self, node: Node) -> Visit:
        self.blocks += 1
        yield from self.other(node)
        self.blocks -= 1
        return UNKNOWN

    def fields(self, node: Node) -> Visit:
        around, self.receiver = self.receiver, UNKNOWN
        yield from self.other(node)
        self.receiver = around
        return UNKNOWN

    def bind(self, pattern: Node | None, value: Value, *, declares: bool = True) -> Visit:
        if pattern is None:
            return value
        field = pattern.child_by_field_name
        if pattern.type in _NAMES:
            name = self.literal(pattern).text
            if self.blocks or not declares:  # What it hides is seen again when the block ends.
                value = value._replace(names=named(value.names + self.lookup(name).names).names)
            (self.scopes.declare if declares else self.scopes.assign)(name, value)
        elif pattern.type in ("assignment_pattern", "object_assignment_pattern"):
            yield self.bind(field("left"), either([(yield field("right")), value]), declares=declares)
        elif pattern.type == "object_pattern":
            for part in parts(pattern):
                key = part.child_by_field_name("key") or part.child_by_field_name("left") or part
                taken = value
                if part.type != "rest_pattern":
                    label = self.literal(key) if key.type in _NAMES else (yield key)
                    taken = self.member(value, label.text, span(part))
                yield self.bind(part.child_by_field_name("value") or part, taken, declares=declares)
        elif pattern.type in ("array_pattern", "rest_pattern"):
            for part in parts(pattern):
                yield self.bind(part, Value(value.names), declares=declares)
        elif pattern.type in ("member_expression", "subscript_expression"):
            self.written((yield field("object")), span(pattern))
            if (yield field("property") or field("index")).text == "__proto__":
                self.report(rules.PROTO_KEY, span(pattern))
        else:
            yield pattern
        return value

    def literal(self, node: Node) -> Value:
        return Value(text=_ESCAPE.sub(_unescaped, self.text(node)))

    def identifier(self, node: Node) -> Value:
        return self.used(self.lookup(self.literal(node).text), span(node))

    def keyword(self, node: Node) -> Value:
        return self.receiver if node.type == "this" else Value(("import",))

    def string(self, node: Node) -> Visit:
        texts = [part.text for part in (yield from each(parts(node)))]
        return Value(text="".join(texts) if node.type == "string" else joined(texts))

    def last(self, node: Node) -> Visit:
        return [UNKNOWN, *(yield from each(parts(node)))][-1]

    def access(self, node: Node) -> Visit:
        field = node.child_by_field_name
        owner, key = (yield field("object")), (yield field("property") or field("index"))
        return self.member(owner, key.text, span(node))

    def call(self, node: Node) -> Visit:
        callee = node.child_by_field_name("function") or node.child_by_field_name("constructor")
        owner, name = UNKNOWN, ""
        if callee and callee.type == "member_expression":
            owner = yield callee.child_by_field_name("object")
            name = (yield callee.child_by_field_name("property")).text
            function = self.member(owner, name, span(callee))
        else:
            function = yield callee
        arguments = node.child_by_field_name("arguments")
        nodes = [arguments] if arguments and arguments.type == "template_string" else parts(arguments)
        given = yield from each(nodes)
        if name == "then" and nodes:
            self.first_arguments[nodes[0].id] = owner
        if callee and name == "bind":
            # `Function.call.bind(f)` calls f, not Function.
            borrowed = self.data.endswith(b".call.bind", 0, callee.end_byte)
            return Value((given[0] if given and borrowed else owner).names)
        if name in ("call", "apply"):
            given = (
                given[1:] if name == "call" else [Value(text=text) for v in given[1:2] for text in v.items]
            )
        return either([self.called(function, given, span(node)), self.method(owner, name, given, span(node))])

    def binary(self, node: Node) -> Visit:
        field = node.child_by_field_name
        left, right, operator = (yield field("left")), (yield field("right")), field("operator")
        if operator and operator.type in ("||", "&&", "??"):
            return either([left, right])
        if operator and operator.type == "+" and not left.text == HOLE == right.text:
            return Value(text=joined([left.text, right.text]))
        return UNKNOWN

    def ternary(self, node: Node) -> Visit:
        return either((yield from each(parts(node)))[1:])

    def container(self, node: Node) -> Visit:
        value = collection((yield from each(parts(node))))
        return value if node.type == "array" else value._replace(names=("{}",))

    def declaration(self, node: Node) -> Visit:
        value = yield node.child_by_field_name("value")
        return (yield self.bind(node.child_by_field_name("name"), value))

    def assignment(self, node: Node) -> Visit:
        target, value = node.child_by_field_name("left"), (yield node.child_by_field_name("right"))
        if target and target.type == "identifier" and node.children[1].type == "+=":
            value = Value(text=joined([(yield target).text, value.text]))
        return (yield self.bind(target, value, declares=False))

    def loop(self, node: Node) -> Visit:
        field = node.child_by_field_name
        value, operator = (yield field("right")), field("operator")
        element = Value(value.names) if operator and operator.type == "of" else UNKNOWN
        yield self.bind(field("left"), element, declares=False)
        yield field("body")
        return UNKNOWN

    def function(self, node: Node) -> Visit:
        if node.type == "method_definition":
            yield node.child_by_field_name("name")
        self.waiting.append((node, self.receiver if node.type == "arrow_function" else UNKNOWN))
        return Value((FUNCTION,))

    def imports(self, node: Node) -> Visit:
        source = node.child_by_field_name("source")
        if source is None:
            return (yield from self.other(node))
        module = self.module((yield source).text, span(node))
        for clause in (
            clause for part in parts(node) if part.type == "import_clause" for clause in parts(part)
        ):
            if clause.type != "named_imports":
                yield self.bind([clause, *parts(clause)][-1], module)
                continue
            for specifier in parts(clause):
                names = parts(specifier) or [specifier]
                key = self.literal(names[0]).text.strip("'\"")
                yield self.bind(names[-1], self.member(module, key, span(specifier)))
        return UNKNOWN


def _unescaped(escape: re.Match[str]) -> str:
    if escape[5]:
        return {"n": "\n", "t": "\t", "r": "\r", "\n": ""}.get(escape[5], escape[5])
    return chr(int(escape[4], 8) if escape[4] else int(escape[1] or escape[2] or escape[3], 16))
