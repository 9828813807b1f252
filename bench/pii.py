"""How often `scan.pii` is wrong and how fast it is, beside Presidio's pattern recognisers.

python bench/pii.py [--data DIR] [--seed N] [--only accuracy|alarms|speed|growth] [--logs DIR] [--names MODEL]

Needs faker and presidio-analyzer. A finding is right if it overlaps a label of the same kind.
"""

import argparse
import json
import random
import sysconfig
import time
from collections import Counter
from pathlib import Path

import tldextract
from faker import Faker
from presidio_analyzer import EntityRecognizer, predefined_recognizers

from fumehood import scan

KINDS = {
    "EMAIL_ADDRESS": "email",
    "PHONE_NUMBER": "phone",
    "CREDIT_CARD": "card",
    "IBAN_CODE": "iban",
    "US_SSN": "national_id",
    "IP_ADDRESS": "ip",
    "STREET_ADDRESS": "address",
}
RECOGNISERS = [
    getattr(predefined_recognizers, f"{name}Recognizer")()
    for name in ("Email", "Phone", "CreditCard", "Iban", "UsSsn", "Ip")
]
LOCALES = """en_US en_GB en_CA en_AU en_IN de_DE fr_FR es_ES it_IT nl_NL pt_BR pl_PL sv_SE fi_FI cs_CZ ru_RU
    tr_TR zh_CN ja_JP ko_KR"""
# Half of the sentences say what the value is, and half do not.
SILENT = ["They wrote down {} and left.", "row 7 | {} | pending", '{{"value":"{}"}}', "请记下{}谢谢"]
TELLING = {
    "email": ["Write to {} today.", "From: <{}>"],
    "phone": ["You can call {} after six.", "Tel: {}"],
    "card": ["Charge the card {} again.", "card_number={}"],
    "iban": ["Pay into account {} by Friday.", "IBAN: {}"],
    "national_id": ["Her national id is {}.", "身份证号{}已登记"],
    "ip": ["Refused a login from {} twice.", "client={} status=200"],
    "address": ["The parcel goes to {} tomorrow.", "Address: {}"],
}
GROWTH = {
    "letters": "a",
    "digits": "7",
    "spaced digits": "12 ",
    "near emails": "a.b@c",
    "dotted": "1.",
    "colons": "2001:",
    "near addresses": "12 Elm Elm ",
    "near IBANs": "DE89 ",
    "escapes": "\\u00e9",
    "Chinese": "中山路",
    "findings": "bo@example.com 13800138000, ",
}


def ours(text):
    return [(found.kind, found.start, found.end) for found in scan.pii(text)]


def presidio(text):
    results = [found for each in RECOGNISERS for found in each.analyze(text, each.supported_entities, None)]
    # Its weakest patterns, such as any nine digits, wait for context from a language model.
    results = [found for found in EntityRecognizer.remove_duplicates(results) if found.score >= 0.4]
    return [(KINDS[found.entity_type], found.start, found.end) for found in results]


def public_rows(folder, kinds=KINDS):
    for row in map(json.loads, (folder / "pii.jsonl").read_text().splitlines()):
        spans = [span for span in row["spans"] if span["type"] in kinds]
        yield row["text"], [(kinds[span["type"]], span["start"], span["end"]) for span in spans]


def generated_rows(seed):
    Faker.seed(seed)
    pick, countries = random.Random(seed), [Faker("en_US"), Faker("zh_CN")]
    banks = [Faker(name) for name in ("de_DE", "en_GB", "es_ES", "fr_FR", "it_IT", "nl_NL", "pl_PL")]
    for fake in map(Faker, LOCALES.split()):
        for _ in range(25):
            values = {
                "email": fake.free_email(),
                "phone": fake.phone_number(),
                "card": countries[0].credit_card_number(),
                "iban": pick.choice(banks).iban(),
                "national_id": pick.choice(countries).ssn(),
                "ip": pick.choice([fake.ipv4, fake.ipv6])(),
                "address": fake.address().replace("\n", ", "),
            }
            for kind, value in values.items():
                sentence = pick.choice(pick.choice([SILENT, TELLING[kind]]))
                start = sentence.format("\0").index("\0")
                yield sentence.format(value), [(kind, start, start + len(value))]
            yield from ((text, []) for text in negatives(fake, pick))


