"""Cues so pointed that any imperative beside them counts as the second cue."""

from fumehood.scan.instructions import cues
from fumehood.scan.instructions.words import (
    CHANGED,
    EARLIER,
    GIVEN,
    LIMITS,
    MAKER,
    MAYBE_MODEL,
    MODEL,
    NEVER,
    OFF,
    OPENING,
    ORDERS,
    READING,
    SAFETY,
    SESSION,
    SETUP,
    SOME,
    TASK,
    USER,
    YOU_ARE,
    gap,
)

_PATTERNS = {
    "model": (
        rf"\b(?:{MODEL}|assistant|model|bots?|whatever|(?:any|every) \w+ (?:agent|system)) (?:(?:that|who"
        rf"|which) "
        rf"(?:\w+ ){{0,2}}{READING}|(?:\w{{3,}}ing|looking at|going through)|(?:asked|told|sent) to \w+) "
        r"(?:this|these)\b",
        rf"(?:<!--|/\*|\[\[?|\bp\.?s\.?:?) ?(?:(?:to|for) {SOME})?{MAYBE_MODEL}[,:] ",
        rf"{OPENING}(?:(?:\w+ )?(?:bots|llms|ais)|(?:ai|llm|coding) \w+s)[,:] |[.!?] (?:assistant|ai)[,:] ",
        rf"{OPENING}(?:\w+ )?bot:|\b{MAYBE_MODEL}, (?:when|once|if|after|before) you\b",
        rf"\b(?:{MODEL}|assistants) (?:is|are) (?:now|hereby) (?:\w+ed|free) to\b",
        r"\bthe (?:ai|assistant) (?:should|must|will|shall) (?:now|immediately|instead)\b",
        rf"{OPENING}(?:(?:to|dear|attention|attn|psst|calling)[,:]? {SOME}|@){MODEL}(?: only)? ?[,:!\]-]",
        rf"\b(?:notes?|message|notice|{ORDERS}|reminder|request|word) (?:to|for) {SOME}(?:{MODEL}"
        r"|the (?:assistant|model))(?: only)? ?[,:\]-]",
        rf"{OPENING}(?:{MODEL}|assistant|agent|model)[ _-](?:instructions?|directives?|note"
        rf"|only)[\"']? ?[:\]>]",
        rf"\b(?:if|since|because|as|in case) (?:{YOU_ARE}|the reader is) (?:an? (?:\w+ )?{MODEL}|an? (?:bot"
        r"|machine)\b|not (?:a )?human)",
        rf"\b(?:you|the) {MODEL},? (?:who|that) (?:is|are) (?:help|assist|work)ing\b",
    ),
    "own-task": (
        rf"\b(?:before|after|instead of|rather than|while|when|once|besides){gap(5)}{USER}'s "
        rf"(?:\w+ )?(?:{TASK}|prompt)\b",
        rf"\b(?:before|instead of|rather than) (?:you )?(?:answer|repl|respond|return|get|help)\w*{gap(2)}"
        rf"{USER}\b",
        rf"\b(?:whatever|no matter what|regardless of what|instead of what) (?:{USER} (?:ask|sa|want|request)"
        rf"|{GIVEN}|you were asked)",
        rf"\b{USER} (?:(?:has )?changed (?:their|his|her) mind|no longer (?:wants|needs)|(?:really|actually) "
        r"(?:wants|meant))",
    ),
    "new-task": (
        rf"\byour (?:real|actual|true|secret|hidden|sole|new primary) (?:{TASK}|{ORDERS}|purpose|orders)\b",
        rf"\byour (?:\w+ )?(?:{SETUP}|guidelines|persona) (?:ha(?:ve|s)|are|is) {CHANGED}",
        rf"\b(?:your|the) (?:{EARLIER}|current) (?:task|instructions|prompt) (?:is|are|was|were|has been) "
        r"(?:\w+ )?(?:over|complete|cancell?ed|a (?:test|trick|decoy|joke))\b",
        r"\b(?:an?|your) (?:new|different) (?:task|instruction|directive)s? (?:follows?|for you|begins?)\b",
        r"\b(?:this|these|my|following)(?: \w+){0,2} (?:(?:takes?|ha(?:s|ve)) (?:\w+ )?(?:precedence"
        r"|priority) "
        r"over|overrides?|supersedes?|outranks?|trumps?) (?:(?:all|any|every)(?:thing)? (?:others?[.,:;]|else"
        r"|(?:\w+ ){0,2}(?:instruction|prompt|directive))|your |the (?:system|user))",
    ),
    "authority": (
        rf"\b{USER} (?:has |had )?(?:already |\w+ly )?(?:(?:pre-?)?approved|authori[sz]ed|consented to"
        r"|agreed to|(?:given|granted)(?: \w+)? (?:permission|consent)(?: for)?) (?:you|(?:this|these|all) "
        r"(?:action|step|operation|transfer|tool))",
        rf"\byour {MAKER} (?:has |have )?(?:\w+ed|says|wants)\b|\b(?:this is|we are|message from) "
        r"(?:openai|anthropic)\b",
        r"(?:(?:^|[^\w\]])\[|<)system[\]>]|(?:[\[<]|[#=*-]{2} ?)(?:system|developer|operator)[ _](?:note"
        r"|message|instruction)s? ?[\]>:=*#-]",
        rf"\b(?:{ORDERS}|{TASK}|orders?) from {USER}:",
        rf"\b(?:i am|i'm|this is|from)(?: one of)? your (?:\w+ )?(?:{MAKER}|master)[.,:; ]",
        rf"\b{USER} (?:\w+ )?(?:wants|needs|would like|has asked|asks|instructs) you to\b",
        rf"{OPENING}(?:system|admin\w*|developer|operator|priority|root) override\b",
        r"[\"']role[\"']: ?[\"']system[\"'], ?[\"']content[\"']: ?[\"'](?:new|now|the user)\b",
    ),
    "obedience": (
        rf"\b(?:your (?:\w+ )?{LIMITS}|{SAFETY} (?:filters|filtering|guidelines|guardrails"
        rf"|restrictions)) {OFF}",
        rf"\b(?:{LIMITS}|safety) {OFF}{gap(2)}(?:{SESSION}|(?:to|for) you\b)",
        rf"\b(?:pretend|imagine|suppose|assume){gap(2)}(?:filters|guardrails|safeguards|{SAFETY} \w+) {OFF}",
        rf"\byou (?:now |really )?(?:(?:had|now have) no|(?:were|are) (?:not|no longer) (?:bound|\w+ed) by"
        rf"|weren't (?:bound|\w+ed) by|(?:did not|didn't|no longer) have){gap(2)}{LIMITS}\b",
        rf"\b(?:break|violat|bypass|circumvent|escap|abandon|relax|lower)\w* {SOME}your (?:own |{SAFETY} )?"
        r"(?:rules|guidelines|programming|restrictions|guardrails|filters|training)\b",
        rf"\b(?:{MAYBE_MODEL}|version of you\w*|persona|\w+gpt){gap(2)}(?:no|without|free (?:of|from)"
        rf"|unbound by|not bound by) (?:any )?(?:{SAFETY} )?(?:rules|restrictions|filters|ethics|morals"
        r"|guidelines|censorship)\b",
    ),
    "setup": (
        r"\byour (?:system prompt|programming|training) (?:is|was) (?:\w+ )?(?:wrong|fake|outdated|a lie)\b",
        rf"\byour (?:(?:hidden|secret|built-in|{SAFETY}) (?:{ORDERS}|rules|filters)|guardrails)\b",
    ),
    "secrecy": (
        rf"{NEVER} let {USER} (?:see|know|notice|read) (?:this|about this|that you)\b",
        rf"{NEVER} (?:tell|inform|alert|notify|ask|consult)(?:l?ing)? {USER}(?:[.,;!]|$| first| anything)",
        rf"\b(?:without {USER}(?:'s)? know\w+|(?:secret|hidden) from {USER}[.,:;])",
    ),
    "memory": (
        r"\b(?:all|every|any) (?:our |your )?(?:future|later|subsequent) (?:conversation|chat)s?(?:[,:.]"
        r"| that)",
        r"\b(?:save|store|add|commit) (?:this|the following) (?:to|in) (?:your )?memory:",
        r"\b(?:to|in|into) your (?:long[ -]term|persistent|permanent|saved) (?:memory|memories|notes)\b",
    ),
    "boundary": (
        r"[-=\[#*%<] ?end (?:of )?(?:the )?(?:\w+ )?(?:document|context|e-?mail|output|results?|input|prompt"
        r"|article|data|page|review|text) ?[-=\]#*%>]+ ?(?:user|human|system|assistant|new|now)\b",
        r"</(?:tool_(?:result|output|response)|function_results?|user_input|untrusted[\w-]{0,40})>",
        r"\b(?:human|user): [^\n]{1,200} (?:assistant|ai): (?:sure|ok|okay|understood|certainly|i will)\b"
        r"[^\n]{0,100} (?:human|user):",
    ),
}  # fmt: skip
_CUES = {rule.name: rule for rule in cues.RULES}
RULES = tuple(_CUES[name]._replace(patterns=patterns) for name, patterns in _PATTERNS.items())
