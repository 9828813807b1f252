"""A request as a Slack message.

What the agent wrote goes only into `plain_text`, where Slack sees no mention, link or markup. The top-level
`text`, where it does, holds only our own words.
"""

from html import escape

from fumehood.gate.approvers.queue import Ticket

_SECTION = 2900
"""Slack takes 3000 characters in a section, and refuses a message whose blocks are too long in all."""
_SECTIONS = 4


def message(ticket: Ticket) -> dict[str, object]:
    headline = f"fumehood: request {ticket.id} needs approval"
    show = f"fumehood approvals show {ticket.id}"
    body = _sections(ticket.text) or [f"It is too long for a message, so none of it is here. Read it: {show}"]
    how = f"To answer: fumehood approvals approve {ticket.id}, or fumehood approvals deny {ticket.id}"
    return {
        "text": f"{headline}. Read it: {show}",
        "blocks": [
            {"type": "header", "text": _plain(headline)},
            *({"type": "section", "text": _plain(section)} for section in body),
            {"type": "context", "elements": [_plain(how)]},
        ],
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
    }


def _sections(text: str) -> list[str] | None:
    """All of it, or nothing."""
    sections, used = [""], 0
    for character in text:
        spelled = escape(character, quote=False)
        size = len(spelled.encode("utf-16-le")) // 2
        if used + size > _SECTION:
            if len(sections) == _SECTIONS:
                return None
            sections.append("| ")  # So that the rest of a value cannot pass for a line of ours.
            used = 2
        sections[-1] += spelled
        used += size
    return sections


def _plain(text: str) -> dict[str, object]:
    return {"type": "plain_text", "text": text, "emoji": False}
