"""What the caller knows of a sandbox's lasting interpreter."""

from fumehood.sandbox.link import Channel


class Notebooks:
    def __init__(self) -> None:
        self.cells: list[Channel] = []
        self.interpreter_is_suspect = False
