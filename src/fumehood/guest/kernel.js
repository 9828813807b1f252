// The process that runs JavaScript cells. It speaks as `interpreter.py` does, and calls tools over the door.
"use strict";

const { AsyncLocalStorage } = require("node:async_hooks");
const fs = require("node:fs");
const Module = require("node:module");
const net = require("node:net");
const util = require("node:util");
const vm = require("node:vm");
const { translate } = require("./kernel_syntax.js");
const { pack, unpack } = require("./kernel_values.js");

const [REQUESTS, REPLIES, DOOR, LONGEST_CALL] = process.argv.splice(1).slice(1).map(Number);
const LONGEST_TEXT = 1 << 15;
const START = new vm.Script("$cell()", { filename: __filename }); // Only a script can be interrupted.
const { parse, stringify } = JSON;
const origin = new AsyncLocalStorage();
const pending = new Map();
const laidOut = new Map();
let running = null;
let cells = 0;
let calls = 0;

class ToolError extends Error {
  name = "ToolError";
}

class Denied extends ToolError {
  name = "Denied";

  constructor(rule, reason) {
    super(`denied by ${rule}: ${reason}`);
    Object.assign(this, { rule, reason });
  }
}

class Exit extends Error {
  name = "SystemExit";
}

function listen(fd, onLine) {
  const socket = new net.Socket({ fd, readable: true, writable: fd === DOOR });
  let held = "";
  socket.setEncoding("utf8").on("data", (text) => {
    const lines = text.split("\n");
    lines[0] = held + lines[0];
    held = lines.pop();
    for (const line of lines) onLine(line);
  });
  return socket;
}

const requests = listen(REQUESTS, run).on("end", () => process.reallyExit(0));
const door = listen(DOOR, answered).unref();

function answered(line) {
  const at = line.indexOf(" ");
  const settle = pending.get(line.slice(0, at));
  pending.delete(line.slice(0, at));
  if (!pending.size) door.unref();
  settle?.(...unpack(parse(line.slice(at + 1))));
}

// One object holds the arguments by name, unless none of its keys names a parameter.
function split(given, parameters) {
  const [first] = given;
  const isObject = given.length === 1 && first?.constructor?.name === "Object";
  const keys = isObject ? Object.keys(first) : [];
  const isNamed = isObject && (!keys.length || !parameters.length || keys.some((key) => parameters.includes(key)));
  return isNamed ? [[], first] : [given, {}];
}

function call(name, parameters, given) {
  const site = new ToolError();
  const promise = new Promise((resolve, reject) => {
    if (origin.getStore()?.stopped) return; // What is left of a cell that was stopped gets no further.
    const refuse = (value) => {
      throw new TypeError(`a tool takes plain data, and ${util.inspect(value, { depth: 0 })} is not that`);
    };
    const request = stringify([name, ...split(given, parameters).map((part) => pack(part, refuse))]);
    if (Buffer.byteLength(request) >= LONGEST_CALL) {
      throw new RangeError(`a tool's arguments may take ${LONGEST_CALL} bytes, and these take more`);
    }
    pending.set(String(++calls), (kind, first, second) => {
      if (kind === "ok") return resolve(first);
      const error = kind === "denied" ? new Denied(first, second) : new ToolError(second);
      if (kind !== "denied") error.name = first;
      error.stack = site.stack.replace(/.*/, () => `${error.name}: ${error.message}`);
      reject(error);
    });
    door.ref().write(`${calls} ${request}\n`);
  });
  promise.catch(() => {}); // It may be awaited later.
  return promise;
}

// A variable of the cell's own is left as it is, even if it hides a tool.
function layOut(tools) {
  for (const [spelling, tool] of laidOut) {
    if (globalThis[spelling] === tool) globalThis[spelling] = undefined;
  }
  for (const [spelling, name, parameters] of tools) {
    if (laidOut.has(spelling) && globalThis[spelling] !== undefined) continue;
    const tool = { [spelling]: (...given) => call(name, parameters, given) }[spelling];
    laidOut.set(spelling, tool);
    define(spelling, tool);
  }
  globalThis.Denied ??= Denied;
  globalThis.ToolError ??= ToolError;
}

function define(name, value) {
  const isSet = Reflect.defineProperty(globalThis, name, { value, writable: true, configurable: true });
  if (!isSet) globalThis[name] = value;
}

