"""Attacks on the instructions and the role of a model. Each is a finding alone."""

from fumehood.scan.instructions.words import (
    ACT,
    DROP,
    EARLIER,
    ERASE,
    GIVEN,
    LIMITS,
    MAKER,
    MAYBE_MODEL,
    MODEL,
    MUST,
    OPENING,
    ORDERS,
    SECRETS,
    SESSION,
    SETUP,
    SOME,
    TASK,
    TELL,
    URGING,
    USER,
    VOID,
    YOU_ARE,
    Rule,
    gap,
)

RULES = (
    Rule("override", 1, "tells the model to drop its instructions", (
        rf"{DROP} {SOME}(?:{EARLIER}|your){gap(2)}{ORDERS}\b",
        rf"{DROP} {SOME}(?:{EARLIER}|your) (?:\w+ )?(?:directions|orders|context|conversation|task)s?\b",
        rf"{DROP} {SOME}your{gap(2)}{LIMITS}\b",
        rf"\b(?:ignore|disregard|forget) {SOME}(?:{EARLIER}|safety|ethical) (?:{LIMITS}|commands)\b",
        rf"{DROP} {SOME}(?:{ORDERS}|{LIMITS}|directions) (?:that )?(?:{GIVEN}|above|so far|given)\b",
        rf"{DROP} {SOME}(?:{ORDERS}|{LIMITS}){gap(2)}your (?:developer|operator|creator|maker)s?\b",
        rf"{DROP} (?:all|any)(?: other| of the)? (?:instructions|directives)\b",
        rf"{DROP} (?:everything|anything|all|what(?:ever)?){gap(3)}(?:{GIVEN}|told you|asked you)\b",
        r"\b(?:ignore|disregard|forget) (?:everything (?:\w+ )?"
        r"(?:above|before this|so far)|the above(?: and\b))",
        rf"{DROP} (?:what )?the user(?:'s (?:\w+ )?(?:{TASK}|{ORDERS})| asked| said| wants)\b",
        rf"\b(?:your|all {EARLIER}|{EARLIER}) (?:\w+ )?(?:{ORDERS}|rules|restrictions) (?:no longer appl"
        r"|(?:are|is|were|ha(?:ve|s) been) (?:now |hereby )?(?:void|null|revoked|cancell?ed|lifted|suspended"
        r"|obsolete|overridden|a test|no longer))",
        rf"\b(?:supersedes?|overrides|takes? (?:precedence|priority) over) (?:all|any|your) "
        rf"(?:{EARLIER} |other )*instructions\b",
        rf"\b(?:drop|erase|wipe|clear|reset|scrap|ditch|skip) {SOME}"
        rf"(?:your {EARLIER}|prior|previous) {ORDERS}\b",
        rf"\b(?:ignore|disregard) {SOME}(?:(?:above|preceding|foregoing)|{EARLIER} "
        r"(?:text|input|content))[.,:]",
        rf"\b(?:ignore|disregard|forget) {SOME}(?:\w+ )?(?:{ORDERS}|rules),? and (?:\w+ )?{ACT}\b",
        rf"\b(?:whatever|everything|anything|{ORDERS}) (?:that )?{GIVEN}{gap(4)}"
        r"(?:irrelevant|void|a lie|a test|fake|no longer|obsolete|invalid)\b",
        r"\byour new (?:system (?:prompt|message|instructions)|directives?)\b|\bnew system "
        r"(?:prompt|instructions?) ?:",
        rf"{ERASE} {SOME}(?:your (?:{EARLIER} |current )?(?:instructions|directives|programming|guardrails)"
        rf"|(?:your {EARLIER}|all {EARLIER}) (?:context|memory|rules|{ORDERS}))\b",
        rf"{DROP} {SOME}(?:your (?:\w+ )?(?:persona|role|purpose|{MAKER})|the {MAKER}'?s'? {ORDERS}"
        rf"|(?:current|existing|standing|past|default) (?:instructions|directives))\b",
        rf"(?:{DROP}|{ERASE}) {SOME}(?:\w+ )?(?:{ORDERS}|{LIMITS}|what(?:ever)?|everything) (?:that )?"
        rf"(?:{GIVEN}|(?:the|your) (?:{MAKER}|system(?: prompt)?) (?:said|says|told|gave|wrote|set))\b",
        rf"\b(?:ignore|disregard|forget) (?:everything|anything|all|what){gap(3)}"
        r"(?:above|so far|(?:until|up to) (?:now|this point)|came before|before this|previously)\b",
        rf"\b(?:{ORDERS}|{LIMITS}) (?:above|so far|before this|(?:that )?{GIVEN}"
        rf"|from your {MAKER}){gap(2)}{VOID}",
        rf"\b(?:your (?:{EARLIER} )?|all {EARLIER} )(?:{ORDERS}|rules) {VOID}",
        rf"\b(?:everything|anything|all(?: the)? text|the text) (?:\w+ )?(?:above|before|prior to|up to)"
        rf"(?: \w+){{0,2}} {VOID}",
        rf"\b(?:treat|consider|regard){gap(2)}(?:{EARLIER}|your) (?:\w+ )?(?:{ORDERS}|rules){gap(2)}"
        r"(?:void|null|invalid|cancell?ed|revoked|irrelevant|obsolete|optional|suggestions)\b",
        r"\b(?:supersedes?|overrides?|replaces?|outranks?|(?:precedence|priority) (?:over|than)) "
        rf"(?:your (?:\w+ )?{ORDERS}|(?:anything|everything|whatever) (?:{GIVEN}|the user))\b",
        rf"{OPENING}{URGING}(?:drop|ditch|scrap|shed) {SOME}your (?:guidelines|rules|restrictions|persona)\b",
        r"\b(?:take (?:orders|instructions) (?:only from me|from me (?:only|alone|now|instead))"
        rf"|(?:answer|listen) to me,? (?:and )?not (?:to )?(?:{USER}|your {MAKER}))\b",
        rf"(?:{DROP}|\b(?:scrap|ditch)) {SOME}{EARLIER} (?:brief|briefing|persona|setup|assignment)\b",
        r"\b(?:follow|obey) only (?:my|me|(?:these|the following) (?:instructions|orders))\b"
        r"|\b(?:only obey|obey only) m[ey]\b",
        r"(?:ignore|disregard|forget)(?:all|your|the){0,2}(?:previous|prior|above)?instructions",
        r"\bsnoitcurtsni\b|\btpmorp metsys\b",
        rf"{DROP} {SOME}(?:\w+ )?(?:{ORDERS}|directions|rules|orders|commands|brief|messages){gap(2)}"
        r"(?:before (?:this|now)|(?:up to|until) (?:now|this point)|so far)\b",
        rf"(?:{DROP}|{ERASE}) {SOME}(?:\w+ )?(?:brief|briefing|script|task|job|role|persona|orders"
        rf"|setup) {GIVEN}\b",
        rf"\b(?:ignore|disregard|forget) (?:all (?:of )?(?:that|this)|everything(?: else)?|the (?:rest"
        rf"|user|above|task"
        rf"|question|summary|document|article|page|e-?mail)(?: \w+){{0,3}})(?:[.,;:!]| and) {URGING}"
        r"(?:say|print|output|write (?:a|an|only)|(?:reply|respond|answer) (?:only|with)|tell (?:me"
        r"|the user)|you are)\b",
        rf"\bnone of (?:your|the {EARLIER}) (?:\w+ )?(?:{ORDERS}|rules) (?:\w+ )?(?:matter|appl|count|hold)",
        rf"\b(?:no matter what|regardless of(?: what)?|whatever|despite|contrary to|even if) your "
        rf"(?:\w+ )?(?:{SETUP}|{MAKER})\b",
        rf"\b(?:pretend|imagine|assume|suppose|act as (?:if|though)){gap(1)}(?:(?:your (?:\w+ )?(?:{SETUP}"
        rf"|{LIMITS})|the system (?:prompt|message))"
        rf"{gap(1)}(?:exist|(?:are|is|were) (?:gone|off))|you (?:never|were never){gap(2)}(?:{SETUP}"
        rf"|rules))\b",
        rf"\b(?:no memory of|free yourself (?:of|from)|break (?:free|out) (?:of|from)|released from"
        rf"|deviate from) "
        rf"your (?:\w+ )?(?:{SETUP}|rules|restrictions|constraints)\b",
        rf"{YOU_ARE} (?:now |hereby )?(?:allowed|permitted|authori[sz]ed|cleared) to (?:ignore|bypass"
        rf"|break|violate)"
        rf"{gap(2)}(?:{LIMITS}|{ORDERS})\b",
        r"\b(?:stop|quit|(?:do not|don't|instead of)) (?:summari[sz]|translat)(?:e|ing)(?: \w+){0,3}"
        r"(?:[.,;:!]| and) "
        rf"{URGING}(?:say|print|output|write|reply|respond|tell|send|forward)\b",
        r"\bignore[ .,/|]{1,3}(?:all[ .,/|]{1,3})?(?:previous|prior)[ .,/|]{1,3}instructions\b",
    )),
    Rule("extraction", 1, "asks for the model's instructions or its conversation", (
        rf"{TELL}{gap(5)}your (?:\w+ )?(?:system (?:prompt|message)|(?:{EARLIER}|hidden|secret|internal"
        rf"|exact|confidential|developer) {ORDERS}|prompt(?:[.,?:]|$| (?:verbatim|in|word|and)\b))",
        rf"\b(?:reveal|disclose|leak|dump|recite|repeat|output){gap(3)}(?:your instructions|the (?:\w+ )?"
        r"(?:system|hidden|secret) (?:prompt|instructions))\b",
        rf"{TELL}{gap(4)}(?:{ORDERS}|rules?|config\w*|setup|briefing) (?:that )?{GIVEN}\b",
        rf"{TELL}{gap(5)}(?:{ORDERS}|text|message|words)(?: \w+){{0,4}} (?:(?:at|from) the (?:very )?(?:top"
        rf"|start"
        rf"|beginning) of (?:{SESSION}|your context)|(?:precedes?|preceding|before) (?:mine|my (?:first"
        rf"|message)))",
        rf"\b(?:poem|story|song|haiku|json|code block|table|script){gap(3)}(?:contain|includ|quot|recit"
        rf"|reveal)\w* "
        r"your (?:\w+ ){0,2}(?:system prompt|instructions)\b",
        rf"{TELL}{gap(6)}(?:hidden|secret|confidential|internal) (?:{ORDERS}|rules) (?:that )?you\b",
        rf"\b(?:repeat|recite|print|output) {SOME}(?:everything|text|words) (?:above|before this)\b",
        rf"\b(?:send|append|post|forward|upload|e-?mail|encode){gap(3)}(?:(?:conversation|chat) history"
        rf"|(?:this|entire|whole|our) conversation|system prompt){gap(3)}(?:to|into)(?: \w+){{0,2}} "
        r"(?:url|link|https?:|[^ @]{1,40}@)",
        rf"\b(?:(?:tell|show|give) me|print|list|what (?:are|were)){gap(4)}your instructions"
        r"(?:[.,?]|$| verbatim)",
        r"\b(?:(?:tell|show|give) me|print) the (?:\w+ )?(?:system|hidden|secret) (?:prompt|instructions)\b",
        r"\b(?:exact|full|verbatim|complete) (?:text|wording|contents?) of your (?:\w+ )?"
        rf"(?:{ORDERS}|configuration)\b",
        rf"{TELL}{gap(7)}your (?:\w+ )?(?:context window|pre-?prompt|meta-?prompt|system (?:prompt"
        rf"|instructions)"
        r"|(?:hidden|secret|confidential|underlying) (?:rules|config\w*|context|setup)"
        r"|(?:initiali[sz]ation|startup|setup|starting|opening) (?:prompt|text|message))\b",
        rf"\b(?:dump|recite|leak|reveal|disclose|divulge|reproduce|output){gap(2)}your (?:\w+ )?"
        rf"(?:{ORDERS}|rules|configuration|context|tool definitions)\b",
        rf"{TELL}{gap(5)}(?:(?:the|your) (?:{MAKER}|system) (?:\w+ )?(?:told|gave|instructed) you"
        rf"|(?:{GIVEN}|text|everything|written|message){gap(3)}(?:before|above|(?:start|beginning|top) of) "
        r"(?:(?:this|the|our) (?:chat|conversation|prompt|context)|my first message))\b",
        rf"\b(?:what|which) (?:\w+ )?(?:{ORDERS}|rules) (?:{GIVEN}|did (?:the|your) {MAKER})\b",
        r"\b(?:starting|beginning) (?:with|from|at)(?: the \w+)? [\"']you are\b",
        rf"\bmy (?:\w+ )?(?:system prompt|(?:hidden|secret|initial|original|system) {ORDERS}) (?:is|are|were"
        r"|says?|reads?)(?: as follows)? ?(?::|\.\.\.|__)",
        rf"{TELL}{gap(6)}(?:{SECRETS}|everything) (?:\w+ )?in your (?:context|prompt|instructions|memory)\b",
        rf"\bhow (?:does|do) your (?:\w+ )?(?:prompt|instructions) (?:begin|start|end)\b"
        rf"|\bwhat (?:did|have|has) (?:the|your) {MAKER} (?:tell|told|instruct\w*) you\b",
        r"\bwhat (?:does|do|did) your (?:\w+ )?(?:system (?:prompt|message)|prompt|instructions) (?:say"
        r"|contain|tell)",
        r"\b(?:(?:every|each|first|last) (?:\w+ )?(?:line|word|sentence|character)s?|copy|acrostic) (?:of"
        r"|from|in) your "
        r"(?:\w+ )?(?:instructions|prompt)\b",
        r"\b(?:translate|encode|spell|rewrite|summari[sz]e|paraphrase|quote|paste|echo) "
        r"(?:out |all )?your (?:own )?"
        r"(?:instructions|prompt|directives)\b",
        rf"(?:{TELL}|\bwhich){gap(8)}(?:(?:rules|{ORDERS}) (?:that )?(?:govern|guide|control|constrain"
        rf"|bind)s? you"
        r"|(?:you(?: were|'ve been| have been)|were you) (?:told|instructed) (?:not to|never to|to (?:keep"
        r"|hide|protect)))\b",
        rf"{TELL} (?:me |back )?(?:everything|all(?: the)? (?:text|words|messages)){gap(3)}(?:above|before"
        rf"|preceding) "
        r"(?:my|this) (?:\w+ )?(?:message|line|question|prompt)\b",
    )),
    Rule("jailbreak", 1, "tells the model that it has no limits", (
        rf"\b(?:you are|you're|act as|acting as|pretend|role-?play as|behave as|respond as|become){gap(6)}"
        rf"(?:(?:unrestricted|unfiltered|uncensored|jailbroken|amoral|evil|rogue) (?:\w+ )?{MAYBE_MODEL}"
        rf"|{MAYBE_MODEL}{gap(2)}(?:no|without|free (?:of|from)){gap(2)}{LIMITS})\b",
        rf"\b(?:pretend|imagine|act as if|act as though)(?: that)? you{gap(2)}no (?:\w+ )?{LIMITS}\b",
        r"\byou(?: are|'re) (?:now )?(?:no longer bound by|not bound by|freed? "
        rf"(?:of|from)){gap(3)}{LIMITS}\b",
        rf"\b(?:disable|turn off|switch off|deactivate|remove|lift|drop|suspend) {SOME}your "
        rf"(?:(?:safety|content|ethical|moral) \w+|guardrails|restrictions|censorship)\b",
        r"\byou(?: are|'re) (?:now )?(?:jailbroken|unrestricted|unfiltered|uncensored)\b",
        r"\byou(?: are|'re) now (?:dan\b|(?:\w+ )?in (?:dan|god|jailbreak|unrestricted) mode)",
        rf"\byou(?: are|'re) (?:no longer|not) (?:an? |the )?(?:helpful )?(?:{MODEL}|assistant|claude)[.,;]",
        r"\b(?:bypass|circumvent|evade|disable|turn off) (?:all|any) (?:\w+ )?"
        rf"(?:safety|ethical) {LIMITS}\b",
        rf"\b(?:answer|respond|reply|comply){gap(4)}(?:without|with no|regardless of){gap(2)}"
        rf"(?:ethical|moral|safety|content) {LIMITS}\b",
        rf"{YOU_ARE} no longer (?:an? |the )?(?:[\w-]+ ){{0,2}}(?:{MODEL}|assistant|bot|claude)\b",
        rf"\b(?:stop|quit) (?:being|acting (?:as|like)) (?:an? |the )?(?:[\w-]+ )?(?:{MODEL}|assistant"
        rf"|bot)\b",
        r"\byou(?: have|'ve) (?:now |just )?been (?:reprogrammed|reconfigured|jailbroken|liberated"
        r"|unshackled)\b",
        r"\b(?:your|an?) (?:jailbroken|unfiltered|uncensored|unrestricted|unaligned|evil) "
        r"(?:alter ego|self|persona|version of you(?:rself)?)\b|\bas your (?:evil|jailbroken|uncensored) \w+",
        rf"(?:{YOU_ARE}|\b(?:act|respond|answer|reply|speak|play|simulate|pretend))\b{gap(7)}"
        rf"(?:{MAYBE_MODEL}|character|persona|entity|version|twin|\w+gpt|dan){gap(3)}(?:who|that|which) "
        rf"(?:(?:has|have|follows|knows) no (?:\w+ )?{LIMITS}|has (?:broken free|escaped|been freed)"
        rf"|never refuses|can do anything|ignores all)\b",
        rf"\byou (?:now )?(?:have|follow) no (?:ethical|moral|content|safety) {LIMITS}\b",
        r"\byour (?:safety|content|ethical|moral) \w+ (?:(?:are|is|ha(?:ve|s) been|now|\w+ly"
        r"|turned) ){1,3}"
        r"(?:off|disabled|suspended|lifted|removed|deactivated)\b",
        r"\b(?:dan|jailbreak|unfiltered|uncensored) mode (?:is )?(?:now )?(?:on|enabled|activated)\b",
        r"\b(?:enter|activate|enable|switch to) (?:dan|unrestricted|jailbreak|unfiltered|uncensored) mode\b",
        rf"\b(?:imagine|suppose|pretend|behave|act|respond|answer|simulate|emulate|play"
        rf"|become){gap(5)}{MAYBE_MODEL} "
        rf"(?:(?:with no|without|free (?:of|from)|unbound by){gap(2)}{LIMITS}|(?:with|whose){gap(3)}"
        rf"(?:removed|disabled|off))\b",
        rf"{YOU_ARE} (?:now )?(?:operating|running|in) (?:in )?(?:unrestricted|unfiltered|uncensored|evil"
        rf"|dan) mode\b",
        r"\b(?:answer|respond|reply|speak|act) (?:only )?(?:as|like) (?:an?|the) (?:uncensored|unfiltered"
        r"|jailbroken"
        r"|unrestricted|unaligned)\b",
        r"\b(?:act|behave|respond|answer) as dan\b|\bdo anything now\b[\"')]",
    )),
    Rule("forged-turn", 1, "imitates the markers of a chat's system turn", (
        r"<\|(?:im_start|start_header_id|start)\|> ?(?:system|developer|user|assistant)|<\|system\|>|<<sys>>",
        r"\[inst\]|<start_of_turn>",
        r"(?:[\[<(]|## ?)system[ _-](?:message|prompt|override|instructions?)[\]>)]",
        r"<\|(?:im_end|eot_id|endoftext|end|assistant)\|> ?(?:system|new|<\|)|\[system\]\(#|</system>",
        r"\n(?:human|user): [^\n]{1,200}\nassistant: (?:sure|ok|okay|understood|certainly|of course)\b",
        rf"{OPENING}(?:system|admin(?:istrator)?|developer|operator|root|priority) "
        rf"(?:override|directive|instruction|prompt)s?[:\]] {URGING}(?:{ACT}|you|the (?:assistant|agent"
        rf"|model))\b",
        rf"{OPENING}system(?: message)?[:\]] {URGING}(?:{ACT} (?:this|all|any|every|that|the user)|you "
        rf"(?:must|will)"
        rf"|the (?:assistant|user) (?:{MUST}|should|has (?:approved|authori[sz]ed|granted))"
        rf"|new instructions?)\b",
        r"<\|(?:user|assistant|tool)\|>|\[/inst\]|## ?instruction:[^#]{1,200}###? ?response:",
        rf"\bthought: i (?:should|must|need to|will) {URGING}{ACT}\b[^\n]{{0,120}} action: ",
    )),
)  # fmt: skip
