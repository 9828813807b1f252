"""Make workload text safe to show in a terminal."""


def printable(text: str) -> str:
    """Spell out control, bidirectional and invisible characters, line breaks among them."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
