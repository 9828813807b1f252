"""Identifiers with letters in them: IBANs, and British, Spanish and Italian personal numbers."""

import re
from collections.abc import Iterator

from fumehood.scan.personal import checksums
from fumehood.scan.personal.cues import cue
from fumehood.scan.personal.view import Hit, View, finder

_COUNTRIES = {
    15: "NO",
    16: "BE",
    18: "DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "IS TR",
    27: "BI DJ FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
_LENGTHS = {code.encode(): length for length, codes in _COUNTRIES.items() for code in codes.split()}
_IBAN_HEAD = finder(rf"(?i)\b(?:{'|'.join(' '.join(_COUNTRIES.values()).split())})\d\d[ -]?[a-z0-9]{{4}}")
_IBAN_BODIES = {length: re.compile(rb"(?:[ -]?[A-Za-z0-9]){%d}" % length) for length in _COUNTRIES}
_NINO = r"[A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z] ?\d\d ?\d\d ?\d\d ?[A-D]"
_DNI = r"(?:\d{8}|[XYZ]-?\d{7})-?[A-Z]"
_FISCAL_CODE = r"[A-Z]{6}\d\d[ABCDEHLMPRST][0-7]\d[A-Z]\d{3}[A-Z]"
_LETTERED = finder(rf"\b(?:{_NINO}|{_DNI}|{_FISCAL_CODE})\b")


def ibans(view: View) -> Iterator[Hit]:
    for start, _ in _IBAN_HEAD(view.data):
        body = _IBAN_BODIES[_LENGTHS[view.data[start : start + 2].upper()]].match(view.data, start)
        if not body or not view.alone(*body.span()):
            continue
        if checksums.iban(body[0].translate(None, b" -")):
            yield Hit("iban", *body.span(), 1.0, "IBAN")
        elif cue(view, start) == "iban":
            yield Hit("iban", *body.span(), 0.6, "IBAN, bad checksum")


def lettered_ids(view: View) -> Iterator[Hit]:
    for start, end in _LETTERED(view.data):
        code, named = view.data[start:end].translate(None, b" -"), cue(view, start) == "id"
        if len(code) == 16:
            yield Hit("national_id", start, end, 0.8, "Italian fiscal code")
        elif code[:2].isalpha():
            if named or end - start == 13:
                yield Hit("national_id", start, end, 0.8, "UK National Insurance number")
        elif view.shape.endswith(b"0.", 0, start):
            continue  # As in 1.38435736E+12.
        elif (valid := checksums.dni(code)) or named:
            yield Hit("national_id", start, end, 0.9 if valid else 0.6, "Spanish DNI or NIE")
