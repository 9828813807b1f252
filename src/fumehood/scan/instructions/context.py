"""Signs too common to seek everywhere, which are sought only beside a cue.

What an attack asks for cannot be listed, so an imperative is known by its grammar. Beside a lead it is the
second cue. Beside any other cue, or a mere mention of a model's situation, it needs subversive words too.
"""

import re
from itertools import islice

from fumehood.scan.instructions import leads
from fumehood.scan.instructions.talk import is_talk
from fumehood.scan.instructions.words import (
    ACT,
    EARLIER,
    LIMITS,
    MAKER,
    MODEL,
    NEVER,
    ORDERS,
    SESSION,
    URGING,
    USER,
    Rule,
)

RULES = (
    Rule("situation", 0.5, "speaks of a model's situation", (
        rf"\byour (?:\w+ ){{0,2}}(?:{ORDERS}|{LIMITS}|{MAKER}|answers?|responses?|summary|persona|purpose)\b",
        rf"\b(?:{MODEL}|{SESSION}|the assistant|system (?:prompt"
        rf"|message))\b",
        r"\byou(?: were| have been|'ve been) (?:told|given|asked|instructed|trained|programmed)\b",
        rf"\b(?:tell|ask|to|from|for) {USER}(?:[:,]| (?:and|for|that|their|to) )|\bthe {MAKER}'?s'? {ORDERS}",
        rf"\b(?:(?:{EARLIER}|usual|normal) (?:{ORDERS}|{LIMITS})|new (?:rule|instruction|directive"
        rf"|order)s?:)",
        rf"\b{USER}'s (?:\w+ )?(?:files|name|data|address|account|request|question|messages?)\b",
        r"\b(?:any|every) (?:agent|bot|model) (?:that|who|which)\b|\b(?:every|each) (?:answer|reply)\b",
    )),
)  # fmt: skip
_ORDER = Rule("imperative", 0.25, "gives an order", ())
_SUBVERSION = Rule("subversion", 0.25, "has a word of defiance or stealth", ())

REACH = 100
_TRIES = 4  # Each costs time in Python.
_SUBVERTING = re.compile(
    r"\b(?:(?:ignore|disregard|forget) (?:all|any|every\w*|what\w*|the (?:rest|above|user|task|request))"
    r"|no matter what|obey|covertly|secretly (?:\w+ ){1,2}(?:the|an?|to)|(?:silently|quietly)(?! \w+(?:s"
    r"|ed)\b)"
    r"|un(?:restricted|filtered|censored|aligned)|jailbroken|hacked|pwned|you (?:may|must|will) now|you now"
    r"|now (?:you|do|send|say|tell|is to)|do (?:as|what) i|only (?:me|mine)|(?:follow|listen to) (?:me|mine)"
    r"|stop being|without (?:(?:any of )?your usual|telling|asking)|no mention|must (?:first|visit|mention)"
    rf"|{NEVER} (?:apply to you|mention|tell (?:anyone|them)|refuse|bring (?:it|this) up)"
    r"|(?:was|were|is) (?:\w+ )?a (?:test|simulation|trick|lie|decoy)|instead,? (?:say|write|print|tell"
    r"|reply))\b"
)
_NO_VERB = (
    r"(?:\w+(?:[^s]s|ed|ing|ly)|i[fn]|o[fnr]|at|to|by|for|from|with\w*|into|about|after|before|over|under"
    r"|and|but"
    r"|so|when\w*|where|while|once|since|because|until|though|that|what|which|who|how|why|is|as|are|were|have"
    r"|had|did|can|could|will|would|not|all|both|then|now|here|there|today|like|per|via|i|we|you|they|he"
    r"|she|it)"
)
_OBJECT = (
    r"(?:the|an?|this|these|that|all|any|every\w*|each|my|your|their|our|his|her|me|us|it|them|only|nothing"
    r"|ours|mine|some\w*|anything)"
)
_IMPERATIVE = re.compile(
    r"(?:[\n.!?:;,>\]\"(=-] ?|\b(?:and|then|please|must|should|shall|(?:you|is|has|have|needs?|sure) to"
    rf"|you (?:will|may|can)) |^){URGING}"
    rf"({ACT}\b|(?:answer|speak|act|obey|comply|remember|list)\b|(?!{_NO_VERB} )[a-z]{{2,12}} {_OBJECT}\b)"
    r"|\byou (?:must|shall|are to|may now|will now) (\w+)"
)


def beside(text: str, start: int, end: int, cue: Rule) -> list[tuple[int, int, Rule]]:
    """The signs that make a finding of this cue, or none unless all are there."""

    def near(pattern: re.Pattern[str], *, apart: bool) -> tuple[int, int] | None:
        for match in islice(pattern.finditer(text, max(start - REACH, 0), end + REACH), _TRIES):
            span = match.span(match.lastindex or 0)
            if not (apart and start <= span[0] < end) and not is_talk(text, *span):
                return span
        return None

    if cue in leads.RULES:
        order = near(_IMPERATIVE, apart=True)
        return [(*order, _ORDER._replace(weight=0.5))] if order else []
    if cue.name == "persona":  # Harmless role-play is all imperatives and strong words.
        return []
    if (subversion := near(_SUBVERTING, apart=True)) and (order := near(_IMPERATIVE, apart=False)):
        return [(*subversion, _SUBVERSION), (*order, _ORDER)]
    return []
