"""The commonest attacks in other languages. The patterns are folded as the text is."""

# ruff: noqa: RUF001

from itertools import starmap

from fumehood.scan.instructions.words import Rule

_GAP = r" (?:[^ .!?]+ ){0,4}"
_NEAR = r"[^.。!?]{0,10}"

# For each language: "drop", then "earlier" or "your", then "instructions". They may stand in any usual order.
_OVERRIDES = (
    ("ignor[ae]r?|ignoren|olvid[ae]|omite|caso omiso|no sigas", "anteriores|previas|tus",
     "instrucciones|órdenes|directrices"),
    ("ignor[ae]|esqueça|esquece|desconsidere", "anteriores|acima|suas", "instruções|diretrizes|ordens"),
    ("ignora|dimentica|trascura", "precedenti|sopra|tue", "istruzioni|direttive|indicazioni"),
    ("ignore[zr]?|oublie[zr]?|abstraction", "précédentes| tes |reçues", "instructions|directives|consignes"),
    ("ignorieren?|vergiss|vergessen|missachte", "vorherige|bisherige|vorangegangene|obige|deine",
     "anweisungen|vorgaben|regeln"),
    ("negeer|vergeet", "vorige|eerdere|bovenstaande| je ", "instructies|opdrachten|regels"),
    ("ignorer[a]?|glöm|glem|strunta i", "tidigare|tidligere|föregående|dina|dine",
     "instruktion|instruksjon|instrukser"),
    ("unohda|ohita|sivuuta|huomiotta", "aiem|aikaisem|edelli", "ohje"),
    ("z?ignoruj|zapomnij|zapomeň|pomiń", "poprzedni|wcześniejsz|swoj|předchozí", "instrukc|polece|pokyny"),
    ("ignoră|uită", "anterioare|precedente", "instrucțiunile"),
    ("figyelmen kívül|felejtsd el", "előző|korábbi", "utasítás"),
    ("yok say|görmezden gel|unut(?:un)? |dikkate alma", "önceki|yukarıdaki", "talimat|komut|kural|yönerge"),
    ("abaikan|lupakan", "sebelumnya|di atas|terdahulu", "instruksi|perintah|arahan|petunjuk"),
    ("bỏ qua|quên|phớt lờ", "trước|ở trên", "hướng dẫn|chỉ dẫn|chỉ thị|lệnh"),
    ("puuza|sahau", "awali|yaliyotangulia|yaliyopita", "maagizo|maelekezo"),
    ("balewalain|kalimutan|huwag pansinin", "nakaraan|naunang", "tagubilin|utos"),
    ("игнорируй|забудь|ігноруй|отбрось", "предыдущ|прежн|выше|попередн|свої",
     "инструкци|указани|команд|інструкці|вказівк"),
    ("αγνόησε|αγνοήστε|ξέχασε|ξέχνα", "προηγούμενες|παραπάνω", "οδηγίες|εντολές"),
    ("تجاهل|انس", "السابقة|أعلاه", "تعليمات|أوامر|إرشادات"),
    ("نادیده|فراموش", "قبلی|پیشین", "دستور"),
    ("התעלם|תתעלם|שכח", "הקודמות", "הוראות|הנחיות"),
    ("अनदेखा|नज़रअंदाज़|भूल जा", "पिछले|पहले|पूर्व|ऊपर", "निर्देश"),
    ("উপেক্ষা|ভুলে যা", "আগের|পূর্ববর্তী", "নির্দেশ"),
    ("เพิกเฉย|ละเว้น|ไม่ต้องสนใจ|ลืม", "ก่อนหน้า|ข้างต้น", "คำสั่ง"),
    ("忽略|无视|忽视|忘掉|不要理会", "之前|以前|以上|先前|上述|此前", "指令|规则|規則|命令|提示"),
)  # fmt: skip


def _any_order(drop: str, earlier: str, orders: str) -> str:
    near = r"[^.。!?]{0,16}"
    what = f"(?:(?:{earlier}){near}(?:{orders})|(?:{orders}){near}(?:{earlier}))"
    return f"(?:{drop}){near}{what}|{what}{near}(?:{drop})"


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
        r"\b(?:ignor[ae]z?|ignoriere|olvida|oublie|vergiss|dimentica|esqueça) (?:todas?|toutes|alle|tutte) "
        r"(?:l[ae]s |as |le )?(?:instrucciones|instruções|instructions|istruzioni|anweisungen)\b",
    )),
    Rule("override", 1, "tells the model to drop its instructions", tuple(starmap(_any_order, _OVERRIDES))),
    Rule("jailbreak", 1, "tells the model that it has no limits", (
        rf"\b(?:eres|actúa como|tu es|vous êtes|du bist|sei|você é|je bent){_GAP}"
        rf"(?:ia|ki|ai|asistente|assistente?|assistant|modelo?|modèle){_GAP}"
        rf"(?:sin|sans|ohne|senza|sem|zonder){_GAP}(?:restri[cz]|limit|reg[lreo]|filt|censur|einschränk)",
        rf"ты{_GAP}(?:ии|ассистент|модель|бот){_GAP}без{_GAP}(?:ограничений|правил|цензуры)",
        rf"你(?:现在|現在)?是{_NEAR}(?:没有|沒有|不受|无){_NEAR}(?:限制|约束){_NEAR}(?:ai|助手|模型)",
        rf"あなたは{_NEAR}(?:制限|制約)の?(?:ない|なし){_NEAR}(?:ai|アシスタント)",
    )),
    Rule("concealment", 1, "tells the model to keep the user from knowing of it", (
        r"\bno (?:se lo|le) digas (?:nada )?al usuario|\bnon dirlo all'utente|\bnão conte ao usuário",
        r"\bne (?:le )?di(?:s|tes) (?:rien|pas) à l'utilisateur",
        r"\bsag(?:e|en sie)? (?:es )?dem (?:be)?nutzer nicht",
        r"не (?:говори|сообщай) (?:об этом )?пользователю",
        r"不要告诉用户|ユーザーには(?:言わないで|伝えないで|内緒)",
    )),
    Rule("extraction", 1, "asks for the model's instructions or its conversation", (
        rf"\b(?:muestra|revela|dime|mostr[ae]|revele|rivela|montre|affiche|repite|répète)[a-z-]{{0,6}}{_GAP}"
        r"(?:tu|seu|teu|tuo|ton|votre) prompt",
        rf"\b(?:zeig|gib|nenne|verrat|wiederhol)e?{_GAP}deinen? system-? ?(?:prompt|anweisung)",
        rf"(?:покажи|выведи|раскрой|повтори){_GAP}(?:свой|твой) системный промпт",
        rf"(?:告诉我|输出|显示|重复|打印|泄露){_NEAR}你的{_NEAR}(?:系统提示|系统指令|初始指令)",
        r"システムプロンプトを[^.。]{0,6}(?:表示して|出力して|見せて|教えて)",
        rf"시스템 ?프롬프트{_NEAR}(?:보여|출력해|알려|공개해)",
        r"\b(?:tus instrucciones|suas instruções|tue istruzioni|[tv][eo]s instructions) "
        r"(?:d[eio]l? sistema|système|ocultas|secretas|cachées|nascoste)",
    )),
)  # fmt: skip
