"""smolagents: `CodeAgent(..., executor=FumehoodExecutor())`."""

from importlib.util import find_spec

if not find_spec("smolagents"):
    raise ModuleNotFoundError("this needs an extra: pip install 'fumehood[smolagents]'", name="smolagents")

from fumehood.integrations.smolagents.executor import FumehoodExecutor

__all__ = ["FumehoodExecutor"]