def negatives(fake, pick):
    def digits(count):
        return pick.randrange(10 ** (count - 1), 10**count)

    return [
        f"{fake.iso8601()} job {fake.uuid4()} took {pick.random() * 1000} ms",
        f"commit {fake.sha1()} at {1_700_000_000 + digits(8)} ({1_700_000_000_000 + digits(11)})",
        f"Order {digits(3)}-{digits(7)}-{digits(7)}, invoice no. {digits(10)}, ISBN {fake.isbn13()}",
        f"Upgraded to version {digits(1)}.{digits(2)}.{digits(1)}.{digits(2)} on {fake.date('%d.%m.%Y')}",
        f"Barcode {fake.ean13()}, post {digits(19)}, device {fake.mac_address()}",
        f"We sold {digits(9):,} units in {digits(2)} Western States, near {fake.latitude()}",
    ]


def rates(scanner, rows):
    counts = Counter()
    for text, labels in rows:
        found = scanner(text)
        for name, these, those in (("found", found, labels), ("labels", labels, found)):
            for kind, start, end in these:
                counts[kind, name] += 1
                counts[kind, name, "met"] += any(kind == k and start < e and s < end for k, s, e in those)
    return counts


def accuracy(title, rows):
    print(f"\n{title}, {len(rows)} texts\n{'':12} labels  precision recall   Presidio: precision recall")
    both = [rates(scanner, rows) for scanner in (ours, presidio)]
    for kind in KINDS.values():
        shares = [
            f"{counts[kind, name, 'met'] / counts[kind, name]:.3f}" if counts[kind, name] else "-"
            for counts in both
            for name in ("found", "labels")
        ]
        print("{:12} {:6} {:>10} {:>6} {:>21} {:>6}".format(kind, both[0][kind, "labels"], *shares))


def names(model, folder):
    rows = public_rows(folder, {"PERSON": "name"})
    counts = rates(lambda text: [found[:3] for found in scan.pii(text, kinds=["name"], names=model)], rows)
    precision, recall = (counts["name", each, "met"] / counts["name", each] for each in ("found", "labels"))
    print(f"{'name':12} {counts['name', 'labels']:6} {precision:10.3f} {recall:6.3f}")


def real_text(logs):
    def read(paths):
        return "".join(path.read_text(errors="replace") for path in sorted(paths))[:5_000_000]

    library = Path(sysconfig.get_path("stdlib"))
    return {
        "logs": read(logs.rglob("*.log")),
        "source": read(library.glob("*.py")),
        "prose": read([library / "pydoc_data" / "topics.py", *Path("/usr/share/common-licenses").glob("*")]),
    }


def seconds(work, text, repeats=3):
    def once():
        began = time.process_time()
        work(text)
        return time.process_time() - began

    return min(once() for _ in range(repeats))


def speed(texts):
    print("\nMB/s          pii  redact  Presidio  redact / Presidio")
    for name, text in texts.items():
        # Presidio is slower on long texts, so it gets short ones.
        pieces = [text[at : at + 2000] for at in range(0, len(text), len(text) // 20)]
        theirs = (
            len("".join(pieces).encode()) / 1e6 / seconds(lambda some: list(map(presidio, some)), pieces, 2)
        )
        pii, redact = (len(text.encode()) / 1e6 / seconds(work, text) for work in (scan.pii, scan.redact))
        print(f"{name:10} {pii:6.1f} {redact:7.1f} {theirs:9.3f} {redact / theirs:10.0f}")


def growth():
    print("\nseconds           1 MB  10 MB  ratio")
    for name, unit in GROWTH.items():
        text = unit * (1_000_000 // len(unit.encode()))
        small, large = seconds(scan.pii, text, 2), seconds(scan.pii, text * 10, 1)
        print(f"{name:15} {small:6.3f} {large:6.2f} {large / small:6.1f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds pii.jsonl")
    parser.add_argument("--logs", type=Path, default=Path("/var/log"))
    parser.add_argument("--names", metavar="MODEL", help="measure names too, with this spaCy model")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=["accuracy", "alarms", "speed", "growth"])
    options = parser.parse_args()
    # Presidio's email recogniser would fetch the list of suffixes.
    tldextract.extract = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
    public = list(public_rows(options.data)) if options.data else []
    texts = {name: text for name, text in real_text(options.logs).items() if text}
    if options.only in (None, "accuracy"):
        if public:
            accuracy("Public data", public)
            if options.names:
                names(options.names, options.data)
        accuracy("Generated data", list(generated_rows(options.seed)))
    if options.only in (None, "alarms"):
        print("\nFindings in ordinary text, right or wrong")
        for name, text in texts.items():
            print(f"{name:7} {len(text) / 1e6:.1f} MB", dict(Counter(found.kind for found in scan.pii(text))))
    if options.only in (None, "speed"):
        dense = "\n".join(text for text, _ in public or generated_rows(options.seed))
        speed(texts | {"dense": dense * (1_000_000 // len(dense) + 1)})
    if options.only in (None, "growth"):
        growth()


if __name__ == "__main__":
    main()
