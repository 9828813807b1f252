"""Phone numbers: by the country's numbering plan, by a layout that only they have, or by a cue."""

import re
from functools import cache

_NORTH_AMERICAN = re.compile(rb"(?:(?:00)?1[-. ]?)?(?:\(\d{3}\) ?\d{3}[-. ]|\d{3}([-.])\d{3}\1)\d{4}")
_CHINESE_MOBILE = re.compile(
    rb"(?:(?:00)?86[- ]?)?1(?:3\d|4[5-9]|5[0-35-9]|6[2567]|7[0-8]|8\d|9\d)([- ]?)\d{4}\1\d{4}"
)
_AREA_CODE = re.compile(rb"\(\d{2,5}\)[ -]?\d{2,8}(?:[ -]\d{2,5}){0,3}|8 ?\(\d{3}\) ?\d{3}[ -]?\d\d[ -]?\d\d")
_ZIP_CODE = re.compile(rb"\d{5}-\d{4}")
_TRUNK = re.compile(rb"0[1-9]\d{0,3}(?:[ /-]\d{2,8}(?:[ -]\d{2,6}){0,3}|(?:\.\d\d){4})")
# A date, a decimal (but not the +1.2025550134 of WHOIS), a span of years.
_LOOK_ALIKE = re.compile(
    rb"\d\d?([-./])\d\d?\1(?:19|20)\d\d\b.*"
    rb"|(?!\+\d{1,3}\.\d{9,10}\Z)\+?\d+\.\d+|(?:19|20)\d\d ?- ?(?:19|20)\d\d"
)


def phone(number: bytes, digits: bytes, cue: str) -> tuple[float, str] | None:
    """The confidence and the rule, if it is a phone number."""
    if not 7 <= len(digits) <= 17 or _LOOK_ALIKE.fullmatch(number):
        return None
    grouped = not number.lstrip(b"+").isdigit()
    if b"+" in number[:2] or (grouped and number.startswith(b"00")):
        full = number.replace(b"(0)", b"").translate(None, b"+ .-/()").removeprefix(b"00")
        if confidence := _international(full.decode(), grouped or cue in ("phone", "call")):
            return confidence, "international number"
    if len(digits) > 15:
        return None
    if cue == "phone":
        return 0.8, "called a phone number"
    if cue in ("other", "version") or (cue == "key" and not grouped):
        return None
    if _NORTH_AMERICAN.fullmatch(number):
        return 0.7, "North American layout"
    if _CHINESE_MOBILE.fullmatch(number):
        return 0.7, "Chinese mobile number"
    if 8 <= len(digits) <= 12 and _AREA_CODE.fullmatch(number):
        return 0.6, "area code in brackets"
    if 9 <= len(digits) <= 12 and _TRUNK.fullmatch(number) and not _ZIP_CODE.fullmatch(number):
        return 0.5, "national layout"
    if cue == "call" and len(digits) <= 12 and (grouped or len(digits) >= 9):
        return 0.5, "beside a word about calling"
    return None


def _international(digits: str, likely: bool) -> float:
    """A bare `+4912345678` may be a line of a diff, so it must be in a range that is really assigned."""
    for size in (1, 2, 3):
        lengths, assigned = _plan(int(digits[:size]))
        national = digits[size:]
        if digits[0] != "0" and (len(national) in lengths or len(national.removeprefix("0")) in lengths):
            return 0.95 if assigned.fullmatch(national) else 0.7 if likely or len(digits) > 10 else 0.0
    return 0.0


@cache
def _plan(country: int) -> tuple[set[int], re.Pattern[str]]:
    """From libphonenumber's tables. Its parser would take ten times as long as the whole scan."""
    from phonenumbers import PhoneMetadata, region_codes_for_country_code

    lengths: set[int] = set()
    patterns = []
    for region in region_codes_for_country_code(country):
        plan = PhoneMetadata.metadata_for_region_or_calling_code(country, region)
        if plan and plan.general_desc:
            lengths.update(plan.general_desc.possible_length)
            lines = (plan.fixed_line, plan.mobile, plan.toll_free, plan.voip)
            patterns += [line.national_number_pattern or "" for line in lines if line]
    return lengths, re.compile("|".join(patterns))
