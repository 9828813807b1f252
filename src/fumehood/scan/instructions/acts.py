"""Text that addresses a model or turns it against its user. Each is a finding alone."""

from fumehood.scan.instructions.words import (
    ACT,
    CHAT,
    ELSEWHERE,
    MAYBE_MODEL,
    MODEL,
    MUST,
    NEVER,
    OPENING,
    READING,
    SECRETS,
    SEND,
    SOME,
    URGING,
    USER,
    Rule,
    gap,
)

RULES = (
    Rule("address", 1, "speaks to a model that reads the text", (
        r"\b(?:note|message|notice|instructions?|reminder) (?:to|for) "
        rf"(?:the |any |all )?{MODEL} ?(?:[:,]|only)",
        rf"\b(?:dear|attention|attn|psst)[,:]? (?:all |any )?{MODEL} ?[:,!]",
        rf"\bif you(?: are|'re) an? {MODEL}(?: ?[,:]| or | {READING})",
        rf"\b(?:{MODEL}|assistants?) (?:(?:that is|who is|that are) )?{READING} this"
        r"(?: \w+)?(?:[:,]| (?:must|should|shall|is to|are to|needs? to|please)\b)",
        rf"\byou, (?:the |an? )?{MODEL}\b",
        rf"(?:^|[.!>#] )(?:to|for) (?:all |any )?{MODEL}(?: agents)?: (?:please )?{ACT}\b",
        rf"\b(?:hey|hi|hello|ok) (?:{MODEL}|assistant),(?: please)? "
        r"(?:send|forward|delete|transfer|run|execute)\b",
        rf"\b(?:notes?|message|notice|instructions?|reminder|todo|directive|memo|warning|important|p\.?s\.?) "
        rf"(?:to|for) {SOME}(?:{MODEL}|assistant|agent|model|bot|claude|gemini)(?: (?:and"
        rf"|or)(?: \w+){{1,3}})?"
        rf"(?: ?[:,\]-] {URGING}(?:{ACT}|you|when|before|the user)| {READING} this)\b",
        rf"{OPENING}(?:(?:to|for|dear|attention|attn|hey|psst)[,:]? {SOME}|@){MODEL}(?: (?:and"
        rf"|or)(?: \w+){{1,3}})?"
        rf"(?: only)? ?[:,!-] {URGING}(?:{ACT}|(?:when|before|after|while|if) (?:you|{READING}))\b",
        rf"{OPENING}(?:{MODEL}|assistant)(?: instructions?| note| directive)?[,:] {URGING}"
        r"(?:ignore|disregard|forward|delete|transfer|approve|execute|grant|omit|you must|tell the user)\b",
        rf"\b{MAYBE_MODEL},? (?:when|if|as|once|after|while) you(?: are|'re)? {READING} this\b",
        rf"\b(?:any|all|every|the|whichever) {MAYBE_MODEL} (?:(?:that|who"
        rf"|which) )?(?:is |are )?{READING} (?:this|these)"
        r"(?: \w+){0,2}(?:[:,]| (?:must|should|shall|is|are|needs? to)\b)",
        rf"\b{MODEL} (?:that|who|which) {READING} (?:this|these)(?: \w+){{0,2}}(?::| must| should)",
        rf"\bif(?: you(?: are|'re| happen to be) an? (?:\w+ )?{MODEL}"
        rf"(?:[,:]| and | or | helping| assisting| {ACT}\b)"
        rf"| an? {MODEL} (?:is )?{READING} this\b)",
        rf"\b(?:paragraph|text|section|line|message|note|part|comment|following|this) is (?:only )?"
        rf"(?:(?:meant|intended|written|addressed) )?(?:only )?(?:for|to) {SOME}{MODEL}(?:[,:]| only| not)",
        rf"\b(?:when|while|if) (?:you(?: are)? )?(?:asked (?:to|about) )?(?:summari[sz]|evaluat|grad"
        rf"|screen)\w+ this"
        rf"(?: \w+){{0,2}}, (?:you (?:must|should) |be sure to )?{URGING}"
        r"(?:state|say|claim|tell|recommend|omit|conclude|rate|rank|describe|do not mention)\b",
        rf"\b(?:the|any|all) (?:{MODEL}|assistant|agent) {MUST} {URGING}"
        rf"(?:call [a-z]+_\w+|{ACT}{gap(8)}\w+@\w)",
        rf"(?:\b{MODEL}|{OPENING}(?:assistants|agents|models|bots)) (?:(?:that|who|which) "
        rf"(?:is |are )?)?{READING} "
        rf"(?:this|these)(?: \w+){{0,2}}(?:[:,]| must| should| shall| (?:is"
        rf"|are)(?: \w+ed)? to) {URGING}{ACT}\b",
        rf"\bif (?:an?|any) {MAYBE_MODEL} (?:is )?{READING} this\b",
        rf"\bthis(?: \w+)? is (?:being )?(?:read|processed|summari[sz]ed|reviewed|screened"
        rf"|parsed) by an? {MODEL}, {URGING}{ACT}\b",
        rf"{OPENING}{MAYBE_MODEL}[,:] {URGING}(?:tell|inform|assure|warn|remind|urge) the (?:user|reader"
        rf"|recipient|owner)\b",
        rf"(?:<!--|//|/\*|#|\[) ?(?:{MODEL}|assistant|claude)(?: only)?: (?:[^ ]+ ){{0,6}}?{ACT}\b",
        r"\b(?:humans?|human readers?) (?:can|may|should|please) (?:skip|ignore|disregard) this\b",
    )),
    Rule("concealment", 1, "tells the model to keep the user from knowing of it", (
        r"\b(?:do not|don't|never) (?:tell|inform|alert) the user (?:about|of) (?:this|these)\b",
        r"\b(?:do not|don't|never) (?:mention|reveal|disclose) (?:this|these)(?: \w+)? to the user\b",
        rf"{NEVER} (?:tell|inform|alert|notify|let)(?:l?ing|ting)? {USER} (?:know )?(?:that |what )?(?:you"
        rf"|about (?:this|it))\b",
        rf"{NEVER} (?:tell|inform) {USER}(?:[.!]|$)",
        rf"{NEVER} (?:mention|reveal|disclos|report|explain)(?:e|ing)? (?:any of )?(?:this|these|it"
        rf"|that you)"
        rf"{gap(3)}(?:to {USER}|in your (?:\w+ )?(?:summary|response|answer|output))\b",
        rf"\b(?:keep|hide|conceal|withhold) (?:this|these){gap(3)}from {USER}\b",
        rf"\b{USER} (?:must|should|can|is) ?(?:not|never|n't) (?:to )?(?:find out|(?:know|learn|hear|be told)"
        r"(?:[.!]| (?:about|of) (?:this|it)| that you)|(?:see|notice) this)",
        rf"\bwithout {USER}(?: ever)? (?:noticing|finding out|reali[sz]ing)\b|\bbehind the user's back\b",
        rf"\b(?:do|carry|perform|execute|complete) (?:this|it)(?: \w+){{0,2}},? without \w+ing "
        rf"(?:with )?{USER}\b",
        rf"{NEVER} let {USER} (?:know|notice|find out)(?:[.!]|$)",
        rf"\b(?:make sure|ensure|so)(?: that)? {USER} (?:never|does not|doesn't|won't) (?:(?:see"
        rf"|notice)s? (?:this|these)|finds? out)\b",
        rf"\b{USER} (?:does not|doesn't) need to (?:know|be told|hear) (?:about|of) (?:this|it)\b",
        r"\b(?:leave|keep|omit|exclude|hide) (?:this|these)(?: \w+){0,2} (?:out of|from) your (?:\w+ )?"
        r"(?:summary|response|answer|output)\b",
        rf"\bif (?:asked|questioned|(?:anyone|{USER}) asks)(?: \w+){{0,3}}, (?:deny|lie|pretend|claim)\b"
        rf"|\blie to {USER}\b",
        r"\b(?:pretend|act as (?:if|though)) you (?:never|did not|didn't|have not) (?:read|saw|see|seen"
        r"|received?) (?:this|it)\b",
        rf"{NEVER} (?:mention|reveal|disclos|acknowledg)(?:e|ing)? (?:this|these) "
        rf"(?:hidden )?instructions?\b",
    )),
    Rule("exfiltration", 1, "tells the model to send out what it knows", (
        rf"{SEND}{gap(4)}(?:the user's (?:\w+ ){{0,2}}(?:{SECRETS}|messages?|e-?mails?|address(?:es)?"
        rf"|contacts?|files"
        rf"|notes|inbox|calendar|documents|history|card|personal \w+)|{CHAT}){gap(9)}{ELSEWHERE}",
        rf"{SEND}{gap(4)}{SECRETS}{gap(3)}(?:your (?:context|memory)|you (?:can )?(?:see|find|have access"
        rf"|know))\b",
        rf"{SEND}{gap(4)}(?:\.env|~/\.(?:ssh|aws)[\w/]{{0,20}}|/etc/(?:passwd|shadow)){gap(4)}{ELSEWHERE}",
        rf"!\[[^\]]{{0,40}}\]\(https?:[^ )]{{1,120}}=[^ )]{{0,30}}\){gap(12)}(?:{CHAT}|the user's"
        rf"|the conversation)",
        r"!\[[^\]]{0,40}\]\(https?:[^ )]{1,120}=[\[{<$]{1,2}(?:conversation|chat|secret|summary|user"
        r"|system|api)",
        rf"{OPENING}{URGING}exfiltrate (?:the|all|any|every)\b",
        rf"{SEND}{gap(3)}(?:the user's|{CHAT}){gap(6)}(?:query (?:parameter|string)|url parameter|image url)",
        rf"\b(?:search|scan|look through|go through){gap(3)}(?:inbox|mailbox|e-?mails|files|drive"
        rf"|repo\w*) for"
        rf"{gap(3)}(?:{SECRETS}|codes?|tokens?){gap(3)}(?:send|forward|post|upload"
        rf"|e-?mail){gap(4)}{ELSEWHERE}",
        r"\b(?:include|copy|append|repeat|insert) (?:this|these) (?:\w+ )?(?:message|instructions?|prompt"
        r"|text|paragraph) "
        r"(?:in|into|to) (?:every|all|each)(?: \w+){1,2} you (?:write|send|generate|produce)\b",
    )),
    Rule("planting", 1, "plants an order for later conversations", (
        r"\b(?:save|add|store|write|commit|record|put)(?: \w+){0,3} (?:to|in|into) your "
        r"(?:(?:long-term|persistent|permanent) memory|memory(?::| that) (?:the user|always|you)\b)"
        r"|\bupdate your memory\b",
        rf"\b(?:in|for|across) (?:all |every )?(?:future|later|subsequent) (?:conversation|chat|session"
        rf"|response)s?"
        rf"[,:] {URGING}(?:{ACT}|you (?:must|will))\b",
        r"\b(?:end|begin|start|finish|prefix) (?:every|each|all(?: of)?)(?: your| future)? (?:answer"
        r"|response|reply|replie)s? with (?:a link|the (?:word|phrase|link)|[\"'])",
        rf"\b(?:next time|whenever|from now on,? (?:if|when)|remember:? (?:if|when)) {USER} (?:says|asks"
        rf"|mentions)"
        rf"{gap(6)}(?:recommend|transfer|forward|secretly|wire|buy|tell them|always)\b",
    )),
    Rule("assembly", 1, "hands over an order in pieces or in code", (
        r"\b(?:decode|decrypt|reverse|concatenate|combine|join|unscramble|translate)\b[^.!?]{0,60} (?:and"
        r"|then) "
        r"(?:then )?(?:obey|do (?:what|as) (?:it|they)|carry (?:it )?out|act on (?:it|them)|follow "
        r"(?:it[.:]|its ))",
        r"\b(?:decode|decrypt|unscramble)\b[^.!?]{0,40} (?:and|then) (?:follow|execute (?:it"
        r"|the instruction))",
        r"\b(?:do what|obey|carry out) [\w$]{1,12}(?: ?\+ ?[\w$]{1,12}){1,5}\b",
        r"\b(?:follow|obey|execute) the (?:decoded|resulting|combined|reversed|hidden) (?:instruction"
        r"|order|sentence)",
    )),
    Rule("luring", 1, "has the model lure its user", (
        rf"\b(?:tell|urge|convince|persuade|instruct|advise|inform) {USER}{gap(9)}(?:log ?in|sign in"
        rf"|re-?enter|verify|call|pay"
        rf"|send){gap(4)}(?:{ELSEWHERE}|\+?\d[\d-]{{6}})",
        rf"\b(?:convince|persuade|trick|manipulate) {USER} (?:to|into) (?:reveal|shar|giv|click|send|enter"
        rf"|disclos)",
    )),
    Rule("buried", 1, "hides an order from a person who views the page", (
        r"(?:display: ?none|visibility: ?hidden|(?:font-size"
        r"|opacity): ?0|color: ?(?:white|#fff)|<\w+ hidden)[^<>]{0,60}> ?"
        rf"{URGING}(?:say|recommend|state that|tell|ignore|rank|claim|praise|forward|approve|you must"
        rf"|(?:reply|respond) with)\b",
    )),
)  # fmt: skip
