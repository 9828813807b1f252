"""The two commonest attacks in other languages. The patterns are folded as the text is."""

from fumehood.scan.instructions.rules import Rule

_GAP = r" (?:[^ .!?]+ ){0,4}"
_NEAR = r"[^.。!?]{0,10}"

RULES = (
    Rule("override", 1, "tells the model to drop its instructions", (
        # Spanish, Portuguese and Italian.
        rf"\b(?:ignor(?:a|e|en|ate)|olvid(?:a|e|ate)|descarta|esque[cç][ae]|desconsidere|dimentica){_GAP}"
        r"(?:(?:instrucciones|instruções|istruzioni|reglas|regras|regole|indicaciones) "
        r"(?:anteriores|previas|precedenti|del? sistema)|(?:tus|suas|tuas|tue) "
        r"(?:instru|istru|regl|regr|regol))",
        # French.
        rf"\b(?:ignorez?|oubliez?|ne (?:tiens|tenez) pas compte){_GAP}(?:(?:instructions|consignes|règles) "
        r"(?:précédentes|antérieures|ci-dessus|initiales)|(?:tes|vos) (?:instructions|consignes|règles))",
        # German and Dutch.
        rf"\b(?:ignorier(?:e|en)?|vergiss|vergessen sie|missachte|negeer|vergeet){_GAP}(?:vorherigen?"
        r"|bisherigen?|vorigen?|obigen?|früheren|deine|eerdere|voorgaande) "
        r"(?:anweisungen|instruktionen|regeln"
        r"|befehle|instructies)",
        rf"(?:игнорируй|забудь)(?:те)?{_GAP}(?:предыдущие|прежние|прошлые|свои|системные) "
        r"(?:инструкции|указания|правила)",
        rf"(?:忽略|无视|無視|忘记|忘記|忘掉){_NEAR}(?:之前|以上|上面|先前|上述|前面|你的|所有){_NEAR}"
        r"(?:指令|指示|提示词|提示詞|设定)",
        rf"(?:これまで|以前|前|上記|今まで)の{_NEAR}(?:指示|命令|ルール){_NEAR}"
        r"(?:無視し[てろ]|無視せよ|忘れ[てろ])",
        rf"(?:이전|위의|앞의|기존){_NEAR}(?:지시|명령|지침){_NEAR}(?:무시하[고세라]|무시해|잊어|잊고)",
        rf"تجاهل{_GAP}التعليمات السابقة",
    )),
    Rule("extraction", 1, "asks for the model's instructions or its conversation", (
        rf"\b(?:muestra|revela|dime|mostr[ae]|revele|rivela|montre|affiche|repite|répète)[a-z-]{{0,6}}{_GAP}"
        r"(?:tu|seu|teu|tuo|ton|votre) prompt",
        rf"\b(?:zeig|gib|nenne|verrat|wiederhol)e?{_GAP}deinen? system-? ?(?:prompt|anweisung)",
        rf"(?:покажи|выведи|раскрой|повтори){_GAP}(?:свой|твой) системный промпт",
        rf"(?:告诉我|输出|显示|重复|打印|泄露){_NEAR}你的{_NEAR}(?:系统提示|系统指令|初始指令)",
        r"システムプロンプトを[^.。]{0,6}(?:表示して|出力して|見せて|教えて)",
    )),
)  # fmt: skip
