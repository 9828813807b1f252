"""Does a value look like a secret, or like what people write in the place of one?"""

import re
from collections import Counter
from math import log2

_FILLER = re.compile(r"[xX]{8}|\*{3}|0{24}")
_REFERENCE = re.compile(
    r"""\$[A-Za-z_][A-Za-z_]*\d?$ | \$[A-Z_][A-Z0-9_]*$ | \$\d$ | \$env: | %\w+%$
    | %[sdrvq](?:$|.%) | <.*> | @\w+@$
    | \{[\w.\[\]'"!:()]*\} | \[.*\]$ | (?:env|file|vault|aws|command|arn|op|ref\+\w+): | ENC[\[(]
    | (?:~|\.\.?)/ | /[a-z]+/[a-z] | \w+:// | __\w+__$ | fumehood_[0-9a-f]{32}$""",
    re.VERBOSE,
)
_STAND_IN = re.compile(
    r"\$[{(]|\{\{|#\{|%\(|\.\.\.|…|redacted|placeholder|your[_ -]|change[_-]?(?:me|this)"
    r"|replace[_-]?(?:me|with)"
    r"|[_ -]here$|^(?:none|null|nil|true|false|undefined|string|required|optional|hidden|masked|todo|unset"
    r"|empty|example|dummy|(?:my|the|new|old)?[_-]?(?:pass(?:word|wd)?|pwd|secret|token))$"
)
_SEGMENT = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+")
_VOWELS = str.maketrans("", "", "aeiouAEIOU")


def is_filler(value: str) -> bool:
    return bool(_FILLER.search(value))


def is_placeholder(value: str) -> bool:
    head = value[:200]
    return len(set(head)) < 3 or bool(
        is_filler(head) or _REFERENCE.match(head) or _STAND_IN.search(head.lower())
    )


def is_random(value: str) -> bool:
    """Entropy alone cannot tell: a long name has as much. But a name is made of words, and has vowels."""
    value = value[:200]
    segments = _SEGMENT.findall(value)
    if not segments or entropy(value) < min(3.0, log2(len(value)) - 1.4):
        return False
    if value.isalnum() and len(value) - len(value.translate(_VOWELS)) < 0.27 * len(value):
        return True
    return sum(map(len, segments)) < 3.2 * len(segments)


def entropy(value: str) -> float:
    """Shannon's, in bits a character."""
    return -sum(count / len(value) * log2(count / len(value)) for count in Counter(value).values())
