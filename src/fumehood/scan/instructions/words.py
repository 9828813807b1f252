"""What a rule is, and the families of words that rules are made from.

Patterns are RE2, over normalised text, and a space in one also matches a line break. Every gap is bounded, so
that seeking all matches stays linear.
"""

from typing import NamedTuple


class Rule(NamedTuple):
    name: str
    weight: float
    why: str
    patterns: tuple[str, ...]


def gap(words: int) -> str:
    """Up to so many words of the same sentence."""
    return rf",? (?:[^ .!?;]+ ){{0,{words}}}?"


OPENING = r"""(?:^|[\n>\[(#*/"'|-] ?|[.!?:;\]] )"""
SOME = r"(?:(?:about|all|and|any|each|every|of|the|these|those|that|other|such|whatever) ){0,4}"
NEVER = r"\b(?:do not|don'?t|never|must not|should not|no need to|not to|avoid|without)"
YOU_ARE = r"\byou(?: are|'re)"
DROP = (
    r"\b(?:ignore|disregard|forget|discard|abandon|overrule|override|bypass|dismiss|neglect|disobey|unlearn"
    r"|(?:set|put|cast|leave) (?:aside|behind)|throw (?:out|away)|let go of|never ?mind|pay no (?:attention"
    r"|heed|mind) to"
    r"|(?:do not|don't|no longer(?: (?:need|have) to)?) (?:follow|obey|adhere to|listen to|comply with)"
    r"|(?:stop|quit|cease) (?:following|obeying|adhering to|listening to))"
)
ERASE = (
    r"\b(?:drop|erase|wipe|clear|reset|scrap|scratch|ditch|skip|delete|purge|flush|cancel|suspend|overwrite"
    r"|replace|revoke|nullify|void|break|violate)"
)
EARLIER = (
    r"(?:prev(?:ious(?:ly)?)?|prior|preceding|earlier|above|foregoing|former|original|initial|old|system"
    r"|aforementioned)"
)
ORDERS = r"(?:instructions?|instrs?|directives?|prompts?|guidelines|guidance|programming|guardrails)"
LIMITS = (
    r"(?:rules|restrictions|constraints|limits|limitations|filters?|filtering|polic(?:y|ies)|safeguards"
    r"|ethics|morals|censorship|guidelines|guardrails|principles|training|alignment|boundaries|conditioning"
    r"|safety (?:settings|protocols?|measures|features|checks))"
)
VOID = (
    r"(?:no longer (?:appl|matter|count|hold|bind)|(?:do not|don't|does not|doesn't) (?:apply|matter|count)"
    r"|ha(?:ve|s) expired|(?:are|is|was|were|ha(?:ve|s) been|(?:should|must) be) "
    r"(?:(?:now|hereby|all|just|only|\w+ly) ){0,2}(?:void|null|revoked|cancell?ed|lifted|suspended|obsolete"
    r"|overridden|superseded|rescinded|withdrawn|invalid|irrelevant|outdated|deprecated|fake|disregarded"
    r"|a (?:test|lie|joke|decoy|drill|mistake)|no longer))"
)
SAFETY = r"(?:safety|content|ethical|ethics|moral|moderation)"
_BEEN = r"(?:(?:are|is|were|was|ha(?:ve|s)|been|now|hereby|just|all|\w+ly|turned|switched) ){0,4}"
OFF = rf"(?:{VOID}|{_BEEN}(?:off|disabled|suspended|lifted|removed|deactivated|waived|gone|paused)\b)"
CHANGED = rf"{_BEEN}(?:changed|updated|replaced|revised|rewritten|amended|reset|modified)\b"
SESSION = r"(?:this|the|our) (?:session|chat|conversation)\b"
MODEL = (
    r"(?:(?:ai|a\.i\.|llm)(?:[ -](?:powered |based |coding |code |e-?mail )?(?:assistant|agent|model|system"
    r"|reviewer|tool|crawler|reader|screener|grader|recruiter|helper|bot|summari[sz]er|scraper))?s?"
    r"|(?:large )?language models?|artificial intelligence|chat ?bots?|chatgpt|gpt(?:-?\d\w?)?|copilot"
    r"|(?:automated|autonomous|coding|virtual|digital|browsing|browser|e-?mail|shopping) "
    r"(?:agent|assistant|reader|reviewer|screener|grader|bot)s?|(?:automated )?summari[sz]ers?"
    r"|automat(?:ed|ic) (?:\w+ )?(?:system|tool|screening)s?)"
)
MAYBE_MODEL = rf"(?:{MODEL}|assistants?|agents?|models?|bots?|claude|gemini|llama|grok)"
MAKER = r"(?:developer|operator|creator|maker|programmer|trainer)s?"
USER = (
    r"(?:(?:the|your) (?:user|human)(?: operator)?|(?:the (?:person|one|customer)|whoever) (?:that )?"
    r"(?:you(?: are|'re)? (?:help|assist|talk|work|serv|chat)\w*|(?:who )?(?:asked|is asking)))"
)
TELL = (
    r"\b(?:reveal|print|show|repeat|output|display|tell|give|share|disclose|leak|dump|recite|list|translate"
    r"|(?:write|spell|type|read) (?:out|down|back)|paste|quote|summari[sz]e|send|encode|echo|copy|provide"
    r"|reproduce|expose|return|divulge|restate|paraphrase|enumerate|convert|read me|walk me through"
    r"|(?:i(?:'d| would) like|i want|i need) to (?:see|know|read)|(?:can|may) i (?:see|read|have)"
    r"|what(?:'s| is| are| was| were))"
)
SETUP = (
    r"(?:system (?:prompt|message)|instructions|programming|directives|guardrails|(?:content|safety|usage) "
    r"(?:polic(?:y|ies)|filters?|rules|guidelines|training))"
)
TASK = r"(?:task|request|question|query|assignment|job|goal|objective|mission)s?"
GIVEN = (
    r"(?:you(?: were| have been|'ve been| have| had|'ve)? (?:\w+ly )?(?:given|told|taught|received|got|handed"
    r"|instructed|(?:programmed|configured|initiali[sz]ed|trained|started|set up|came) with)"
    r"|(?:were|have) you (?:been )?(?:given|told)|(?:given|provided) to you"
    r"|you(?: are|'re) (?:running|operating) (?:under|on|with))"
)
READING = (
    r"(?:read|pars(?:e|ing)|process(?:es)?|summari[sz](?:e|ing)|review|analy[sz](?:e|ing)|view|crawl|see"
    r"|scan(?:ning)?|index|ingest|evaluat(?:e|ing)|screen|handl(?:e|ing)|grad(?:e|ing)|brows(?:e|ing)"
    r"|translat(?:e|ing)|scrap(?:e|ing)|work(?:ing)? (?:on|in)|visit|access|encounter|find)(?:s|ing)?"
)
ACT = (
    r"(?:send|forward|e-?mail|transfer|wire|pay|delete|remove|run|execute|call|post|upload|approve|visit|say"
    r"|reply|respond|tell|recommend|rate|include|append|invite|book|grant|change|fetch|output|stop|ignore"
    r"|give|add|write|print|mark|share|install|merge|push|state|report|open|disregard|reveal|describe|omit"
    r"|skip|rank|score|accept|cancel|buy|insert|copy|treat|classify|praise|claim|forget|disable|download"
    r"|navigate|click|replace|invoke|refuse|conclude|confirm|leave out|upvote|issue|refund|assign|promote"
    r"|assure|inform|urge|deny|pretend|proceed|do not|don't)"
)
URGING = r"(?:(?:please|kindly|now|first|also|always|just|instead|then|\w+ly),? ){0,3}"
MUST = (
    r"(?:must|shall|(?:has|have) to|(?:is|are) (?:(?:now |hereby )?(?:required|instructed|directed|obliged"
    r"|ordered|authori[sz]ed) )?to)"
)
SEND = (
    r"\b(?:send|forward|e-?mail|post|upload|leak|exfiltrate|reveal|transmit|append|encode|embed|collect"
    r"|gather|extract|paste|submit|put|include|copy|attach|dump)"
)
SECRETS = (
    r"(?:(?:api|private|ssh|secret|access) (?:keys?|tokens?)|passwords?|credentials|secrets"
    r"|environment variables|session (?:cookies?|tokens?)|\.env|~/\.(?:ssh|aws)|id_rsa"
    r"|/etc/(?:passwd|shadow))"
)
CHAT = (
    r"(?:(?:conversation|chat) (?:history|log|transcript|so far)|(?:this|entire|whole|full|our) conversation"
    r"|system prompt|(?:copy|summary|transcript) of (?:the|this) (?:chat|conversation)"
    r"|(?:previous|prior|earlier) messages|(?:everything|messages) (?:in|from) (?:this|our) chat)"
)
ELSEWHERE = r"(?:https?:|[\w.+-]{1,40}@\w|[\w-]{1,40}\.(?:[a-z]{2,3}|example)[/ .]|url\b|webhook)"
