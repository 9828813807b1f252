// Plain data in the form of `wire/values.py`, as far as JavaScript has the types.
"use strict";

const { types } = require("node:util");

const MAX_DEPTH = 100;

// `other` supplies the stand-in for anything that is not plain data.
function pack(value, other, depth = 0) {
  if (value === null || value === undefined) return null;
  if (typeof value === "string" || typeof value === "boolean") return value;
  if (typeof value === "number") return Number.isFinite(value) ? value : { float: String(value) };
  if (typeof value === "bigint") return { int: value.toString(16) };
  if (typeof value !== "object") return other(value);
  if (depth > MAX_DEPTH) throw new TypeError(`it contains itself, or is nested more than ${MAX_DEPTH} deep`);
  const each = (items) => Array.from(items, (item) => pack(item, other, depth + 1));
  if (types.isUint8Array(value)) return { bytes: Buffer.from(value).toString("base64") };
  if (Array.isArray(value) || types.isTypedArray(value) || types.isSet(value)) return each(value);
  if (types.isDate(value) && value.getUTCFullYear() > 0 && value.getUTCFullYear() < 10000) {
    return { datetime: value.toISOString() };
  }
  if (types.isMap(value) && [...value.keys()].every((key) => Object(key) !== key)) {
    return { dict: each([...value].flat()) };
  }
  if (![Object.prototype, null].includes(Object.getPrototypeOf(value))) return other(value);
  return { dict: each(Object.entries(value).filter(([, item]) => item !== undefined).flat()) };
}

const bytes = (text) => Buffer.from(text, "base64");
const set = (items) => new Set(unpack(items));
const BUILDERS = {
  dict: (parts) => Object.fromEntries(parts.flatMap((key, at) => (at % 2 ? [] : [unpack([key, parts[at + 1]])]))),
  tuple: unpack,
  set,
  frozenset: set,
  int: (text) => (text.startsWith("-") ? -BigInt(text.slice(1)) : BigInt(text)),
  float: Number,
  bytes,
  bytearray: bytes,
  datetime: (text) => new Date(text),
  timedelta: ([days, seconds, microseconds]) => days * 86400 + seconds + microseconds / 1e6,
};

function unpack(packed) {
  if (packed === null || typeof packed !== "object") return packed;
  if (Array.isArray(packed)) return packed.map(unpack);
  const [[tag, content]] = Object.entries(packed);
  return BUILDERS[tag] ? BUILDERS[tag](content) : content;
}

module.exports = { pack, unpack };
