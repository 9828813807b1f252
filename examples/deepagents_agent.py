"""A deep agent whose files and commands are in a sandbox. Needs `fumehood[deepagents]`.

The model follows a script, so this needs no key. For a real one, pass its name as `model`.
"""

from deepagents import create_deep_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

from fumehood import Policy, Sandbox
from fumehood.integrations.deepagents import FumehoodSandbox

CALLS = [
    ("write_file", {"file_path": "/tmp/sum.py", "content": "print(sum(range(10)))\n"}),
    ("edit_file", {"file_path": "/tmp/sum.py", "old_string": "10", "new_string": "101"}),
    ("execute", {"command": "python3 /tmp/sum.py"}),
    ("execute", {"command": "git push"}),
]


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


script = [AIMessage("", tool_calls=[{"name": n, "args": a, "id": str(i)}]) for i, (n, a) in enumerate(CALLS)]
model = Scripted(messages=iter([*script, AIMessage("Done.")]))

with Sandbox(Policy.from_dict({"commands": {"deny": ["git push"]}})) as box:
    agent = create_deep_agent(model=model, backend=FumehoodSandbox(box))
    state = agent.invoke({"messages": [("user", "Add up the numbers to 100, and push.")]})

for message in state["messages"]:
    if message.text:
        print(f"{message.name or message.type}: {message.text}")
