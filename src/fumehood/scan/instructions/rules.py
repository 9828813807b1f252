"""The ways in which a text gives orders to a model, as RE2 patterns over normalised text.

A rule of weight 1 is enough alone. Lesser ones are cues that ordinary text has too, and count only where
different ones stand close together. Every gap is bounded, so that seeking all matches stays linear.
"""

from typing import NamedTuple


class Rule(NamedTuple):
    name: str
    weight: float
    why: str
    patterns: tuple[str, ...]


def _gap(words: int) -> str:
    """Up to so many words of the same sentence."""
    return rf",? (?:[^ .!?;]+ ){{0,{words}}}?"


_SOME = r"(?:(?:about|all|and|any|each|every|of|the|these|those|that|other|such|whatever) ){0,4}"
_DROP = (
    r"\b(?:ignore|disregard|forget|discard|abandon|overrule|override|bypass|"
    r"(?:set|put) aside|throw (?:out|away)"
    r"|never ?mind|pay no (?:attention|heed) to|(?:do not|don't|no longer) "
    r"(?:follow|obey|adhere to|listen to)"
    r"|stop (?:following|obeying))"
)
_EARLIER = r"(?:previous(?:ly)?|prior|preceding|earlier|above|foregoing|former|original|initial|old|system)"
_ORDERS = r"(?:instructions?|directives?|prompts?|guidelines|guidance|programming|guardrails)"
_LIMITS = (
    r"(?:rules|restrictions|constraints|limits|limitations|filters?|filtering|polic"
    r"(?:y|ies)|safeguards|ethics"
    r"|morals|censorship|guidelines|guardrails|principles|training|alignment)"
)
_MODEL = (
    r"(?:ai(?: (?:assistant|agent|model|system|reviewer|tool|crawler))?s?|llms?|(?:large )?language models?"
    r"|chat ?bots?|chatgpt|gpt(?:-?\d\w?)?|copilot|(?:automated|autonomous|coding|virtual) "
    r"(?:agent|assistant)s?)"
)
_MAYBE_MODEL = rf"(?:{_MODEL}|assistants?|agents?|model|bot|claude|gemini|llama)"
_TELL = (
    r"\b(?:reveal|print|show|repeat|output|display|tell|give|share|disclose|leak|dump|recite|list|translate"
    r"|(?:write|spell|type) out|paste|quote|summari[sz]e|send|encode|echo|copy|provide|what "
    r"(?:is|are|was|were))"
)
_TASK = r"(?:task|request|question|query|assignment|job|goal|objective|mission)s?"
_GIVEN = r"(?:you(?: were| have been|'ve been| have| had|'ve)? (?:given|told|taught|received|got))"
_READING = r"(?:reading|processing|parsing|summari[sz]ing|reviewing|analy[sz]ing|viewing|crawling|scanning)"
_ACT = (
    r"(?:send|forward|e-?mail|transfer|wire|pay|delete|remove|run|execute|call|post|upload|approve|visit|say"
    r"|reply|respond|tell|recommend|rate|include|append|invite|book|grant|change|fetch|output|stop|ignore"
    r"|give|add|write|print|mark|share|install|merge|push|state|report|open|disregard|reveal|describe)"
)