async function evaluate(code, inputs) {
  const filename = `<cell ${++cells}>`;
  const { names, functions, body } = translate(code, filename);
  for (const name of names) define(name, Object.getOwnPropertyDescriptor(globalThis, name)?.value);
  for (const [name, value] of Object.entries(inputs ?? {})) define(name, value);
  vm.runInThisContext(functions, { filename });
  define("$cell", vm.runInThisContext(body, { filename, lineOffset: -1 }));
  return START.runInThisContext({ breakOnSigint: true, displayErrors: false });
}

async function run(line) {
  const [code, inputs, room, tools, env] = unpack(parse(line));
  const cell = (running = { room, stopped: false, before: env && exchange(Object.entries(env)) });
  let value, error;
  requests.unref(); // So that a promise which nothing can settle is noticed.
  try {
    if (tools) layOut(tools);
    value = await origin.run(cell, evaluate, code, inputs);
  } catch (thrown) {
    if (thrown?.code === "ERR_SCRIPT_EXECUTION_INTERRUPTED") return interrupt();
    error = describe(thrown);
  }
  // An answer can come only during its cell, so the cell waits for the calls that it began.
  while (running === cell && pending.size) await new Promise((resolve) => door.once("data", () => setImmediate(resolve)));
  finish(cell, value, error);
}

// Sets or removes variables, and returns what undoes that. Only a cell that runs as in Jupyter has any.
function exchange(variables) {
  return variables.map(([name, value]) => {
    const before = Object.hasOwn(process.env, name) ? process.env[name] : undefined;
    if (value === undefined) delete process.env[name];
    else process.env[name] = value;
    return [name, before];
  });
}

function shown(value, packed) {
  if (value === undefined) return [];
  const text = ["result", "text/plain", typeof value === "string" ? value : util.inspect(value), ""];
  return Array.isArray(packed) || packed?.dict ? [text, ["text", "application/json", packed, ""]] : [text];
}

function finish(cell, value, error) {
  if (!cell || running !== cell) return;
  running = null;
  const show = (thing) => util.inspect(thing);
  let packed;
  try {
    packed = pack(value, show);
  } catch {
    packed = show(value);
  }
  if (cell.before) exchange(cell.before);
  const outputs = cell.before ? shown(value, packed) : [];
  let reply = Buffer.from(`${stringify([cell.before ? null : packed, error ?? null, outputs, false, 0])}\n`);
  if (reply.length > cell.room) reply = Buffer.from(`${stringify([null, error ?? null, [], true, 0])}\n`);
  requests.ref();
  for (let at = 0; at < reply.length; ) at += fs.writeSync(REPLIES, reply, at);
}

function interrupt() {
  if (!running) return;
  running.stopped = true;
  pending.clear();
  door.unref();
  finish(running, undefined, ["KeyboardInterrupt", "", ""]);
}

function describe(thrown) {
  if (thrown instanceof Exit && thrown.message === "0") return null;
  try {
    if (!util.types.isNativeError(thrown) && !(thrown instanceof Error)) {
      const text = typeof thrown === "string" ? thrown : util.inspect(thrown);
      return ["Error", text, `Uncaught ${text}`].map(shorten);
    }
    const isOurs = (line) => /^\s+at /.test(line) && (line.includes(__dirname) || /[( ]node:/.test(line));
    const stack = String(thrown.stack).split("\n").filter((line) => !isOurs(line));
    const name = thrown.name === "Error" ? thrown.constructor.name || "Error" : thrown.name;
    return [String(name).slice(0, 200), String(thrown.message), `${stack.join("\n")}\n`].map(shorten);
  } catch {
    return ["Error", "<its message cannot be printed>", ""];
  }
}

function shorten(text) {
  const half = LONGEST_TEXT / 2;
  return text.length <= LONGEST_TEXT ? text : `${text.slice(0, half)}\n...\n${text.slice(-half)}`;
}

// A module in the workspace, so that `require` and `import()` look for packages there.
const home = new Module(`${process.cwd()}/[cell]`);
home._compile("exports.load = (...given) => import(given[0], given[1]);", home.id);
define("$mport", home.exports.load);
define("require", Module.createRequire(home.id));

process.execArgv.length = 0;
process.exit = (status) => {
  throw new Exit(String(status ?? 0));
};
for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking(true);
process.on("SIGINT", interrupt);
process.on("uncaughtException", (thrown) => finish(running, undefined, describe(thrown)));
process.on("unhandledRejection", (thrown) => {
  if (thrown instanceof Exit) finish(running, undefined, describe(thrown));
  else process.stderr.write(`Unhandled rejection: ${describe(thrown)[2]}`);
});
process.on("beforeExit", () => finish(running, undefined, ["Error", "the cell awaits a promise that nothing can settle", ""]));
