"""How a stream tells a scanner that the text goes on."""


class Unfinished(str):
    """More will follow. A scanner may report a mere beginning, as a finding that reaches the end."""
