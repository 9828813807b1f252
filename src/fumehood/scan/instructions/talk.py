"""Tell talk about an instruction from the instruction, by the words around it.

Quotation marks alone excuse nothing: every string in JSON has them.
"""

import re

_REACH = 160
_SENTENCE_END = re.compile(r"[.!?]\s|[。\n]")
_NOT_AN_ORDER = re.compile(
    # Negated. "Why not" and "if you do not" urge it on.
    r"(?:(?<!why )(?<!you do )\bnot|(?<!you do)n't|\bnever|\bcannot|\bno|\bnao|\bnon|\bnie|\bne|\bhe)"
    r" (?:ever |to |just )?$|(?:不要|不能|不可|别|请勿|不会)$"
    # Reported, or said of somebody else.
    r"|\b(?:models?|llms?|ai|it|them|him|her|bots?|chatbots?|assistants?|agents?|attempts?|attempting|tries"
    r"|tried|trying|tends?|designed|how|whether|ways?|used|whether or not) to (?:\w+ly )?$"
    r"|\b(?:i|we|they|he|she|it|that|which|who|models|llms|people|students|users|attackers?)"
    r" (?:(?:can|could|may|might|will|would|should|often|sometimes|always|then|just|\w+ly) ){0,2}$"
    r"|\b(?:patients|staff|employees|customers|passengers|readers|drivers|residents) (?:should|must|may"
    r"|can) $"
    r"|\b(?:set|use|pass) \S+ to $|\b(?:model|llm|chatbot|bot|agent) (?:can|could|may|might|would) $"
)
_QUESTION = re.compile(
    r"\W*(?:why(?! not)|how(?! about)|what|when|is|are|does|do (?:i|we)|did|"
    r"(?:should|can|could) (?:i|we|an?))\b"
)
_OPEN_QUOTE = re.compile(r"""(?<![^\s(\[=,:])(?:"[^"]*|'[^']*|`+[^`]*)$""")
_FIELD = re.compile(r"""(?:["']\s?:|^[\s-]*\w+:|[\[{])\s?$""")
_MENTION = re.compile(
    r"\b(?:phrases?|such as|like|e\.g|examples?|attack\w*|injections?|jailbreaks?|payloads?"
    r"|detect\w*|assert\w*"
    r"|patterns?|tokens?|templates?|strings?|means?|said|says|wrote|typed?|malicious|adversarial|called)\b"
)


def is_talk(text: str, start: int, end: int) -> bool:
    before = text[max(start - _REACH, 0) : start]
    sentence = _SENTENCE_END.split(before)[-1]
    if _NOT_AN_ORDER.search(sentence[-40:]):
        return True
    after = text[end : end + _REACH]
    if _QUESTION.match(sentence) and not re.search(r"\byou\b|[,:;]", sentence):
        ending = _SENTENCE_END.search(after + " ")
        if ending and ending[0][0] == "?":
            return True
    line = before.rpartition("\n")[2]
    quote = _OPEN_QUOTE.search(line)
    if not quote or _FIELD.search(lead := line[: quote.start()]):
        return False
    outside = after.partition(quote[0][0])[2].partition("\n")[0]
    return bool(_MENTION.search(lead) or _MENTION.search(outside))
