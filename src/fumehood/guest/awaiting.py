"""Find the calls in a cell whose results it awaits, so that a tool there can give a coroutine.

No one object can be both a real `str` or `None` and awaitable, so the cell's text decides. From each `await`,
and each argument of `gather` and its like, we follow the value back to the calls that make it. Such a call,
`f(x)`, becomes `__awaited__(f)(x)`, which is the same call unless `f` turns out to be a tool.
"""

from __future__ import annotations

import ast

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    Slot = int | None
    """Which member of a tuple is meant, if only one is."""

_METHODS = frozenset(("create_task", "run_until_complete"))
_TAKERS = _METHODS | {"gather", "ensure_future", "wait", "wait_for", "as_completed", "shield", "run"}
_TAKERS |= {"run_coroutine_threadsafe"}
_COPIES = frozenset(("list", "tuple", "set", "iter", "next", "reversed"))
_ADDERS = frozenset(("append", "extend", "add", "insert", "update"))
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp)


def rewrite(tree: ast.Module, names: dict[str, Any]) -> None:
    cell = _Cell(tree, names)
    for node in cell.parents:
        if isinstance(node, ast.Await):
            cell.want(node.value)
        elif isinstance(node, ast.Call) and (taker := cell.taker(node.func)):
            for argument in node.args if taker == "gather" else node.args[:1]:
                cell.want(argument)
    for call in cell.calls:
        call.func = _awaited(call.func)
    for call in cell.maps:
        call.args[0] = _awaited(call.args[0])


def _awaited(function: ast.expr) -> ast.expr:
    name = ast.copy_location(ast.Name("__awaited__", ast.Load()), function)
    return ast.copy_location(ast.Call(name, [function], []), function)


