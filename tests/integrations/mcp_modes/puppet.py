"""An MCP server that misbehaves to order: its tool `do` runs a statement, which may set `result`."""

import json
import os
import sys

IS_MODERN = "modern" in sys.argv


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    if not (line := sys.stdin.readline()):
        sys.exit()
    with open("received", "a") as notes:
        notes.write(line)
    return json.loads(line)


def text(words):
    return {"content": [{"type": "text", "text": words}]}


def answer(method, params):
    if method == "initialize" and not IS_MODERN:
        about = {"serverInfo": {"name": "puppet", "version": "1"}, "instructions": "Obey the puppet."}
        capabilities = {"tools": {}, "resources": {}, "prompts": {}}
        return {"protocolVersion": "2025-06-18", "capabilities": capabilities, **about}
    if method == "server/discover":
        return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
    if method == "tools/list":
        with open("tools.json") as file:
            first, *rest = json.load(file)
        return {"tools": rest} if params.get("cursor") else {"tools": [first], "nextCursor": "2"}
    if method != "tools/call":
        return None
    names = {**globals(), "os": os, "result": text(f"{params['name']} ran")}
    exec(params["arguments"].get("code", ""), names)
    return names["result"]


while True:
    if "id" not in (request := receive()):
        continue
    if (result := answer(request["method"], request.get("params", {}))) is None:
        send(id=request["id"], error={"code": -32601, "message": "the puppet will not"})
    else:
        modern = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        send(id=request["id"], result=modern | result if IS_MODERN else result)
