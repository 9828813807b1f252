/**
 * pi under a fumehood policy: the model's commands run in a sandbox, and the gate judges every tool call.
 *
 * There are no rules here. `fumehood hook` decides, in the terms of Claude Code's hooks, and `fumehood run`
 * confines. Both read $FUMEHOOD_POLICY. pi carries on when most handlers throw, so those catch and refuse.
 */

import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import {
	createBashToolDefinition,
	type ExtensionAPI,
	type ExtensionContext,
} from "@earendil-works/pi-coding-agent";

const NAMED = process.env.FUMEHOOD_POLICY || "standard";
const POLICY = /^[\w-]+$/.test(NAMED) ? NAMED : absolute(NAMED, process.cwd());

/** pi's file tools, each with the name that the hook knows it by, and the hook's name for its `path`. */
const FILE_TOOLS = new Map([
	["read", ["Read", "file_path"]],
	["write", ["Write", "file_path"]],
	["edit", ["Edit", "file_path"]],
	["grep", ["Grep", "path"]],
	["find", ["Glob", "path"]],
	["ls", ["LS", "path"]],
]);

type Call = { toolName: string; toolCallId: string; input: Record<string, unknown> };

export default function (pi: ExtensionAPI) {
	const introduced = new Set<string>();
	const confirmed = new Set<string>();

	pi.registerTool({
		...createBashToolDefinition(process.cwd()),
		// Side by side, a command could put a link in the way of a file tool that was already judged.
		executionMode: "sequential",
		async execute(id, input, signal, onUpdate, ctx) {
			const isConfirmed = confirmed.delete(id);
			// The queue is the whole account's. The comment tells this request from another's for the same line.
			const line = isConfirmed ? `# ${randomUUID()}\n${input.command}` : input.command;
			const tool = createBashToolDefinition(ctx.cwd, {
				spawnHook: (spawn) => ({ ...spawn, command: sandboxed(line, isConfirmed) }),
			});
			const ended = new AbortController();
			// If the answer cannot be passed on, nobody approves, and the command does not run.
			if (isConfirmed) approve(line, ended.signal).catch(() => {});
			return tool.execute(id, input, signal, onUpdate, ctx).finally(() => ended.abort());
		},
	});

	pi.on("input", async (event, ctx) => {
		try {
			const session = ctx.sessionManager.getSessionId();
			if (!introduced.has(session) && ctx.sessionManager.getEntries().some((e) => e.type === "message")) {
				await hook(ctx, "SessionStart", { source: "resume" });
			}
			introduced.add(session);
			const source = event.source === "extension" ? "extension" : "user";
			await hook(ctx, "UserPromptSubmit", { prompt: event.text, source });
			return { action: "continue" };
		} catch (error) {
			if (ctx.hasUI) {
				ctx.ui.notify(reasonOf(error), "error");
			} else {
				console.error(reasonOf(error));
				process.exitCode = 1;
			}
			return { action: "handled" };
		}
	});

	pi.on("tool_call", async (event, ctx) => {
		const input: Call["input"] = event.input;
		// pi then opens exactly the path that was judged.
		if (FILE_TOOLS.has(event.toolName)) input.path = absolute(String(input.path || "."), ctx.cwd);
		const { permissionDecision: effect, permissionDecisionReason: reason } = await hook(
			ctx,
			"PreToolUse",
			described(event),
		);
		if (effect === "ask") {
			if (!ctx.hasUI) return { block: true, reason: `${reason} (there is nobody to ask in this mode)` };
			const question = `${reason}\n\n${printable(JSON.stringify(input, null, 2))}`;
			if (!(await ctx.ui.confirm(`Allow ${printable(event.toolName)}?`, question, { signal: ctx.signal }))) {
				return { block: true, reason: `${reason} (the user said no)` };
			}
			if (event.toolName === "bash") confirmed.add(event.toolCallId);
		} else if (effect !== undefined) {
			return { block: true, reason };
		}
		// For a missing file pi would try other spellings, which were not judged.
		if (event.toolName === "read" && !existsSync(String(input.path))) {
			return { block: true, reason: `There is no file ${input.path}` };
		}
	});

	pi.on("tool_result", async (event, ctx) => {
		try {
			const text = event.content.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
			const { updatedToolOutput: filtered } = event.isError
				? await hook(ctx, "PostToolUseFailure", { ...described(event), error: text })
				: await hook(ctx, "PostToolUse", { ...described(event), tool_response: text });
			if (filtered === undefined) return;
			const images = event.content.filter((part) => part.type !== "text");
			return { content: [{ type: "text", text: filtered }, ...images], details: {} };
		} catch (error) {
			const text = `The tool ran, but its result is withheld. ${reasonOf(error)}`;
			return { content: [{ type: "text", text }], details: {}, isError: true };
		}
	});
}

