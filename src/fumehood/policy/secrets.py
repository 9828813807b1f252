"""Which file names look as if they held a secret. It is a guess, for advice only."""

import re

_SECRET = re.compile(
    r"\.env([._-].*)?|.*\.env|\.dev\.vars"
    r"|id_(rsa|dsa|ecdsa|ed25519)([_-].*)?|.*\.(key|pem|p12|pfx|jks|keystore|ppk|kdbx|tfstate(\.backup)?)"
    r"|\.(netrc|npmrc|pypirc|pgpass|git-credentials|htpasswd)"
    r"|\.?(secrets?|credentials|service[_-]?account.*|client_secret.*)\.(json|toml|ya?ml)",
    re.DOTALL | re.IGNORECASE,
)
_HARMLESS = re.compile(r"(^|[._-])(example|sample|template|tmpl|dist|defaults?|schema|pub)($|[._-])", re.I)


def looks_secret(name: str) -> bool:
    return bool(_SECRET.fullmatch(name)) and not _HARMLESS.search(name)