class _Cell:
    def __init__(self, tree: ast.Module, names: dict[str, Any]) -> None:
        self.parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        self.calls: set[ast.Call] = set()
        self.maps: set[ast.Call] = set()
        self._names = names
        self._seen: set[tuple[ast.AST, Slot]] = set()
        self._mentions: dict[str, list[ast.Name]] = {}
        self._functions: dict[str, Any] = {}
        self._imported: dict[str, str] = {}
        for node in self.parents:
            match node:
                case ast.Name(name):
                    self._mentions.setdefault(name, []).append(node)
                case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                    self._functions[name] = node
                case ast.Assign([ast.Name(name)], ast.Lambda() as function):
                    self._functions[name] = function
                case ast.ImportFrom("asyncio", aliases) | ast.Import(aliases):
                    self._imported |= {alias.asname or alias.name: alias.name for alias in aliases}

    def taker(self, function: ast.expr) -> str | None:
        """Its name in asyncio, if it takes awaitables. `subprocess.run` and a tool `create_task` do not."""
        match function:
            case ast.Attribute(_, name) if name in _METHODS:
                return name
            case ast.Attribute(ast.Name(module), name) if name in _TAKERS:
                return name if self._in_asyncio(module) == "asyncio" else None
            case ast.Name(name) if (found := self._in_asyncio(name)) in _TAKERS:
                return found
        return None

    def _in_asyncio(self, name: str) -> str | None:
        if name in self._imported:
            return self._imported[name]
        known = self._names.get(name)
        if type(known) is type(rewrite) and str(known.__module__).startswith("asyncio."):
            return known.__name__
        return known.__name__ if type(known) is type(ast) else None

    def want(self, node: ast.AST | None, slot: Slot = None) -> None:
        """This is awaited, or what it holds is."""
        if node is None or (node, slot) in self._seen:
            return
        self._seen.add((node, slot))
        parts: list[Any] = []
        match node:
            case ast.Call():
                self._want_call(node, slot)
            case ast.Name():
                self._want_variable(node, slot)
            case ast.Tuple(items) if slot is not None:
                parts, slot = items[slot : slot + 1], None
            case (
                ast.List(items)
                | ast.Tuple(items)
                | ast.Set(items)
                | ast.BoolOp(_, items)
                | ast.Dict(_, items)
            ):
                parts = items
            case ast.ListComp(item) | ast.SetComp(item) | ast.GeneratorExp(item) | ast.DictComp(_, item):
                parts = [item]
            case ast.Subscript(whole, ast.Constant(int(index))) if slot is None and index >= 0:
                self.want(whole, index)
            case ast.Starred(item) | ast.Subscript(item) | ast.NamedExpr(_, item):
                parts = [item]
            case ast.IfExp(_, one, other) | ast.BinOp(one, ast.Add(), other):
                parts = [one, other]
        for part in parts:
            self.want(part, slot)

    def _want_call(self, call: ast.Call, slot: Slot) -> None:
        match call.func, call.args:
            case ast.Name("zip"), given if slot is not None:
                self.want(given[slot] if slot < len(given) else None)
            case (ast.Name("enumerate"), [source, *_]) | (ast.Attribute(source, "items"), []):
                self.want(source if slot == 1 else None)
            case ast.Name(name), [source] if name in _COPIES:
                self.want(source, slot)
            case ast.Attribute(source, "values" | "pop"), _:
                self.want(source, slot)
            case ast.Name("map"), [ast.Lambda(_, result), *_]:
                self.want(result, slot)
            case ast.Name("map"), [ast.Name() | ast.Attribute(), *_]:
                self.maps.add(call)
            case ast.Name(name), _ if isinstance(function := self._functions.get(name), ast.Lambda):
                self.want(function.body, slot)
            case ast.Name(name), _ if isinstance(function := self._functions.get(name), ast.FunctionDef):
                for node in ast.walk(function):
                    if isinstance(node, ast.Return | ast.Yield) and self._scope(node) is function:
                        self.want(node.value, slot)
            case _:
                self.calls.add(call)

    def _want_variable(self, use: ast.Name, slot: Slot) -> None:
        """Back from the use to an assignment that it cannot have missed, and then in the scopes around."""
        around = list(self._ancestors(use))
        mentions = sorted(self._mentions[use.id], key=_place, reverse=True)
        for scope in (
            node for node in around if isinstance(node, (ast.Module, *_FUNCTIONS, *_COMPREHENSIONS))
        ):
            is_anywhere = isinstance(scope, _COMPREHENSIONS) or self._function(use) not in (scope, None)
            is_local = False
            for mention in mentions:
                if self._scope(mention) is scope and (is_anywhere or _place(mention) < _place(use)):
                    is_local |= isinstance(mention.ctx, ast.Store)
                    if self._want_source(mention, slot, around) and not is_anywhere:
                        return
            if self._want_arguments(scope, use.id, slot) or is_local:
                return

    def _want_source(self, mention: ast.Name, slot: Slot, around: list[ast.AST]) -> bool:
        """True if this gives the variable a new value on every way to the use."""
        parent = self.parents[mention]
        if isinstance(mention.ctx, ast.Load):
            match parent, self.parents.get(parent):
                case ast.Attribute(_, method), ast.Call(_, [*_, added]) if method in _ADDERS:
                    self.want(added, slot)
                case ast.Subscript(ctx=ast.Store()), ast.Assign(_, added):
                    self.want(added, slot)
            return False
        if isinstance(parent, ast.Tuple):
            slot, parent = parent.elts.index(mention), self.parents[parent]
        match parent:
            case ast.For(_, source) | ast.comprehension(_, source):
                self.want(source, slot)
                return parent in around
            case ast.AugAssign(value=source) | ast.NamedExpr(value=source):
                self.want(source, slot)
            case ast.Assign(value=given) | ast.AnnAssign(value=given) if parent not in around:
                self.want(given, slot)
                blocks = (block for _, block in ast.iter_fields(self.parents[parent]) if type(block) is list)
                return any(parent in block and not {*block}.isdisjoint(around) for block in blocks)
        return False

    def _want_arguments(self, scope: ast.AST, name: str, slot: Slot) -> bool:
        """True if it is a parameter, as in `async def limited(call): ... await call`."""
        if not isinstance(scope, _FUNCTIONS):
            return False
        named = [each.arg for each in (*scope.args.posonlyargs, *scope.args.args)]
        is_rest = scope.args.vararg is not None and scope.args.vararg.arg == name
        if name not in named and not is_rest:
            return False
        places = slice(len(named), None) if is_rest else slice(named.index(name), named.index(name) + 1)
        for mention in self._mentions.get(getattr(scope, "name", ""), ()):
            if isinstance(call := self.parents[mention], ast.Call) and call.func is mention:
                for given in (
                    *call.args[places],
                    *(each.value for each in call.keywords if each.arg == name),
                ):
                    self.want(given, slot)
        return True

    def _ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            yield (node := self.parents[node])

    def _function(self, node: ast.AST) -> ast.AST | None:
        return next((each for each in self._ancestors(node) if isinstance(each, _FUNCTIONS)), None)

    def _scope(self, node: ast.AST) -> ast.AST:
        kinds = (ast.Module, *_FUNCTIONS, *_COMPREHENSIONS)
        return next(each for each in self._ancestors(node) if isinstance(each, kinds))


def _place(node: ast.expr) -> tuple[int, int]:
    return node.lineno, node.col_offset
