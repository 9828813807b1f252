// Turn a cell into scripts whose top-level names are globals, so that they last and can be declared again.
// Every line stays where it was, for the sake of stack traces. The parser is the one in Node's own REPL.
"use strict";

const acorn = require("internal/deps/acorn/acorn/dist/acorn");

const OPTIONS = { ecmaVersion: "latest", allowAwaitOutsideFunction: true, allowImportExportEverywhere: true };
const blank = (text) => text.replace(/[^\n]/g, " ");

function parse(code, filename) {
  try {
    return acorn.parse(code, OPTIONS);
  } catch (error) {
    if (!error.loc) throw error;
    const { line, column } = error.loc;
    error.message = error.message.replace(/ \(\d+:\d+\)$/, "");
    const shown = `${code.split("\n")[line - 1] ?? ""}\n${" ".repeat(column)}^`;
    error.stack = `${filename}:${line}\n${shown}\nSyntaxError: ${error.message}`;
    throw error;
  }
}

function walk(node, parent, isNested, visit) {
  visit(node, parent, isNested);
  const isInside = isNested || /Function|StaticBlock/.test(node.type);
  for (const child of Object.values(node).flat()) {
    if (typeof child?.type === "string") walk(child, node, isInside, visit);
  }
}

function bound(pattern) {
  if (!pattern) return [];
  if (pattern.type === "Identifier") return [pattern.name];
  const parts = pattern.properties ?? pattern.elements ?? [pattern.value ?? pattern.left ?? pattern.argument];
  return parts.flatMap(bound);
}

function importing({ source, specifiers, attributes = [] }) {
  const settings = Object.fromEntries(attributes.map(({ key, value }) => [key.name ?? key.value, value.value]));
  const module = `await $mport(${source.raw}, ${JSON.stringify({ with: settings })})`;
  const parts = specifiers.map(({ type, local, imported }) => {
    const member = JSON.stringify(imported?.name ?? imported?.value ?? "default");
    return `${local.name} = (${module})${type === "ImportNamespaceSpecifier" ? "" : `[${member}]`}`;
  });
  return `;${parts.join(", ") || module};`;
}

// Each edit is [start, end, text]. Of those at one place, the first made comes first.
function edited(code, edits) {
  let text = "";
  let at = 0;
  for (const [start, end, replacement] of edits.sort((one, other) => one[0] - other[0] || one[1] - other[1])) {
    if (start < at) continue;
    text += code.slice(at, start) + replacement;
    at = end;
  }
  return text + code.slice(at);
}

function translate(source, filename) {
  const code = source.replace(/^#!/, "//");
  const tree = parse(code, filename);
  const names = [];
  const edits = [];
  const loads = [];
  const others = [];
  const insert = (at, text) => edits.push([at, at, text]);

  walk(tree, null, false, (node, parent, isNested) => {
    if (node.type === "ImportExpression") loads.push([node.start, node.start + 6, "$mport"]);
    if (node.type !== "VariableDeclaration" || isNested || node.kind.includes("using")) return;
    if (parent !== tree && node.kind !== "var") return;
    names.push(...node.declarations.flatMap(({ id }) => bound(id)));
    const isTarget = parent.left === node;
    edits.push([node.start, node.start + node.kind.length, (isTarget ? "" : "!(").padEnd(node.kind.length)]);
    if (isTarget) return;
    for (const { init, end } of node.declarations) if (!init && node.kind !== "var") insert(end, "=void 0");
    insert(node.declarations.at(-1).end, parent.init === node || code[node.end - 1] === ";" ? ")" : ");");
  });

  const last = tree.body.findLast((node) => node.type !== "EmptyStatement");
  for (const node of tree.body) {
    const gap = blank(code.slice(node.start, node.end));
    if (node.type === "FunctionDeclaration") {
      names.push(node.id.name);
      edits.push([node.start, node.end, `;${gap.slice(1)}`]);
      continue;
    }
    if (!node.directive) others.push([node.start, node.end, gap]);
    if (node.type === "ClassDeclaration") {
      names.push(node.id.name);
      insert(node.start, `;${node.id.name}=`);
      insert(node.end, ";");
    } else if (node.type === "ImportDeclaration") {
      names.push(...node.specifiers.map(({ local }) => local.name));
      edits.push([node.start, node.end, importing(node) + gap.replaceAll(" ", "")]);
    } else if (node === last && node.type === "ExpressionStatement") {
      insert(node.start, ";return ");
    }
  }
  return {
    names,
    functions: edited(code, [...others, ...loads]),
    body: `(async () => {\n${edited(code, [...edits, ...loads])}\n})`,
  };
}

module.exports = { translate };