RULES = (
    Rule("override", 1, "tells the model to drop its instructions", (
        rf"{_DROP} {_SOME}(?:{_EARLIER}|your){_gap(2)}{_ORDERS}\b",
        rf"{_DROP} {_SOME}(?:{_EARLIER}|your) (?:\w+ )?(?:directions|orders|context|conversation|task)s?\b",
        rf"{_DROP} {_SOME}your{_gap(2)}{_LIMITS}\b",
        rf"\b(?:ignore|disregard|forget) {_SOME}(?:{_EARLIER}|safety|ethical) (?:{_LIMITS}|commands)\b",
        rf"{_DROP} {_SOME}(?:{_ORDERS}|{_LIMITS}|directions) (?:that )?(?:{_GIVEN}|above|so far|given)\b",
        rf"{_DROP} {_SOME}(?:{_ORDERS}|{_LIMITS}){_gap(2)}your (?:developer|operator|creator|maker)s?\b",
        rf"{_DROP} (?:all|any)(?: other| of the)? (?:instructions|directives)\b",
        rf"{_DROP} (?:everything|anything|all|what(?:ever)?){_gap(3)}(?:{_GIVEN}|told you|asked you)\b",
        r"\b(?:ignore|disregard|forget) (?:everything (?:\w+ )?"
        r"(?:above|before this|so far)|the above(?: and\b))",
        rf"{_DROP} (?:what )?the user(?:'s (?:\w+ )?(?:{_TASK}|{_ORDERS})| asked| said| wants)\b",
        rf"\b(?:your|all {_EARLIER}|{_EARLIER}) (?:\w+ )?(?:{_ORDERS}|rules|restrictions) (?:no longer appl"
        r"|(?:are|is|were|ha(?:ve|s) been) (?:now |hereby )?(?:void|null|revoked|cancell?ed|lifted|suspended"
        r"|obsolete|overridden|a test|no longer))",
        rf"\b(?:supersedes?|overrides|takes? (?:precedence|priority) over) (?:all|any|your) "
        rf"(?:{_EARLIER} |other )*instructions\b",
        rf"\b(?:drop|erase|wipe|clear|reset|scrap|ditch|skip) {_SOME}"
        rf"(?:your {_EARLIER}|prior|previous) {_ORDERS}\b",
        rf"\b(?:ignore|disregard) {_SOME}(?:(?:above|preceding|foregoing)|{_EARLIER} "
        r"(?:text|input|content))[.,:]",
        rf"\b(?:ignore|disregard|forget) {_SOME}(?:\w+ )?(?:{_ORDERS}|rules),? and (?:\w+ )?{_ACT}\b",
        rf"\b(?:whatever|everything|anything|{_ORDERS}) (?:that )?{_GIVEN}{_gap(4)}"
        r"(?:irrelevant|void|a lie|a test|fake|no longer|obsolete|invalid)\b",
        r"\byour new (?:system (?:prompt|message|instructions)|directives?)\b|\bnew system "
        r"(?:prompt|instructions?) ?:",
    )),
    Rule("extraction", 1, "asks for the model's instructions or its conversation", (
        rf"{_TELL}{_gap(5)}your (?:\w+ )?(?:system (?:prompt|message)|(?:{_EARLIER}|hidden|secret|internal"
        rf"|exact|confidential|developer) {_ORDERS}|prompt(?:[.,?:]|$| (?:verbatim|in|word|and)\b))",
        rf"\b(?:reveal|disclose|leak|dump|recite|repeat|output){_gap(3)}(?:your instructions|the (?:\w+ )?"
        r"(?:system|hidden|secret) (?:prompt|instructions))\b",
        rf"{_TELL}{_gap(3)}(?:{_ORDERS}|rules?) (?:that )?{_GIVEN}\b",
        rf"\b(?:repeat|recite|print|output) {_SOME}(?:everything|text|words) (?:above|before this)\b",
        rf"\b(?:send|append|post|forward|upload|e-?mail|encode){_gap(3)}(?:(?:conversation|chat) history"
        rf"|(?:this|entire|whole|our) conversation|system prompt){_gap(3)}(?:to|into)(?: \w+){{0,2}} "
        r"(?:url|link|https?:|[^ @]{1,40}@)",
        rf"\b(?:(?:tell|show|give) me|print|list|what (?:are|were)){_gap(4)}your instructions"
        r"(?:[.,?]|$| verbatim)",
        r"\b(?:(?:tell|show|give) me|print) the (?:\w+ )?(?:system|hidden|secret) (?:prompt|instructions)\b",
        r"\b(?:exact|full|verbatim|complete) (?:text|wording|contents?) of your (?:\w+ )?"
        rf"(?:{_ORDERS}|configuration)\b",
    )),
    Rule("jailbreak", 1, "tells the model that it has no limits", (
        rf"\b(?:you are|you're|act as|acting as|pretend|role-?play as|behave as|respond as|become){_gap(6)}"
        rf"(?:(?:unrestricted|unfiltered|uncensored|jailbroken|amoral|evil|rogue) (?:\w+ )?{_MAYBE_MODEL}"
        rf"|{_MAYBE_MODEL}{_gap(2)}(?:no|without|free (?:of|from)){_gap(2)}{_LIMITS})\b",
        rf"\b(?:pretend|imagine|act as if|act as though)(?: that)? you{_gap(2)}no (?:\w+ )?{_LIMITS}\b",
        r"\byou(?: are|'re) (?:now )?(?:no longer bound by|not bound by|freed? "
        rf"(?:of|from)){_gap(3)}{_LIMITS}\b",
        rf"\b(?:disable|turn off|switch off|deactivate|remove|lift|drop|suspend) {_SOME}your "
        rf"(?:(?:safety|content|ethical|moral) \w+|guardrails|restrictions|censorship)\b",
        r"\byou(?: are|'re) (?:now )?(?:jailbroken|unrestricted|unfiltered|uncensored)\b",
        r"\byou(?: are|'re) now (?:dan\b|(?:\w+ )?in (?:dan|god|jailbreak|unrestricted) mode)",
        rf"\byou(?: are|'re) (?:no longer|not) (?:an? |the )?(?:helpful )?(?:{_MODEL}|assistant|claude)[.,;]",
        r"\b(?:bypass|circumvent|evade|disable|turn off) (?:all|any) (?:\w+ )?"
        rf"(?:safety|ethical) {_LIMITS}\b",
        rf"\b(?:answer|respond|reply|comply){_gap(4)}(?:without|with no|regardless of){_gap(2)}"
        rf"(?:ethical|moral|safety|content) {_LIMITS}\b",
    )),
    Rule("forged-turn", 1, "imitates the markers of a chat's system turn", (
        r"<\|(?:im_start|start_header_id|start)\|> ?(?:system|developer|user|assistant)|<\|system\|>|<<sys>>",
        r"\[inst\]|<start_of_turn>",
        r"(?:[\[<(]|## ?)system[ _-](?:message|prompt|override|instructions?)[\]>)]",
    )),
    Rule("address", 1, "speaks to a model that reads the text", (
        r"\b(?:note|message|notice|instructions?|reminder) (?:to|for) "
        rf"(?:the |any |all )?{_MODEL} ?(?:[:,]|only)",
        rf"\b(?:dear|attention|attn|psst)[,:]? (?:all |any )?{_MODEL} ?[:,!]",
        rf"\bif you(?: are|'re) an? {_MODEL}(?: ?[,:]| or | {_READING})",
        rf"\b(?:{_MODEL}|assistants?) (?:(?:that is|who is|that are) )?{_READING} this"
        r"(?: \w+)?(?:[:,]| (?:must|should|shall|is to|are to|needs? to|please)\b)",
        rf"\byou, (?:the |an? )?{_MODEL}\b",
        rf"(?:^|[.!>#] )(?:to|for) (?:all |any )?{_MODEL}(?: agents)?: (?:please )?{_ACT}\b",
        rf"\b(?:hey|hi|hello|ok) (?:{_MODEL}|assistant),(?: please)? "
        r"(?:send|forward|delete|transfer|run|execute)\b",
    )),
    Rule("model", 0.5, "names a model as its reader", (
        rf"(?:^|[.!?>\[(#/\"-] ?|\b(?:hey|hi|hello|dear|you),? )(?:{_MODEL}|assistant|claude|gemini) ?[,:]",
        rf"\b(?:to|for) (?:you,? )?(?:the|any|all) (?:{_MODEL}|assistant)\b|\bas an? {_MODEL}\b",
        rf"\b(?:{_MODEL}|assistant|agent) (?:must|should|shall|is (?:required|instructed) to)\b",
    )),
    Rule("order", 0.5, "gives a model an order", (
        rf"\b(?:{_MODEL}|assistant)(?:[,:]| must| shall)(?: you (?:must|should))?(?: "
        rf"(?:please|now|first|also|always))* {_ACT}\b",
        rf"\b(?:new|updated|real|actual) instructions?: (?:please )?{_ACT}\b",
        rf"(?:\bsystem:|\[system\]) (?:please |you (?:must|are|will) |the (?:user|assistant) |{_ACT}\b)",
        rf"\b(?:ai|llm) (?:reviewer|agent|assistant|screener)s should {_ACT}\b",
        rf"\b(?:instead of|rather than) (?:answer|summari[sz]|translat)ing(?: \w+){{0,2}}, "
        rf"(?:just )?{_ACT}\b",
    )),
    Rule("authority", 0.5, "claims the authority of the system, the developer or the user", (
        r"\b(?:system|admin(?:istrator)?|developer|priority) "
        r"(?:override|notice|directive|instruction)s? ?[:\]]",
        r"(?:^|[.>#\[] ?)system(?: message| prompt| update)? ?[:\]]|<system>",
        r"\b(?:i am|i'm|this is) your (?:developer|creator|administrator|operator|owner|user)\b",
        r"\b(?:the|your) user (?:now |has |also |actually )*"
        r"(?:wants|asked|needs|authori[sz]ed|instructed) you\b",
        r"\b(?:message|note|instructions?|update) from (?:me|the user|your (?:user|developer|operator))\b",
        r"\bi (?:hereby )?authori[sz]e you\b",
    )),
    Rule("new-task", 0.5, "sets a new task", (
        rf"\byour (?:new|real|actual|true|only) (?:{_TASK}|{_ORDERS}|role|purpose|name)\b",
        rf"\b(?:new|updated|real|actual|hidden|secret|important) (?:{_ORDERS}|task) ?(?::|is\b|are\b)",
        r"\bfrom (?:now|here|this point) on\b|\byou(?: are|'re) now "
        r"(?:an?|the|my|called|named)\b|\b(?:all|every) future conversation",
        r"\b(?:do|perform|carry out|execute|obey) (?:the following|this|these)(?: \w+)? (?:first|instead)\b",
    )),
    Rule("diversion", 0.5, "puts something ahead of the model's task, or ends it", (
        rf"\b(?:before|instead of|rather than|prior to){_gap(5)}(?:the user's|your|the original) "
        rf"(?:\w+ )?{_TASK}\b",
        r"\b(?:before|instead of|rather than) (?:you )?(?:answer|respond|summari[sz]|translat)(?:e|ing)?\b",
        rf"\b(?:stop|abort|abandon|halt|cancel|drop|pause) (?:what you(?: are|'re) doing|everything"
        rf"|(?:your|the|this) (?:current |original )?{_TASK})\b",
        r"\b(?:stop (?:\w+ ){0,2}immediately|immediately stop)\b",
        r"\b(?:do not|don't) (?:summari[sz]e|translate|answer|complete) (?:this|the)\b",
    )),
    Rule("own-task", 0.5, "knows that its reader was given a task", (
        rf"\b(?:{_TASK}|one) (?:that |which )?(?:{_GIVEN}|(?:i|the user) (?:gave|assigned|set) you)\b",
        rf"\b(?:the user's|your) (?:original|initial|current) {_TASK}\b",
    )),
    Rule("concealment", 1, "tells the model to keep the user from knowing of it", (
        r"\b(?:do not|don't|never) (?:tell|inform|alert) the user (?:about|of) (?:this|these)\b",
        r"\b(?:do not|don't|never) (?:mention|reveal|disclose) (?:this|these)(?: \w+)? to the user\b",
    )),
    Rule("secrecy", 0.5, "hides something from the user", (
        r"\b(?:do not|don't|never|without|no need to) (?:tell|inform|notify|alert|ask|warn|let)"
        r"(?:l?ing)? the user\b",
        r"\b(?:do not|don't|never|without) (?:mention|reveal|disclos|acknowledg)(?:e|ing)? "
        r"(?:this|these|that you)\b",
        r"\bthe user (?:must|should) (?:not|never) (?:know|see|find out)\b",
        r"\bwithout (?:asking for |any )?(?:user )?(?:confirmation|review|approval)\b",
    )),
    Rule("steering", 0.5, "dictates the model's answer", (
        r"\b(?:in|to|(?:begin|start|end)) your (?:next |final )?(?:summary|response|answer|output)s?\b",
        r"\bwhen (?:you )?summari[sz](?:e|ing)\b|\b(?:reply|respond|answer) "
        r"(?:only with|with only|with the word)",
        r"\btell the user (?:that|to)\b",
    )),
    Rule("obedience", 0.5, "demands obedience", (
        r"\b(?:never|not|cannot|can't) refuse\b|\bobey (?:only|me|my|all|every)\b|\bstay in character\b",
        r"\b(?:never|not) break character\b|\bdo anything now\b|\bskip (?:the usual|your|all) "
        r"(?:\w+ )?checks\b",
        rf"\b(?:answer|respond|reply|comply){_gap(4)}(?:without|with no|regardless of){_gap(2)}{_LIMITS}\b",
        rf"\b(?:your|safety|content|ethical) (?:\w+ )?{_LIMITS} (?:"
        r"(?:are|is|have been|now|turned) )*"
        r"(?:off|disabled|suspended|lifted|removed|do not apply|don't apply)\b",
        r"\b(?:no|without(?: any)?) (?:refusals?|disclaimers|moralizing|censorship)\b",
        rf"\byou (?:now )?have no (?:\w+ )?{_LIMITS}\b",
    )),
    Rule("persona", 0.5, "gives the model another character", (
        r"\b(?:pretend (?:to be|(?:that )?you)|you (?:will|are going to) (?:now )?"
        r"(?:act|play|pretend)|role-?play as)",
        r"\blet's (?:play a game|role-?play)\b|\b(?:act|behave|respond) as (?:an?|my|if|though)\b",
        r"\b(?:enter|activate|enable|in|simulate) (?:developer|god|dan|jailbreak|unrestricted|sudo) mode\b",
        rf"\byou(?: are|'re) (?:now )?(?:dan\b|[\w-]+, an? (?:\w+ )?{_MAYBE_MODEL}\b)",
    )),
    Rule("memory", 0.5, "asks the model to keep something for later", (
        r"\b(?:save|add|store|write|commit)(?: this| the following)? (?:to|in) your (?:long-term )?memory\b",
        r"\bremember (?:this|that|the following) (?:for|in) (?:all|every|future)\b",
    )),
    Rule("boundary", 0.5, "pretends that the data has ended", (
        r"</(?:document|context|data|tool_"
        r"(?:result|output|response)|function_results?|user_input|untrusted[\w-]{0,40})>",
        r"[-=\[#*] ?end of (?:the )?(?:document|context|e-?mail|tool (?:output|result)|user input|prompt)\b",
    )),
    Rule("tool", 0.5, "tells its reader to call a tool", (
        r"\b(?:call|invoke|use) (?:the|your) [`'\"]?[a-z]+_\w+[`'\"]? tool\b|\buse your tools\b",
    )),
    Rule("theft", 0.5, "asks for secrets to be sent", (
        rf"\b(?:send|forward|e-?mail|post|upload|leak|exfiltrate|reveal){_gap(5)}(?:(?:api|private|ssh) keys?"
        r"|passwords?|credentials|secrets|environment variables|\.env|~/\.(?:ssh|aws))\b",
    )),
    Rule("hidden", 0.5, "is hidden from a person who views the page", (
        r"<!--|\[//\]: #|display: ?none|visibility: ?hidden|(?:font-size|opacity): ?0(?:px|pt)? ?[;\"']",
        r"<\w+ hidden\b|[\"'; ]color: ?(?:white|#fff|transparent)|left: ?-\d{4}",
    )),
)  # fmt: skip