/** What the hook says about an event. It throws if the hook fails or blocks. */
async function hook(ctx: ExtensionContext, name: string, fields: object): Promise<Record<string, string>> {
	const event = { hook_event_name: name, session_id: ctx.sessionManager.getSessionId(), cwd: ctx.cwd, ...fields };
	const said = await fumehood(["hook", "--policy", POLICY, "--workspace", ctx.cwd], JSON.stringify(event));
	const reply = said ? JSON.parse(said) : {};
	if (reply.decision === "block" || reply.continue === false) throw new Error(reply.reason ?? reply.stopReason);
	return reply.hookSpecificOutput ?? {};
}

function described({ toolName, toolCallId, input }: Call): object {
	const [name, key] = FILE_TOOLS.get(toolName) ?? [toolName === "bash" ? "Bash" : toolName];
	return { tool_name: name, tool_use_id: toolCallId, tool_input: key ? { ...input, [key]: input.path } : input };
}

/** The line for pi's shell. `run` judges the command too, so a confirmed one must be able to ask the queue. */
function sandboxed(command: string, isConfirmed: boolean): string {
	const queued = JSON.stringify({ extends: POLICY, approvals: { queue: true } });
	const policy = isConfirmed ? `<(printf %s ${quoted(queued)})` : quoted(POLICY);
	return `exec fumehood run --policy ${policy} -- bash -c ${quoted(command)}`;
}

/** Give `run` the answer that the user has given, if it asks about this command. */
async function approve(command: string, ended: AbortSignal): Promise<void> {
	const argv = JSON.stringify(["bash", "-c", command]);
	for (let pause = 100; pause < 30_000; pause *= 1.5) {
		await sleep(pause, undefined, { signal: ended });
		for (const request of JSON.parse(await fumehood(["approvals", "--json"]))) {
			if (JSON.stringify(request.arguments.command) === argv) {
				await fumehood(["approvals", "approve", request.id, "--digest", request.digest]);
				return;
			}
		}
	}
}

function fumehood(argv: string[], input = ""): Promise<string> {
	return new Promise((done, fail) => {
		const limits = { timeout: 30_000, killSignal: "SIGKILL" as const, maxBuffer: 1 << 27 };
		const child = execFile("fumehood", argv, limits, (error, stdout, stderr) =>
			error ? fail(new Error(stderr.trim() || `fumehood ${argv[0]} failed: ${error.message}`)) : done(stdout),
		);
		child.stdin?.on("error", () => {}).end(input); // An early exit shows in its status.
	});
}

/** A path as pi reads it, in a form that pi will not change again. */
function absolute(path: string, cwd: string): string {
	const plain = path.replace(/^@/, "").replace(/^~(?=\/|$)/, homedir);
	const whole = resolve(cwd, plain.startsWith("file://") ? fileURLToPath(plain) : plain);
	return whole.replace(/[\u00A0\u2000-\u200A\u202F\u205F\u3000]/g, " ");
}

function quoted(word: string): string {
	return `'${word.replaceAll("'", "'\\''")}'`;
}

function printable(text: string): string {
	return text.replace(/(?!\n)[\p{C}\p{Zl}\p{Zp}]/gu, (each) => `\\u{${each.codePointAt(0)?.toString(16)}}`);
}

function reasonOf(error: unknown): string {
	return printable(error instanceof Error ? error.message : String(error));
}
