"""Check digits. Each function takes a number without its separators."""

_DOUBLED = bytes.maketrans(b"0123456789", b"0246813579")


def luhn(digits: bytes) -> bool:
    return (sum(digits[-1::-2]) + sum(digits[-2::-2].translate(_DOUBLED)) - 48 * len(digits)) % 10 == 0


def iban(code: bytes) -> bool:
    return int("".join(str(int(character, 36)) for character in (code[4:] + code[:4]).decode())) % 97 == 1


def chinese_id(code: bytes) -> bool:
    """ISO 7064 MOD 11-2. Reading it in base 13 gives the weights, as 13 is 2 modulo 11."""
    return int(code.upper().replace(b"X", b"A"), 13) % 11 == 1


def cpf(digits: bytes) -> bool:
    return len(set(digits)) > 1 and all(
        sum((digits[at] - 48) * (size + 1 - at) for at in range(size)) * 10 % 11 % 10 == digits[size] - 48
        for size in (9, 10)
    )


def dni(code: bytes) -> bool:
    number = int(code[:-1].translate(bytes.maketrans(b"XYZ", b"012")))
    return b"TRWAGMYFPDXBNJZSQVHLCKE"[number % 23] == code[-1]
