"""Claude Code's own tools that need no declaration. Any other is denied until it has one."""

from fumehood.policy.actions import Tool

SHELLS = ("Bash", "Monitor")
FETCH = "WebFetch"
SEARCHES = ("Glob", "Grep", "LS")
READS = {"Read": "file_path", "NotebookRead": "notebook_path", "LSP": "filePath"}
WRITES = {
    "Write": "file_path",
    "Edit": "file_path",
    "MultiEdit": "file_path",
    "NotebookEdit": "notebook_path",
}
"""Each with the argument that names its file."""

_HARMLESS = """
    Agent Task ListAgents AskUserQuestion EnterPlanMode ExitPlanMode Skill ToolSearch StructuredOutput
    TodoWrite TaskCreate TaskGet TaskList TaskUpdate TaskStop KillShell CronList CronDelete WaitForMcpServers
    ReportFindings
""".split()  # noqa: SIM905
"""They act only on the conversation. What a sub-agent or a skill goes on to call is judged in its turn."""
_RELAYING = ("TaskOutput", "BashOutput", "ListMcpResourcesTool")

DECLARATIONS = {
    **dict.fromkeys((*SHELLS, FETCH, *SEARCHES, *READS, *_RELAYING), Tool(0, returns=("untrusted",))),
    **dict.fromkeys((*WRITES, *_HARMLESS), Tool(0, returns=())),
}
