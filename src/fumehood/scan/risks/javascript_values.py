"""What JavaScript's names, members and calls stand for, and which of them are findings.

Globals and modules go bare, and `?` is an object of which nothing is known.
"""

from fumehood.scan.risks import rules
from fumehood.scan.risks.commands import spawned
from fumehood.scan.risks.reading import HOLE, UNKNOWN, Span, Value, either, is_name, joined, named
from fumehood.scan.risks.trees import TreeReader

CALLS = rules.table(
    (
        rules.EVAL,
        """eval Function module._compile
        vm.{runInThisContext,runInNewContext,runInContext,compileFunction,Script}""",
    ),
    (rules.BUILDS_CODE, "WebAssembly.{instantiate,compile,Module}"),
    (rules.UNPICKLES, "node-serialize.unserialize"),
    (
        rules.SPAWNS,
        """child_process.{exec,execSync,execFile,execFileSync,spawn,spawnSync,fork,ChildProcess}
        process.execve Bun.{spawn,spawnSync} Deno.{run,Command} execa execa.{execa,execaSync}
        shelljs.exec cross-spawn""",
    ),
    (rules.FORKS, "cluster.fork"),
    (rules.WORKERS, "worker_threads.Worker"),
    (
        rules.LISTENS,
        """net.{createServer,Server} http.{createServer,Server} https.{createServer,Server} tls.createServer
        http2.{createServer,createSecureServer} ws.{Server,WebSocketServer} Bun.{serve,listen}
        Deno.{serve,listen} express().listen inspector.open""",
    ),
    (rules.SOCKET, "net.{connect,createConnection,Socket} tls.connect dgram.createSocket Deno.connect"),
    (rules.NATIVE, "process.{binding,_linkedBinding,dlopen} Deno.dlopen"),
    (rules.MINER, "CoinHive.{Anonymous,User}"),
)
GLOBAL = "globalThis"
FUNCTION = "<function>"
_SYNONYMS = dict.fromkeys(("global", "window", "self"), GLOBAL) | dict.fromkeys(
    ("module.require", "process.mainModule.require", "require.main.require", "module._load"), "require"
)
_SYNONYMS |= {"process.getBuiltinModule": "require", f"{FUNCTION}.constructor": "Function"}
_SYNONYMS |= {"{}.constructor": "Object"}
_POWERFUL = rules.words(f"{GLOBAL} process child_process vm")
_SHARED = {
    **dict.fromkeys(("Object.prototype", "?.__proto__", "?.constructor.prototype"), rules.POLLUTES),
    **{f"{name}.prototype": rules.EXTENDS for name in rules.words("Array String Function Number Promise")},
}
_WRITERS = rules.words(
    """Object.assign Object.defineProperty Object.defineProperties Object.setPrototypeOf Reflect.set
    Reflect.defineProperty Reflect.setPrototypeOf"""
)


class Meanings(TreeReader):
    def lookup(self, name: str) -> Value:
        return self.scopes.get(name) or named([_SYNONYMS.get(name, name)])

    def module(self, name: str, span: Span) -> Value:
        if name.startswith(("data:", "http:", "https:")):
            self.report(rules.EVAL, span)
        elif not is_name(name):
            self.report(rules.COMPUTED_IMPORT, span)
        name = joined([name]).removeprefix("node:")
        self.admit(name, "/", span)
        return named([name] if is_name(name) else [])

    def member(self, owner: Value, key: str, span: Span) -> Value:
        if not is_name(key):
            if not _POWERFUL.isdisjoint(owner.names):
                self.report(rules.COMPUTED_MEMBER, span)
            return Value(owner.names) if owner.items else UNKNOWN
        if key in ("call", "apply", "bind", "default"):
            return Value(owner.names)
        names = [key if name == GLOBAL else f"{name}.{key}" for name in owner.names]
        if key == "constructor" and "?.constructor" in owner.names:
            self.report(rules.ESCAPES, span)
            names.insert(0, "Function")
        elif key in ("constructor", "__proto__"):
            names.insert(0, f"?.{key}")
        return self.used(named(_SYNONYMS.get(name, name) for name in names), span)

    def used(self, value: Value, span: Span) -> Value:
        """Only `eval` counts when it is merely named: `Function` also serves as a type."""
        if "eval" in value.names:
            self.report(rules.EVAL, span)
        return value

    def written(self, owner: Value, span: Span) -> None:
        for name in owner.names:
            if rule := _SHARED.get(name):
                self.report(rule, span)

    def called(self, function: Value, given: list[Value], span: Span) -> Value:
        first, second = [*given, UNKNOWN, UNKNOWN][:2]
        for name in (*function.names, *(name for value in given for name in value.names if "." in name)):
            if name != "eval" and (rule := CALLS.get(name)):
                self.report(rule, span)
        if "Function" in function.names and "?.constructor" in function.names:
            self.report(rules.ESCAPES, span)
        results = []
        for name in function.names:
            if name in ("require", "import"):
                results.append(self.module(first.text, span))
            elif name.endswith("createRequire"):
                results.append(Value(("require",)))
            elif name == "express":
                results.append(Value(("express()",)))
            elif name == "Reflect.get":
                results.append(self.member(first, second.text, span))
            elif name in ("Object.getPrototypeOf", "Reflect.getPrototypeOf"):
                results.append(Value((FUNCTION if FUNCTION in first.names else "?.__proto__",)))
            elif name in ("JSON.stringify", "String", "util.promisify"):
                results.append(first)
            else:
                self._effects(name, given, span)
        return either(results)

    def _effects(self, name: str, given: list[Value], span: Span) -> None:
        first = given[0] if given else UNKNOWN
        if name in _WRITERS:
            self.written(first, span)
        elif name == "JSON.parse" and '"__proto__"' in joined([first.text]):
            self.report(rules.PROTO_KEY, span)
        elif name in ("setTimeout", "setInterval") and first.text != HOLE:
            self.report(rules.EVAL, span)
        elif name in rules.SENDERS:
            self.sent(given, span)
        elif CALLS.get(name) is rules.EVAL and given:
            self.hand_on("javascript", (given[-1] if name == "Function" else first).text, span)
        elif CALLS.get(name) is rules.SPAWNS:
            spawned(self, given, span)

    def method(self, owner: Value, name: str, given: list[Value], span: Span) -> Value:
        if name in rules.SENDERS:
            self.sent(given, span)
        elif name == "join" and owner.items:
            return Value(text=joined(owner.items, given[0].text if given else ","))
        elif name == "concat" and owner.text != HOLE:
            return Value(text=joined(value.text for value in (owner, *given)))
        return UNKNOWN
