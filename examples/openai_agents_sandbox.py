"""A SandboxAgent of the OpenAI Agents SDK, working in a fumehood sandbox.

The model is a script, so this needs no key. Leave out `model=` to use a real one.
"""

from agents import RunConfig, Runner, ToolCallOutputItem
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.entries import File
from agents.sandbox.snapshot import NoopSnapshotSpec
from agents.testing import ScriptedModel, assistant_message, function_call

from fumehood import Policy
from fumehood.integrations.openai_agents import FumehoodSandboxClient

script = ScriptedModel(
    [
        [function_call("exec_command", {"cmd": "sort -n sales.txt | tail -n 1"}, call_id="1")],
        [function_call("exec_command", {"cmd": "git push"}, call_id="2")],
        [assistant_message("I found the largest sale, and may not push.")],
    ]
)
agent = SandboxAgent(
    name="analyst",
    model=script,
    default_manifest=Manifest(entries={"sales.txt": File(content=b"17\n420\n99\n")}),
)
client = FumehoodSandboxClient(Policy.from_dict({"commands": {"deny": ["git push"]}}))
config = RunConfig(
    sandbox=SandboxRunConfig(client=client, snapshot=NoopSnapshotSpec()), tracing_disabled=True
)

result = Runner.run_sync(agent, "Find the largest sale, and publish it.", run_config=config)
for item in result.new_items:
    if isinstance(item, ToolCallOutputItem):
        print(item.output)
print(result.final_output)
