"""Run an AI agent's code and commands under one policy, enforced by the kernel."""

__version__ = "0.1.0"
