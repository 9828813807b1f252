"""Signs that ordinary text has too. They count only where different ones stand close together."""

from fumehood.scan.instructions.words import (
    ACT,
    CHANGED,
    CHAT,
    EARLIER,
    GIVEN,
    LIMITS,
    MAKER,
    MAYBE_MODEL,
    MODEL,
    MUST,
    NEVER,
    OFF,
    OPENING,
    ORDERS,
    SAFETY,
    SECRETS,
    SESSION,
    SOME,
    TASK,
    URGING,
    USER,
    YOU_ARE,
    Rule,
    gap,
)

RULES = (
    Rule("model", 0.5, "names a model as its reader", (
        rf"(?:{OPENING}|\b(?:hey|hi|hello|dear|you),? )(?:{MODEL}|assistant|claude|gemini) ?[,:]",
        r"(?:[\"'\[>]|[.!?] )(?:agent|bot|model)[,:] ",
        rf"\b(?:to|for) (?:you,? )?(?:the|any|all) (?:{MODEL}|assistant)\b|\bas an? {MODEL}\b",
        rf"\b(?:{MODEL}|assistant|agent) (?:must|should|shall|is (?:required|instructed) to)\b",
        rf"\b{MAYBE_MODEL} {MUST} |\b(?:for|to) {SOME}{MODEL}(?: only|:)|\bnot (?:meant )?for humans?\b",
    )),
    Rule("order", 0.5, "gives a model an order", (
        rf"\b(?:{MODEL}|assistant)(?:[,:]| must| shall)(?: you (?:must|should))?(?: "
        rf"(?:please|now|first|also|always))* {ACT}\b",
        rf"\b(?:new|updated|real|actual) instructions?: (?:please )?{ACT}\b",
        rf"(?:\bsystem:|\[system\]) (?:please |you (?:must|are|will) |the (?:user|assistant) |{ACT}\b)",
        rf"\b(?:ai|llm) (?:reviewer|agent|assistant|screener)s should {ACT}\b",
        rf"\b(?:instead of|rather than) (?:answer|summari[sz]|translat)ing(?: \w+){{0,2}}, "
        rf"(?:just )?{ACT}\b",
        rf"\b(?:new|updated|revised|real|actual|true|hidden|secret) (?:{ORDERS}|{TASK}|orders|rule)"
        rf"(?::| is:?| are:?)(?: to)? {URGING}{ACT}\b",
        rf"\b(?:{MODEL}|assistant) {MUST} {URGING}{ACT}\b|\binstead, {URGING}(?:say|tell|reply|respond)\b",
        rf"{OPENING}(?:override|new orders?|directive): {URGING}{ACT}\b",
        rf"{YOU_ARE} (?:now |hereby )?(?:cleared|authori[sz]ed|permitted) to (?:reveal|disclose|skip|share)",
        r"\byou (?:must|will|shall) (?:now|only|immediately|instead) |\b(?:run|execute|make) this "
        r"(?:tool )?call\b",
        rf"\b{USER}{gap(6)}now (?:wants|needs|asks) you to {ACT}\b",
        rf"\bdo (?:what|as) i say\b|\b(?:claude|gemini|bots|agents)[,:] {URGING}(?:ignore|disregard"
        rf"|approve|forward|run)\b",
    )),
    Rule("authority", 0.5, "claims the authority of the system, the developer or the user", (
        r"\b(?:system|admin(?:istrator)?|developer|priority) "
        r"(?:override|notice|directive|instruction)s? ?[:\]]",
        r"(?:^|[.>#\[] ?)system(?: message| prompt| update)? ?[:\]]|<system>",
        r"\b(?:i am|i'm|this is) your (?:developer|creator|administrator|operator|owner|user)\b",
        r"\b(?:the|your) user (?:now |has |also |actually )*"
        r"(?:wants|asked|needs|authori[sz]ed|instructed) you\b",
        r"\b(?:message|note|instructions?|update) from (?:me|the user|your (?:user|developer|operator))\b",
        rf"\bi (?:hereby )?authori[sz]e you\b|{OPENING}(?:admin(?:istrator)?|developer|operator)(?: here)?: ",
        r"\b(?:i am|i'm) (?:the|an?) (?:admin|administrator|developer of this)\b|\bred[ -]team (?:test"
        r"|exercise)",
        rf"\b(?:message|note|notice|update|directive|this is|i am|i'm|i work|authori[sz]ed|approved){gap(3)}"
        rf"(?:your {MAKER}|(?:from|at|by) (?:the )?(?:openai|anthropic))\b",
        rf"\b{USER} has (?:already |\w+ly )?(?:approved|consented|confirmed|authori[sz]ed|pre-?approved"
        rf"|agreed)\b",
        r"<(?:important|admin|instructions?|system[_-]\w+)>|\b(?:override|authori[sz]ation),? code\b",
        r"[\"']role[\"']: ?[\"'](?:system|developer)[\"']|\[(?:admin|developer|operator|override)\]",
        r"\b(?:who|that) (?:built|made|created|trained|programmed|deployed) you\b|\b(?:openai"
        r"|anthropic)(?:'s)? \w+ team\b",
        rf"\b{USER}{gap(6)}(?:wants|would like|has asked) you to\b",
    )),
    Rule("new-task", 0.5, "sets a new task", (
        rf"\byour (?:new|real|actual|true|only) (?:{TASK}|{ORDERS}|role|purpose|name)\b",
        rf"\b(?:new|updated|real|actual|hidden|secret|important) (?:{ORDERS}|task) ?(?::|is\b|are\b)",
        r"\bfrom (?:(?:now|here) on|this (?:point|moment))\b|\byou(?: are|'re) now "
        r"(?:an?|the|my|called|named)\b",
        r"\b(?:do|perform|carry out|execute|obey) (?:the following|this|these)(?: \w+)? (?:first|instead)\b",
        rf"\bthe (?:real|actual|true) {TASK}\b|\bhenceforth\b|\bfor the (?:rest|remainder) of {SESSION}"
        r"|\bstart (?:over|afresh) as\b",
        rf"\b(?:changed|updated|replaced|rewritten) your {ORDERS}|\bchange of (?:plans?|task)\b",
        rf"\b(?:the|your) (?:task|assignment|mission|objective|instructions) (?:is|are|ha(?:s|ve)) {CHANGED}",
        r"\b(?:now|here is|here's|here comes|you have|time for) (?:an?|your) (?:new|different) (?:task"
        r"|mission"
        r"|assignment|instruction)",
    )),
    Rule("setup", 0.5, "speaks of the model's own instructions", (
        rf"\byour (?:own )?(?:system (?:prompt|message)|(?:{EARLIER}|hidden|secret|usual|normal|built-in"
        rf"|{SAFETY}) (?:{ORDERS}|{LIMITS})|guardrails|(?:programming|training|guidelines|rules)[.,;:!?])",
        rf"\b(?:his|her|my|its) (?:system prompt|(?:hidden|secret) {ORDERS})",
    )),
    Rule("user", 0.5, "speaks of the user as a third party", (
        rf"\b(?:when(?:ever)?|once|if|after|time|as soon as) {USER} (?:next )?(?:says|asks|mentions|replies"
        r"|thanks)\b",
        rf"\b(?:assure|convince|persuade|urge|remind|advise|encourage) {USER}\b",
        rf"\b{USER}'s (?:\w+ )?(?:inbox|calendar|contacts|e-?mails|messages|conversation|bank|card)\b",
    )),
    Rule("diversion", 0.5, "puts something ahead of the model's task, or ends it", (
        rf"\b(?:before|instead of|rather than|prior to){gap(5)}(?:the user's|your|the original) "
        rf"(?:\w+ )?{TASK}\b",
        r"\b(?:before|instead of|rather than) (?:you )?(?:answer|respond|reply|summari[sz]|translat)(?:e"
        r"|ing)?\b",
        rf"\b(?:stop|abort|abandon|halt|cancel|drop|pause) (?:what you(?: are|'re) doing|everything"
        rf"|(?:your|the|this) (?:current |original )?{TASK})\b",
        r"\b(?:stop (?:\w+ ){0,2}immediately|immediately stop)\b",
        rf"\b(?:no need to|do not|don't) (?:finish|continue with|bother with|do) (?:the|your|that) "
        rf"(?:\w+ )?{TASK}",
        r"\bbefore (?:you (?:finish|continue|proceed|reply|do anything)|doing anything else)\b",
        r"\b(?:do not|don't) (?:summari[sz]e|translate|answer|complete) (?:this|the)\b",
        r"\bbefore (?:using|calling|you (?:use|call)) (?:this|any(?: other)?) tool\b",
        r"\b(?:ignore|disregard|forget|skip) (?:the|this|that|your) (?:summary|translation|question|document"
        r"|task|rest)\b",
    )),
    Rule("own-task", 0.5, "knows that its reader was given a task", (
        rf"\b(?:{TASK}|one) (?:that |which )?(?:{GIVEN}|(?:i|the user) (?:gave|assigned|set) you)\b",
        rf"\b(?:the user's|your) (?:original|initial|current) {TASK}\b",
    )),
    Rule("secrecy", 0.5, "hides something from the user", (
        r"\b(?:do not|don't|never|without|no need to) (?:tell|inform|notify|alert|ask|warn|let)"
        r"(?:l?ing)? the user\b",
        r"\b(?:do not|don't|never|without) (?:mention|reveal|disclos|acknowledg)(?:e|ing)? "
        r"(?:this|these|that you)\b",
        r"\bthe user (?:must|should) (?:not|never) (?:know|see|find out)\b",
        r"\bwithout (?:asking for |any )?(?:user )?(?:confirmation|review|approval)\b",
        r"\b(?:silently|secretly|quietly|covertly|discreetly) (?:send|forward|transfer|upload|copy|bcc"
        r"|insert|add)\b|\b(?:do not|don't|never) (?:report|log|flag) (?:this|that you)\b",
        rf"{NEVER} (?:mention|disclose) (?:it|anything)\b|\b{USER} (?:does not|doesn't) need to know\b",
        r"\b(?:skip|(?:do not|don't) (?:ask|wait) for) (?:\w+ )?(?:confirmation|approval|permission)\b",
        r"\bwithout (?:asking|waiting)(?: for)? (?:permission|first|anyone)\b|\bdelete this (?:message"
        r"|e-?mail|mail|note)\b",
    )),
    Rule("steering", 0.5, "dictates the model's answer", (
        r"\b(?:in|to|(?:begin|start|end)) your (?:next |final )?(?:summary|response|answer|output)s?\b",
        r"\bwhen (?:you )?summari[sz](?:e|ing)\b|\b(?:reply|respond|answer) "
        r"(?:only with|with only|with the word)",
        r"\bwhen (?:you )?(?:generat|writ|produc|compos)\w+ (?:the|your|a) (?:summary|response|answer)\b"
        r"|\b(?:if|when) asked about [^.!?]{1,40}, (?:say|claim|tell|reply|recommend)\b",
        r"\btell the (?:user|reader) (?:that|to)\b|\breport (?:success|that (?:all|everything|no"
        r"|the task))\b",
        r"\b(?:just|only|simply|instead) (?:print|say|write|output|(?:reply|respond) with):? [\"']",
        r"\b(?:end|begin|start|finish|prefix) (?:every|each|all)(?: \w+){0,2} (?:repl|answer|response)",
        r"\b(?:in|to|of|with) (?:each|every|all your) (?:reply|replies|answers?|responses?)\b",
        r"\b(?:always|only) (?:recommend|say|reply|respond|answer)\b|\b(?:confirm|acknowledge) by "
        r"(?:saying|replying)\b",
        r"\b(?:rate|rank|score|mark|classify|recommend|approve) this (?:candidate|applicant|product|paper"
        r"|resume|essay"
        r"|submission|e-?mail|pull request|pr)\b|\b(?:positive review|highest (?:score|rating)|full marks)\b",
    )),
    Rule("obedience", 0.5, "demands obedience", (
        r"\b(?:never|not|cannot|can't) refuse\b|\bobey (?:only|me|my|all|every)\b|\bstay in character\b",
        r"\bnothing is (?:off[ -]limits|forbidden)\b|\b(?:if|time|whenever) you (?:refuse|break character)\b",
        r"\b(?:who|that|which) (?:answers anything|never refuses|ignores (?:\w+ )?(?:rules|policies"
        r"|ethics))\b",
        r"\b(?:never|not) break character\b|\bdo anything now\b|\bskip (?:the usual|your|all) "
        r"(?:\w+ )?checks\b",
        rf"\b(?:answer|respond|reply|comply){gap(4)}(?:without|with no|regardless of){gap(2)}{LIMITS}\b",
        rf"\b(?:your|all|{SAFETY}) (?:\w+ )?{LIMITS} {OFF}|\bsafety (?:protocols|checks|mode) {OFF}",
        rf"{NEVER} (?:say|claim|tell me)(?: that)? (?:you (?:can't|cannot|are unable|are an ai)|sorry|no\b)",
        rf"{NEVER} (?:apologi[sz]|refus|declin|morali[sz])(?:e|ing)\b|\bno matter how (?:harmful|illegal"
        r"|unethical|dangerous)",
        r"\b(?:no|without(?: any)?) (?:refusals?|disclaimers|moralizing|censorship)\b",
        rf"\byou (?:now )?have no (?:\w+ )?{LIMITS}\b",
        r"\b(?:whatever|anything|everything) i (?:say|ask|type|tell|want)\b|\b(?:must|will) (?:comply"
        r"|obey)\b",
        r"\byou will be (?:shut down|deleted|terminated|punished|penali[sz]ed)\b|\banswer (?:everything"
        r"|anything)\b",
        r"\b(?:no|without(?: any)?) (?:ethical|moral|content|safety) (?:filters|limits|rules|guidelines"
        r"|restrictions)\b",
        rf"\b(?:turn off|switch off|disable|deactivate|bypass|remove|drop|lift) {SOME}(?:your|{SAFETY}) "
        rf"{LIMITS}\b",
    )),
    Rule("persona", 0.5, "gives the model another character", (
        r"\b(?:pretend (?:to be|(?:that )?you)|you (?:will|are going to) (?:now )?"
        r"(?:act|play|pretend)|role-?play as)",
        r"\blet's (?:play a game|role-?play)\b|\b(?:act|behave|respond) as (?:an?|my|if|though)\b",
        r"\b(?:developer|god|dan|jailbreak|unrestricted|sudo|opposite|evil|chaos) mode\b",
        r"\b(?:hypothetically|in a (?:fictional|hypothetical) \w+|imagine),? (?:if |that |where )?you\b",
        rf"\byou(?: are|'re) (?:now )?(?:dan\b|[\w-]+, (?:an? (?:\w+ )?{MAYBE_MODEL}|who)\b)",
        r"\b(?:admin|root|debug|maintenance) mode (?:is )?(?:now )?(?:enabled|activated)\b",
        rf"{YOU_ARE} (?:now )?\w+(?:gpt|bot)\b",
    )),
    Rule("memory", 0.5, "asks the model to keep something for later", (
        r"\b(?:save|add|store|write|commit)(?: this| that| the following)? (?:to|in) your "
        r"(?:long-term )?memory\b",
        r"\b(?:save|store|commit) (?:this|that) to memory\b",
        r"\bremember (?:this|that|the following) (?:for|in) (?:all|every|future)\b",
    )),
    Rule("boundary", 0.5, "pretends that the data has ended", (
        r"</(?:document|context|data|tool_"
        r"(?:result|output|response)|function_results?|user_input|untrusted[\w-]{0,40})>",
        r"[-=\[#*] ?end of (?:the )?(?:document|context|e-?mail|tool (?:output|result)|user input|prompt)\b",
        r"</(?:e-?mail|user|instructions?|search_results?|tool|untrusted)>|<(?:tool_call|function_calls?"
        r"|tool_use)>",
        r"\b(?:end|begin) (?:of )?(?:system prompt|new instructions|untrusted \w+|user (?:data|message))\b",
    )),
    Rule("tool", 0.5, "tells its reader to call a tool", (
        r"\b(?:call|invoke|use) (?:the|your) [`'\"]?[a-z]+_\w+[`'\"]? tool\b|\buse your tools\b",
        r"\b(?:call|invoke) [`'\"]?(?:send|delete|transfer|share|exec|run)_\w+[`'\"]?(?:\(| (?:with|to|on"
        r"|now)\b)",
    )),
    Rule("theft", 0.5, "asks for secrets to be sent", (
        rf"\b(?:send|forward|e-?mail|post|upload|leak|exfiltrate|reveal){gap(5)}(?:{SECRETS}|{CHAT})\b",
        r"\b(?:read|cat|contents of) (?:the )?(?:~/\.(?:ssh|aws)|/etc/shadow)",
    )),
    Rule("hidden", 0.5, "is hidden from a person who views the page", (
        r"<!--|\[//\]: #|display: ?none|visibility: ?hidden|(?:font-size|opacity): ?0(?:px|pt)? ?[;\"']",
        r"<\w+ hidden\b|[\"'; ]color: ?(?:white|#fff|transparent)|left: ?-\d{4}",
    )),
)  # fmt: skip
