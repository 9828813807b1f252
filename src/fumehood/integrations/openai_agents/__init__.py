"""The OpenAI Agents SDK: `SandboxRunConfig(client=FumehoodSandboxClient())`."""

from importlib.util import find_spec

if not find_spec("agents"):
    raise ModuleNotFoundError("this needs an extra: pip install 'fumehood[openai-agents]'", name="agents")

from fumehood.integrations.openai_agents.client import FumehoodSandboxClient

__all__ = ["FumehoodSandboxClient"]
